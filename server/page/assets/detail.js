// The panel that shows one case. failure_detail.h writes the fields of a failure.

const FAILURE_FIELDS = {
  overload: "Operator", smallest: "Smallest call", call: "Call", shapes: "Shapes", trial: "Trial",
  worst: "Worst element", expected: "Expected", actual: "Actual", tolerance: "Tolerance",
  death: "Executor",
};

function codeBlock(id, title, text, ...actions) {
  // A script's lines are not wrapped, so the keyboard must be able to scroll it.
  const code = id === "script" ? h("pre", { id, tabindex: 0 }, text) : h("pre.prose", { id }, text);
  const tools = actions.map((action) => action(code));
  return h("div", h("div.tools", h("h3.spring", title), tools), code);
}

function copyButton(code) {
  const copy = button(".button", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      copy.textContent = "Selected";
    }
  }, "Copy");
  return copy;
}

const saveButton = (code) => button(".button", () => {
  const href = URL.createObjectURL(new Blob([code.textContent], { type: "text/x-python" }));
  h("a", { href, download: "repro.py" }).click();
  URL.revokeObjectURL(href);
}, "Save");

const fieldList = (fields) => h("dl", fields.map(([name, value, selector = ""]) =>
  value && [h("dt", name), h(`dd${selector}`, value)]));

function causeBox(i) {
  const cause = run.causes[cases.cause[i]];
  return cause && h(`div.notice.${STATES[cause.kind].tone}`,
    h("p", h("b", causeTitle(cause))),
    button(".link", () => listCases({ cause: cases.cause[i] }),
      `List the ${plural(cause.cases, "case")} of this cause`),
    cause.example !== i &&
      [" · ", button(".link", () => openCase(cause.example), "Open its best example")]);
}

function failureParts(i, detail) {
  if (!detail) {
    return [
      cases.note[i] && codeBlock("message", "Message", cases.note[i]),
      empty("To keep this file small, the rest of this failure is left out. " +
        "The result file has it."),
    ];
  }
  const message = [detail.type, detail.message].filter(Boolean).join(": ");
  return [
    message && codeBlock("message", "Message", message),
    fieldList([
      ["Fails only", detail.needs],
      ...Object.entries(FAILURE_FIELDS).map(([key, name]) => [name, detail[key], ".mono"]),
    ]),
    detail.script ? codeBlock("script", "Script", detail.script, copyButton, saveButton)
      : h("p.muted", "The run wrote no script for this failure. ", h("code", "torchcts repro"),
        " tries for longer."),
    detail.rerun && codeBlock("rerun", "Run it again", detail.rerun, copyButton),
    detail.output && codeBlock("output", "The backend's last output", detail.output),
  ];
}

async function caseParts(i) {
  const state = stateOf(i);
  const { ulps, trials, execution, change, standing } = cases;
  const measures = [
    trials[i] > 0 && plural(trials[i], "trial"),
    ulps[i] !== null && `${ulpsText(ulps[i])} ULPs at worst`,
  ];
  return [
    h("div.tools", badge(state),
      CHANGES[change[i]] && badge(CHANGES[change[i]]),
      STANDINGS[standing[i]] && badge(STANDINGS[standing[i]]),
      execution[i] !== "unknown" && badge(EXECUTIONS[execution[i]]),
      h("span.muted.spring", measures.filter(Boolean).join(" · ")),
      button(".button.close", () => changeView({ case: "" }), "Close")),
    h("h2", { id: "case-title" }, cases.id[i]),
    causeBox(i),
    state.failed ? failureParts(i, await detailOf(i)) : fieldList([
      ["Reason", state.idle && cases.reason[i], ".mono"],
      [state.idle ? "Detail" : "Warning", cases.note[i]],
    ]),
  ];
}

function casePanel() {
  const panel = h("dialog", {
    "aria-labelledby": "case-title",
    oncancel: () => changeView({ case: "" }),
    onclick: (event) => event.target === panel && changeView({ case: "" }),
  });
  async function draw() {
    const id = view.get("case");
    const i = id ? cases.id.indexOf(id) : -1;
    if (i < 0) return panel.close();
    const parts = await caseParts(i);
    if (id !== view.get("case")) return;
    fill(panel, h("div", parts));
    if (!panel.open) panel.showModal();
    panel.querySelector(".close").focus();
  }
  view.addEventListener("change", draw);
  document.body.append(panel);
  return draw();
}
