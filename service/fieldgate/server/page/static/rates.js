// Which sources are failing now. The server keeps the recent counts, and weighs them.

import * as api from "./api.js";
import { $, element, note, percent, renew, table } from "./dom.js";
import { COLOURS, LEGEND, TONES, axis, draw, figures, line } from "./plots.js";
import { duration } from "./times.js";
import { chosenModel, link, models, setAddress, updater } from "./view.js";

const [WINDOW, HISTORY] = [30, 300]; // seconds
const MOST_ROWS = 200;
const DECISIONS = Object.keys(TONES);
const REQUESTS = [...DECISIONS, "predicted", "refused"];
const FAILURES = {
  "physics violation": { state: "✕ Faulty", among: DECISIONS, style: { color: TONES["physics violation"] } },
  "model uncertainty": { state: "? Unsure", among: DECISIONS, style: { color: TONES["model uncertainty"], dash: "dash" } },
  "refused": { state: "✕ Refused", among: REQUESTS, style: { color: COLOURS.ink, dash: "dot" } },
};

export const show = updater($("rates-result"), async () => {
  const { sources, chart } = await api.rates();
  const model = chosenModel($("rates-model"), null, sources[0]?.model);
  return () => {
    $("promise").textContent = promise(model);
    drawSources(sources);
    return drawChart(model, chart);
  };
});
export const poll = show;

const total = (samples, outcomes) => samples.flatMap((counts) => outcomes.map((each) => counts?.[each] ?? 0)).reduce((a, b) => a + b, 0);

function share(samples, failure) {
  const among = total(samples, FAILURES[failure].among);
  return among ? total(samples, [failure]) / among : null;
}

function promise({ calibration, false_alarm }) {
  if (!calibration) return `Of good readings, ${percent(false_alarm)} are expected to be called violations.`;
  return `Of clean frames, calibration expects the physics check to stop ${percent(calibration.false_alarm)}, ` +
    `and the classifier to be unsure of ${percent(calibration.uncertainty_rate)}.`;
}

function drawChart({ name }, samples) {
  const ages = samples.map(({ age }) => age).filter((age) => age <= HISTORY);
  const windows = ages.map((end) => samples.filter(({ age }) => age >= end && age < end + WINDOW).map(({ added }) => added[name]));
  const look = { mode: "lines+markers", marker: { size: 4 }, cliponaxis: false };
  const traces = Object.entries(FAILURES).map(([failure, { style }]) =>
    line(failure, ages.map((age) => -age), windows.map((each) => share(each, failure)), style, look));
  const shares = traces.flatMap(({ y }) => y).filter((each) => each !== null);
  const idle = { text: "No recent traffic", showarrow: false, xref: "paper", yref: "paper" };
  const [chart] = figures($("rates-chart"), [`Rejected in the preceding ${WINDOW} seconds`]);
  return draw(chart, traces, {
    xaxis: axis("seconds from now", { range: [-HISTORY, 0], hoverformat: ".0f", ticks: "outside" }),
    yaxis: axis("share", { range: [0, 1.05 * Math.max(0.1, ...shares)], tickformat: ".0%", hoverformat: ".1%", ticks: "outside" }),
    annotations: shares.length ? [] : [idle],
    hovermode: "x unified",
    dragmode: false,
    ...LEGEND,
  });
}

function drawSources(sources) {
  const rows = sources.slice(0, MOST_ROWS).map(({ model, source, counts, failing, seconds, idle }) => [
    element("a", { href: link("rejections", { model, source }) }, source),
    failing ? element("strong", { "data-tone": failing in TONES ? failing : "physics violation" }, FAILURES[failing].state) : "",
    model,
    ...Object.keys(FAILURES).map((failure) => share([counts], failure)).map((each) => (each === null ? "–" : percent(each))),
    `${total([counts], REQUESTS)} in ${duration(seconds)}${idle > WINDOW ? `, none for ${duration(idle)}` : ""}`,
    `${counts["turned away"] ?? "–"}`,
  ]);
  const headings = ["Source", "State", "Model", "Violations", "Uncertain", "Refused", "Out of", "Turned away"];
  const quiet = models.map(({ name }) => name).filter((name) => !sources.some(({ model }) => model === name));
  renew($("rates-table"), ...table("Sources, by the evidence that they are failing", headings, rows), note([
    rows.length < sources.length ? `These are the first ${rows.length} of ${sources.length}.` : "",
    "A source is marked once it surely fails far more often than a sound one. A refused request was malformed.",
    "One that was turned away met a busy or failing server, and does not count against its source.",
    quiet.length ? `No traffic yet for ${quiet.join(", ")}.` : "",
  ].join(" ")));
}

$("rates-model").addEventListener("input", () => {
  setAddress("rates", { model: $("rates-model").value });
  show();
});
