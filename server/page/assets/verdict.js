// What the run says of the backend, and what it cannot say.

function verdictOf({ facts, causes }, passed, failed) {
  const tested = passed + failed;
  const soFar = `${number(passed)} passed and ${number(failed)} failed`;
  const open = { tone: "none", mark: "◌" };
  // The first that holds. Only the last two are a judgement of the backend.
  const verdicts = [
    [facts.outcome === "running", { ...open, name: "Not finished" },
      `This run had not ended: ${soFar} so far`],
    [!facts.session_completed, { ...open, name: "Incomplete" },
      `This run did not finish: ${soFar} before it stopped`],
    [tested === 0, { ...open, name: "Nothing tested" }, "No case was compared"],
    [facts.validation, { ...open, name: "Harness check" }, `A check of the harness: ${soFar}`],
    [failed > 0, { tone: "bad", mark: "✕", name: "Failed", rated: true },
      `${plural(failed, "case")} failed, from ${plural(causes.length, "cause")}`],
    [true, { tone: "good", mark: "✓", name: "Passed", rated: true },
      passed === 1 ? "The one case that ran passed"
        : `All ${number(passed)} cases that ran passed`],
  ];
  const [, verdict, headline] = verdicts.find(([holds]) => holds);
  return { ...verdict, headline };
}

function leadOf(failed) {
  const top = run.causes.filter((cause) => STATES[cause.kind].bug).slice(0, 3);
  const changes = groupBy(cases.all, "change");
  const changed = (key) => number(changes.get(key)?.length ?? 0);
  const cleared = sum(top.map((cause) => cause.cases));
  const bugs = top.length === 1 ? "bug" : `${top.length} bugs`;
  return [
    top.length > 0 && failed > 1 &&
      `Fixing the top ${bugs} would clear ${number(cleared)} of the failures. `,
    (changes.has("broken") || changes.has("fixed")) &&
      `Since the last run: ${changed("broken")} newly failing, ${changed("fixed")} fixed.`,
  ];
}

function noticesOf({ facts, partial_cases }) {
  const fallbacks = casesIn("passed").filter((i) => cases.execution[i] === "fallback").length;
  return [
    facts.validation &&
      "This run checked the harness on CPU. It says nothing about an accelerator.",
    facts.outcome_message && `The run's last word: ${facts.outcome_message}`,
    partial_cases > 0 && `Only chosen trials ran in ${plural(partial_cases, "case")}.`,
    facts.contract_source === "local" &&
      "This run rests on a locally collected contract, and not on a packaged one.",
    2 * fallbacks > countOf("passed") &&
      `Most passes are the CPU's work: ${plural(fallbacks, "case")} fell back to it.`,
  ].filter(Boolean);
}

function factsOf({ facts, trials }) {
  return Object.entries({
    Device: facts.device_name,
    Hardware: facts.hardware_key,
    PyTorch: facts.pytorch_version,
    Build: facts.backend_build.slice(0, 12),
    Run: facts.run_id,
    Date: moment(facts.timestamp),
    Took: facts.seconds > 0 && duration(facts.seconds),
    Levels: facts.levels.replace(/requested (== )?/, "").replace("<= ", "up to "),
    Trials: trials > 0 && number(trials),
    Deselected: facts.deselected > 0 && plural(facts.deselected, "case"),
  }).filter(([, value]) => value);
}

function verdictSection() {
  const passed = countOf("passed");
  const failed = run.count((state) => state.failed);
  const idle = run.count((state) => state.idle);
  const { unfinished } = run.facts;
  const verdict = (run.verdict = verdictOf(run, passed, failed));
  const shown = ["passed", "wrong", "raised", "crash", "unsupported"];
  return h(`section.card.verdict.${verdict.tone}`, { id: "verdict", tabindex: -1 },
    h("div.headline",
      h("div", badge(verdict), h("h1", verdict.headline), h("p.muted", leadOf(failed))),
      verdict.rated && h("p.rate", h("b", percent(passed, passed + failed)),
        h("span.muted", `of ${plural(passed + failed, "tested case")} passed`))),
    run.gate && gateNotice(),
    noticesOf(run).map((text) => h("p.notice.gap", text)),
    verdict.rated && bar(shown.map((key) => [STATES[key].tone, countOf(key)])),
    h("div.tiles",
      shown.map((state) => tile(STATES[state], countOf(state), { state })),
      tile(STATES.not_run, idle, { state: "idle" }),
      unfinished > 0 && tile({ tone: "none", mark: "◌", name: "Unfinished" }, unfinished)),
    h("dl.facts", factsOf(run).map(([name, value]) => h("div", h("dt", name), h("dd", value)))));
}
