// The frames of a sample or a file, judged by one gate: all of them once, and then any one closely.

import * as api from "../api.js";
import { range } from "../dom.js";
import { shapeOf, sizeOf } from "../frame/layout.js";
import { timeAxis } from "../times.js";
import { withFault } from "./faults.js";

const CALL_READINGS = 2 ** 17;
const CALL_FRAMES = { alone: 2000, stream: 200 };
const [BEFORE, AFTER] = [120, 60]; // frames drawn around the one that is shown
const DRAWN_READINGS = 2 ** 15; // in all of those, so there are fewer of a gate with many sensors

export class Recording {
  /** `times` is null for frames that are judged alone, and `shown` has them as verdicts do. Each of `groups` is a stream of its own. */
  constructor(gate, { readings, times = null, shown, groups = [{ name: null, start: 0 }], notes = [] }) {
    Object.assign(this, { gate, readings, times, shown, groups, notes, size: sizeOf(gate) });
    this.length = readings.length / this.size;
    this.step = Math.min(Math.ceil(CALL_READINGS / this.size), CALL_FRAMES[times ? "stream" : "alone"]);
    this.marks = []; // the decision of each frame, and its score as a multiple of the threshold
    this.histories = new Map(); // of a stream, by the frame that comes next
    const byTime = times !== null && groups.length === 1 && times.every((time, at) => !(time <= times[at - 1]));
    Object.assign(this, byTime ? timeAxis(shown, gate.time.column.join(" ")) : timeAxis(range(0, this.length), "frame"));
  }

  /** Judges the next few frames, and says whether that was all of them. */
  async advance() {
    const start = this.marks.length;
    if (this.length > 1 && start < this.length) {
      const group = this.groupAt(start);
      if (start === group.start) this.histories.set(start, null);
      const end = Math.min(start + this.step, group.end);
      const { results, history } = await this.#judge(this.#frames(start, end), start, this.histories.get(start), false);
      this.histories.set(end, history);
      for (const { decision, physics: { score, threshold } } of results) {
        this.marks.push({ decision, ratio: score === null ? null : score / threshold });
      }
    }
    return this.length === 1 || this.marks.length === this.length;
  }

  /** One frame's explained verdict, under a fault that has `lasted` until it, and its neighbours'. */
  async inspect(position, trial, lasted) {
    const group = this.groupAt(position);
    const share = this.gate.grid ? 0 : Math.min(DRAWN_READINGS / this.size / (BEFORE + AFTER), 1);
    const [before, after] = [BEFORE, AFTER].map((count) => Math.floor(share * count));
    const [first, end] = [Math.max(position - before, group.start), Math.min(position + after + 1, group.end)];
    const onset = Math.max(position + 1 - (this.times ? lasted : 1), group.start);
    const needed = Math.min(first, Math.max(onset - 1, group.start));
    const start = this.times ? Math.max(group.start, ...[...this.histories.keys()].filter((at) => at <= needed)) : first;
    const frames = withFault(this.#frames(start, end), this.gate, trial, onset - start, position + 1 - start);
    const part = (from, to) => frames.subarray((from - start) * this.size, (to - start) * this.size);

    let history = this.histories.get(start);
    for (let at = start; at < first; at += this.step) {
      ({ history } = await this.#judge(part(at, Math.min(at + this.step, first)), at, history, false));
    }
    const { results } = await this.#judge(part(first, end), first, history, true);
    return { first, verdicts: results, frames: range(first, end).map((at) => part(at, at + 1)) };
  }

  groupAt(position) {
    const at = this.groups.findLastIndex(({ start }) => start <= position);
    return { ...this.groups[at], end: this.groups[at + 1]?.start ?? this.length };
  }

  #frames(start, end) {
    return this.readings.subarray(start * this.size, end * this.size);
  }

  #judge(frames, start, history, explain) {
    const count = frames.length / this.size;
    if (this.times) return api.replay(this.gate, this.times.slice(start, start + count), frames, history, explain);
    return api.classify(this.gate, [count, ...shapeOf(this.gate)], frames, explain);
  }
}
