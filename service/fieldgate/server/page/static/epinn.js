// An E-PINN's view: its field along one coordinate or over two, and its unknowns.

import * as api from "./api.js";
import { $, element, note, offer, percent, precise, rounded, table, titled, updater, withUnit } from "./dom.js";
import { COLOURS, LEGEND, axis, draw, figures, heatmap, inRows, line } from "./plots.js";

const CELLS = { 1: 400, 2: 56 }; // along each axis, by the number of axes
const MARGIN = 0.2; // of the domain, on each side, when looking beyond it
let epinns = [];
let loaded = null;
let sliders = [];
let plots = { key: null };

export const show = updater($("epinn-result"), async () => {
  const model = epinns[$("epinn-model").selectedIndex];
  if (model !== loaded) load(model);
  const names = Object.keys(model.coordinates);
  const [across, up] = [$("across").selectedIndex, $("up").selectedIndex - 1];
  const shown = up < 0 || up === across ? [across] : [across, up];
  const axes = shown.map((index) => cells(names[index], model.coordinates[names[index]], CELLS[shown.length]));

  let points = [sliders.map((slider, index) => slider.read(shown.includes(index)))];
  axes.forEach(({ centres }, index) => {
    points = centres.flatMap((value) => points.map((point) => point.with(shown[index], value)));
  });
  const prediction = await api.predict(model, points);
  return () => {
    const share = prediction.extrapolated.filter(Boolean).length / points.length;
    $("extrapolated").textContent = share
      ? `${axes.length === 1 ? "Shaded" : "Hatched"}: extrapolated, too far from any reading to be trusted (${percent(share)} of this view).`
      : "No point in this view is extrapolated.";
    return Promise.all((axes.length === 1 ? drawCurves : drawSurfaces)(model, prediction, ...axes));
  };
});

export function setUp(models) {
  epinns = models.filter(({ kind }) => kind === "epinn");
  offer($("epinn-model"), epinns.map(({ name }) => name));
  return epinns.length > 0;
}

function load(model) {
  const { coordinates, equation, conditions, constants, parameters, fit, unit, warnings } = model;
  const names = Object.keys(coordinates);
  offer($("across"), names);
  offer($("up"), ["(a curve)", ...names]);
  $("up").selectedIndex = names.length > 1 ? 2 : 0;
  $("axes").hidden = names.length === 1;
  sliders = names.map((name) => slider(name, coordinates[name]));
  $("slices").replaceChildren(...sliders.map(({ label }) => label));

  const given = Object.entries(constants).map(([name, value]) => `${name} = ${value}`);
  $("equation").replaceChildren(...[equation, ...conditions, ...given].map((text) => element("code", {}, text)));
  const rows = Object.entries(parameters).map(([name, { mean, std, lower, upper }]) => {
    const shown = (value) => precise(value, std / 10);
    return [name, shown(mean), rounded(std, 2), `${shown(lower)} to ${shown(upper)}`];
  });
  const headings = ["Unknown", "Estimate", "Standard deviation", "95% interval"];
  $("unknowns").replaceChildren(
    ...(rows.length ? table("Unknowns", headings, rows) : [note("This equation has no unknowns.")]),
    note(`Fitted to ${fit.readings} readings, with a misfit of ${withUnit(rounded(fit.misfit), unit)}; ` +
      `${percent(fit.coverage)} of them lie in the 95% band.`),
    ...warnings.map((text) => element("p", { class: "warning", "data-tone": "model uncertainty" }, `Warning: ${text}`)),
  );
  loaded = model;
}

/** The value that lies a share of the way along a coordinate's domain. */
function along({ range: [low, high], scale }, share) {
  if ($("beyond").checked) share = share * (1 + 2 * MARGIN) - MARGIN;
  return scale === "log" ? low * (high / low) ** share : low + (high - low) * share;
}

function cells(name, coordinate, count) {
  const steps = (length, shift) => Array.from({ length }, (_, step) => along(coordinate, (step + shift) / count));
  const edges = steps(count + 1, 0);
  const range = [edges[0], edges[count]].map(coordinate.scale === "log" ? Math.log10 : Number);
  return { edges, centres: steps(count, 0.5), axis: () => axis(name, { type: coordinate.scale, range: [...range] }) };
}

function slider(name, coordinate) {
  const input = element("input", { type: "range", min: 0, max: 100, value: 50 });
  const text = element("span", {});
  const label = element("label", {}, text, input);
  const read = (plotted) => {
    const value = along(coordinate, input.value / 100);
    const step = Math.abs(along(coordinate, input.value / 100 + 0.01) - value);
    text.textContent = input.ariaValueText = `${name} = ${precise(value, step)}`;
    label.hidden = plotted;
    return value;
  };
  return { label, read };
}

function plotsUnder(...captions) {
  if (plots.key !== `${captions}`) plots = { key: `${captions}`, pair: figures($("epinn-plots"), captions) };
  return plots.pair;
}

function drawCurves({ solution, unit }, prediction, { edges, centres: x, axis: xaxis }) {
  const { mean, lower, upper, sigma_p, aleatoric, epistemic, extrapolated } = prediction;
  const [field, errors] = plotsUnder(`Mean of ${solution}, and the 95% band of a reading`, "Standard deviations");
  const shapes = extrapolated.flatMap((flag, start) => {
    if (!flag || extrapolated[start - 1]) return [];
    const [x0, x1] = [edges[start], edges.at(extrapolated.indexOf(false, start))];
    const look = { fillcolor: COLOURS.ink, opacity: 0.12, line: { width: 0 } };
    return [{ type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, ...look }];
  });
  const layout = (yaxis) => ({ xaxis: xaxis(), yaxis, shapes, hovermode: "x unified", ...LEGEND });
  return [
    draw(field, [
      line("lower", x, lower, { width: 0 }, { showlegend: false }),
      line("95% band", x, upper, { width: 0 }, { fill: "tonexty", fillcolor: "rgba(0, 114, 178, 0.22)" }),
      line("mean", x, mean, { color: COLOURS.blue }),
    ], layout(axis(titled(solution, unit)))),
    draw(errors, [
      line("σ<sub>p</sub>, of a reading", x, sigma_p, { color: COLOURS.blue }),
      line("noise", x, aleatoric, { color: COLOURS.amber, dash: "dash" }),
      line("of the mean", x, epistemic, { color: COLOURS.ink, dash: "dot" }),
    ], layout(axis(titled(solution, unit), { rangemode: "tozero" }))),
  ];
}

function drawSurfaces({ solution, unit }, { mean, sigma_p, extrapolated }, across, up) {
  const cols = across.centres.length;
  const marked = extrapolated.flatMap((flag, index) => (flag ? [[index % cols, Math.floor(index / cols)]] : []));
  const [x, y] = [across, up].map(({ edges }, side) =>
    marked.flatMap((cell) => [edges[cell[side]], edges[cell[side] + 1], null]));
  const hatching = [["white", 2], [COLOURS.ink, 0.8]].map(([color, width]) =>
    line("extrapolated", x, y, { color, width }, { hoverinfo: "skip", opacity: 0.6 }));
  const maps = [[mean, "Viridis"], [sigma_p, "Cividis"]];
  return plotsUnder(`Mean of ${solution}`, "σₚ, the standard deviation of a reading").map((plot, index) => {
    const [values, colorscale] = maps[index];
    const hovertemplate = "%{x:.4~g}, %{y:.4~g}: %{z:.8~g}<extra></extra>";
    const map = heatmap(inRows(values, cols), titled(solution, unit), { x: across.edges, y: up.edges, colorscale, hovertemplate });
    return draw(plot, [map, ...hatching], { xaxis: across.axis(), yaxis: up.axis() });
  });
}

$("epinn").addEventListener("input", show);
