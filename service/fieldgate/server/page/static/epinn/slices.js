// The controls that fix each coordinate that is not drawn: a box to type in, and a slider.

import { element, precise, titled } from "../dom.js";

const STEPS = 100;
export const FEW = 8; // a coordinate with no more values among the readings is a list of sensors

/** The value that lies a share of the way along a coordinate's domain. */
export const along = ({ range: [low, high], scale }, share) =>
  scale === "log" ? low * (high / low) ** share : low + (high - low) * share;

export const shareOf = ({ range: [low, high], scale }, value) =>
  scale === "log" ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low);

/** `measured` holds the coordinate's distinct values among the readings, in order. */
export function slice(name, coordinate, measured, start) {
  const box = element("input", { type: "number", step: "any", required: "", value: start });
  const slider = element("input", { type: "range", min: 0, max: STEPS, "aria-label": `Slide ${name}` });
  const buttons = measured.length > FEW ? [] : measured.map((value) => {
    const button = element("button", { class: "quiet" }, `${Number(value.toPrecision(6))}`);
    button.addEventListener("click", () => {
      box.value = value;
      box.dispatchEvent(new Event("input", { bubbles: true }));
    });
    return button;
  });
  const shortcuts = buttons.length ? [element("div", { class: "steps note" }, "Readings at", ...buttons)] : [];
  const node = element("div", { class: "stack" }, element("label", {}, titled(name, coordinate.unit), box), slider, ...shortcuts);

  // The slider stops at a reading that is near, or else at a round number. The box has the last word.
  slider.addEventListener("input", () => {
    const share = slider.value / STEPS;
    const near = measured.find((value) => Math.abs(shareOf(coordinate, value) - share) <= 0.5 / STEPS);
    const [value, next] = [share, share + 1 / STEPS].map((each) => along(coordinate, each));
    box.value = near ?? (share % 1 ? Number(precise(value, (next - value) / 10)) : coordinate.range[share]);
  });

  function read(margin) {
    if (!box.checkValidity()) throw new Error(`Type a number for ${name}.`);
    [slider.min, slider.max] = [-margin, 1 + margin].map((share) => Math.round(STEPS * share));
    slider.value = STEPS * shareOf(coordinate, box.valueAsNumber);
    slider.ariaValueText = box.value;
    return box.valueAsNumber;
  }
  return { node, read };
}
