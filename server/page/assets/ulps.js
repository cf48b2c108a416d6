// Each case's worst error in units of the last place: a histogram for each dtype.

// [upper bound, label]. The last is for an error that is NaN or infinite.
const BINS = [[0, "0"], [1, "≤1"], [4, "≤4"], [16, "≤16"], [256, "≤256"], [1e4, "≤10K"],
  [Infinity, ">10K"], [NaN, "∞"]];
const LOOSEST_OPERATORS = 10;

function binOf(ulps) {
  if (ulps === null) return -1;
  return ulps < 0 ? BINS.length - 1 : BINS.findIndex(([bound]) => ulps <= bound);
}

function histogram(dtype, places) {
  const bins = BINS.map(() => ({ passed: 0, failed: 0 }));
  for (const i of places) bins[binOf(cases.ulps[i])][stateOf(i).failed ? "failed" : "passed"]++;
  const most = Math.max(...bins.flatMap(Object.values));
  const column = (classes, count) => h(`span.fill.${classes}`,
    { style: { height: `${(100 * Math.log1p(count)) / Math.log1p(most)}%` } },
    count > 0 && h("small", brief(count)));
  const elements = bins.map(({ passed, failed }, bin) => {
    const stack = h("span.stack", column("good", passed), column("bad.striped", failed));
    const face = [stack, BINS[bin][1]];
    if (passed + failed === 0) return h("span.bin", face);
    const element = button(".bin", () => listCases({ dtype, ulps: bin }), face);
    element.title = element.ariaLabel =
      `${dtype}, ${BINS[bin][1]} ULPs: ${number(passed)} passed, ${number(failed)} failed`;
    return element;
  });
  rove([elements.map((element) => (element.matches("button") ? element : null))]);
  const close = sum(bins.slice(0, 2).flatMap(Object.values));
  return h("figure",
    h("figcaption", h("b", dtype),
      h("span.muted", `${percent(close, places.length)} of ${number(places.length)} within 1 ULP`)),
    h("div.histogram", elements));
}

function loosestPasses() {
  const loose = casesIn("passed").filter((i) => cases.ulps[i] > 1);
  const worst = [...groupBy(loose, "op").values()]
    .map((places) => places.reduce((a, b) => (cases.ulps[b] > cases.ulps[a] ? b : a)))
    .sort((a, b) => cases.ulps[b] - cases.ulps[a])
    .slice(0, LOOSEST_OPERATORS);
  return worst.length > 0 && [
    h("h3", "The least exact passes, one for each operator"),
    ranking(".columns", "good", worst.map((i) => [
      caseLink(i, `${cases.op[i]} · ${DTYPES.get(cases.dtype[i]) ?? cases.dtype[i]}`),
      Math.log(cases.ulps[i]) / Math.log(cases.ulps[worst[0]]),
      ulpsText(cases.ulps[i]),
    ])),
  ];
}

function ulpsSection() {
  const measured = cases.all.filter((i) => cases.ulps[i] !== null && !stateOf(i).idle);
  const plots = [...groupBy(measured, "dtype")].sort(([a], [b]) => byDtype(a, b));
  return card("ulps", "Error in ULPs",
    "Cases by their worst error against CPU, in units of the last place, on a log scale. " +
      "A case with a small error can still fail, as for a NaN or a shape.",
    plots.length === 0 ? empty("This result has no errors in ULPs.") : [
      h("div.tools", h("ul.legend",
        h("li", h("span.fill.good"), "Passed"), h("li", h("span.fill.bad.striped"), "Failed"))),
      h("div.plots", plots.map(([dtype, places]) => histogram(dtype, places))),
      loosestPasses(),
    ]);
}
