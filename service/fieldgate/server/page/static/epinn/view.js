// An E-PINN's view: its solutions along one coordinate or over two, and its unknowns.

import * as api from "../api.js";
import { $, element, note, offer, percent, precise, range, rounded, table, titled, withUnit } from "../dom.js";
import { axis, runsAcross } from "../plots.js";
import { chosenModel, setAddress, updater } from "../view.js";
import { drawCurves, drawSurfaces } from "./plots.js";
import { FEW, along, shareOf, slice } from "./slices.js";

export const KIND = "epinn";
const CELLS = { 1: 400, 2: 56 }; // along each axis, by the number of axes
const MARGIN = 0.2; // of the domain, on each side, when looking beyond it
const NEAR = 0.02; // of the domain: a reading as near as this to a slice is drawn on it
let loaded = null;
let places = []; // of the readings; bundles of release 0.1.0 do not record them
let slices = [];

export const show = updater($("epinn-result"), async () => {
  const model = chosenModel($("epinn-model"), KIND);
  if (model.name !== loaded?.name || model.version !== loaded.version) await load(model);
  const coordinates = Object.entries(model.coordinates);
  const margin = $("beyond").checked ? MARGIN : 0;
  const [across, up] = [$("across").selectedIndex, $("up").selectedIndex - 1];
  const shown = up < 0 || up === across ? [across] : [across, up];
  const axes = shown.map((index) => cells(...coordinates[index], CELLS[shown.length], margin));
  slices.forEach(({ node }, index) => (node.hidden = shown.includes(index)));
  const fixed = slices.map(({ node, read }) => (node.hidden ? null : read(margin)));

  let points = [fixed];
  axes.forEach(({ centres }, index) => {
    points = centres.flatMap((value) => points.map((point) => point.with(shown[index], value)));
  });
  const solutions = solutionsOf(model, await api.predict(model, points));
  const near = places.filter((place) => coordinates.every(([, coordinate], index) =>
    fixed[index] === null || Math.abs(shareOf(coordinate, place[index]) - shareOf(coordinate, fixed[index])) <= NEAR));
  return () => {
    const curve = axes.length === 1;
    const share = points.filter((_, at) => solutions.some(({ extrapolated }) => extrapolated[at])).length / points.length;
    $("extrapolated").textContent = [
      near.length ? `${curve ? "Ticks" : "Rings"} mark where readings${solutions.filter(({ measured }) => measured).length > 1 ? " of any solution" : ""} were taken${fixed.some((value) => value !== null) ? ", on this slice or close to it" : ""}.` : "",
      share ? `${curve ? "Shaded" : "Hatched"}: extrapolated, too far from any reading to be trusted (${percent(share)} of this view).`
        : "No point in this view is extrapolated.",
    ].join(" ");
    drawUnknowns(model);
    return Promise.all((curve ? drawCurves : drawSurfaces)(solutions, axes, near.map((place) => shown.map((index) => place[index]))));
  };
});

function solutionsOf(model, answer) {
  return Object.entries(answer.solutions ?? { [model.solution]: answer }).map(([name, prediction]) => {
    const { unit, column, varies } = model.solutions?.[name] ?? { unit: model.unit, column: name };
    const role = varies ? "an unknown field" : "which no sensor measures";
    return { ...prediction, name, unit, role, measured: column !== null };
  });
}

/** Opens on the readings: along the coordinates in which they vary, through one of them. */
async function load(model) {
  const { coordinates, equation, conditions, constants, inputs } = model;
  places = await api.places(model);
  const names = Object.keys(coordinates);
  const measured = names.map((name, index) => {
    const values = places.length ? places.map((place) => place[index]) : coordinates[name].readings ?? [];
    return [...new Set(values)].sort((a, b) => a - b);
  });
  const varied = names.filter((_, index) => measured[index].length > (places.length ? FEW : 1) || !measured[index].length);
  const richest = names[measured.findIndex(({ length }) => measured.every((other) => other.length <= length))];
  const [first, second] = varied.length ? varied : [richest];
  const [across, up] = second && runsAcross(second) ? [second, first] : [first, second];
  offer($("across"), names, across);
  offer($("up"), ["(a curve)", ...names], up);
  $("axes").hidden = names.length === 1;
  slices = names.map((name, index) => {
    const values = measured[index];
    const middle = Number(along({ ...coordinates[name], range: values.length ? values : coordinates[name].range }, 0.5).toPrecision(6));
    return slice(name, coordinates[name], values, places.length || values.length === 1 ? values[(values.length - 1) >> 1] : middle);
  });
  $("slices").replaceChildren(...slices.map(({ node }) => node));

  const given = Object.entries(constants).map(([name, value]) => `${name} = ${value}`);
  given.push(...Object.entries(inputs).map(([name, column]) => `${name} is measured, as ${column}`));
  $("equation").replaceChildren(...[...equation.split("\n"), ...conditions, ...given].map((text) => element("code", {}, text)));
  loaded = model;
}

function drawUnknowns({ name, version, parameters, derived = {}, solution, solutions = {}, fit, unit, warnings }) {
  const rows = Object.entries({ ...parameters, ...derived }).map(([name, { mean, std, lower, upper }]) => {
    const shown = (value) => precise(value, std / 10);
    return [name in derived ? `${name} (derived)` : name, shown(mean), rounded(std, 2), `${shown(lower)} to ${shown(upper)}`];
  });
  const headings = ["Unknown", "Estimate", "Standard deviation", "95% interval"];
  const fits = Object.entries(Object.keys(solutions).length ? solutions : { [solution]: { fit, unit } });
  $("unknowns").replaceChildren(
    ...(rows.length ? table("Unknowns", headings, rows) : [note("There are no unknown constants.")]),
    ...fits.filter(([, { fit }]) => fit?.readings).map(([name, { fit, unit }]) =>
      note(`${name} is fitted to ${fit.readings} readings, with a misfit of ${withUnit(rounded(fit.misfit), unit)}; ` +
        `${percent(fit.coverage)} of them lie in the 95% band.`)),
    ...warnings.map((text) => element("p", { class: "warning", "data-tone": "model uncertainty" }, `Warning: ${text}`)),
    note(`This is ${name} ${version}.`),
  );
}

function cells(name, coordinate, count, margin) {
  const { scale, unit } = coordinate;
  const steps = (length, shift) => range(0, length).map((step) => along(coordinate, ((step + shift) / count) * (1 + 2 * margin) - margin));
  const edges = steps(count + 1, 0);
  const ends = [edges[0], edges[count]].map(scale === "log" ? Math.log10 : Number);
  const drawn = () => axis(titled(name, unit), { type: scale, range: [...ends] });
  return { name, unit, scale, edges, centres: steps(count, 0.5), span: edges[count] - edges[0], axis: drawn };
}

$("epinn-model").addEventListener("input", () => setAddress("epinn", { model: $("epinn-model").value }));
$("epinn").addEventListener("input", show);
