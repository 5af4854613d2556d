// Every date is shown with its zone: a frame's in that of its model, and the server's in the reader's.

const DATE = /(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d+)?(?: UTC)?(Z|[+-]\d\d:\d\d)?/g;
const OFFSET = /(Z|[+-]\d\d:\d\d)?$/;

const zoneName = (offset = "Z") => (offset === "Z" || offset === "+00:00" ? "UTC" : `UTC${offset}`);
const offsetOf = (date) => date.match(OFFSET)[0] || "Z";
const instant = (time) => (typeof time === "string" ? Date.parse(time.replace(OFFSET, offsetOf(time))) : time);
const onClock = (milliseconds, offset) => new Date(milliseconds - Date.parse(`1970-01-01T00:00${offset}`)).toJSON().slice(0, -1);

/** A time, or a sentence, with the zone of each of its ISO 8601 dates named. */
export const zoned = (text) =>
  `${text}`.replace(DATE, (_, day, time, fraction = "", offset) => `${day} ${time}${fraction.replace(/\.?0*$/, "")} ${zoneName(offset)}`);

/** The server's time of an event, as seconds or a date, in ISO 8601 on the reader's own clock. */
export function local(time) {
  const date = new Date(typeof time === "string" ? time : 1000 * time);
  const east = -date.getTimezoneOffset();
  const offset = (east < 0 ? "-" : "+") + new Date(60_000 * Math.abs(east)).toJSON().slice(11, 16);
  return onClock(date.getTime(), offset).slice(0, 19) + offset;
}

export const isBefore = (time, other) => instant(time) < instant(other);
export const clock = (time) => zoned(local(time));

/** From one time to another. What the two share is said once. */
export function between(first, last) {
  const [from, to] = [first, last].map((time) => zoned(time).split(" "));
  if (first === last) return from.join(" ");
  const isBrief = from.length === 3 && from[0] === to[0] && from[2] === to[2];
  return isBrief ? `${from[0]} ${from[1]} to ${to[1]} ${to[2]}` : `${from.join(" ")} to ${to.join(" ")}`;
}

/** An axis is in the zone of its first date throughout, or it would fold where the clocks go back. */
export function timeAxis(times, name) {
  if (typeof times[0] !== "string") return { x: times, xTitle: name };
  const offset = offsetOf(times[0]);
  return { x: times.map((time) => onClock(instant(time), offset)), xTitle: `${name}, in ${zoneName(offset)}` };
}

export function duration(seconds) {
  const [size, unit] = [[86_400, "days"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.max(Math.round(seconds / size), 1)} ${unit}`;
}
