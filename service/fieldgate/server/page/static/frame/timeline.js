// Many frames at a glance: each one's physics score, in the colour of its decision.

import { COLOURS, TONES, axis, cursor, draw, figures, onClick } from "../plots.js";

const MOST_MARKS = 1500; // of each decision: more could not be told apart
const [LOWEST, HIGHEST] = [0.1, 100]; // multiples of the threshold
const SYMBOLS = { "accepted": "circle", "physics violation": "x", "model uncertainty": "diamond" };
const drawn = new Map();

/** `marks` holds a decision, and a score as a multiple of its threshold, for each of `x`. */
export async function drawTimeline(parent, { x, xTitle, marks, current, onFrame }) {
  const key = [marks, current, parent.clientWidth];
  if (drawn.get(parent)?.every((part, at) => part === key[at])) return; // as at each move of a slider
  drawn.set(parent, key);
  const heights = marks.map(({ ratio }) => Math.min(Math.max(ratio ?? HIGHEST, LOWEST), HIGHEST));
  const traces = Object.entries(TONES).map(([decision, color]) => {
    const highest = new Map(); // in each stretch of frames, so that no lone rejection is lost
    marks.forEach((mark, step) => {
      const stretch = Math.floor((step * MOST_MARKS) / marks.length);
      if (mark.decision === decision && !(heights[highest.get(stretch)] >= heights[step])) highest.set(stretch, step);
    });
    const steps = [...highest.values()];
    return {
      name: decision,
      x: steps.map((step) => x[step]),
      y: steps.map((step) => heights[step]),
      customdata: steps,
      mode: "markers",
      marker: { color, symbol: SYMBOLS[decision], size: decision === "accepted" && marks.length > 100 ? 3 : 6 },
      cliponaxis: false,
      hovertemplate: `%{x}: ${decision}<extra></extra>`,
    };
  });
  const threshold = { type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { color: COLOURS.ink, width: 1 } };
  const [plot] = figures(parent, ["Physics score of each frame, as a multiple of the threshold. Click one to see it."]);
  await draw(plot, traces, {
    xaxis: axis(xTitle, { showgrid: false }),
    yaxis: axis("", { type: "log", range: [LOWEST, HIGHEST].map(Math.log10), tickvals: [LOWEST, 1, 10, HIGHEST], ticktext: ["≤ 0.1", "1", "10", "≥ 100"] }),
    margin: { l: 56, r: 10, t: 8, b: 20 },
    shapes: [threshold, cursor(x[current])],
  });
  onClick(plot, ({ customdata }) => onFrame(customdata));
}
