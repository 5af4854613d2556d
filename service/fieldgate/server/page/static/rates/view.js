// Live rejection rates, from the differences between readings of the server's counters.

import * as api from "../api.js";
import { $, element, note, percent, table } from "../dom.js";
import { COLOURS, LEGEND, TONES, axis, draw, figures, line } from "../plots.js";
import { chosenModel, link, models, setAddress, updater } from "../view.js";
import { OUTCOMES, REFUSED, Source, isFaulty, less, none, total } from "./evidence.js";

const [WINDOW, HISTORY] = [30, 300]; // seconds
const FAILURES = {
  "physics violation": { color: TONES["physics violation"] },
  "model uncertainty": { color: TONES["model uncertainty"], dash: "dash" },
  [REFUSED]: { color: COLOURS.ink, dash: "dot" },
};
let started = null; // of the server whose counters these are
let sources = new Map();
let history = []; // of { time, byModel }, oldest first

export const show = updater($("rates-result"), async () => {
  remember(await api.stats());
  const judged = ranked();
  const model = chosenModel($("rates-model"), null, judged[0]?.source.model);
  return () => {
    $("promise").textContent = promise(model);
    drawSources(judged);
    return drawChart(model);
  };
});
export const poll = show;

function remember(stats) {
  const time = Date.now() / 1000;
  const [bySource, byModel] = [new Map(), new Map()];
  for (const { model, source, decision = REFUSED, count } of [...stats.counts, ...stats.errors]) {
    for (const [sums, key] of [[bySource, JSON.stringify([model, source])], [byModel, model]]) {
      if (!sums.has(key)) sums.set(key, none());
      sums.get(key)[decision] += count;
    }
  }
  const fell = [...sources].some(([key, { ever }]) => OUTCOMES.some((outcome) => (bySource.get(key)?.[outcome] ?? 0) < ever[outcome]));
  if (stats.started !== started || fell) [started, sources, history] = [stats.started, new Map(), []];
  for (const [key, counts] of bySource) {
    if (!sources.has(key)) sources.set(key, new Source(...JSON.parse(key)));
    sources.get(key).update(time, counts);
  }
  for (const { model, source, status, count } of stats.errors) if (count) sources.get(JSON.stringify([model, source])).statuses.add(status);
  history = [...history.filter((past) => time - past.time <= HISTORY + WINDOW), { time, byModel }];
}

const expected = ({ calibration, false_alarm }) => (calibration ? calibration.false_alarm + calibration.uncertainty_rate : false_alarm);

function promise({ calibration, false_alarm }) {
  if (!calibration) return `Of good readings, ${percent(false_alarm)} are expected to be called violations.`;
  return `Of clean frames, calibration expects the physics check to stop ${percent(calibration.false_alarm)}, ` +
    `and the classifier to be unsure of ${percent(calibration.uncertainty_rate)}.`;
}

function drawChart({ name }) {
  const sums = history.map((end) => {
    const start = history.find(({ time }) => end.time - time <= WINDOW);
    return less(...[end, start].map(({ byModel }) => byModel.get(name) ?? none()));
  });
  const ages = history.map(({ time }) => time - history.at(-1).time);
  const traces = Object.entries(FAILURES).map(([outcome, style]) => {
    const shares = sums.map((sum) => (total(sum) ? sum[outcome] / total(sum) : null));
    return line(outcome, ages, shares, style, { mode: "lines+markers", marker: { size: 4 }, cliponaxis: false });
  });
  const highest = Math.max(0.1, ...traces.flatMap(({ y }) => y));
  const idle = { text: "No traffic since this view was opened", showarrow: false, xref: "paper", yref: "paper" };
  const [chart] = figures($("rates-chart"), [`Rejected in the preceding ${WINDOW} seconds`]);
  return draw(chart, traces, {
    xaxis: axis("seconds from now", { range: [Math.min(ages[0], -60), 0], hoverformat: ".0f", ticks: "outside" }),
    yaxis: axis("share", { range: [0, 1.05 * highest], tickformat: ".0%", hoverformat: ".1%", ticks: "outside" }),
    annotations: sums.some(total) ? [] : [idle],
    hovermode: "x unified",
    dragmode: false,
    ...LEGEND,
  });
}

function span(since) {
  if (since === null) return "since start-up";
  const seconds = history.at(-1).time - since;
  return seconds < 120 ? `in ${Math.round(seconds)} s` : `in ${Math.round(seconds / 60)} min`;
}

function ranked() {
  const judged = [...sources.values()].flatMap((source) => {
    const model = models.find(({ name }) => name === source.model);
    return model && total(source.ever) ? [{ source, faulty: isFaulty(source, expected(model)), excess: source.bound - expected(model) }] : [];
  });
  return judged.sort((a, b) => b.faulty - a.faulty || b.excess - a.excess);
}

function drawSources(judged) {
  const rows = judged.map(({ source: { model, name, recent, since, statuses }, faulty }) => [
    element("a", { href: link("rejections", { model, source: name }) }, name),
    faulty ? element("strong", { "data-tone": "physics violation" }, "✕ Faulty") : "",
    model,
    ...Object.keys(FAILURES).map((outcome) =>
      percent(recent[outcome] / total(recent)) + (outcome === REFUSED && recent[outcome] ? ` (${[...statuses].join(", ")})` : "")),
    `${total(recent)} ${span(since)}`,
  ]);
  const headings = ["Source", "State", "Model", "Violations", "Uncertain", "Refused", "Out of"];
  const [title, fresh] = table("Sources, by the evidence that they are failing", headings, rows);
  const quiet = models.map(({ name }) => name).filter((name) => !judged.some(({ source }) => source.model === name));
  $("rates-key").textContent = (rows.length ? "A source is marked faulty once it surely fails far more often than a sound one. " +
    "A refused request got no decision, but an error with a status in brackets. " : "") + (quiet.length ? `No traffic yet for ${quiet.join(", ")}.` : "");
  const shown = $("sources").querySelector("table");
  if (!rows.length) $("sources").replaceChildren(note("No decision has been made yet."));
  else if (!shown) $("sources").replaceChildren(title, fresh);
  else if (!shown.isEqualNode(fresh.firstChild)) shown.replaceWith(fresh.firstChild); // keeps its box's scroll
}

$("rates-model").addEventListener("input", () => {
  setAddress("rates", { model: $("rates-model").value });
  show();
});
