// What is filtered and what is open. It is kept after the address's "#", so it can be sent to
// somebody, and Back undoes a click.

const view = new EventTarget();
view.get = (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "";

// An empty value removes its key.
function changeView(changes, { keep = true, remember = true } = {}) {
  const next = new URLSearchParams(keep ? location.hash.slice(1) : "");
  for (const [key, value] of Object.entries(changes)) {
    if (value === "") next.delete(key);
    else next.set(key, value);
  }
  history[remember ? "pushState" : "replaceState"](null, "", `#${next}`);
  view.dispatchEvent(new Event("change"));
}
addEventListener("hashchange", () => view.dispatchEvent(new Event("change")));

function listCases(filters) {
  changeView({ state: "all", ...filters }, { keep: false });
  goTo("cases");
}

const openCase = (i) => changeView({ case: cases.id[i] });
const caseLink = (i, text = cases.id[i]) =>
  h("button.link.mono.clip", { title: cases.id[i], onclick: () => openCase(i) }, text);

function tile({ tone, mark, name }, count, filters) {
  const face = [h("span", `${mark} ${name}`), h("b", number(count))];
  if (!filters) return h(`div.tile.${tone}`, face);
  const element = button(`.tile.${count ? tone : "none"}`, () => listCases(filters), face);
  element.disabled = !count;
  return element;
}

// `rows` are [label, share of the longest bar, value].
const ranking = (selector, tone, rows) =>
  h(`ol.ranking${selector}`, rows.map(([label, share, value]) =>
    h("li", label, meter(tone, share), h("span", value))));
