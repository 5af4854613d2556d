// The view that the page opens on: every source as it is now, and an operator's actions on one.

import * as api from "../api.js";
import { $, counted, element, note, renew, rounded, table, withUnit } from "../dom.js";
import { channels, framed } from "../frame/layout.js";
import { episodeItem, listEpisodes } from "../rejections/episodes.js";
import { clock, zoned } from "../times.js";
import { address, hasStreams, link, models, setAddress, updater } from "../view.js";
import { ask } from "./actions.js";
import { STATES, faultInWords, headline, nameOf, stateOf } from "./words.js";

const MOST_SOURCES = 200;
const MOST_SOUND = 40; // sensors that are listed; of more, only those that are searched for
const MOST_EPISODES = 5;

export const show = updater($("source"), async () => {
  const asked = location.hash;
  const sources = await list();
  if (location.hash !== asked) return null;
  const wanted = address();
  if (!wanted.source) {
    const worst = sources.find(({ model }) => model === (wanted.model ?? model));
    if (!worst) return null;
    setAddress("sources", Object.assign(wanted, { view: null, model: worst.model, source: worst.source }));
  }
  drawList(sources);
  const model = models.find(({ name }) => name === wanted.model);
  if (!model) throw new Error(`The model ${wanted.model} is not being served. Choose a source from the list.`);
  const present = await api.source(model, wanted.source);
  const focus = present.sensors.find(({ sensor }) => (sensor ?? "all") === wanted.sensor);
  const filters = { model: model.name, source: present.source, sensor: focus?.sensor };
  const { episodes } = await listEpisodes(filters, [{ ...present, model: model.name }]).catch(() => ({ episodes: [] })); // a server may keep none
  return () => {
    drawHeadline(model, present, focus);
    drawSensors(model, present, focus);
    renew($("source-episodes"), ...episodes.slice(0, MOST_EPISODES).map((each) => episodeItem(each, filters)));
    $("source-episodes-title").textContent = `${episodes.length ? "Recent" : "No recent"} rejections${filters.sensor ? ` that name ${filters.sensor}` : ""}`;
    const rows = present.actions.map(({ time, action, sensor, note }) => [clock(time), `${action} ${nameOf(sensor)}`, note]);
    renew($("source-actions"), ...(rows.length ? table("Past actions", ["When", "Action", "Note"], rows) : [note("Nobody has acted on this source yet.")]));
  };
});
export const poll = show;

/** The sources of all the models, worst first. An old list is never left up. */
async function list() {
  const contains = $("source-filter").value.trim();
  const answers = await Promise.all(models.filter(hasStreams).map((model) => api.sources(model, contains, MOST_SOURCES))).catch((error) => {
    for (const id of ["source-list", "source-counts", "sources-note"]) $(id).replaceChildren();
    throw error;
  });
  const order = Object.keys(STATES);
  const sources = answers.flatMap(({ streams }) => streams).sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  const counts = order.map((state) => [state, answers.reduce((sum, { states }) => sum + states[state], 0)]).filter(([, count]) => count);
  renew($("source-counts"), ...counts.map(([state, count]) => element("span", { "data-tone": STATES[state].tone }, `${count.toLocaleString("en")} ${state}`)));
  const more = answers.reduce((sum, { count }) => sum + count, -sources.length);
  const none = contains ? "No source has that name." : "No source has sent a stream yet. Frames that are judged alone show under Rates and Rejections, and Gate lets you try a model.";
  $("sources-note").textContent = !sources.length ? none : more ? `${counted(more, "more source")} can be found by name.` : "";
  drawList(sources);
  return sources;
}

function drawList(sources) {
  const open = address();
  renew($("source-list"), ...sources.map(({ model, source, state, faults, muted, seen, silent }) => element("li", {}, element(
    "a",
    { href: link("sources", { model, source }), "data-tone": STATES[state].tone, "aria-current": model === open.model && source === open.source },
    element("span", { class: "heading" }, source, element("strong", {}, STATES[state].title)),
    ...faults.slice(0, 3).map((each) => element("span", { class: "note" }, `${nameOf(each.sensor)}: ${faultInWords(each)}`)),
    ...(muted.length ? [element("span", { class: "note reason" }, `Muted: ${muted.join("; ")}`)] : []),
    element("span", { class: "note" }, `Judged by ${model}${silent ? `, last at ${clock(seen)}` : ""}`),
  ))));
}

function drawHeadline(model, present, focus) {
  const { source, time, seen, decision } = present;
  const { tone, text, more } = headline(present, focus);
  $("source-now").dataset.tone = tone;
  renew($("source-now"), element("h2", {}, text), element("p", {}, more), element(
    "p",
    { class: "note" },
    decision ? `The last frame of ${source}, of ${zoned(time)}, came at ${clock(seen)}. Its decision was “${decision}”. ` : "",
    element("a", { href: link("report", { model: model.name }) }, `The report of ${model.name}`),
  ));
}

function drawSensors(model, present, focus) {
  const wanted = $("sensor-filter").value.trim().toLowerCase();
  const rank = (status) => (status === focus ? 0 : status.state !== "sound" ? 1 : status.offset ? 2 : 3);
  const matching = present.sensors.filter(({ sensor }) => nameOf(sensor).toLowerCase().includes(wanted));
  const isBrief = !wanted && matching.length > MOST_SOUND;
  const ranked = matching.filter((status) => !isBrief || rank(status) < 3).sort((a, b) => rank(a) - rank(b));
  const shown = ranked.slice(0, 5 * MOST_SOUND);
  const units = new Map(channels(framed(model)).map(({ name, unit }) => [name, unit]));
  const rows = shown.map((status) => {
    const { sensor, state, offset } = status;
    const { tone, title, since } = stateOf(status, present);
    const size = sensor === null ? `× ${rounded(offset)}` : withUnit(rounded(offset), units.get(model.grid ? componentOf(model, sensor) : sensor));
    const offered = state === "muted" ? ["unmute"] : [state !== "silent" && "accept", sensor !== null && "mute", offset && "undo"];
    return [
      element("a", { href: link("sources", { model: model.name, source: present.source, sensor: sensor ?? "all" }) }, nameOf(sensor)),
      element("strong", { "data-tone": tone }, title),
      since,
      offset ? size : "",
      element("span", { class: "steps" }, ...offered.filter(Boolean).map((action) => button(action, sensor))),
    ];
  });
  const [, grid] = table("Sensors", ["Sensor", "State", "Since", "Accepted offset", "Actions"], rows);
  const unseen = matching.length - shown.length;
  const rest = `${counted(unseen, "sensor")} ${ranked.length > shown.length || present.silent ? "more" : "that are sound"} can be found by name.`;
  renew($("sensors"), ...(rows.length ? [grid] : []), note(unseen ? rest : matching.length ? "" : "No sensor has that name."));
  $("source").onclick = ({ target: { dataset } }) => dataset.action && ask(model, present.source, dataset.action, dataset.sensor ?? null, show);
}

const componentOf = ({ grid: { components } }, sensor) => components.find((name) => sensor.startsWith(`${name} at `)) ?? components[0];

function button(action, sensor) {
  const title = action[0].toUpperCase() + action.slice(1);
  const keys = { "data-action": action, ...(sensor !== null && { "data-sensor": sensor }) };
  return element("button", { class: "quiet", "aria-label": `${title} ${nameOf(sensor)}`, ...keys }, title);
}

for (const id of ["source-filter", "sensor-filter"]) $(id).addEventListener("input", show);
