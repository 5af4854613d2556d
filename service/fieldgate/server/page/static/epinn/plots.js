// An E-PINN's solutions, as curves along one coordinate or as maps over two.

import { $, titled } from "../dom.js";
import { COLOURS, LEGEND, axis, draw, figures, hatching, heatmap, inRows, line, plain, rings, sameScale } from "../plots.js";

const DOUBTS = { far: COLOURS.ink, unsure: COLOURS.amber };

/**
 * Each solution has a name, a unit, whether it is `measured`, and the keys of a prediction. It also
 * has the `doubts` of each point, and the `readings` near this slice, which may lack their values.
 */
export function drawCurves(solutions, [across]) {
  const { edges, centres: x } = across;
  const plots = figures($("epinn-plots"), solutions.flatMap(({ name, role, measured }) => [
    measured ? `Mean of ${name}, and the 95% band of a reading` : `${name}, ${role}, and its 95% band`,
    `Standard deviations of ${name}`,
  ]));
  return solutions.flatMap(({ name, unit, measured, mean, lower, upper, sigma_p, aleatoric, epistemic, doubts, readings }, at) => {
    const shapes = doubts.flatMap((doubt, start) => {
      if (!doubt || doubts[start - 1] === doubt) return [];
      const [x0, x1] = [edges[start], edges.at(doubts.findIndex((other, step) => step > start && other !== doubt))];
      const look = { name: doubt, fillcolor: DOUBTS[doubt], opacity: 0.16, line: { width: 0 } };
      return [{ type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, ...look }];
    });
    const layout = (options) => ({
      xaxis: across.axis(),
      yaxis: axis(titled(name, unit), options),
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      shapes,
      hovermode: "x unified",
      ...LEGEND,
    });
    const dots = { name: "readings", y: readings.map(({ value }) => value), marker: { size: 4, color: COLOURS.ink } };
    const ticks = {
      name: "places of readings",
      y: readings.map(() => 0.02),
      yaxis: "y2",
      marker: { symbol: "line-ns", size: 8, line: { width: 1, color: COLOURS.ink } },
    };
    const marks = { x: readings.map(({ place }) => place[0]), mode: "markers", hoverinfo: "skip", cliponaxis: false, ...(hasValues(readings) ? dots : ticks) };
    const band = { fill: "tonexty", fillcolor: "rgba(0, 114, 178, 0.22)", showlegend: false };
    return [
      draw(plots[2 * at], [
        line("lower end", x, lower, { width: 0 }, { showlegend: false }),
        line("upper end", x, upper, { width: 0 }, band),
        line("mean", x, mean, { color: COLOURS.blue }),
        ...(readings.length ? [marks] : []),
      ], layout()),
      draw(plots[2 * at + 1], [
        ...(measured ? [
          line("of a reading, σ<sub>p</sub>", x, sigma_p, { color: COLOURS.blue }),
          line("of the noise", x, aleatoric, { color: COLOURS.amber, dash: "dash" }),
        ] : []),
        line("of the mean", x, epistemic, { color: COLOURS.ink, dash: "dot" }),
      ], layout({ rangemode: "tozero" })),
    ];
  });
}

const hasValues = (readings) => readings.some(({ value }) => value !== undefined);

export function drawSurfaces(solutions, [across, up]) {
  const cols = across.centres.length;
  const plots = figures($("epinn-plots"), solutions.flatMap(({ name, role, measured }) => [
    measured ? `Mean of ${name}` : `${name}, ${role}`,
    `Standard deviation of ${measured ? "a reading of " : ""}${name}`,
  ]));
  // Plotly would name the middle of a cell's edges, which on a log axis is not where its value is.
  const customdata = up.centres.map((y) => across.centres.map((x) => [x, y]));
  const hovertemplate = `${plain(across.name)} = %{customdata[0]:.6~g}, ${plain(up.name)} = %{customdata[1]:.6~g}: %{z:.6~g}<extra></extra>`;
  const scaled = across.scale === "linear" && up.scale === "linear" && sameScale(across, up);
  return solutions.flatMap(({ name, unit, mean, sigma_p, doubts, readings }, at) => {
    const strokes = Object.entries(DOUBTS).flatMap(([doubt, colour]) =>
      hatching(doubt, doubts.map((each) => each === doubt), [across.edges, up.edges], colour));
    const [x, y] = [0, 1].map((side) => readings.map(({ place }) => place[side]));
    const size = readings.length > 300 ? 4 : 8;
    const [cmin, cmax] = [Math.min(...mean), Math.max(...mean)];
    const marker = { size, color: readings.map(({ value }) => value), colorscale: "Viridis", cmin, cmax, line: { color: "white", width: size / 8 } };
    const dots = { name: "readings", x, y, mode: "markers", marker, hovertemplate: "reading: %{marker.color:.6~g}<extra></extra>" };
    return [[mean, "Viridis"], [sigma_p, "Cividis"]].map(([values, colorscale], side) => {
      const map = heatmap(inRows(values, cols), titled(name, unit), { x: across.edges, y: up.edges, colorscale, customdata, hovertemplate });
      const xaxis = { ...across.axis(), constrain: "domain", constraintoward: "right" };
      const yaxis = { ...up.axis(), constrain: "domain", ...(scaled && { scaleanchor: "x" }) };
      return draw(plots[2 * at + side], [map, ...strokes, ...(!side && hasValues(readings) ? [dots] : rings(x, y, 0.75 * size))], { xaxis, yaxis });
    });
  });
}
