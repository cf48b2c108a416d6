// What did not run, by reason.

const LISTED_REASONS = 100;

function notRunSection() {
  const groups = new Map(run.reason_groups);
  const reasons = largestFirst(groupBy([...casesIn("not_run"), ...casesIn("skipped")], "reason"));
  const row = (name, group, count, why) => h("tr",
    h("td.reason", name), h("td.group", group), h("td.number", number(count)), h("td.muted", why));
  const { unfinished, deselected } = run.facts;
  const rows = [
    unfinished > 0 && row("Unfinished", "", unfinished, "They were planned, and have no result."),
    ...reasons.slice(0, LISTED_REASONS).map(([reason, places]) => row(
      button(".link.mono", () => listCases({ state: "idle", reason }), reason),
      groups.get(reason), places.length, cases.note[places[0]])),
    deselected > 0 && row("Deselected", "selection", deselected,
      "They were left out by ids or flags, and are only counted."),
  ].filter(Boolean);
  const leftOut = run.left_out.map(([reason, count]) => `${number(count)} ${reason}`).join(", ");
  return card("not-run", "What did not run", "None of these counts as a pass.",
    rows.length ? table(".reasons", ["Reason", "Group", "#Cases", "For example"], rows)
      : empty(cases.all.length ? "Every selected case ran." : "This result has no cases."),
    leftOut && h("p.notice.none", `Trials left out, which count neither way: ${leftOut}.`));
}
