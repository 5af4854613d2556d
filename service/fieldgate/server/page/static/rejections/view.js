// The operator's view: recent rejections as episodes, and the verdict that each frame got then.

import * as api from "../api.js";
import { $, counted, element, offer, range, renew } from "../dom.js";
import { drawFrame } from "../frame/frame.js";
import { framed, sizeOf } from "../frame/layout.js";
import { drawTimeline } from "../frame/timeline.js";
import { clock, local, timeAxis, zoned } from "../times.js";
import { address, link, models, refreshModels, report, setAddress, updater } from "../view.js";
import { GOES_ON, episodeItem, listEpisodes } from "./episodes.js";

const LATE_SECONDS = 300;
const LEAST_COUNT = 3; // of the rejections in an episode that is no stray false alarm
let open = null; // the rejection that is shown
let listing = false;

const filters = () => (({ model, source, sensor }) => ({ model, source, sensor }))(address());
const placeInWords = (position, count) => `Rejection ${position + 1} of ${count} in this episode`;
const linkTo = (id) => link("rejections", { ...filters(), id });

export const show = updater($("rejections-result"), async () => {
  const episodes = await list();
  const { id = likeliest(episodes)?.id, sensor } = address();
  if (id !== open?.id || sensor !== open?.sensor) {
    open = null;
    open = id ? { ...(await api.rejection(id, sensor)), sensor } : null;
  }
  if (!open) return null;
  if (!address().id && !$("rejections").hidden) setAddress("rejections", { ...filters(), id });
  drawList(episodes);
  const [box, marked] = [$("episodes"), $("episodes").querySelector("[aria-current=true]")].map((node) => node?.getBoundingClientRect());
  if (marked?.bottom > box.bottom || marked?.top < box.top) $("episodes").scrollTop += marked.top - box.top;
  const shown = open;
  return () => drawRejection(shown);
});

/** What an alert is most likely about: the latest fault of one sensor, and one that goes on if any does. */
function likeliest(episodes) {
  const late = episodes.filter(({ end, count }) => episodes[0].end - end <= LATE_SECONDS && count >= LEAST_COUNT);
  return late.find(({ standing }) => standing === GOES_ON) ?? late.find(({ fault }) => fault) ?? late[0] ?? episodes[0];
}

/** The list is kept live. The frame that is open stays as it is, since someone is reading it. */
export async function poll() {
  if (listing) return;
  listing = true;
  try {
    const episodes = await list();
    await refreshModels();
    followGrowth(episodes);
    if (!address().id && episodes.length) show();
  } catch (error) {
    for (const id of ["episodes", "episodes-note", "episode-now"]) $(id).replaceChildren();
    if (!$("rejections").hidden) report(error);
  }
  listing = false;
}

/** The open episode may go on. Its later rejections are fetched only when someone asks for them. */
function followGrowth(episodes) {
  const count = episodes.find(({ first }) => first === open?.first)?.count;
  if (!(count > open?.count)) return;
  $("episode-place").textContent = placeInWords(open.position, count);
  if (open.position + 1 < open.count) return;
  $("episode-steps").hidden = $("later").disabled = false;
  $("later").onclick = async () => {
    open = null;
    await show();
    if (open?.position + 1 < open?.count) $("later").click();
  };
}

async function list() {
  const wanted = filters();
  const { episodes, more, sources } = await listEpisodes(wanted);
  if (link("", wanted) !== link("", filters())) return [];
  for (const [key, known] of [["model", models.map(({ name }) => name)], ["source", sources]]) {
    const names = [...new Set([...known, wanted[key] ?? []].flat())];
    offer($(`rejections-${key}`), ["All", ...names], wanted[key] ?? "", ["", ...names]);
  }
  drawList(episodes);
  const about = wanted.sensor ? ` that names ${wanted.sensor}` : "";
  $("episodes-note").textContent = !episodes.length
    ? `This server has no recent rejection${about}${wanted.model || wanted.source ? " for this choice" : ""}.`
    : `${more ? `${counted(more, "older episode")} not shown. ` : ""}${about && `Only those${about.replace("names", "name")}. `}Counts are of the rejections that the server still holds.`;
  return episodes;
}

function drawList(episodes) {
  renew($("episodes"), ...episodes.map((each) => episodeItem(each, filters(), open?.first)));
  const { standing, model, source } = episodes.find(({ first }) => first === open?.first) ?? {};
  const now = element("a", { href: link("sources", { model, source, sensor: filters().sensor }) }, "See its sensors now, and act on them");
  const tone = standing === GOES_ON ? "physics violation" : "muted";
  renew($("episode-now"), ...(standing ? [element("strong", { "data-tone": tone }, `${standing}. `), now] : []));
}

/** The verdict as it bears on the sensor that the address names, which need not be its worst. */
function about(verdict, sensor) {
  const at = verdict.suspects?.findIndex((each) => each.sensor === sensor);
  if (!(at > 0)) return verdict;
  const { fault, since } = verdict.suspects[at];
  const detail = `${sensor} is suspect: ${fault}${since == null ? "" : `, since ${since}`}. It is not the worst suspect. ${verdict.detail}`;
  return { ...verdict, detail };
}

function drawRejection({ id, sensor, model: manifest, judged, source, episode, position, count, around, readings }) {
  const model = framed(manifest);
  const shown = around.findIndex((each) => each.id === id);
  const { verdict, alone } = around[shown];
  const current = episode.findIndex((each) => each.id === id);
  const goTo = (target) => (location.hash = linkTo(target));
  $("episode-title").textContent = `${sensor ? `${sensor} at ` : ""}${source}, judged by ${model.name}`;
  $("episode-place").textContent = placeInWords(position, count);
  for (const [button, step] of [[$("earlier"), -1], [$("later"), 1]]) {
    button.disabled = !episode[current + step];
    button.onclick = () => goTo(episode[current + step].id);
  }
  $("episode-steps").hidden = episode.length === 1;
  $("episode-timeline").hidden = episode.length === 1 || !verdict.physics;

  const served = models.find(({ name }) => name === model.name);
  const provenance = [
    `This is the verdict that ${model.name} ${model.version} gave at ${clock(judged)}`,
    verdict.frame_time == null ? "" : ` to the frame of ${zoned(verdict.frame_time)}`,
    `, in request ${verdict.request_id}.`,
    served?.version === model.version ? "" : served ? ` The model has since been replaced by ${served.version}.` : " That model is no longer served.",
    alone ? " The stream's history was not kept, so the bands and maps are those of this frame alone." : "",
  ].join("");
  const size = verdict.physics ? sizeOf(model) : 0;
  const frames = range(0, around.length).map((at) => readings.subarray(at * size, (at + 1) * size));
  const timed = around.every((each) => each.verdict.time != null);
  const series = around.length > 1 && {
    ...(timed ? timeAxis(around.map((each) => each.verdict.time), model.time.column.join(" ")) : timeAxis(range(0, around.length), "rejected frames, in order")),
    frames,
    verdicts: around.map((each) => each.verdict),
    current: shown,
    focus: sensor,
    breaks: around.flatMap(({ follows }, at) => (at && timed && !follows ? [at] : [])),
    onFrame: (step) => around[step].verdict.decision !== "accepted" && goTo(around[step].id),
    remark: "Only the frames that the audit kept are drawn.",
  };
  const times = episode.map(({ time, judged }) => time ?? local(judged));
  const apart = new Set(times).size === times.length && episode.every(({ time }) => (time === null) === (verdict.time === null));
  const { x, xTitle } = apart ? timeAxis(times, "time") : timeAxis(episode.map((_, at) => position + 1 + at - current), "rejections, in order");
  return Promise.all([
    drawFrame($("rejections-result"), { model, verdict: about(verdict, sensor), observed: frames[shown], provenance, around: series }),
    $("episode-timeline").hidden || drawTimeline($("episode-timeline"), { x, xTitle, marks: episode, current, onFrame: (step) => goTo(episode[step].id) }),
  ]);
}

for (const id of ["rejections-model", "rejections-source"]) {
  $(id).addEventListener("input", () => {
    location.hash = link("rejections", { model: $("rejections-model").value, source: $("rejections-source").value });
  });
}
