// Named sensors over time, each against the band in which a sound one would read.

import { $, element, titled } from "../dom.js";
import { COLOURS, TONES, axis, cursor, draw, figures, line, onClick } from "../plots.js";
import { channels } from "./layout.js";

const MOST_SENSORS = 30;
const AT_ONCE = 2; // the other plots are drawn as they come into sight, which keeps the slider quick
const BAND = "rgba(0, 114, 178, 0.2)";
let redraw = null;
let waiting = null;

/**
 * `x`, `frames` and `verdicts` have one entry a frame, and `current` is the index of the one shown.
 * `breaks` holds the index of each frame that does not follow the one before it.
 */
export function drawSeries(gate, verdict, around) {
  redraw = () => drawSeries(gate, verdict, around);
  const { x, xTitle, frames, verdicts, current, breaks = [], onFrame, focus, remark = "" } = around;
  const wanted = $("series-filter").value.trim().toLowerCase();
  const matching = ranked(gate, verdict, verdicts, focus).filter(({ name }) => name.toLowerCase().includes(wanted));
  const sensors = matching.slice(0, MOST_SENSORS);
  $("series-key").textContent = [
    `Across: ${xTitle}.`,
    "The blue band is where a sound sensor would read. Shaded frames were rejected, a dot marks a suspect",
    "reading, and a green cross its repaired value. Click a frame to see its verdict.",
    remark,
    matching.length > sensors.length ? `Only ${sensors.length} of ${matching.length} sensors are drawn; find another by its name.` : "",
    matching.length ? "" : "No sensor has that name.",
  ].join(" ");

  const pieces = [0, ...breaks].map((start, at) => [start, breaks[at] ?? x.length]);
  const broken = (values) => pieces.flatMap(([start, end]) => [...values.slice(start, end), null]);
  const outline = (lows, highs) => pieces.flatMap(([start, end]) => [...lows.slice(start, end), ...highs.slice(start, end).reverse(), null]);
  const lone = pieces.some(([start, end]) => end - start === 1) && { mode: "lines+markers", marker: { size: 3 } };
  const shapes = [...rejectedSpans(x, verdicts, breaks), cursor(x[current])];
  const plots = figures($("series"), sensors.map(({ name, unit }) => titled(name, unit)));

  async function drawSensor(place) {
    const { name, at } = sensors[place];
    plots[place].style.visibility = "";
    const observed = frames.map((frame) => frame[at]);
    const expected = verdicts.map(({ reconstruction }) => reconstruction?.[name] ?? NaN);
    const [lows, highs] = [-1, 1].map((side) => verdicts.map(({ band }, step) => expected[step] + side * (band?.[name] ?? NaN)));
    const banded = (values) => values.map((value, step) => (Number.isFinite(lows[step]) ? value : undefined));
    const corners = (lower, upper) => outline(banded(lower), banded(upper)).filter((value) => value !== undefined);
    const suspect = verdicts.map(({ suspects }) => suspects.some(({ sensor }) => sensor === name));
    const only = (values) => values.map((value, step) => (suspect[step] ? value : null));
    const marks = (title, y, marker) => ({ name: title, x, y: only(y), mode: "markers", marker, cliponaxis: false, hoverinfo: "skip" });
    const steps = broken(x.map((_, step) => step));
    const plot = await draw(plots[place], [
      line("band", corners(x, x), corners(lows, highs), { width: 0.5, color: BAND }, { fill: "toself", fillcolor: BAND, hoverinfo: "skip" }),
      line("expected", broken(x), broken(expected), { color: COLOURS.blue, width: 1 }, { customdata: steps }),
      line("observed", broken(x), broken(observed), { color: COLOURS.ink, width: 1.3 }, { customdata: steps, ...lone }),
      marks("suspect", observed, { color: COLOURS.vermilion, size: 4 }),
      marks("repaired", verdicts.map(({ repaired }) => repaired?.readings[name] ?? null), { size: 4, symbol: "x-thin", line: { width: 1, color: "#007a59" } }),
    ], {
      xaxis: axis(place ? "" : xTitle, { showgrid: false, automargin: false, range: [x[0], x.at(-1)], ...(typeof x[0] === "string" && { type: "date" }) }),
      yaxis: axis("", { nticks: 4, automargin: false, hoverformat: ".6~g" }),
      margin: { l: 56, r: 10, t: 4, b: place ? 34 : 54 },
      hovermode: "x unified",
      shapes,
    });
    onClick(plot, ({ customdata }) => onFrame(customdata));
  }

  waiting?.disconnect();
  waiting = new IntersectionObserver((entries, observer) => {
    for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting && observer === waiting)) {
      observer.unobserve(target);
      drawSensor(plots.indexOf(target));
    }
  });
  return Promise.all(sensors.map(({ fault }, place) => {
    if (fault) plots[place].previousSibling.append(element("small", { "data-tone": verdict.decision }, ` is suspect: ${fault}`));
    if (place < AT_ONCE) return drawSensor(place);
    plots[place].style.visibility = "hidden"; // it holds another frame's readings until then
    return waiting.observe(plots[place]);
  }));
}

/** The sensor in `focus`, then this frame's suspects, then those of the frames around it, and then the rest in their order. */
function ranked(gate, { suspects }, verdicts, focus) {
  const named = new Map();
  for (const { sensor } of verdicts.flatMap((each) => each.suspects)) named.set(sensor, (named.get(sensor) ?? 0) + 1);
  const sensors = channels(gate).map((channel, at) => {
    const rank = suspects.findIndex(({ sensor }) => sensor === channel.name);
    return { ...channel, at, fault: suspects[rank]?.fault, weight: rank < 0 ? named.get(channel.name) ?? 0 : 1e9 - rank };
  });
  return sensors.sort((a, b) => (b.name === focus) - (a.name === focus) || b.weight - a.weight);
}

function rejectedSpans(x, verdicts, breaks) {
  const spans = [];
  verdicts.forEach(({ decision }, step) => {
    if (decision === "accepted") return;
    if (verdicts[step - 1]?.decision === decision && !breaks.includes(step)) spans.at(-1).x1 = x[step];
    else {
      const look = { fillcolor: TONES[decision], line: { width: 3, color: TONES[decision] }, opacity: 0.14, layer: "below" };
      spans.push({ type: "rect", x0: x[step], x1: x[step], yref: "paper", y0: 0, y1: 1, ...look });
    }
  });
  return spans;
}

$("series-filter").addEventListener("input", () => redraw?.());
