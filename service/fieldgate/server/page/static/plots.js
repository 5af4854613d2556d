// What every plot shares. Users' text must pass through `plain` on its way to Plotly.

import { element } from "./dom.js";

export const COLOURS = { blue: "#0072b2", vermilion: "#d55e00", amber: "#e69f00", ink: "#1c2430" };
export const DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#f7f7f7"], [0.75, "#f4a582"], [1, "#b2182b"]];
export const TONES = { "accepted": COLOURS.blue, "physics violation": COLOURS.vermilion, "model uncertainty": COLOURS.amber };
const DOUBLE_CLICK_MS = 300;
const TICKS = { exponentformat: "power", minexponent: 6 };
export const LEGEND = { showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" } };

/** Plotly reads tags, entities and %{templates} in any text. */
export const plain = (text) => text.replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`);

export const axis = (title, options) => ({
  title: { text: plain(title), standoff: 6 },
  automargin: true,
  zeroline: false,
  gridcolor: "#e9edf2",
  ...TICKS,
  ...options,
});

export const inRows = (flat, cols) =>
  Array.from({ length: flat.length / cols }, (_, row) => [...flat.slice(row * cols, (row + 1) * cols)]);

export const heatmap = (z, unit, options) => ({
  type: "heatmap",
  z,
  colorscale: "Viridis",
  hoverongaps: false,
  colorbar: { title: { text: plain(unit ?? ""), side: "right" }, thickness: 10, outlinewidth: 0, xpad: 4, ypad: 0, ...TICKS },
  ...options,
});

export const line = (name, x, y, style, options) => ({ name, x, y, mode: "lines", line: style, ...options });

/** A dashed line that marks the frame being shown. */
export const cursor = (x) =>
  ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: COLOURS.ink, width: 1, dash: "dot" } });

/** Dark on light, to show on any colour. */
export const rings = (x, y, size) =>
  [["white", size / 4], [COLOURS.ink, size / 8]].map(([color, width]) => ({
    x,
    y,
    mode: "markers",
    marker: { size, color: "rgba(0, 0, 0, 0)", line: { color, width } },
    hoverinfo: "skip",
    cliponaxis: false,
  }));

/** Strokes over the cells of a map that are `marked`, row by row. `edges` are those across and up. */
export function hatching(name, marked, edges, colour = COLOURS.ink) {
  const cols = edges[0].length - 1;
  const isMarked = (col, row) => col >= 0 && col < cols && marked[row * cols + col];
  const strokes = marked.flatMap((_, index) => {
    const [col, row] = [index % cols, Math.floor(index / cols)];
    if (!isMarked(col, row) || isMarked(col - 1, row - 1)) return [];
    let length = 1; // one stroke through a diagonal of cells draws far faster than one for each
    while (isMarked(col + length, row + length)) length++;
    return [[col, row, length]];
  });
  const [x, y] = edges.map((along, side) => strokes.flatMap((stroke) => [along[stroke[side]], along[stroke[side] + stroke[2]], null]));
  return [["white", 2.4], [colour, 1]].map(([color, width]) => line(name, x, y, { color, width }, { hoverinfo: "skip", opacity: 0.75 }));
}

/** The plots of `parent`, one under each caption. Those that are there already are used again. */
export function figures(parent, captions) {
  for (const figure of [...parent.children].slice(captions.length)) {
    Plotly.purge(figure.lastChild);
    figure.remove();
  }
  return captions.map((caption, index) => {
    const figure = parent.children[index] ??
      parent.appendChild(element("figure", {}, element("figcaption", {}), element("div", { class: "plot", role: "img" })));
    figure.firstChild.textContent = figure.lastChild.ariaLabel = caption;
    return figure.lastChild;
  });
}

/** Calls `act` with the clicked point, unless the click is half of a double click, which unzooms. */
export function onClick(plot, act) {
  let waiting;
  for (const event of ["plotly_click", "plotly_doubleclick"]) plot.removeAllListeners(event);
  plot.on("plotly_doubleclick", () => clearTimeout(waiting));
  plot.on("plotly_click", ({ points: [point], event }) => {
    clearTimeout(waiting);
    if (!(event.detail > 1)) waiting = setTimeout(() => act(point), DOUBLE_CLICK_MS + 50);
  });
}

/** Whether two coordinates are lengths that a map should draw to one scale. */
export function sameScale(across, up) {
  const ratio = Math.abs(across.span / up.span);
  const timed = [across, up].some(({ name }) => /^(t|time)$/i.test(name));
  return !timed && (across.unit ?? null) === (up.unit ?? null) && ratio > 1 / 8 && ratio < 8;
}

/** Whether a coordinate is one that people expect to run across a map. */
export const runsAcross = (name) => /^(x|lon|longitude)$/i.test(name);

export function draw(plot, traces, layout) {
  const shared = {
    font: { family: "system-ui, sans-serif", size: 12, color: "#586374" },
    margin: { l: 40, r: 10, t: 8, b: 36 },
    showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must scroll
    width: plot.clientWidth, // Plotly would keep the size that the plot had in another view
    height: plot.clientHeight,
  };
  const config = { displayModeBar: false, showTips: false, doubleClick: "reset", doubleClickDelay: DOUBLE_CLICK_MS };
  return Plotly.react(plot, traces, { ...shared, ...layout }, config);
}
