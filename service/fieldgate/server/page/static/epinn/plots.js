// An E-PINN's solutions, as curves along one coordinate or as maps over two.

import { $, titled } from "../dom.js";
import { COLOURS, LEGEND, axis, draw, figures, heatmap, inRows, line, plain, rings, sameScale } from "../plots.js";

/** Each solution has a name, a unit, whether it is `measured`, and the keys of a prediction. */
export function drawCurves(solutions, [across], places) {
  const { edges, centres: x } = across;
  const plots = figures($("epinn-plots"), solutions.flatMap(({ name, role, measured }) => [
    measured ? `Mean of ${name}, and the 95% band of a reading` : `${name}, ${role}, and its 95% band`,
    `Standard deviations of ${name}`,
  ]));
  return solutions.flatMap(({ name, unit, measured, mean, lower, upper, sigma_p, aleatoric, epistemic, extrapolated }, at) => {
    const shapes = extrapolated.flatMap((flag, start) => {
      if (!flag || extrapolated[start - 1]) return [];
      const [x0, x1] = [edges[start], edges.at(extrapolated.indexOf(false, start))];
      const look = { fillcolor: COLOURS.ink, opacity: 0.12, line: { width: 0 } };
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
    const ticks = {
      name: "places of readings",
      x: places.map(([value]) => value),
      y: places.map(() => 0.02),
      yaxis: "y2",
      mode: "markers",
      marker: { symbol: "line-ns", size: 8, line: { width: 1, color: COLOURS.ink } },
      hoverinfo: "skip",
    };
    const band = { fill: "tonexty", fillcolor: "rgba(0, 114, 178, 0.22)", showlegend: false };
    return [
      draw(plots[2 * at], [
        line("lower end", x, lower, { width: 0 }, { showlegend: false }),
        line("upper end", x, upper, { width: 0 }, band),
        line("mean", x, mean, { color: COLOURS.blue }),
        ...(measured && places.length ? [ticks] : []),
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

export function drawSurfaces(solutions, [across, up], places) {
  const cols = across.centres.length;
  const plots = figures($("epinn-plots"), solutions.flatMap(({ name, role, measured }) => [
    measured ? `Mean of ${name}` : `${name}, ${role}`,
    `Standard deviation of ${measured ? "a reading of " : ""}${name}`,
  ]));
  // Plotly would name the middle of a cell's edges, which on a log axis is not where its value is.
  const customdata = up.centres.map((y) => across.centres.map((x) => [x, y]));
  const hovertemplate = `${plain(across.name)} = %{customdata[0]:.6~g}, ${plain(up.name)} = %{customdata[1]:.6~g}: %{z:.6~g}<extra></extra>`;
  const dots = rings(...[0, 1].map((side) => places.map((place) => place[side])), places.length > 300 ? 3 : 6);
  const scaled = across.scale === "linear" && up.scale === "linear" && sameScale(across, up);
  return solutions.flatMap(({ name, unit, measured, mean, sigma_p, extrapolated }, at) => {
    const marked = (col, row) => col >= 0 && col < cols && extrapolated[row * cols + col];
    const strokes = extrapolated.flatMap((_, index) => {
      const [col, row] = [index % cols, Math.floor(index / cols)];
      if (!marked(col, row) || marked(col - 1, row - 1)) return [];
      let length = 1; // one stroke through a diagonal of cells draws far faster than one for each
      while (marked(col + length, row + length)) length++;
      return [[col, row, length]];
    });
    const [x, y] = [across, up].map(({ edges }, side) =>
      strokes.flatMap((stroke) => [edges[stroke[side]], edges[stroke[side] + stroke[2]], null]));
    const hatching = [["white", 2], [COLOURS.ink, 0.8]].map(([color, width]) =>
      line("extrapolated", x, y, { color, width }, { hoverinfo: "skip", opacity: 0.6 }));
    return [[mean, "Viridis"], [sigma_p, "Cividis"]].map(([values, colorscale], side) => {
      const map = heatmap(inRows(values, cols), titled(name, unit), { x: across.edges, y: up.edges, colorscale, customdata, hovertemplate });
      const xaxis = { ...across.axis(), constrain: "domain", constraintoward: "right" };
      const yaxis = { ...up.axis(), constrain: "domain", ...(scaled && { scaleanchor: "x" }) };
      return draw(plots[2 * at + side], [map, ...hatching, ...(measured ? dots : [])], { xaxis, yaxis });
    });
  });
}
