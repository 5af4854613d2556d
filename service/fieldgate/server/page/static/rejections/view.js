// The operator's view: recent rejections as episodes, and the verdict that each frame got then.

import * as api from "../api.js";
import { $, clock, counted, element, offer, range } from "../dom.js";
import { drawFrame } from "../frame/frame.js";
import { sizeOf } from "../frame/layout.js";
import { timeInWords } from "../frame/readings.js";
import { drawTimeline } from "../frame/timeline.js";
import { HEADLINES } from "../frame/verdict.js";
import { address, link, models, refreshModels, report, setAddress, updater } from "../view.js";

const LATE_SECONDS = 300;
let open = null; // the rejection that is shown
let listing = false;
let unanswered = false;

const filters = () => (({ model, source, sensor }) => ({ model, source, sensor }))(address());
const onAxis = (time) => (typeof time === "string" ? timeInWords(time) : time);
const placeInWords = (position, count) => `Rejection ${position + 1} of ${count} in this episode`;
const linkTo = (id) => link("rejections", { ...filters(), id });

export const show = updater($("rejections-result"), async () => {
  const episodes = await list();
  const id = address().id ?? largestOfLate(episodes)?.id;
  if (id !== open?.id) {
    open = null;
    open = id ? await api.rejection(id) : null;
  }
  if (!open) return null;
  if (!address().id && !$("rejections").hidden) setAddress("rejections", { ...filters(), id });
  markOpen();
  const [box, marked] = [$("episodes"), $("episodes").querySelector("[aria-current]")].map((node) => node?.getBoundingClientRect());
  if (marked?.bottom > box.bottom || marked?.top < box.top) $("episodes").scrollTop += marked.top - box.top;
  const shown = open;
  return () => drawRejection(shown);
});

/** What an alert is most likely about: a stray false alarm may have come after it. */
function largestOfLate(episodes) {
  const late = episodes.filter(({ end }) => episodes[0].end - end <= LATE_SECONDS);
  return late.sort((a, b) => b.count - a.count)[0];
}

/** The list is kept live. The frame that is open stays as it is, since someone is reading it. */
export async function poll() {
  if (listing) return;
  listing = true;
  try {
    const episodes = await list();
    await refreshModels();
    followGrowth(episodes);
    if (unanswered || (!address().id && episodes.length)) show();
    unanswered = false;
  } catch (error) {
    unanswered = true;
    $("episodes").replaceChildren();
    $("episodes-note").textContent = "";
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
  const { episodes, more, sources } = await api.episodes(wanted);
  if (link("", wanted) !== link("", filters())) return [];
  for (const [key, known] of [["model", models.map(({ name }) => name)], ["source", sources]]) {
    const names = [...new Set([...known, wanted[key] ?? []].flat())];
    offer($(`rejections-${key}`), ["All", ...names], wanted[key] ?? "", ["", ...names]);
  }
  const fresh = episodes.map(item);
  const same = (shown, at) => shown.textContent === fresh[at].textContent && shown.firstChild.href === fresh[at].firstChild.href;
  const shown = [...$("episodes").children];
  if (shown.length !== fresh.length || !shown.every(same)) $("episodes").replaceChildren(...fresh);
  markOpen();
  const about = wanted.sensor ? ` that names ${wanted.sensor}` : "";
  $("episodes-note").textContent = !episodes.length
    ? `This server has no recent rejection${about}${wanted.model || wanted.source ? " for this choice" : ""}.`
    : `${more ? `${counted(more, "older episode")} not shown. ` : ""}${about && `Only those${about.replace("names", "name")}. `}Counts are of the rejections that the server still holds. A stream has its frames' own times, and other times are on your clock.`;
  return episodes;
}

function item({ id, first, model, source, decision, sensors, fault, detail, count, start, end, frame_times }) {
  const [from, to] = frame_times?.map(timeInWords) ?? [start, end].map(clock);
  const sameDay = from[10] === " " && to.slice(0, 11) === from.slice(0, 11);
  const when = from === to ? from : `${from} to ${sameDay ? to.slice(11) : to}`;
  return element("li", {}, element(
    "a",
    { href: linkTo(id), "data-tone": decision, "data-first": first },
    element("strong", {}, `${HEADLINES[decision]} at ${source}`),
    element("span", {}, `${sensors.join("; ")}${fault ? ` (${fault})` : ""}`),
    element("span", { class: "note reason" }, detail ?? ""),
    element("span", { class: "note" }, `${counted(count, "rejection")} by ${model}`),
    element("span", { class: "note" }, when),
  ));
}

function markOpen() {
  for (const each of $("episodes").querySelectorAll("a")) {
    each.ariaCurrent = each.dataset.first === open?.first ? "true" : null;
  }
}

function drawRejection({ id, model, judged, source, episode, position, count, around, readings }) {
  const shown = around.findIndex((each) => each.id === id);
  const { verdict, alone } = around[shown];
  const current = episode.findIndex((each) => each.id === id);
  const goTo = (target) => (location.hash = linkTo(target));
  $("episode-title").textContent = `${source}, judged by ${model.name}`;
  $("episode-place").textContent = placeInWords(position, count);
  for (const [button, step] of [[$("earlier"), -1], [$("later"), 1]]) {
    button.disabled = !episode[current + step];
    button.onclick = () => goTo(episode[current + step].id);
  }
  $("episode-steps").hidden = episode.length === 1;
  $("episode-timeline").hidden = episode.length === 1 || model.kind !== "gate";

  const served = models.find(({ name }) => name === model.name);
  const provenance = [
    `This is the verdict that ${model.name} ${model.version} gave at ${clock(judged)}`,
    verdict.frame_time == null ? "" : ` to the frame of ${timeInWords(verdict.frame_time)}`,
    `, in request ${verdict.request_id}.`,
    served?.version === model.version ? "" : served ? ` The model has since been replaced by ${served.version}.` : " That model is no longer served.",
    alone ? " The stream's history was not kept, so the bands and maps are those of this frame alone." : "",
  ].join("");
  const size = model.kind === "gate" ? sizeOf(model) : 0;
  const frames = range(0, around.length).map((at) => readings.subarray(at * size, (at + 1) * size));
  const timed = around.every((each) => each.verdict.time != null);
  const series = around.length > 1 && {
    x: around.map((each, at) => (timed ? onAxis(each.verdict.time) : at)),
    xTitle: timed ? model.time.column.join(" ") : "rejected frames, in order",
    frames,
    verdicts: around.map((each) => each.verdict),
    current: shown,
    breaks: around.flatMap(({ follows }, at) => (at && timed && !follows ? [at] : [])),
    onFrame: (step) => around[step].verdict.decision !== "accepted" && goTo(around[step].id),
    remark: "Only the frames that the audit kept are drawn.",
  };
  const times = episode.map(({ time, judged }) => (time === null ? clock(judged) : onAxis(time)));
  const apart = new Set(times).size === times.length && episode.every(({ time }) => (time === null) === (verdict.time === null));
  const [x, xTitle] = apart ? [times, ""] : [episode.map((_, at) => position + 1 + at - current), "rejections, in order"];
  return Promise.all([
    drawFrame($("rejections-result"), { model, verdict, observed: frames[shown], provenance, around: series }),
    $("episode-timeline").hidden || drawTimeline($("episode-timeline"), { x, xTitle, marks: episode, current, onFrame: (step) => goTo(episode[step].id) }),
  ]);
}

for (const id of ["rejections-model", "rejections-source"]) {
  $(id).addEventListener("input", () => {
    location.hash = link("rejections", { model: $("rejections-model").value, source: $("rejections-source").value });
  });
}
