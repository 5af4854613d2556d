// The present state of a source and of its sensors, in words.

import { clock, zoned } from "../times.js";

/** In the server's order, worst first. */
export const STATES = {
  faulty: { title: "✕ Faulty", tone: "physics violation" },
  silent: { title: "… Silent", tone: "model uncertainty" },
  stopped: { title: "? Stopped", tone: "model uncertainty" },
  muted: { title: "⊘ Muted", tone: "muted" },
  sound: { title: "✓ Sound", tone: "accepted" },
};
const FAULTS = { range: "out of range", jump: "jumping", bias: "biased", noise: "noisy", gain: "off by one factor", unfamiliar: "unusual" };

export const nameOf = (sensor) => sensor ?? "every sensor";
export const faultInWords = ({ fault, since }) => (FAULTS[fault] ?? fault) + (since === null ? "" : ` since ${zoned(since)}`);

/** Nothing is known of a sensor whose source has fallen silent, so it is not called sound. */
export function stateOf({ sensor, state, fault, since }, { silent, seen, actions }) {
  if (silent && state === "sound") return { ...STATES.silent, since: clock(seen) };
  const muting = state === "muted" && actions.find((each) => each.action === "mute" && each.sensor === sensor);
  const title = STATES[state].title + (state === "faulty" ? `: ${FAULTS[fault] ?? fault}` : "");
  return { ...STATES[state], title, since: muting ? clock(muting.time) : zoned(since ?? "") };
}

/** Of the sensor that the address names, or else of the source. */
export function headline(present, focus) {
  const { source, sensors, faults, silent, seen, decision } = present;
  const troubled = sensors.filter(({ state }) => state === "faulty" || state === "silent");
  const lead = focus ?? troubled.find(({ sensor }) => faults.some((each) => each.sensor === sensor)) ?? troubled.find(({ held }) => held);
  const others = troubled.filter((each) => each !== lead).map(({ sensor }) => nameOf(sensor));
  const fading = faults.filter(({ sensor }) => !troubled.some((each) => each.sensor === sensor) && (!focus || focus.sensor === sensor));
  const more = [
    lead?.state === "faulty" && silent ? `That was so when ${source} fell silent.` : "",
    others.length ? `In doubt ${lead ? "too" : "now"}: ${others.slice(0, 8).join("; ")}${others.length > 8 ? `; and ${others.length - 8} more` : ""}.` : "",
    ...fading.map((each) => `${nameOf(each.sensor)} was ${faultInWords(each)}, but not in the last frame. Its alert ends soon if that lasts.`),
  ].join(" ");
  const say = (state, text) => ({ tone: STATES[state].tone, text: `${STATES[state].title[0]} ${text}`, more });
  const subject = lead && `${nameOf(lead.sensor)} at ${source}`;
  if (lead?.state === "faulty") return say("faulty", `${subject} has been ${faultInWords(lead)}`);
  if (silent) return say("silent", `${source} has sent nothing since ${clock(seen)}`);
  if (lead) return say(lead.state, `${subject} is ${lead.state} now`);
  if (decision && decision !== "accepted") return say("stopped", `The last frame of ${source} was stopped`);
  return present.muted.length ? say("muted", `${source} is judged without its muted sensors`) : say("sound", `${source} is sound now`);
}
