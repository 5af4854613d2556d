// The observed field, its reconstruction and their difference: three maps a component. Then the
// coefficients that the gate infers from the field.

import { $, element, percent, precise, range, rounded, titled } from "../dom.js";
import { DIVERGING, axis, draw, figures, hatching, heatmap, onClick, plain, rings, runsAcross, sameScale } from "../plots.js";
import { channels, flat } from "./layout.js";

const CAPTIONS = ["Observed", "Reconstruction", "Observed − reconstruction"];
const LEAST_DIFFERENCE = 0.1; // in spreads: the scale must not make a clean field's noise look grave
const POOR = 0.25; // of a coefficient: it is poorly determined where its 95% interval reaches further
const Z_95 = 1.96;

export function drawMaps(gate, { decision, reconstruction, suspects }, observed, onSensor) {
  const { grid: { rows, cols, components }, offset, spread } = gate;
  const rebuilt = reconstruction ? flat(gate, reconstruction) : observed.map(() => NaN);
  $("map-key").textContent = [
    suspects.length ? `Rings mark the ${decision === "accepted" ? "sensors that fit worst" : "suspect sensors"}.` : "No sensor is suspect.",
    observed.every(Number.isFinite) ? "" : "Grey sensors have no finite reading.",
    reconstruction ? "The reconstruction is what sound sensors would be expected to read." : "This field could not be reconstructed.",
  ].join(" ");

  const longest = Math.max(...offset.map((level, index) => precise(level, spread[index]).length), 3);
  const { across, up, aspect, layout, map } = plane(gate, longest);
  const plots = arrange(components, aspect);
  return Promise.all(channels(gate).flatMap(({ name, unit }, component) => {
    const part = (field) => field.subarray(component * rows * cols, (component + 1) * rows * cols);
    const [seen, expected] = [part(observed), part(rebuilt)];
    const difference = seen.map((reading, index) => reading - expected[index]);
    const shared = sharedScale(seen, expected);
    const reach = Math.max(extent(difference.map(Math.abs))[1], LEAST_DIFFERENCE * spread[component]);
    const own = suspects.filter((suspect) => suspect.component === name);
    const [x, y] = [across, up].map(({ key, values }) => own.map((suspect) => values[suspect[key]]));
    const marks = rings(x, y, own.length > 2 ? 9 : 17); // several are small, or they would hide their sensors
    const title = titled(name, unit);
    return [
      [map(seen, title, shared), ...marks],
      [map(expected, title, shared)],
      [map(difference, title, { zmin: -reach, zmax: reach, colorscale: DIVERGING }), ...marks],
    ].map(async (traces, index) => {
      const plot = await draw(plots[component][index], traces, layout());
      onClick(plot, ({ customdata }) => onSensor?.(component, ...customdata));
    });
  }));
}

export function drawCoefficients(gate, { decision, coefficients, coefficient_errors: errors, missing, suspects }) {
  const inferred = Object.entries(coefficients ?? {});
  const fields = inferred.filter(([, value]) => Array.isArray(value));
  const { places, edges, aspect, layout, map } = plane(gate, 4);
  const plots = figures($("coefficients"), fields.flatMap(([name]) => [`Inferred ${name}`, `Standard error of ${name}, in % of its value`]));
  fit(plots, aspect);
  const words = inferred.filter((each) => !fields.includes(each)).map(([name, value]) => `${name} = ${precise(value, errors[name] / 10)} ± ${rounded(errors[name], 2)}.`);
  const drawn = fields.flatMap(([name, grid], at) => {
    const values = grid.flat();
    const shares = errors[name].flat().map((error, index) => error / Math.abs(values[index]));
    const poor = places.flat().map(([row, col]) => Z_95 * shares[row * gate.grid.cols + col] > POOR);
    const strokes = hatching("poorly determined", poor, edges);
    words.push(`${name} is poorly determined at ${percent(poor.filter(Boolean).length / poor.length)} of the sensors.`);
    const scale = { colorscale: "Cividis", zmin: 0, zmax: 100 * Math.max(POOR, extent(Float64Array.from(shares), 0.02)[1]) };
    return [
      draw(plots[2 * at], [map(values, name), ...strokes], layout()),
      draw(plots[2 * at + 1], [map(shares.map((share) => 100 * share), "%", scale), ...strokes], layout()),
    ];
  });
  if (fields.length) words.push(`Hatching marks where its 95% interval reaches more than ${percent(POOR)} from it.`);
  if (missing) words.push("The gaps were filled first.");
  if (decision !== "accepted" && suspects.some(({ fault }) => fault !== "unfamiliar")) words.push("The suspects were repaired first.");
  $("coefficients-key").textContent = inferred.length ? words.join(" ") : `These readings are too faulty or too few to infer ${gate.coefficients.join(" or ")} from.`;
  return Promise.all(drawn);
}

/** What all the maps of a gate share. `digits` is the room for a colour bar's numbers. */
function plane(gate, digits) {
  const [across, up] = sides(gate);
  const places = up.values.map((_, i) => across.values.map((_, j) => (up.key === "row" ? [i, j] : [j, i])));
  const scaled = sameScale(across, up);
  const layout = () => ({
    xaxis: sensorAxis(across),
    yaxis: { ...sensorAxis(up), ...(scaled && { scaleanchor: "x" }) },
    plot_bgcolor: "#aeb5bf",
    margin: { l: 40, r: 54 + 8 * digits, t: 8, b: 36 }, // the same for each map, so that they match
    uirevision: `${gate.name} ${gate.version}`, // keeps the zoom
  });
  const where = across.counted ? "" : ` (${plain(across.name)} = %{x:.4~g}, ${plain(up.name)} = %{y:.4~g})`;
  const hovertemplate = `row %{customdata[0]}, col %{customdata[1]}${where}: %{z:.8~g}<extra></extra>`;
  const map = (values, title, scale) => heatmap(
    places.map((line) => line.map(([row, col]) => values[row * gate.grid.cols + col])),
    title,
    { x: across.values, y: up.values, customdata: places, hovertemplate, ...scale },
  );
  const edges = [across, up].map(({ values }) => [
    (3 * values[0] - values[1]) / 2,
    ...values.map((value, at) => (value + (values[at + 1] ?? 2 * value - values[at - 1])) / 2),
  ]);
  return { across, up, places, edges, layout, map, aspect: scaled ? Math.abs(up.span / across.span) : 1 };
}

/** The side of the grid that runs across a map, and the one that runs up it. */
function sides({ grid, axes = [], dimensions = [] }) {
  const recorded = dimensions.slice(-2);
  const located = recorded.length === 2 && recorded.every(({ values }) => values?.every(Number.isFinite));
  const [rows, cols] = [["row", "row", grid.rows], ["col", "column", grid.cols]].map(([key, name, count], at) => {
    let side = { name, values: range(0, count), counted: true };
    if (located) side = recorded[at];
    if (axes.length) {
      const { first, last, ...named } = axes[at];
      const unit = named.unit ?? recorded.find((each) => each.name === named.name)?.unit;
      side = { ...named, unit, values: range(0, count).map((step) => first + (step * (last - first)) / (count - 1)) };
    }
    return { ...side, key, span: side.values.at(-1) - side.values[0] };
  });
  return runsAcross(rows.name) ? [rows, cols] : [cols, rows];
}

/** Coordinates grow upwards. Rows that have none are counted from the top, as in a file. */
function sensorAxis({ key, name, unit, values, span, counted }) {
  const half = Math.abs(span) / (values.length - 1) / 2;
  const ends = [Math.min(...values) - half, Math.max(...values) + half];
  const ticks = counted ? { tickformat: "d", nticks: Math.min(6, values.length) } : { nticks: 6 };
  const shown = counted && key === "row" ? ends.reverse() : ends;
  return axis(titled(name, unit), { range: shown, constrain: "domain", showgrid: false, ...ticks });
}

/** Makes plots as high as maps of this shape need. */
function fit(plots, aspect) {
  for (const plot of plots) plot.style.height = `${50 + Math.min(Math.max((plot.clientWidth - 125) * aspect, 100), 340)}px`;
}

/** A row of plots for each component. */
function arrange(components, aspect) {
  for (const row of [...$("maps").children].slice(components.length)) {
    figures(row, []);
    row.remove();
  }
  return components.map((name, at) => {
    const row = $("maps").children[at] ?? $("maps").appendChild(element("div", { class: "columns" }));
    const three = figures(row, CAPTIONS.map((text) => (components.length > 1 ? `${text}: ${name}` : text)));
    fit(three, aspect);
    return three;
  });
}

/** Outliers may widen the scale by half at each end: enough to show, too little to wash out the rest. */
function sharedScale(seen, expected) {
  const [lows, highs] = [0, 1].map((end) => [extent(seen, 0.02)[end], extent(expected)[end]]);
  const [low, high, [least, most]] = [Math.min(...lows), Math.max(...highs), extent(seen)];
  const room = (high - low) / 2;
  return { zmin: Math.min(low, Math.max(least, low - room)), zmax: Math.max(high, Math.min(most, high + room)) };
}

/** The least and greatest finite value, less a share at each end. */
function extent(values, trimmed = 0) {
  const sorted = values.filter(Number.isFinite).sort();
  const cut = Math.floor(trimmed * sorted.length);
  return [sorted.at(cut) ?? Infinity, sorted.at(-1 - cut) ?? -Infinity];
}
