// Faults to try on a field. `level` runs from 0 to 1, and `change` gives one sensor's new reading.

import { percent, rounded, withUnit } from "./dom.js";

/** A fault that adds `pattern`, at from 0.01 to 10 of the component's standard deviations. */
function added(pattern, { placed = false } = {}) {
  const spreads = (level) => 10 ** (3 * level - 2);
  return {
    placed,
    describe: (level, spread, unit) =>
      `${withUnit(rounded(spreads(level) * spread, 2), unit)}, or ${rounded(spreads(level), 2)} × the field's spread`,
    change: (reading, level, spread, sensor) => reading + spreads(level) * spread * pattern(sensor),
  };
}

export const FAULTS = {
  "Dip in one sensor": added(({ distance }) => -(distance === 0), { placed: true }),
  "Spike in one sensor": added(({ distance }) => distance === 0, { placed: true }),
  "Biased patch": added(({ distance }) => distance <= 2, { placed: true }),
  "Noise": added(({ random }) => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random())),
  "Offset in all sensors": added(() => 1),
  "Tilt from left to right": added(({ across }) => across - 0.5),
  "Missing sensors": {
    placed: false,
    describe: (level) => `About ${percent(0.3 * level)} of the sensors`,
    change: (reading, level, _, { random }) => (random() < 0.3 * level ? NaN : reading),
  },
};

export function withFault(field, { grid: { rows, cols }, spread }, { fault, level, component, row, col }) {
  if (!level) return field;
  let seed = 20_240_229; // fixed, so that the slider scales one pattern and does not redraw it
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  return field.map((reading, index) => {
    if (Math.floor(index / (rows * cols)) !== component) return reading;
    const [itsRow, itsCol] = [Math.floor(index / cols) % rows, index % cols];
    const distance = Math.max(Math.abs(itsRow - row), Math.abs(itsCol - col));
    const across = itsCol / Math.max(cols - 1, 1);
    return fault.change(reading, level, spread[component], { distance, across, random });
  });
}
