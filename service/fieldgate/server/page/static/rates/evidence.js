// How sure we can be that a source is failing, from readings of the server's counters.

export const REFUSED = "refused"; // a request that was answered with an error, and so got no decision
export const OUTCOMES = ["accepted", "physics violation", "model uncertainty", REFUSED];
const LEAST_SECONDS = 30; // a source is judged on at least this long, and on this many outcomes
const LEAST_OUTCOMES = 20;
const DOUBT = 1e-4; // the chance that a share is below its bound
const [FAULTY_FACTOR, FAULTY_MARGIN] = [2, 0.02]; // over the share of rejections that a sound source has

export const total = (counts) => OUTCOMES.reduce((sum, outcome) => sum + counts[outcome], 0);
export const none = () => Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0]));
export const less = (now, then) => Object.fromEntries(OUTCOMES.map((outcome) => [outcome, now[outcome] - then[outcome]]));

/** One source of one model. */
export class Source {
  #past = [{ time: null, counts: none() }]; // oldest first; a time of null is the server's start

  constructor(model, name) {
    Object.assign(this, { model, name, statuses: new Set() });
  }

  update(time, counts) {
    const last = this.#past.at(-1);
    const idle = this.#past.length > 2 && [last, this.#past.at(-2)].every((each) => total(each.counts) === total(counts));
    if (idle) last.time = time;
    else this.#past.push({ time, counts });
    const start = this.#past.findLastIndex((each) =>
      time - each.time >= LEAST_SECONDS && total(counts) - total(each.counts) >= LEAST_OUTCOMES);
    this.#past.splice(0, Math.max(start, 0));
    [this.ever, this.recent, this.since] = [counts, less(counts, this.#past[0].counts), this.#past[0].time];
    this.bound = leastShare(total(this.recent) - this.recent.accepted, total(this.recent));
  }
}

export const isFaulty = ({ bound }, expected) => bound > FAULTY_FACTOR * expected + FAULTY_MARGIN;

/** Chernoff's lower confidence bound on a share: near 0 for one failure in one, however bad that looks. */
function leastShare(failures, count) {
  if (!failures) return 0;
  const seen = failures / count;
  const divergence = (share) => seen * Math.log(seen / share) + (seen < 1 ? (1 - seen) * Math.log((1 - seen) / (1 - share)) : 0);
  let [low, high] = [0, seen];
  while (high - low > 1e-7) {
    const share = (low + high) / 2;
    if (count * divergence(share) > -Math.log(DOUBT)) low = share;
    else high = share;
  }
  return high;
}
