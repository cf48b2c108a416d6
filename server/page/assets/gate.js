// How a run under --baseline stands to its file of known failures.

function gateNotice() {
  const { file, passed, vanished, vanished_names: names } = run.gate;
  const groups = groupBy(cases.all, "standing");
  const counts = ["new", "changed", "fixed", "known"].filter((key) => groups.has(key))
    .map((standing) => button(".link", () => listCases({ standing }),
      `${number(groups.get(standing).length)} ${standing}`));
  const rest = vanished > names.length ? ", …" : "";
  return h(`p.notice.gate.${passed ? "good" : "bad"}`, { id: "gate" },
    h("b", passed ? "✓ Passes" : "✕ Fails", " against the baseline ", h("code", file)),
    counts,
    vanished > 0 && h("span", `${number(vanished)} vanished: ${names.join(", ")}${rest}`));
}
