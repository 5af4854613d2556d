// What every plot shares. Users' text must pass through `plain` on its way to Plotly.

import { element } from "./dom.js";

export const COLOURS = { blue: "#0072b2", vermilion: "#d55e00", amber: "#e69f00", ink: "#1c2430" };
export const DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#f7f7f7"], [0.75, "#f4a582"], [1, "#b2182b"]];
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

/** Empty plots under their captions, in place of those that `parent` held. */
export function figures(parent, captions) {
  discard(parent);
  return captions.map((caption) => {
    const plot = element("div", { class: "plot", role: "img", "aria-label": caption });
    parent.append(element("figure", {}, element("figcaption", {}, caption), plot));
    return plot;
  });
}

export function discard(parent) {
  for (const plot of parent.querySelectorAll(".plot")) Plotly.purge(plot);
  parent.replaceChildren();
}

export function draw(plot, traces, layout) {
  const shared = {
    font: { family: "system-ui, sans-serif", size: 12, color: "#586374" },
    margin: { l: 40, r: 10, t: 8, b: 36 },
    showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must scroll
  };
  return Plotly.react(plot, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true });
}
