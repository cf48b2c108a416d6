// Who did the work of the passes: the device, or the CPU in its place.

const FALLBACK_OPERATORS = 6;

function executionSection() {
  const groups = groupBy(casesIn("passed"), "execution");
  const count = (key) => groups.get(key)?.length ?? 0;
  const operators = largestFirst(groupBy(groups.get("fallback") ?? [], "op"));
  const kinds = Object.entries(EXECUTIONS);
  return card("execution", "Native against fallback", "Who did the work of the cases that passed.",
    groups.size === 0 ? empty("No case passed.") : [
      bar(kinds.map(([key, { tone }]) => [tone, count(key)])),
      h("div.tiles", kinds.map(([execution, kind]) =>
        tile(kind, count(execution), { state: "passed", execution }))),
    ],
    operators.length > 0 && [
      h("h3", `${plural(operators.length, "operator")} fell back`),
      ranking("", "gap", operators.slice(0, FALLBACK_OPERATORS).map(([op, places]) => [
        button(".link.mono.clip",
          () => listCases({ state: "passed", execution: "fallback", op }), op),
        places.length / operators[0][1].length,
        number(places.length),
      ])),
    ]);
}
