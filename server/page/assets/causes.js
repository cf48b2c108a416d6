// The causes by the cases that a fix would clear: bugs, and apart from them honest refusals.

const FIRST_CAUSES = 5;
const MORE_CAUSES = 25;

// A title has names between backticks.
const causeTitle = ({ title }) =>
  title.split("`").map((part, i) => (i % 2 ? h("code", part) : part));

function causeItem(cause, rank, most) {
  const state = STATES[cause.kind];
  const more = cause.overload_count - cause.overloads.length;
  const overloads = cause.overloads.join(", ") + (more > 0 ? ` and ${number(more)} more` : "");
  return h("li.cause",
    h("span.muted", String(rank + 1)),
    h("div",
      button(".title", () => openCase(cause.example), causeTitle(cause)),
      h("div.about.muted",
        state.bug && badge(state),
        cause.has_script && badge({ tone: "none", mark: "›", name: "Script" }),
        h("span.mono.clip", { title: overloads }, overloads))),
    h("div",
      button(".link.count", () => listCases({ cause: run.causes.indexOf(cause) }),
        plural(cause.cases, "case")),
      meter(state.tone, cause.cases / most)));
}

function causeList(id, title, causes, nothing) {
  const list = h("ol");
  const more = button(".button", () => {
    const first = list.children.length;
    extend(MORE_CAUSES);
    list.children[first].querySelector("button").focus();
  });
  function extend(count) {
    const first = list.children.length;
    list.append(...causes.slice(first, first + count)
      .map((cause, i) => causeItem(cause, first + i, run.causes[0].cases)));
    const left = causes.length - list.children.length;
    more.textContent = `Show more (${number(left)} left)`;
    more.hidden = left === 0;
  }
  extend(FIRST_CAUSES);
  const total = sum(causes.map((cause) => cause.cases));
  return h("div", { id },
    h("h3", title, h("span.muted", `${plural(causes.length, "cause")}, ${plural(total, "case")}`)),
    causes.length ? [list, h("div.tools", more)] : empty(nothing));
}

function causesSection() {
  const isBug = (cause) => STATES[cause.kind].bug;
  return card("causes", "Top causes", "Failures, grouped by what one fix would mend.",
    h("div.cause-lists",
      causeList("bugs", "Bugs", run.causes.filter(isBug), "No case found a bug."),
      causeList("gaps", "Not supported", run.causes.filter((cause) => !isBug(cause)),
        "The backend refused no case.")));
}
