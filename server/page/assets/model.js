// A run's data, and the words for it. A case is a place in the columns of `cases`.

// The gravest first.
const STATES = {
  crash: { name: "Crash or hang", mark: "‼", tone: "grave", failed: true, bug: true },
  wrong: { name: "Wrong result", mark: "✕", tone: "bad", failed: true, bug: true },
  raised: { name: "Error", mark: "▲", tone: "bad", failed: true, bug: true },
  unsupported: { name: "Not supported", mark: "⊘", tone: "gap", failed: true },
  passed: { name: "Passed", mark: "✓", tone: "good" },
  skipped: { name: "Skipped", mark: "○", tone: "none", idle: true },
  not_run: { name: "Not run", mark: "–", tone: "none", idle: true },
};

const CHANGES = {
  broken: { name: "Newly failing", mark: "✕", tone: "bad" },
  fixed: { name: "Fixed", mark: "✓", tone: "good" },
  worse: { name: "Less exact", mark: "≈", tone: "gap" },
  still: { name: "Still failing", mark: "=", tone: "none" },
};

// Against the file of known failures, for a run that had one.
const STANDINGS = {
  new: { name: "Not in the baseline", mark: "✕", tone: "bad" },
  changed: { name: "Unlike its baseline", mark: "≠", tone: "bad" },
  fixed: { name: "Still in the baseline", mark: "✓", tone: "gap" },
  vanished: { name: "Vanished", mark: "–", tone: "gap" },
  known: { name: "Known", mark: "=", tone: "none" },
};

const EXECUTIONS = {
  native: { name: "Native", mark: "●", tone: "good" },
  fallback: { name: "CPU fallback", mark: "↩", tone: "gap" },
  unknown: { name: "Unknown", mark: "?", tone: "none" },
};

// With their short names, in the order in which they are shown.
const DTYPES = new Map(Object.entries({
  float64: "f64", float32: "f32", float16: "f16", bfloat16: "bf16", complex128: "c128",
  complex64: "c64", complex32: "c32", int64: "i64", int32: "i32", int16: "i16", int8: "i8",
  uint64: "u64", uint32: "u32", uint16: "u16", uint8: "u8", bool: "bool",
}));
const NONE = "(none)";

const run = {};
const cases = {};

// "add" for aten::add_.Tensor, so that an operator's forms share a row.
const operatorOf = (op) =>
  op.startsWith("aten::") ? op.slice(6).split(".")[0].replace(/([^_])_$/, "$1") : op || NONE;

async function loadRun() {
  const [summary, { words, ...columns }] =
    await Promise.all(["run", "cases"].map((name) => unpack(blocksNamed(name)[0])));
  Object.assign(run, summary);
  Object.assign(cases, columns);
  const readings = {
    op: operatorOf,
    execution: (word) => (Object.hasOwn(EXECUTIONS, word) ? word : "unknown"),
    dtype: (word) => word || NONE,
    suite: (word) => word || NONE,
    reason: (word) => word || NONE,
    state: String,
    change: String,
    standing: String,
  };
  for (const [name, read] of Object.entries(readings)) {
    const texts = words.map(read);
    cases[name] = columns[name].map((code) => texts[code]);
  }
  cases.all = cases.id.map((_, i) => i);
  if (run.gate) for (const i of cases.all) if (stateOf(i).failed) cases.standing[i] ||= "known";
  cases.note = cases.id.map(() => "");
  await Promise.all(blocksNamed("notes").map((block) => unpackInto(cases.note, block)));

  run.byState = groupBy(cases.all, "state");
  run.count = (test) => sum(Object.keys(STATES).filter((key) => test(STATES[key])).map(countOf));
  run.dtypes = [...new Set(cases.dtype)].sort(byDtype);
}

const details = [];

// Undefined for one that the file had no room for.
async function detailOf(i) {
  if (!details[i] && cases.block[i] >= 0) {
    await unpackInto(details, blocksNamed("details")[cases.block[i]]);
  }
  return details[i];
}

const stateOf = (i) => STATES[cases.state[i]];
const casesIn = (state) => run.byState.get(state) ?? [];
const countOf = (state) => casesIn(state).length;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const largestFirst = (groups) => [...groups].sort((a, b) => b[1].length - a[1].length);

function groupBy(places, column) {
  const groups = new Map();
  const values = cases[column];
  for (const i of places) groups.get(values[i])?.push(i) ?? groups.set(values[i], [i]);
  return groups;
}

function byDtype(a, b) {
  const rank = (name) => (name === NONE ? Infinity : [...DTYPES.keys(), name].indexOf(name));
  return rank(a) - rank(b) || a.localeCompare(b);
}

// An error that is NaN or infinite is stored as -1.
function ulpsText(ulps) {
  if (ulps === null) return "";
  if (ulps < 0) return "∞";
  return ulps < 1e5 ? number(ulps) : ulps.toExponential(1);
}
