// A verdict in words, and its two scores against their thresholds.

import { $, counted, element, note, percent, rounded } from "../dom.js";
import { zoned } from "../times.js";

export const HEADLINES = {
  "accepted": "✓ Accepted",
  "physics violation": "✕ Physics violation",
  "model uncertainty": "? Model uncertainty",
};
const MOST_LABELS = 4;

export const labelled = ({ label_name }, label) => (label_name ? `${label_name} is ${label}` : `the label is “${label}”`);

export const headline = (model, { decision, label = null }) =>
  HEADLINES[decision] + (label === null ? "" : `: ${labelled(model, label)}`);

export function drawVerdict(model, verdict, provenance) {
  $("verdict").dataset.tone = verdict.decision;
  $("decision").textContent = headline(model, verdict);
  $("detail").textContent = zoned(verdict.detail ??
    `The readings pass the physics check${verdict.label === null ? "" : ", and the classifier is sure of their label"}.`);
  $("provenance").textContent = provenance + (verdict.missing ? ` ${counted(verdict.missing, "reading")} ${verdict.missing === 1 ? "is" : "are"} missing.` : "");
}

export function drawScores(gate, verdict) {
  const { score, threshold } = verdict.physics;
  const meaning = score === null
    ? "These readings have no score."
    : "How far the readings are from what sound sensors would give.";
  drawGauge($("physics"), "1. Physics score", score, threshold, verdict.decision, [meaning]);
  if (gate.kind !== "gate") return;
  const entropy = verdict.uncertainty?.entropy ?? null;
  const limit = verdict.uncertainty?.threshold ?? gate.thresholds.entropy;
  drawGauge($("uncertainty"), "2. Doubt about the label", entropy, limit, verdict.decision, doubtInWords(gate, verdict));
}

function doubtInWords({ labels, thresholds, calibration }, { label, physics, uncertainty }) {
  if (!labels.length) return ["This gate has no labels, and so no classifier."];
  if (!uncertainty) {
    const stopped = physics.score === null || physics.score > physics.threshold;
    return [stopped ? "The frame was stopped before the classifier." : "The classifier gave no answer."];
  }
  const likeliest = Object.entries(uncertainty.probabilities).sort(([, a], [, b]) => b - a);
  const chances = likeliest.slice(0, MOST_LABELS).map(([name, p]) => `${name} ${(100 * p).toFixed(2)}%`);
  const lines = [
    `The classifier gives ${chances.join(", ")}. Its doubt is the entropy of these chances: 0 when one label ` +
    `is certain, and ${rounded(Math.log(labels.length), 2)} when all are equally likely.`,
  ];
  if (label !== null) return lines;
  const top = likeliest[0][1];
  const needed = Math.max(leastChance(uncertainty.threshold), thresholds.probability);
  let why = `${(100 * top).toFixed(2)}% is not sure enough: it leaves a ${percent(1 - top)} chance of a wrong label`;
  if (calibration.error_bound) why += `, and this gate is calibrated to get at most ${percent(calibration.error_bound)} of its labels wrong`;
  return [...lines, `${why}. A label needs ${(100 * needed).toFixed(2)}%${labels.length > 2 ? " or more" : ""}.`];
}

/** The least chance of the likeliest label at which the entropy can be within a threshold. */
function leastChance(threshold) {
  if (threshold >= Math.LN2) return 0;
  let [low, high] = [0.5, 1];
  while (high - low > 1e-7) {
    const p = (low + high) / 2;
    if (-p * Math.log(p) - (1 - p) * Math.log(1 - p) > threshold) low = p;
    else high = p;
  }
  return high;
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
  if (threshold === null) return card.replaceChildren(heading, ...meaning.map(note));
  const bar = element("div", { style: `width: ${value === null ? 0 : 100 * filled}%` });
  const marks = ["÷ 100", `threshold ${rounded(threshold, digits)}`, "× 100"];
  const scale = element("div", { class: "scale note" }, ...marks.map((mark) => element("span", {}, mark)));
  card.replaceChildren(heading, element("div", { class: "gauge" }, bar), scale, ...meaning.map(note));
}
