// Live rejection rates, from the differences between readings of the server's counters.

import * as api from "./api.js";
import { $, note, offer, percent, table, updater } from "./dom.js";
import { COLOURS, LEGEND, axis, draw, figures, line } from "./plots.js";

const [POLL, WINDOW, HISTORY] = [2, 30, 300]; // seconds
const REJECTIONS = {
  "physics violation": { color: COLOURS.vermilion },
  "model uncertainty": { color: COLOURS.blue, dash: "dash" },
};
const [chart] = figures($("rates-chart"), [`Rejected in the preceding ${WINDOW} seconds`]);
let models = [];
let history = []; // of { time, counts }, oldest first

export const show = updater($("rates-result"), async () => {
  remember(await api.stats());
  const model = models[$("rates-model").selectedIndex];
  return () => {
    $("promise").textContent = promise(model);
    drawSources(model);
    return drawChart(model);
  };
});

export function setUp(served) {
  models = served;
  offer($("rates-model"), models.map(({ name }) => name));
  return models.length > 0;
}

function remember(counts) {
  const time = performance.now() / 1000;
  const key = ({ model, source, decision }) => JSON.stringify([model, source, decision]);
  const now = new Map(counts.map((entry) => [key(entry), entry.count]));
  const restarted = history.at(-1)?.counts.some((entry) => (now.get(key(entry)) ?? 0) < entry.count);
  history = restarted ? [] : history.filter((past) => time - past.time <= HISTORY + WINDOW);
  history.push({ time, counts });
}

const windowStart = (end) => history.find(({ time }) => end.time - time <= WINDOW);

/** Decisions of each kind and in all, among the counters that `wanted` picks, between two readings. */
function tally(wanted, end, start) {
  const sums = { all: 0, "accepted": 0, "physics violation": 0, "model uncertainty": 0 };
  for (const [reading, sign] of [[end, 1], [start, -1]]) {
    for (const { decision, count } of reading?.counts.filter(wanted) ?? []) {
      sums[decision] += sign * count;
      sums.all += sign * count;
    }
  }
  return sums;
}

function promise({ calibration, false_alarm }) {
  if (!calibration) return `Of good readings, ${percent(false_alarm)} are expected to be called violations.`;
  return `Of clean fields, calibration expects the physics check to stop ${percent(calibration.false_alarm)}, ` +
    `and the classifier to be unsure of ${percent(calibration.uncertainty_rate)}.`;
}

function drawChart({ name }) {
  const wanted = ({ model, source }) => model === name && source !== api.SOURCE;
  const sums = history.map((end) => tally(wanted, end, windowStart(end)));
  const ages = history.map(({ time }) => time - history.at(-1).time);
  const traces = Object.entries(REJECTIONS).map(([decision, style]) => {
    const shares = sums.map((sum) => (sum.all ? sum[decision] / sum.all : null));
    return line(decision, ages, shares, style, { mode: "lines+markers", marker: { size: 4 }, cliponaxis: false });
  });
  const highest = Math.max(0.1, ...traces.flatMap(({ y }) => y));
  const idle = { text: "No traffic since this view was opened", showarrow: false, xref: "paper", yref: "paper" };
  return draw(chart, traces, {
    xaxis: axis("seconds from now", { range: [Math.min(ages[0], -60), 0], hoverformat: ".0f", ticks: "outside" }),
    yaxis: axis("share of decisions", { range: [0, 1.05 * highest], tickformat: ".0%", hoverformat: ".1%", ticks: "outside" }),
    annotations: sums.some(({ all }) => all) ? [] : [idle],
    hovermode: "x unified",
    dragmode: false,
    ...LEGEND,
  });
}

function drawSources({ name }) {
  const now = history.at(-1);
  const sources = new Set(now.counts.filter(({ model }) => model === name).map(({ source }) => source));
  const tallies = [...sources].map((source) => {
    const wanted = (entry) => entry.model === name && entry.source === source;
    return { source, recent: tally(wanted, now, windowStart(now)), ever: tally(wanted, now) };
  });
  const rejected = ({ all, accepted }) => (all ? 1 - accepted / all : 0);
  tallies.sort((a, b) => rejected(b.recent) - rejected(a.recent) || rejected(b.ever) - rejected(a.ever));
  const cells = (sums) => [sums.all, ...Object.keys(REJECTIONS).map((kind) => (sums.all ? percent(sums[kind] / sums.all) : "–"))];
  const rows = tallies.map(({ source, recent, ever }) => [source, ...cells(recent), ...cells(ever)]);
  const seconds = Math.round(now.time - windowStart(now).time);
  const headings = ["Source", ...[`Last ${seconds} s`, "Since start-up"].flatMap((span) => [span, "Violations", "Uncertain"])];
  const shown = $("sources").querySelector("table");
  const [title, fresh] = table("Decisions by source, worst first", headings, rows);
  if (!rows.length) $("sources").replaceChildren(note(`${name} has made no decision yet.`));
  else if (shown) shown.replaceWith(fresh.firstChild); // keeps its box's scroll and focus
  else $("sources").replaceChildren(title, fresh);
}

$("own-source").textContent = api.SOURCE;
$("rates-model").addEventListener("input", show);
setInterval(() => $("rates").hidden || document.hidden || show(), 1000 * POLL);
