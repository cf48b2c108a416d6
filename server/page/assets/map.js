// Operators by dtypes. A cell shows the gravest state among its cases.

const FIRST_OPERATORS = 16;
const MORE_OPERATORS = 100;

function tally(places) {
  const counts = { bugs: 0, failed: 0, tested: 0, by: {} };
  for (const i of places) {
    const key = cases.state[i];
    counts.by[key] = (counts.by[key] ?? 0) + 1;
  }
  for (const [key, count] of Object.entries(counts.by)) {
    if (STATES[key].bug) counts.bugs += count;
    if (STATES[key].failed) counts.failed += count;
    if (!STATES[key].idle) counts.tested += count;
  }
  return counts;
}

function mapCell(op, dtype, places) {
  const { by, failed } = tally(places);
  const present = Object.keys(STATES).filter((key) => by[key]);
  const state = STATES[present[0]];
  const cell = button(`.cell.${state.tone}`, () => listCases({ op, dtype }),
    failed ? `${state.mark} ${brief(failed)}` : state.mark);
  cell.title = cell.ariaLabel = `${op}, ${dtype}: ` +
    present.map((key) => `${number(by[key])} ${STATES[key].name.toLowerCase()}`).join(", ");
  return cell;
}

function mapHead() {
  const byType = groupBy(cases.all, "dtype");
  return h("thead", h("tr", h("th", { scope: "col" }, "Operator", h("small", "Passed, of all tested")),
    run.dtypes.map((dtype) => {
      const { tested, failed } = tally(byType.get(dtype));
      return h("th", { scope: "col", title: dtype }, DTYPES.get(dtype) ?? dtype,
        h("small", tested ? percent(tested - failed, tested) : "–"));
    })));
}

function mapRows(operators) {
  const grid = operators.map(({ op, places }) => {
    const byType = groupBy(places, "dtype");
    const name = button(".mono.clip", () => listCases({ op }), op);
    name.title = op;
    return [name, ...run.dtypes.map((dtype) =>
      byType.has(dtype) ? mapCell(op, dtype, byType.get(dtype)) : null)];
  });
  rove(grid);
  return grid.map(([name, ...cells]) =>
    h("tr", h("th", { scope: "row" }, name), cells.map((cell) => h("td", cell))));
}

function mapSection() {
  const operators = [...groupBy(cases.all, "op")]
    .map(([op, places]) => ({ op, places, ...tally(places) }))
    .sort((a, b) => b.bugs - a.bugs || b.failed - a.failed || !a.tested - !b.tested ||
      (a.op < b.op ? -1 : 1));
  const count = (test) => number(operators.filter(test).length);
  const lead = `${count((o) => o.tested && !o.failed)} pass all that ran, ${count((o) => o.bugs)} ` +
    `have a bug, ${count((o) => o.failed && !o.bugs)} only lack support, and ` +
    `${count((o) => !o.tested)} were not tested. The worst come first.`;

  let limit = FIRST_OPERATORS;
  const body = h("tbody");
  const shown = h("span.muted", { role: "status" });
  const more = button(".button", () => draw(limit + MORE_OPERATORS), "Show more");
  const search = h("input", {
    id: "operator-search", type: "search", placeholder: "Find an operator",
    "aria-label": "Find an operator", oninput: () => draw(FIRST_OPERATORS),
  });
  function draw(newLimit) {
    limit = newLimit;
    const wanted = search.value.trim().toLowerCase();
    const found = operators.filter(({ op }) => op.toLowerCase().includes(wanted));
    fill(body, mapRows(found.slice(0, limit)));
    shown.textContent = `${number(body.children.length)} of ${plural(found.length, "operator")}`;
    more.hidden = found.length <= limit;
  }
  draw(limit);
  const legend = Object.values(STATES).map(({ tone, mark, name }) =>
    h("li", h(`span.cell.${tone}`, mark), name));
  return card("map", "Operators by dtype", lead,
    h("div.tools", search, h("span.spring"), h("ul.legend", legend)),
    h("div.scroll", h("table.map", mapHead(), body)),
    h("div.tools", more, shown));
}
