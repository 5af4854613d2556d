// Faults to try. `level` runs from 0 to 1, and `change` gives one sensor's new reading.

import { percent, rounded, withUnit } from "../dom.js";
import { channels, sizeOf } from "../frame/layout.js";

const MOST_GAIN = 0.3;
const normal = (random) => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());

/** A fault that adds `pattern`, at from 0.01 to 10 of the channel's standard deviations. */
function added(pattern, traits) {
  const spreads = (level) => 10 ** (3 * level - 2);
  return {
    ...traits,
    describe: (level, { spread, unit }) =>
      `${withUnit(rounded(spreads(level) * spread, 2), unit)}, or ${rounded(spreads(level), 2)} × the usual spread of the readings`,
    change: (reading, level, sensor) => reading + spreads(level) * sensor.spread * pattern(sensor),
  };
}

// A fault is offered where the gate has what it `needs`. It is in one channel, unless `everywhere`.
const FAULTS = {
  "Dip in one sensor": added(({ distance }) => -(distance === 0), { placed: true }),
  "Spike in one sensor": added(({ distance }) => distance === 0, { placed: true }),
  "Drift in one sensor": added(({ distance, progress }) => (distance === 0) * progress, { placed: true, needs: "stream" }),
  "Frozen sensor": {
    placed: true,
    sizeless: true,
    needs: "stream",
    describe: () => "It repeats its last reading",
    change: (reading, _, { distance, first }) => (distance === 0 ? first : reading),
  },
  "Biased patch": added(({ distance }) => distance <= 2, { placed: true, needs: "grid" }),
  "Noise": added(({ random }) => normal(random)),
  "Offset in all sensors": added(() => 1, { needs: "grid" }),
  "Tilt across the columns": added(({ across }) => across - 0.5, { needs: "grid" }),
  "Gain error in all sensors": {
    everywhere: true,
    describe: (level) => `Every reading is ${percent(MOST_GAIN * level)} too large`,
    change: (reading, level) => reading * (1 + MOST_GAIN * level),
  },
  "Missing sensors": {
    everywhere: true,
    describe: (level) => `About ${percent(level)} of the sensors`,
    change: (reading, level, { lot }) => (lot < level ? NaN : reading),
  },
};

export const faultsOf = (has) => Object.fromEntries(Object.entries(FAULTS).filter(([, { needs }]) => !needs || has[needs]));

/** A copy of consecutive frames, with the fault in those from `start` up to `end`. */
export function withFault(frames, gate, { fault, level, channel, row, col }, start, end) {
  const changed = frames.slice();
  if (!level) return changed;
  let seed = 20_240_229; // fixed, so that the slider scales one pattern and does not redraw it
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const [size, all] = [sizeOf(gate), channels(gate)];
  const { rows, cols } = gate.grid ?? { rows: 1, cols: 1 };
  const lots = Array.from({ length: gate.grid ? rows * cols : size }, random); // one for all components of a sensor
  for (let frame = start; frame < end; frame++) {
    for (let index = 0; index < size; index++) {
      const own = Math.floor(index / (rows * cols));
      if (own !== channel && !fault.everywhere) continue;
      const [itsRow, itsCol] = [Math.floor(index / cols) % rows, index % cols];
      changed[frame * size + index] = fault.change(frames[frame * size + index], level, {
        spread: all[own].spread,
        distance: Math.max(Math.abs(itsRow - row), Math.abs(itsCol - col)),
        across: itsCol / Math.max(cols - 1, 1),
        progress: (frame + 1 - start) / (end - start),
        first: frames[Math.max(start - 1, 0) * size + index],
        lot: lots[index % lots.length],
        random,
      });
    }
  }
  return changed;
}
