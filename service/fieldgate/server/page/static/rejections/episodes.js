// The list of episodes, each with whether it goes on or has ended.

import * as api from "../api.js";
import { counted, element } from "../dom.js";
import { HEADLINES } from "../frame/verdict.js";
import { between, isBefore, local, zoned } from "../times.js";
import { link, models } from "../view.js";

export const GOES_ON = "Going on now";
const MOST_SOURCES = 1000;

/** `present` holds the states of their sources. Unless it is given, they are fetched. */
export async function listEpisodes(filters, present) {
  const listing = await api.episodes(filters);
  const streamed = listing.episodes.filter(({ frame_times }) => frame_times);
  const wanted = present ? [] : models.filter(({ name }) => streamed.some(({ model }) => model === name));
  const answers = await Promise.all(wanted.map((model) => api.sources(model, filters.source, MOST_SOURCES).catch(() => ({ streams: [] }))));
  const states = present ?? answers.flatMap(({ streams }) => streams);
  for (const episode of streamed) {
    const isOwn = ({ model, source }) => model === episode.model && source === episode.source;
    episode.standing = standing(episode, streamed.filter(isOwn), states.find(isOwn), filters.sensor);
  }
  return listing;
}

/** `alike` holds the source's episodes, latest first, and only those of `sensor` if that is given. */
function standing(episode, alike, source, sensor) {
  if (!source) return "";
  const [worst] = episode.sensors;
  const isLatest = alike.find(({ sensors }) => sensors[0] === worst) === episode;
  const isOfIt = (fault) => (fault.sensor === null ? fault.fault === episode.fault : fault.sensor === worst);
  const lasts = source.faults.filter(isOfIt).some(({ since }) => (since === null ? isLatest : !isBefore(episode.frame_times[1], since)));
  const hasLastFrame = episode.frame_times[1] === source.time || (!sensor && episode === alike[0] && source.decision === episode.decision);
  if (!lasts && !hasLastFrame) return "Ended";
  if (source.silent) return "Lasted until the source fell silent";
  return source.decision === "accepted" ? "Not in the last frame" : GOES_ON;
}

export function episodeItem({ id, first, model, source, decision, sensors, fault, detail, count, start, end, frame_times, standing = "" }, filters, open) {
  return element("li", {}, element(
    "a",
    { href: link("rejections", { ...filters, id }), "data-tone": standing === "Ended" ? "muted" : decision, "aria-current": first === open },
    element("strong", {}, `${HEADLINES[decision]} at ${source}`),
    element("span", { class: "heading" }, element("span", {}, sensors.map((name, at) => (fault && !at ? `${name} (${fault})` : name)).join("; ")), element("strong", {}, standing)),
    element("span", { class: "note reason" }, standing === "Ended" ? "" : zoned(detail ?? "")),
    element("span", { class: "note" }, `${counted(count, "rejection")} by ${model}`),
    element("span", { class: "note" }, between(...(frame_times ?? [start, end].map(local)))),
  ));
}
