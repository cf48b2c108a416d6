// Every case, to search and to filter.

const PAGE_ROWS = 25;

const STATE_GROUPS = {
  all: { name: "Any result", test: () => true },
  failed: { name: "All failures", test: (state) => state.failed },
  bugs: { name: "Bugs", test: (state) => state.bug },
  idle: { name: "Skipped or not run", test: (state) => state.idle },
};

const namesOf = (kinds) => Object.entries(kinds).map(([key, { name }]) => [key, name]);
const plainly = (values) => values.map((value) => [value, value]);
const equals = (column) => (value) => (i) => String(cases[column][i]) === value;

// By their keys in the view. One with `choices` is a menu. The others are set by clicks elsewhere,
// and shown as chips.
const FILTERS = {
  state: {
    label: "Result",
    choices: () => namesOf({ ...STATE_GROUPS, ...STATES }),
    test: (value) => Object.hasOwn(STATE_GROUPS, value)
      ? (i) => STATE_GROUPS[value].test(stateOf(i)) : equals("state")(value),
  },
  suite: { label: "Suite", choices: () => plainly([...new Set(cases.suite)].sort()) },
  dtype: { label: "Dtype", choices: () => plainly(run.dtypes) },
  execution: { label: "Execution", choices: () => namesOf(EXECUTIONS) },
  change: { label: "Change", choices: () => namesOf(CHANGES) },
  op: { label: "Operator" },
  reason: { label: "Reason" },
  standing: { label: "Baseline" },
  cause: { label: "Cause", describe: (value) => run.causes[value]?.title },
  ulps: {
    label: "ULPs",
    describe: (value) => BINS[value]?.[1],
    test: (value) => (i) => binOf(cases.ulps[i]) === Number(value),
  },
};

const filterValue = (key) =>
  view.get(key) || (key === "state" ? (run.causes.length ? "failed" : "all") : "");

function wordTest(word) {
  const pattern = new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const inCause = run.causes.map(({ title }) => pattern.test(title));
  return (i) => inCause[cases.cause[i]] || pattern.test(cases.id[i]) || pattern.test(cases.note[i]);
}

// The gravest first, and then by id.
function findCases({ ignored } = {}) {
  const tests = [
    ...Object.entries(FILTERS).filter(([key]) => key !== ignored && filterValue(key))
      .map(([key, filter]) => (filter.test ?? equals(key))(filterValue(key))),
    ...view.get("q").split(/\s+/).filter(Boolean).map(wordTest),
  ];
  return [].concat(...Object.keys(STATES).map((state) =>
    tests.reduce((left, test) => left.filter(test), casesIn(state))));
}

// The list starts with failures only, which must not make a passing operator look absent.
function nothingFound() {
  const others = findCases({ ignored: "state" }).length;
  const widen = () => {
    changeView({ state: "all" });
    goTo("cases");
  };
  return empty(["No case matches. ",
    others > 0 && button(".link", widen, `Show ${plural(others, "case")} with another result`)]);
}

function caseRow(i) {
  return h("tr", h("td", badge(stateOf(i))), h("td", caseLink(i)),
    h("td.muted.clip", { title: cases.note[i] }, cases.note[i]),
    h("td.number", ulpsText(cases.ulps[i])));
}

function filterMenu(key, { label, choices }) {
  const options = [...(key === "state" ? [] : [["", `Any ${label.toLowerCase()}`]]), ...choices()];
  const onchange = ({ target }) => changeView({ [key]: target.value });
  return h("select", { name: key, "aria-label": label, onchange },
    options.map(([value, name]) => h("option", { value }, name)));
}

function filterChip(key, { label, describe = String }) {
  const remove = () => {
    changeView({ [key]: "" });
    goTo("cases");
  };
  const chip = button(".button.chip.clip", remove, `✕ ${label}: ${describe(view.get(key))}`);
  chip.title = "Remove this filter";
  return chip;
}

function casesSection() {
  const filters = Object.entries(FILTERS);
  const menus = filters.filter(([, { choices }]) => choices).map((entry) => filterMenu(...entry));
  const search = h("input", {
    id: "search", type: "search", placeholder: "Search ids, messages and causes  ( / )",
    "aria-label": "Search the cases",
    oninput: () => changeView({ q: search.value }, { remember: false }),
  });
  const [chips, list] = [h("div.tools"), h("div")];
  const status = h("span.muted", { id: "found", role: "status" });
  const previous = button(".button", () => turnTo(first - PAGE_ROWS), "← Previous");
  const next = button(".button", () => turnTo(first + PAGE_ROWS), "Next →");
  let [found, first, drawn] = [[], 0, null];

  function turnTo(row) {
    first = row;
    const rows = found.slice(first, first + PAGE_ROWS);
    fill(list, rows.length
      ? table(".case-list", ["Result", "Case", "Message", "#ULPs"], rows.map(caseRow))
      : nothingFound());
    const range = `${number(first + 1)}–${number(first + rows.length)} of `;
    status.textContent = (found.length > PAGE_ROWS ? range : "") + plural(found.length, "case");
    previous.disabled = first === 0;
    next.disabled = first + PAGE_ROWS >= found.length;
  }
  function draw() {
    // Opening a case changes the view too, and must leave the list and its focus alone.
    const wanted = JSON.stringify(["q", ...Object.keys(FILTERS)].map(filterValue));
    if (wanted === drawn) return;
    drawn = wanted;
    if (search.value !== view.get("q")) search.value = view.get("q");
    for (const menu of menus) menu.value = filterValue(menu.name);
    fill(chips, filters.map(([key, filter]) =>
      !filter.choices && view.get(key) && filterChip(key, filter)));
    chips.hidden = !chips.firstChild;
    found = findCases();
    turnTo(0);
  }
  draw();
  view.addEventListener("change", draw);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.closest?.("input, select, dialog")) return;
    event.preventDefault();
    goTo("cases");
    search.focus();
  });
  const clear = button(".button", () => changeView({ state: "all" }, { keep: false }), "Clear");
  return card("cases", "Cases",
    run.dropped_notes > 0
      ? `To keep this file small, ${plural(run.dropped_notes, "case")} have no message here.`
      : "Open one for its details and its script.",
    h("div.tools", search, menus, clear), chips, list,
    h("div.tools", status, h("span.spring"), previous, next));
}
