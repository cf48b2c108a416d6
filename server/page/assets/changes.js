// The change since the last run.

const CHANGED_CASES = 3;

function changesSection() {
  const { name, problem } = run.earlier;
  const groups = groupBy(cases.all, "change");
  const shared = cases.all.length - (groups.get("")?.length ?? 0);
  const some = (key) => (groups.get(key) ?? []).slice(0, CHANGED_CASES)
    .map((i) => h("li", badge(CHANGES[key]), caseLink(i)));
  const earlier = name.replace(/^(.{10})T(\d\d)-(\d\d)-\d\dZ\.json$/, "the run of $1 $2:$3 UTC");
  return card("changes", "Since the last run",
    name ? `On the ${plural(shared, "case")} shared with ${earlier}.` : "What broke or was fixed.",
    !name ? empty("There is no earlier run to compare with.") : [
      h("div.tiles.narrow", Object.entries(CHANGES).map(([change, kind]) =>
        tile(kind, groups.get(change)?.length ?? 0, { change }))),
      h("ul.changed", ["broken", "fixed", "worse"].map(some)),
    ],
    problem && h("p.notice.gap", `Passed over: ${problem}`));
}
