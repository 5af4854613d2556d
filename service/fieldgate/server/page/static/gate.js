// The gate's view: a field from a sample or a file, a fault on top, and the server's verdict.

import * as api from "./api.js";
import { $, offer, updater, whole } from "./dom.js";
import { FAULTS, withFault } from "./faults.js";
import { drawMaps, prepareMaps } from "./maps.js";
import { drawVerdict } from "./verdict.js";

let gates = [];
let loaded = null; // the gate that the controls are set up for
let sources = []; // one for each entry of the sample list: { readings } or { file }
let dropped = null; // a file that is not on the list yet

export const show = updater($("gate-result"), async () => {
  const gate = gates[$("gate-model").selectedIndex];
  if (gate !== loaded) await load(gate);
  const observed = withFault(await chosenField(gate), gate, chosenFault(gate));
  const verdict = await api.explain(gate, observed);
  return () => {
    drawVerdict(gate, verdict, observed);
    return drawMaps(gate, verdict, observed, placeFault);
  };
});

export function setUp(models) {
  gates = models.filter(({ kind }) => kind === "gate");
  offer($("gate-model"), gates.map(({ name }) => name));
  return gates.length > 0;
}

async function load(gate) {
  const samples = await api.samples(gate);
  const { rows, cols, components } = gate.grid;
  sources = samples.map(({ field }) => ({ readings: Float64Array.from(field.flat(2)) }));
  offer($("sample"), samples.map(({ name }) => name));
  offer($("component"), components);
  $("component-label").hidden = components.length === 1;
  $("gate-about").textContent = `${rows} × ${cols} sensors of ${components.join(", ")}` +
    (gate.equation ? `, where ${gate.equation}` : "");
  Object.assign($("row"), { max: rows - 1, value: Math.floor(rows / 3) });
  Object.assign($("col"), { max: cols - 1, value: Math.floor((2 * cols) / 3) });
  prepareMaps(gate);
  loaded = gate;
}

async function chosenField(gate) {
  if (dropped) {
    sources.push({ file: dropped });
    $("sample").add(new Option(dropped.name, dropped.name, false, true));
    $("position").value = 0;
    dropped = null;
  }
  const source = sources[$("sample").selectedIndex];
  if (!source.readings) $("position-label").hidden = true;
  source.readings ??= await api.read(gate, source.file).catch((error) => {
    error.message = `${source.file.name}: ${error.message}`;
    throw error;
  });
  const size = gate.grid.components.length * gate.grid.rows * gate.grid.cols;
  const count = source.readings.length / size;
  $("position").max = $("last-position").textContent = count - 1;
  $("position-label").hidden = count === 1;
  const start = whole($("position")) * size;
  return source.readings.slice(start, start + size);
}

function chosenFault({ spread, unit }) {
  const fault = FAULTS[$("fault").value];
  const level = $("size").value / $("size").max;
  const component = $("component").selectedIndex;
  const size = level ? fault.describe(level, spread[component], unit) : "No fault";
  $("size-text").textContent = $("size").ariaValueText = size;
  $("place").hidden = !fault.placed;
  return { fault, level, component, row: whole($("row")), col: whole($("col")) };
}

function placeFault(component, row, col) {
  if ($("place").hidden) return;
  [$("component").selectedIndex, $("row").value, $("col").value] = [component, row, col];
  show();
}

/** A new field is first shown as it is: a fault left over would pass for its own. */
function startAfresh() {
  $("size").value = 0;
  show();
}

function open(file) {
  if (!file) return;
  dropped = file;
  startAfresh();
}

offer($("fault"), Object.keys(FAULTS));
for (const id of ["fault", "component", "size", "row", "col"]) $(id).addEventListener("input", show);
for (const id of ["gate-model", "sample", "position"]) $(id).addEventListener("input", startAfresh);
$("file").addEventListener("change", () => {
  open($("file").files[0]);
  $("file").value = ""; // or choosing the same file again, once mended, would do nothing
});
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if ($("gate").hidden) return;
    event.preventDefault();
    $("gate").classList.toggle("dragging", type === "dragover");
    if (type === "drop") open(event.dataTransfer.files[0]);
  });
}
