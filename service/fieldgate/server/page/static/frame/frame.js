// One frame and its verdict. The gate's view and the rejections' take turns with this panel.

import { $ } from "../dom.js";
import { drawCoefficients, drawMaps } from "./maps.js";
import { drawPointReading, drawReadings, drawSuspects } from "./readings.js";
import { drawSeries } from "./series.js";
import { drawScores, drawVerdict } from "./verdict.js";

/**
 * `around` holds the frames before and after, for named sensors: see drawSeries.
 * `onSensor` is told of a click on a map.
 */
export function drawFrame(parent, { model, verdict, observed, provenance, around, onSensor }) {
  if ($("frame").parentElement !== parent) parent.append($("frame"));
  $("maps-card").hidden = !model.grid;
  $("coefficients-card").hidden = !model.coefficients?.length;
  $("series-card").hidden = !around;
  $("scores").hidden = $("suspects").hidden = !verdict.physics;
  $("uncertainty").hidden = model.kind !== "gate";
  $("readings").hidden = Boolean(model.grid);
  drawVerdict(model, verdict, provenance);
  if (!verdict.physics) return drawPointReading(model, verdict);
  drawScores(model, verdict);
  drawSuspects(model, verdict, observed);
  if (model.grid) return Promise.all([drawMaps(model, verdict, observed, onSensor), drawCoefficients(model, verdict)]);
  drawReadings(model, verdict, observed);
  return around && drawSeries(model, verdict, around);
}
