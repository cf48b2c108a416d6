// Operators by dtypes. A cell shows the gravest state among its cases.

const FIRST_ROWS = 14;
const MORE_ROWS = 60;
// In pixels: a table's names with the gap beside it, and each of its cells.
const [NAME_WIDTH, CELL_WIDTH] = [240, 56];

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
  const { by, failed, tested } = tally(places);
  const present = Object.keys(STATES).filter((key) => by[key]);
  const state = STATES[present[0]];
  const cell = button(`.cell.${state.tone}`, () => listCases({ op, dtype }),
    failed ? `${state.mark} ${brief(failed)}` : state.mark);
  cell.classList.toggle("some", failed > 0 && failed < tested);
  cell.title = cell.ariaLabel = `${op}, ${dtype}: ` +
    present.map((key) => `${number(by[key])} ${STATES[key].name.toLowerCase()}`).join(", ");
  return cell;
}

function mapTable(operators, columns) {
  const grid = operators.map(({ op, places }) => {
    const byType = groupBy(places, "dtype");
    return [
      h("button.mono.clip", { title: op, onclick: () => listCases({ op }) }, op),
      ...columns.map(({ dtype }) => byType.has(dtype) && mapCell(op, dtype, byType.get(dtype))),
    ];
  });
  rove(grid);
  return h("table.map",
    h("thead", h("tr", h("th", { scope: "col" }, "Operator", h("small", "Passed in this dtype")),
      columns.map(({ dtype, tested, failed }) =>
        h("th", { scope: "col", title: dtype }, DTYPES.get(dtype) ?? dtype,
          h("small", percent(tested - failed, tested)))))),
    h("tbody", grid.map(([name, ...cells]) =>
      h("tr", h("th", { scope: "row" }, name), cells.map((cell) => h("td", cell))))));
}

// With few dtypes, several stand side by side.
function mapTables(operators, columns, tables) {
  const rows = Math.max(FIRST_ROWS, Math.ceil(operators.length / tables));
  return Array.from({ length: Math.ceil(operators.length / rows) },
    (_, i) => mapTable(operators.slice(i * rows, (i + 1) * rows), columns));
}

function mapLead(operators) {
  const count = (test) => number(operators.filter(test).length);
  return `${count((o) => o.tested && !o.failed)} pass all that ran, ${count((o) => o.bugs)} have ` +
    `a bug, ${count((o) => o.failed && !o.bugs)} only lack support, and ` +
    `${count((o) => !o.tested)} were not tested. A cell counts its failures, and is solid if ` +
    "none passed.";
}

function mapSection() {
  const operators = [...groupBy(cases.all, "op")]
    .map(([op, places]) => ({ op, places, ...tally(places) }))
    .sort((a, b) => b.bugs - a.bugs || b.failed - a.failed || !a.tested - !b.tested ||
      (a.op < b.op ? -1 : 1));
  const byType = groupBy(cases.all, "dtype");
  const dtypes = run.dtypes.map((dtype) => ({ dtype, ...tally(byType.get(dtype)) }));
  const columns = dtypes.filter(({ tested }) => tested);
  const untested = dtypes.filter(({ tested }) => !tested).map(({ dtype }) => dtype);
  const room = Math.min(innerWidth, 1240) - 70;
  const tables = Math.max(1, Math.floor(room / (NAME_WIDTH + CELL_WIDTH * columns.length)));

  let rows = 0;
  const body = h("div.scroll.maps");
  const shown = h("span.muted", { role: "status" });
  const more = button(".button", () => draw(rows + MORE_ROWS), "Show more");
  const search = h("input", {
    id: "operator-search", type: "search", placeholder: "Find an operator",
    "aria-label": "Find an operator", oninput: () => draw(FIRST_ROWS),
  });
  function draw(newRows) {
    rows = newRows;
    const wanted = search.value.trim().toLowerCase();
    const found = operators.filter(({ op }) => op.toLowerCase().includes(wanted));
    const first = found.slice(0, rows * tables);
    fill(body, mapTables(first, columns, tables));
    more.hidden = found.length === first.length;
    const part = more.hidden ? "" : `The worst ${number(first.length)} of `;
    shown.textContent = part + plural(found.length, "operator");
  }
  draw(FIRST_ROWS);
  const legend = Object.values(STATES).map(({ tone, mark, name }) =>
    h("li", h(`span.cell.${tone}`, mark), name));
  return card("map", "Operators by dtype", mapLead(operators),
    h("div.tools", search, h("span.spring"), h("ul.legend", legend)),
    body,
    h("div.tools", more, shown),
    untested.length > 0 && h("p.notice.none", `Not tested at all: ${untested.join(", ")}.`));
}
