// Whether each recorded model will run, and what to implement or mend next.

const MODEL_VERDICTS = {
  will_run: { name: "Will run", mark: "✓", tone: "good" },
  will_not_run: { name: "Will not run", mark: "✕", tone: "bad" },
  unknown: { name: "Not known", mark: "?", tone: "none" },
};

const OPERATOR_STATES = {
  wrong: { name: "Wrong", mark: "✕", tone: "bad" },
  missing: { name: "Missing", mark: "⊘", tone: "gap" },
  untested: { name: "Untested", mark: "–", tone: "none" },
  ...EXECUTIONS,
};

function operatorRow(model, op) {
  const holdsUp = op.holds_up.length > 0 && `Holds up ${op.holds_up.join(", ")}. `;
  return h("tr",
    h("td", button(".link.mono", () => openCase(op.place), op.operator)),
    h("td", badge(OPERATOR_STATES[op.state])),
    h("td.number", number(op.calls)),
    h("td.number", percent(op.calls, model.calls)),
    h("td.muted", holdsUp, op.detail));
}

function modelItem(model) {
  return h("details.model", run.models.length === 1 ? { open: "" } : {},
    h("summary", badge(MODEL_VERDICTS[model.verdict]),
      h("span.mono", `${model.recording} in ${model.dtype}`), h("span.muted", model.summary)),
    table("", ["Operator", "State", "#Calls", "#Share", "Why"],
      model.operators.map((op) => operatorRow(model, op))));
}

const modelsSection = () =>
  card("models", "Models", "Their recorded calls. What to implement or mend next comes first.",
    run.models.map(modelItem));
