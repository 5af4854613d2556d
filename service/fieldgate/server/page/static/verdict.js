// A verdict in words, its two scores against their thresholds, and its suspects.

import { $, element, note, percent, precise, rounded, table, titled } from "./dom.js";

const HEADLINES = {
  "accepted": "✓ Accepted",
  "physics violation": "✕ Physics violation",
  "model uncertainty": "? Model uncertainty",
};
const MOST_LABELS = 4;

export function drawVerdict(gate, verdict, observed) {
  const { decision, label, detail } = verdict;
  $("verdict").dataset.tone = decision;
  $("decision").textContent = HEADLINES[decision] + (label === null ? "" : `: ${label}`);
  $("detail").textContent = detail ??
    `The field passes the physics check${label === null ? "" : ", and the classifier is sure of its label"}.`;
  drawPhysics(verdict);
  drawUncertainty(gate, verdict);
  drawSuspects(gate, verdict, observed);
}

function drawPhysics({ decision, physics: { score, threshold } }) {
  const meaning = score === null
    ? "These readings have no score."
    : "How far the field is from what a clean one would be.";
  drawGauge($("physics"), "1. Physics score", score, threshold, decision, meaning);
}

function drawUncertainty({ labels, thresholds }, { decision, physics, uncertainty }) {
  let meaning = "The classifier gave no answer.";
  if (physics.score === null || physics.score > physics.threshold) meaning = "The field was stopped before the classifier.";
  if (!labels.length) meaning = "This gate has no labels, and so no classifier.";
  if (uncertainty) {
    const likeliest = Object.entries(uncertainty.probabilities).sort(([, a], [, b]) => b - a);
    const chances = likeliest.slice(0, MOST_LABELS).map(([name, p]) => `${name} ${(100 * p).toFixed(2)}%`);
    meaning = chances.join(", ");
    if (likeliest[0][1] < thresholds.probability) meaning += `; a label needs ${percent(thresholds.probability)}`;
  }
  const threshold = uncertainty?.threshold ?? thresholds.entropy;
  drawGauge($("uncertainty"), "2. Classifier's entropy", uncertainty?.entropy ?? null, threshold, decision, meaning);
}

/** A bar on a log scale, from a hundredth of the threshold to a hundred times it. */
function drawGauge(card, title, value, threshold, decision, meaning) {
  const over = value > threshold;
  const filled = Math.min(Math.max(0.5 + Math.log10(value / threshold) / 4 || 0, 0.01), 1);
  let digits = 3;
  while (over && rounded(value, digits) === rounded(threshold, digits)) digits++;
  const reading = value === null ? "none" : `${rounded(value, digits)}, ${over ? "over" : "within"} the threshold`;
  card.dataset.tone = value === null ? "" : over ? decision : "accepted";
  const heading = element("div", { class: "heading" }, element("h2", {}, title), element("strong", {}, reading));
  if (threshold === null) return card.replaceChildren(heading, note(meaning));
  const bar = element("div", { style: `width: ${value === null ? 0 : 100 * filled}%` });
  const marks = ["÷ 100", `threshold ${rounded(threshold, digits)}`, "× 100"];
  const scale = element("div", { class: "scale note" }, ...marks.map((mark) => element("span", {}, mark)));
  card.replaceChildren(heading, element("div", { class: "gauge" }, bar), scale, note(meaning));
}

function drawSuspects({ grid, spread, unit }, { suspects }, observed) {
  const rows = suspects.map(({ component, row, col, expected }) => {
    const plane = grid.components.indexOf(component);
    const reading = observed[(plane * grid.rows + row) * grid.cols + col];
    const shown = (value) => (Number.isNaN(value) ? "none" : precise(value, spread[plane] / 100));
    const values = [reading, expected ?? NaN, reading - (expected ?? NaN)];
    return [`${grid.components.length > 1 ? `${component}, ` : ""}row ${row}, col ${col}`, ...values.map(shown)];
  });
  const headings = ["Sensor", ...["Observed", "Expected", "Difference"].map((name) => titled(name, unit))];
  $("suspects").hidden = !rows.length;
  $("suspects").replaceChildren(...table("Suspect sensors, worst first", headings, rows));
}
