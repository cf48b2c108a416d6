// Numbers and times in words.

const WHOLE = new Intl.NumberFormat("en-US");
const BRIEF = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 2 });

const number = (count) => WHOLE.format(count);
const brief = (count) => (count < 1000 ? String(count) : BRIEF.format(count));
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Rounded down, so that only all of them is 100%.
function percent(part, whole) {
  return part === whole ? "100%" : `${(Math.floor((1000 * part) / whole) / 10).toFixed(1)}%`;
}

function duration(seconds) {
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const moment = (stamp) => stamp.replace(/^(.{10})T(\d\d:\d\d).*(Z|\+00:00)$/, "$1 $2 UTC");
