// A coordinator's queue, workers and history. The data are the API's messages, as JSON.

const REFRESH_MS = 3000;

const WORKER_STATES = {
  STATE_IDLE: { name: "Idle", mark: "○", tone: "none" },
  STATE_BUSY: { name: "Busy", mark: "●", tone: "good" },
  STATE_DRAINING: { name: "Draining", mark: "◐", tone: "gap" },
  STATE_DRAINED: { name: "Drained", mark: "⊘", tone: "gap" },
  STATE_QUARANTINED: { name: "Quarantined", mark: "✕", tone: "bad" },
  STATE_NO_BACKEND: { name: "No backend", mark: "▲", tone: "bad" },
};

function standingOf({ state, end, passed, failed, description }) {
  if (state === "STATE_QUEUED") return { name: "Queued", mark: "○", tone: "none" };
  if (!end) return { name: "Running", mark: "◌", tone: "none" };
  const judged = end.outcome === "OUTCOME_BUDGET_SPENT" && failed > 0;
  if (end.outcome !== "OUTCOME_COMPLETED" && !judged) {
    const name = end.outcome.replace("OUTCOME_", "").replaceAll("_", " ");
    return { name: name[0] + name.slice(1).toLowerCase(), mark: "◌", tone: "none" };
  }
  if (description.startsWith("validation,")) {
    return { name: "Harness check", mark: "◌", tone: "none" };
  }
  if (failed > 0) return { name: "Failed", mark: "✕", tone: "bad" };
  if (passed > 0) return { name: "Passed", mark: "✓", tone: "good" };
  return { name: "Nothing tested", mark: "–", tone: "none" };
}

const runLink = (id) => id && h("a.mono", { href: `runs/${encodeURIComponent(id)}` }, id);
const twoLines = (first, second) => h("td", first, h("small", second));

function runsTable(runs) {
  return table("", ["Run", "State", "Owner", "Device", "Cases", "Submitted"], runs.map((run) =>
    h("tr",
      twoLines(runLink(run.id), run.description),
      twoLines(badge(standingOf(run)),
        run.waitingFor ? `waits for ${run.waitingFor}`
          : run.workers > 0 && plural(run.workers, "worker")),
      twoLines(run.owner, run.priority !== 0 && `priority ${run.priority}`),
      h("td", run.device),
      run.cases === 0 ? h("td") : twoLines(
        bar([["good", run.passed], ["bad", run.failed],
          ["none", run.cases - run.passed - run.failed]]),
        `${number(run.passed)} passed, ${number(run.failed)} failed, of ${number(run.cases)}`),
      h("td", moment(run.submitTime)))));
}

function workersTable(workers) {
  return table("", ["Worker", "State", "Device", "PyTorch", "Doing"], workers.map((worker) =>
    h("tr",
      twoLines(h("b", worker.name),
        Object.entries(worker.labels).map((pair) => pair.join("=")).sort().join(" ")),
      twoLines(badge(WORKER_STATES[worker.state] ?? WORKER_STATES.STATE_IDLE),
        [worker.connected ? "" : "not connected. ", worker.reason]),
      twoLines(worker.device?.deviceName, worker.device?.hardwareKey),
      twoLines(worker.device?.pytorchVersion, worker.device?.backendBuild.slice(0, 12)),
      twoLines(runLink(worker.runId), worker.doing))));
}

function labSections({ queue, history, rigs: { workers } }) {
  const ended = history.runs.filter((run) => run.end);
  const busy = workers.filter((worker) => worker.runId).length;
  const waiting = plural(queue.runs.length, "unfinished run");
  return [
    card("queue", "Queue", queue.nextPageToken ? `The newest ${waiting}.` : `${waiting}.`,
      queue.runs.length ? runsTable(queue.runs) : empty("No run is waiting or running.")),
    card("workers", "Workers", `${number(busy)} of ${plural(workers.length, "worker")} at work.`,
      workers.length ? workersTable(workers) : empty("No worker is connected.")),
    card("history", "History", "The runs that have ended, the newest first.",
      ended.length ? runsTable(ended) : empty("No run has ended."),
      h("div.tools",
        location.search && h("a", { href: "./" }, "← Newest"),
        h("span.spring"),
        history.nextPageToken &&
          h("a", { href: `?page=${encodeURIComponent(history.nextPageToken)}` }, "Older →"))),
  ];
}

// Redraws only the sections that changed, and puts the focus back on its link.
function redraw(lab) {
  for (const section of labSections(lab)) {
    const old = document.getElementById(section.id);
    if (old.isEqualNode(section)) continue;
    const focused = old.contains(document.activeElement) && document.activeElement;
    old.replaceWith(section);
    if (!focused) continue;
    const links = [...section.querySelectorAll("a")];
    (links.find((link) => link.href === focused.href) ?? section).focus({ preventScroll: true });
  }
}

async function keepFresh(notice) {
  // Not relative to the page's own address, which fetch refuses if it holds a password.
  const address = new URL(`lab.json${location.search}`, location.origin + location.pathname);
  // Once the token is refused, each further try would make the browser ask for another.
  for (let refused = false; !refused; ) {
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
    if (document.hidden) continue;
    try {
      const response = await fetch(address);
      refused = response.status === 401;
      if (!response.ok) throw new Error(await response.text());
      redraw(await response.json());
      notice.hidden = true;
    } catch (error) {
      notice.textContent = `This page is out of date: ${error.message}`;
      notice.hidden = false;
    }
  }
}

start(async () => {
  const lab = await unpack(blocksNamed("lab")[0]);
  const notice = h("p.notice.gap", { role: "status", hidden: true });
  const places = { queue: "Queue", workers: "Workers", history: "History" };
  showFrame({ title: "Lab · torchcts", places }, h("h1.unseen", "Lab"), notice, labSections(lab));
  keepFresh(notice);
});
