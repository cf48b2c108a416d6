// What is around every page: the top bar, the theme, and the start.

function goTo(id) {
  const section = document.getElementById(id);
  section.scrollIntoView();
  section.focus({ preventScroll: true });
}

function themeButton() {
  const root = document.documentElement;
  const other = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    return (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  };
  const toggle = button(".button", () => (root.dataset.theme = other()), "◐ Theme");
  toggle.id = "theme";
  toggle.title = "Switch between light and dark";
  return toggle;
}

// `places` maps sections' ids to their names in the top bar.
function showFrame({ title, places, home }, ...sections) {
  document.title = title;
  const links = Object.entries(places).map(([id, name]) => button("", () => goTo(id), name));
  document.getElementById("loading").replaceWith(
    h("header.top", h("div", h("span.brand", "torchcts"),
      h("nav", { "aria-label": "Sections" }, home && h("a", { href: home }, "← Lab"), links),
      themeButton())),
    h("main", sections));
}

// The root's data-state ends as "ready" or "broken".
async function start(draw) {
  const loading = document.getElementById("loading");
  loading.textContent = "Loading…";
  try {
    await draw();
    document.documentElement.dataset.state = "ready";
  } catch (error) {
    loading.textContent = `This page cannot be shown: ${error.message}`;
    document.body.replaceChildren(loading);
    document.documentElement.dataset.state = "broken";
    throw error;
  }
}
