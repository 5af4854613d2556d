// The gate's view: frames from a sample or a file, a fault on top, and the server's verdict.

import * as api from "../api.js";
import { $, counted, element, offer, whole } from "../dom.js";
import { drawFrame } from "../frame/frame.js";
import { channels } from "../frame/layout.js";
import { drawTimeline } from "../frame/timeline.js";
import { HEADLINES, headline } from "../frame/verdict.js";
import { zoned } from "../times.js";
import { chosenModel, link, setAddress, updater } from "../view.js";
import { faultsOf } from "./faults.js";
import { Recording } from "./recording.js";

const SAMPLE_START = 100; // a frame with enough before it for a fault to last
const SETTINGS = $("reading").querySelectorAll("[name]");
let loaded = null; // the gate that the controls are set up for
let samples = [];
const files = []; // each { file, options }, which is kept when the model changes
let source = null; // one of those two
let open = { key: null, recording: null };

export const show = updater($("gate-result"), async () => {
  const gate = chosenModel($("gate-model"), "gate");
  if (gate.name !== loaded?.name || gate.version !== loaded.version) await load(gate);
  const recording = await chosenRecording(gate);
  if (!recording) return null;
  const trial = chosenFault(gate, recording);
  const position = chosenPosition(recording);
  const lasted = recording.times ? whole($("lasted"), "The number of frames") : 1;
  const { first, verdicts, frames } = await recording.inspect(position, trial, lasted);
  const verdict = verdicts[position - first];
  return () => {
    $("brief").textContent = headline(gate, verdict);
    $("brief").dataset.tone = verdict.decision;
    const around = frames.length > 1 && {
      x: recording.x.slice(first, first + frames.length),
      xTitle: recording.xTitle,
      frames,
      verdicts,
      current: position - first,
      onFrame: (step) => goTo(first + step),
    };
    const provenance = provenanceOf(recording, position, verdict, trial);
    const frame = { model: gate, verdict, observed: frames[position - first], provenance, around, onSensor: placeFault };
    return Promise.all([drawOverview(recording, position), drawFrame($("gate-result"), frame)]);
  };
});

async function load(gate) {
  samples = await api.samples(gate);
  if (!source?.file) source = samples.find(({ name }) => name === source?.name) ?? samples[0];
  const names = channels(gate).map(({ name }) => name);
  offer($("component"), names);
  $("component-title").textContent = gate.grid ? "Component" : "Sensor";
  const { rows, cols } = gate.grid ?? { rows: 1, cols: 1 };
  const lines = [
    gate.grid ? `${rows} × ${cols} sensors of ${names.join(", ")}` : counted(names.length, "named sensor"),
    ...(gate.equation?.split("\n") ?? []).map((text) => element("code", {}, text)),
    ...(gate.labels.length ? [`Labels${gate.label_name ? ` of ${gate.label_name}` : ""}: ${gate.labels.join(", ")}`] : []),
  ];
  $("gate-about").replaceChildren(...lines.map((line) => element("p", {}, line)));
  Object.assign($("row"), { max: rows - 1, value: Math.floor(rows / 3) });
  Object.assign($("col"), { max: cols - 1, value: Math.floor((2 * cols) / 3) });
  $("gate-report").href = link("report", { model: gate.name });
  clearFault();
  loaded = gate;
}

/** The chosen sample or file with all its frames judged, or null if another was chosen meanwhile. */
async function chosenRecording(gate) {
  const [all, chosen] = [[...samples, ...files], source];
  offer($("sample"), all.map(({ name, file }) => file?.name ?? name), all.indexOf(chosen), all.map((_, at) => at));
  $("reading").hidden = !chosen?.file;
  if (!chosen) throw new Error(`${gate.name} has no sample that it accepts. Choose a file of its readings.`);
  const { options } = chosen;
  const key = JSON.stringify([gate.name, gate.version, all.indexOf(chosen), options]);
  const say = (text) => Object.assign($("progress"), { hidden: !text, textContent: text });
  try {
    if (key !== open.key) {
      if (chosen.file) say("Reading the file…");
      const frames = chosen.file ? await api.read(gate, chosen.file, options) : sampleFrames(chosen);
      if (chosen !== open.chosen) $("position").value = Math.min(SAMPLE_START, (chosen.frames?.length ?? 1) - 1);
      open = { key, chosen, recording: new Recording(gate, frames) };
    }
    while (!(await open.recording.advance())) {
      if (source !== chosen || $("gate-model").value !== gate.name) return null;
      say(`Judged ${open.recording.marks.length} of ${counted(open.recording.length, "frame")}…`);
    }
    return open.recording;
  } finally {
    say("");
  }
}

const sampleFrames = ({ field, frames, ...rest }) =>
  ({ ...rest, readings: Float64Array.from((frames ?? [field]).flat(3), (value) => value ?? NaN) });

/** A frame that the file lacks becomes the nearest that it has, in the box too. */
function chosenPosition({ length }) {
  const box = Object.assign($("position"), { max: length - 1 });
  if (!box.checkValidity()) box.value = Math.min(Math.max(Math.round(box.value), 0), box.max);
  return box.valueAsNumber;
}

function chosenFault(gate, { times }) {
  const faults = faultsOf({ grid: gate.grid, stream: times });
  offer($("fault"), Object.keys(faults), $("fault").value in faults ? $("fault").value : undefined);
  const fault = faults[$("fault").value];
  const level = fault.sizeless ? 1 : $("size").value / $("size").max;
  const channel = $("component").selectedIndex;
  $("size-text").textContent = $("size").ariaValueText = level ? fault.describe(level, channels(gate)[channel]) : "No fault";
  $("component-label").hidden = Boolean(fault.everywhere) || $("component").length === 1;
  $("place").hidden = !(gate.grid && fault.placed);
  $("size-label").hidden = Boolean(fault.sizeless);
  $("lasted-label").hidden = !times;
  const [row, col] = $("place").hidden ? [0, 0] : [whole($("row"), "The row"), whole($("col"), "The column")];
  return { fault, level, channel, row, col };
}

function provenanceOf(recording, position, { model, history }, { level }) {
  const { gate, times, shown, length } = recording;
  const parts = [length > 1 ? `Frame ${position}` : "Judged"];
  const group = recording.groupAt(position).name;
  if (group !== null) parts.push(` of ${group}`);
  if (times) parts.push(`, at ${zoned(shown[position])}`);
  if (length > 1) parts.push(", judged");
  parts.push(` by ${model.name} ${model.version}`);
  if (gate.time) parts.push(times ? ` with ${counted(history, "earlier frame")}` : " alone, as it has no time");
  return `${parts.join("")}.${level ? " It holds the fault that you are trying." : ""}`;
}

const rejected = ({ decision }) => decision !== "accepted";
const nextRejection = (marks, position) => marks.findIndex((mark, at) => at > position && rejected(mark));
const previousRejection = (marks, position) => marks.findLastIndex((mark, at) => at < position && rejected(mark));

function drawOverview({ length, marks, x, xTitle, notes }, position) {
  $("file-notes").replaceChildren(...notes.map((text) => element("p", {}, `Note: ${text}`)));
  $("file-card").hidden = length === 1 && !notes.length;
  $("file-title").textContent = counted(length, "frame");
  for (const part of [$("counts"), $("file-timeline"), $("position").closest(".steps")]) part.hidden = length === 1;
  if (length === 1) return null;
  $("counts").replaceChildren(...Object.entries(HEADLINES).map(([decision, title]) =>
    element("span", { "data-tone": decision }, `${title}: ${marks.filter((mark) => mark.decision === decision).length}`)));
  $("next-rejection").disabled = nextRejection(marks, position) < 0;
  $("previous-rejection").disabled = previousRejection(marks, position) < 0;
  return drawTimeline($("file-timeline"), { x, xTitle, marks, current: position, onFrame: goTo });
}

function placeFault(channel, row, col) {
  if ($("place").hidden) return;
  [$("component").selectedIndex, $("row").value, $("col").value] = [channel, row, col];
  show();
}

function clearFault() {
  $("size").value = 0;
  if ($("size-label").hidden) $("fault").selectedIndex = 0;
}

/** Other readings are first shown as they are: a fault left over would pass for their own. */
function startAfresh() {
  clearFault();
  show();
}

/** Each file has settings of its own, since another's could misdate it without any error. */
function take(chosen) {
  source = chosen;
  for (const setting of SETTINGS) setting.value = chosen.options?.[setting.name] ?? "";
  startAfresh();
}

function goTo(position) {
  if (position < 0) return;
  $("position").value = position;
  startAfresh();
}

function choose(file) {
  if (!file) return;
  files.push({ file, options: {} });
  take(files.at(-1));
}

for (const id of ["fault", "component", "size", "row", "col", "lasted"]) $(id).addEventListener("input", show);
$("reading").addEventListener("change", ({ target }) => {
  source.options = { ...source.options, [target.name]: target.value };
  startAfresh();
});
$("gate-model").addEventListener("input", () => {
  setAddress("gate", { model: $("gate-model").value });
  show();
});
$("sample").addEventListener("input", () => take([...samples, ...files][$("sample").selectedIndex]));
$("position").addEventListener("input", () => $("position").value && startAfresh());
for (const [id, find] of [["next-rejection", nextRejection], ["previous-rejection", previousRejection]]) {
  $(id).addEventListener("click", () => goTo(find(open.recording.marks, $("position").valueAsNumber)));
}
$("file").addEventListener("change", () => {
  choose($("file").files[0]);
  $("file").value = ""; // or choosing the same file again, once mended, would do nothing
});
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if ($("gate").hidden) return;
    event.preventDefault();
    $("gate").classList.toggle("dragging", type === "dragover");
    if (type === "drop") choose(event.dataTransfer.files[0]);
  });
}
