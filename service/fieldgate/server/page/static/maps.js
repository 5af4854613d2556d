// The observed field, its reconstruction and their difference: three maps a component.

import { $, element, precise, titled } from "./dom.js";
import { COLOURS, DIVERGING, axis, discard, draw, figures, heatmap, inRows } from "./plots.js";

const CAPTIONS = ["Observed", "Reconstruction", "Observed − reconstruction"];
const LEAST_DIFFERENCE = 0.1; // in spreads: the scale must not make a clean field's noise look grave
let plots = [];

export function prepareMaps({ grid: { components, rows, cols } }) {
  discard($("maps"));
  plots = components.map((name) => {
    const row = $("maps").appendChild(element("div", { class: "columns" }));
    const three = figures(row, CAPTIONS.map((text) => (components.length > 1 ? `${text}: ${name}` : text)));
    for (const plot of three) plot.style.height = `${3 + Math.min(Math.max((14.5 * rows) / cols, 7), 22)}rem`;
    return three;
  });
}

export function drawMaps({ grid, offset, spread, unit }, { reconstruction, suspects }, observed, onClick) {
  const { rows, cols, components } = grid;
  const rebuilt = Float64Array.from(reconstruction?.flat(2) ?? observed.map(() => NaN));
  $("map-key").textContent = [
    suspects.length ? "Rings mark the suspect sensors." : "No sensor is suspect.",
    observed.every(Number.isFinite) ? "" : "Grey sensors have no finite reading.",
    reconstruction ? "" : "This field could not be reconstructed.",
  ].join(" ");
  const longest = Math.max(...offset.map((level, index) => precise(level, spread[index]).length), 3);
  const layout = () => ({
    xaxis: sensorAxis("column", [-0.5, cols - 0.5]),
    yaxis: { ...sensorAxis("row", [rows - 0.5, -0.5]), scaleanchor: "x" },
    plot_bgcolor: "#aeb5bf",
    margin: { l: 40, r: 54 + 8 * longest, t: 8, b: 36 }, // the same room for each colour bar, so that the maps match
    uirevision: "keep the zoom",
  });

  return Promise.all(components.flatMap((name, component) => {
    const plane = (field) => field.subarray(component * rows * cols, (component + 1) * rows * cols);
    const [seen, expected] = [plane(observed), plane(rebuilt)];
    const difference = seen.map((reading, index) => reading - expected[index]);
    const shared = sharedScale(seen, expected);
    const reach = Math.max(extent(difference.map(Math.abs))[1], LEAST_DIFFERENCE * spread[component]);
    const marks = rings(suspects.filter((suspect) => suspect.component === name));
    const map = (values, scale) => heatmap(inRows(values, cols), titled(name, unit), {
      hovertemplate: "row %{y}, col %{x}: %{z:.8~g}<extra></extra>",
      ...scale,
    });
    return [
      [map(seen, shared), ...marks],
      [map(expected, shared)],
      [map(difference, { zmin: -reach, zmax: reach, colorscale: DIVERGING }), ...marks],
    ].map(async (traces, index) => {
      const plot = await draw(plots[component][index], traces, layout());
      plot.removeAllListeners("plotly_click");
      plot.on("plotly_click", ({ points: [{ x, y }] }) => onClick(component, y, x));
    });
  }));
}

const sensorAxis = (title, range) =>
  axis(title, { range, constrain: "domain", showgrid: false, tickformat: "d", nticks: Math.min(6, Math.max(...range) + 0.5) });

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

/** Dark on light, to show on any colour. Several are small, or they would hide their sensors. */
function rings(suspects) {
  const size = suspects.length > 2 ? 9 : 17;
  return [["white", size / 4], [COLOURS.ink, size / 8]].map(([color, width]) => ({
    x: suspects.map(({ col }) => col),
    y: suspects.map(({ row }) => row),
    mode: "markers",
    marker: { size, color: "rgba(0, 0, 0, 0)", line: { color, width } },
    hoverinfo: "skip",
    cliponaxis: false,
  }));
}
