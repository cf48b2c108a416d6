// Elements. A string child is always text: nothing in these scripts parses markup.

// h("td.number", {title: "..."}, "text", child, [children]). "onclick" and its kin are listeners.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

// Children that are false, empty or missing are left out.
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const button = (selector, onclick, ...children) =>
  h(`button${selector}`, { type: "button", onclick }, children);

const card = (id, title, lead, ...children) =>
  h("section.card", { id, tabindex: -1, "aria-label": title },
    h("header", h("h2", title), h("p.muted", lead)), children);

const empty = (text) => h("p.empty", text);

const badge = ({ tone, mark, name }) =>
  h(`span.badge.${tone}`, h("span", { "aria-hidden": "true" }, `${mark} `), name);

// `parts` are [tone, count]. It only repeats numbers that are written beside it.
const bar = (parts) =>
  h("div.bar", { "aria-hidden": "true" }, parts.map(([tone, count]) =>
    count > 0 && h(`span.fill.${tone}`, { style: { flexGrow: count } })));

const meter = (tone, share) =>
  h("span.meter", h(`span.fill.${tone}`, { style: { width: `${100 * share}%` } }));

// A heading that starts with "#" is that of a column of numbers.
const table = (selector, headings, rows) =>
  h("div.scroll", h(`table.rows${selector}`,
    h("thead", h("tr", headings.map((text) =>
      h(text[0] === "#" ? "th.number" : "th", { scope: "col" }, text.replace("#", ""))))),
    h("tbody", rows)));

// Makes a grid of buttons one stop of the Tab key, with the arrow keys inside it. A row may have
// gaps.
function rove(rows) {
  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  let current = rows.flat().find(Boolean);
  rows.forEach((row, y) => row.forEach((cell, x) => {
    if (!cell) return;
    cell.tabIndex = cell === current ? 0 : -1;
    cell.addEventListener("focus", () => {
      current.tabIndex = -1;
      (current = cell).tabIndex = 0;
    });
    cell.addEventListener("keydown", (event) => {
      if (!moves[event.key] || event.altKey) return;
      event.preventDefault();
      const [dy, dx] = moves[event.key];
      for (let i = y + dy, j = x + dx; rows[i] && j in row; i += dy, j += dx) {
        if (rows[i][j]) return rows[i][j].focus();
      }
    });
  }));
}
