// An E-PINN's view: its solutions along one coordinate or over two, and its unknowns.

import * as api from "../api.js";
import { $, element, note, offer, percent, precise, range, rounded, table, titled, withUnit } from "../dom.js";
import { axis, runsAcross } from "../plots.js";
import { zoned } from "../times.js";
import { chosenModel, link, setAddress, updater } from "../view.js";
import { drawCurves, drawSurfaces } from "./plots.js";
import { FEW, along, shareOf, slice } from "./slices.js";

const CELLS = { 1: 400, 2: 56 }; // along each axis, by the number of axes
const MARGIN = 0.2; // of the domain, on each side, when looking beyond it
const NEAR = 0.02; // of the domain: a reading as near as this to a slice is drawn on it
const FAR = 0.1; // of the domain, from the nearest reading
let loaded = null;
let places = []; // of the readings, each with the number of its experiment if there are several
let values = {}; // of those, by solution; an older bundle lacks them, or the places too
let slices = [];

export const show = updater($("epinn-result"), async () => {
  const model = chosenModel($("epinn-model"), "epinn");
  if (model.name !== loaded?.name || model.version !== loaded.version) await load(model);
  const coordinates = Object.entries(model.coordinates);
  const margin = $("region").value === "beyond" ? MARGIN : 0;
  const [across, up] = [$("across").selectedIndex, $("up").selectedIndex - 1];
  const shown = up < 0 || up === across ? [across] : [across, up];
  const axes = shown.map((index) => cells(...coordinates[index], CELLS[shown.length], $("region").value, margin));
  slices.forEach(({ node }, index) => (node.hidden = shown.includes(index)));
  const fixed = slices.map(({ node, read }) => (node.hidden ? null : read(margin)));

  const run = $("run-label").hidden ? [] : [$("run").selectedIndex];
  let points = [[...fixed, ...run]];
  axes.forEach(({ centres }, index) => {
    points = centres.flatMap((value) => points.map((point) => point.with(shown[index], value)));
  });
  const shares = (point) => coordinates.map(([, coordinate], index) => shareOf(coordinate, point[index]));
  const isNear = (place) => run.every((number) => place.at(-1) === number) &&
    shares(place).every((share, index) => fixed[index] === null || Math.abs(share - shareOf(coordinates[index][1], fixed[index])) <= NEAR);
  const near = range(0, places.length).filter((at) => isNear(places[at]));
  const known = places.map(shares);
  const isFar = (point, own = shares(point)) =>
    coordinates.some(([, { readings: [low, high] }], index) => point[index] < low || point[index] > high) ||
    (known.length > 0 && known.every((other) => other.some((share, index) => Math.abs(share - own[index]) > FAR)));

  const solutions = solutionsOf(model, await api.predict(model, points)).map((solution) => ({
    ...solution,
    doubts: solution.extrapolated.map((flag, at) => flag && (isFar(points[at]) ? "far" : "unsure")),
    readings: near.map((at) => ({ place: shown.map((index) => places[at][index]), value: values[solution.name]?.[at] }))
      .filter(({ value }) => solution.measured && value !== null),
  }));
  return () => {
    $("extrapolated").textContent = keyOf(solutions, axes.length === 1, fixed.some((value) => value !== null));
    drawUnknowns(model);
    return Promise.all((axes.length === 1 ? drawCurves : drawSurfaces)(solutions, axes));
  };
});

function solutionsOf(model, answer) {
  return Object.entries(answer.solutions ?? { [model.solution]: answer }).map(([name, prediction]) => {
    const { unit, column, varies } = model.solutions[name];
    const role = varies ? "an unknown field" : "which no sensor measures";
    return { ...prediction, name, unit: unit ?? model.units[name], role, measured: column !== null };
  });
}

function keyOf(solutions, isCurve, isSlice) {
  const meanings = {
    far: ["grey", "far from the readings, or outside their range"],
    unsure: ["amber", "among the readings, but the model is unsure here"],
  };
  const doubts = Object.entries(meanings).flatMap(([doubt, [colour, meaning]]) => {
    const marked = solutions[0].doubts.map((_, at) => solutions.some(({ doubts }) => doubts[at] === doubt));
    const share = marked.filter(Boolean).length / marked.length;
    return share ? [`${isCurve ? "Shaded" : "Hatched"} in ${colour}: ${meaning} (${percent(share)} of this view).`] : [];
  });
  const marks = Object.keys(values).length ? "Dots are the readings that the model was fitted to" : "This older model knows only the places of its readings, which are marked";
  const readings = solutions.some(({ readings }) => readings.length) ? `${marks}${isSlice ? ", on this slice or close to it" : ""}. ` : "";
  return readings + (doubts.join(" ") || "No point in this view is extrapolated.");
}

/** Opens on the readings: along the coordinates in which they vary, through one of them. */
async function load(model) {
  const { coordinates, equation, conditions, constants, inputs, groups } = model;
  ({ places, values } = await api.readings(model));
  $("epinn-report").href = link("report", { model: model.name });
  $("region").value = "readings";
  $("run-label").hidden = !Object.keys(groups).length;
  offer($("run"), [...Object.keys(groups), "A new one"]);
  const names = Object.keys(coordinates);
  const measured = names.map((name, index) => {
    const along = places.length ? places.map((place) => place[index]) : coordinates[name].readings ?? [];
    return [...new Set(along)].sort((a, b) => a - b);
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

function drawUnknowns({ name, version, parameters, derived, groups, solutions, units, warnings }) {
  const own = groups[$("run").value];
  const rows = Object.entries({ ...parameters, ...derived, ...own }).map(([name, { mean, std, lower, upper, unbounded }]) => {
    const shown = (value) => precise(value, std / 10);
    const ends = [["below", lower], ["above", upper]].map(([side, end]) => (unbounded.includes(side) ? "no limit" : shown(end)));
    return [name in derived ? `${name} (derived)` : name, shown(mean), rounded(std, 2), ends.join(" to ")];
  });
  const headings = ["Unknown", "Estimate", "Standard deviation", "95% interval"];
  $("unknowns").replaceChildren(
    ...(rows.length ? table("Unknowns", headings, rows) : [note("There are no unknown constants.")]),
    ...Object.entries(solutions).filter(([, { fit }]) => fit?.readings).map(([name, { fit, unit }]) =>
      note(`${name} is fitted to ${fit.readings} readings, with a misfit of ${withUnit(rounded(fit.misfit), unit ?? units[name])}; ` +
        `${percent(fit.coverage)} of them lie in the 95% band.`)),
    ...warnings.map((text) => element("p", { class: "warning", "data-tone": "model uncertainty" }, `Warning: ${text}`)),
    note(`This is ${name} ${version}.`),
  );
}

function cells(name, coordinate, count, region, margin) {
  const { scale, unit, origin, readings, starts } = coordinate;
  const drawnOn = region === "readings" && readings[0] < readings[1] ? { scale, range: readings } : coordinate;
  const steps = (length, shift) => range(0, length).map((step) => along(drawnOn, ((step + shift) / count) * (1 + 2 * margin) - margin));
  const edges = steps(count + 1, 0);
  const ends = [edges[0], edges[count]].map(scale === "log" ? Math.log10 : Number);
  const drawn = () => axis(titled(name, origin && !starts.length ? `${unit} since ${zoned(origin)}` : unit), { type: scale, range: [...ends] });
  return { name, unit, scale, edges, centres: steps(count, 0.5), span: edges[count] - edges[0], axis: drawn };
}

$("epinn-model").addEventListener("input", () => setAddress("epinn", { model: $("epinn-model").value }));
$("epinn").addEventListener("input", show);
