// Tables of readings beside what was expected: the suspects, every named sensor, or one point.

import { $, note, precise, rounded, table, titled, withUnit } from "../dom.js";
import { zoned } from "../times.js";
import { channels, flat, locate } from "./layout.js";
import { labelled } from "./verdict.js";

const MOST_ROWS = 100; // a longer table would slow the slider, and nobody would read it

const shown = (value, spread) => (Number.isNaN(value ?? NaN) ? "none" : precise(value, (spread || 1) / 100));

export function drawSuspects(gate, { decision, suspects, repaired }, observed) {
  const accepted = decision === "accepted";
  const all = channels(gate);
  const shared = all.length === 1; // so that its unit can head the table
  const mended = repaired && flat(gate, repaired.field ?? repaired.readings);
  const rows = suspects.map((suspect) => {
    const { name, channel, index } = locate(gate, suspect);
    const { unit, spread } = all[channel];
    const expected = suspect.expected ?? NaN;
    return {
      Sensor: shared ? name : titled(name, unit),
      Fault: accepted ? null : suspect.fault,
      Since: suspect.since == null ? null : zoned(suspect.since),
      [titled("Observed", shared && unit)]: shown(observed[index], spread),
      Expected: shown(expected, spread),
      Difference: shown(observed[index] - expected, spread),
      Repaired: mended && shown(mended[index], spread),
    };
  });
  const headings = Object.keys(rows[0] ?? {}).filter((key) => rows.some((row) => row[key]));
  const cells = rows.map((row) => headings.map((key) => row[key] ?? "–"));
  $("suspects").hidden = !rows.length;
  $("suspects").replaceChildren(...table(accepted ? "Sensors that fit worst" : "Suspect sensors, worst first", headings, cells));
  if (accepted) $("suspects").append(note("They are not far enough from their expected readings to reject the frame."));
  if (!repaired) return;
  const outcome = repaired.decision === "accepted" ? "is accepted" : `is still rejected, as ${repaired.decision}`;
  const label = repaired.label === null ? "" : `, and ${labelled(gate, repaired.label)}`;
  $("suspects").append(note(`With the repaired readings in their place, the frame ${outcome}${label}.`));
}

export function drawReadings(gate, { reconstruction, band, solutions = {} }, observed) {
  const sensors = channels(gate).map((channel, at) =>
    ({ ...channel, reading: observed[at], expected: reconstruction?.[channel.name] ?? NaN, width: band?.[channel.name] ?? NaN }));
  const isLong = sensors.length > MOST_ROWS;
  const distance = ({ reading, expected, width }) => Math.abs(reading - expected) / width || 0;
  if (isLong) sensors.sort((a, b) => distance(b) - distance(a) || 0);
  const rows = sensors.slice(0, MOST_ROWS).map(({ name, unit, spread, reading, expected, width }) => {
    const ends = [expected - width, expected + width].map((end) => shown(end, spread));
    return [titled(name, unit), shown(reading, spread), shown(expected, spread), Number.isNaN(expected + width) ? "–" : ends.join(" to ")];
  });
  const title = isLong ? `The ${MOST_ROWS} sensors that are furthest from their expected readings` : "Every sensor in this frame";
  $("readings").replaceChildren(...table(title, ["Sensor", "Observed", "Expected", "Band"], rows));
  for (const [name, { mean, sigma_p }] of Object.entries(solutions).filter(([name, { mean }]) => mean !== null && !gate.sensors.names.includes(name))) {
    const value = withUnit(`${precise(mean, sigma_p / 10)} ± ${rounded(sigma_p, 2)}`, gate.solutions[name].unit);
    $("readings").append(note(`No sensor measures ${name}. The model predicted ${value}.`));
  }
}

/** A reading that an E-PINN checked. */
export function drawPointReading(model, verdict) {
  const checked = Object.entries(verdict.solutions ?? { [model.solution]: verdict });
  const rows = checked.map(([name, { expected, sigma_p, z_score }]) =>
    [name, ...[verdict.values?.[name] ?? verdict.value, expected, sigma_p].map((value) => shown(value, 10 * sigma_p)), z_score === null ? "none" : rounded(z_score)]);
  const place = Object.keys(model.coordinates).map((name, at) => `${name} = ${verdict.point[at]}`).join(", ");
  const headings = ["Reading of", "Observed", "Expected", "Standard deviation σ", "Difference in σ"];
  $("readings").replaceChildren(...table(`At ${place}`, headings, rows));
}
