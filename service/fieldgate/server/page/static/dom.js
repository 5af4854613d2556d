// Building the page. Text only ever enters as text nodes, never as markup.

import { Locked } from "./api.js";

export const $ = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const note = (text) => element("p", { class: "note" }, text);

export function table(title, headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const head = element("thead", {}, row("th", headings));
  const body = element("tbody", {}, ...rows.map((cells) => row("td", cells)));
  const grid = element("table", { "aria-label": title }, head, body);
  return [element("h2", {}, title), element("div", { class: "scroll" }, grid)];
}

export function offer(select, names) {
  select.replaceChildren(...names.map((name) => new Option(name)));
}

/** A number input's value, as a whole number within its limits. */
export const whole = (input) => Math.min(Math.max(Math.round(input.value), input.min), input.max);

export const rounded = (value, digits = 3) => `${Number(value.toPrecision(digits))}`;
export const percent = (share) => `${rounded(100 * share)}%`;
export const withUnit = (text, unit) => (unit ? `${text} ${unit}` : text);
export const titled = (name, unit) => (unit ? `${name} (${unit})` : name);

/** With enough digits to show a change of `step`, so that 101325.3 does not become 101000. */
export function precise(value, step) {
  const [first, last] = [value, step].map((number) => Math.floor(Math.log10(Math.abs(number))));
  if (first >= 15) return rounded(value);
  if (last >= -7 && last <= 0) return value.toFixed(-last);
  const digits = first - last + 1;
  return rounded(value, Math.min(Math.max(digits || 0, 2), 15));
}

export function report(error) {
  if (error instanceof Locked) return dispatchEvent(new Event("locked"));
  $("error").hidden = !error;
  $("error").textContent = error?.message ?? "";
}

/**
 * Keeps `result` in step with the controls. One request is in flight at a time, an answer that a
 * later change has overtaken is never the last one drawn, and a failure leaves no old answer up.
 */
export function updater(result, update) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = result.ariaBusy = true;
    while (wanted) {
      wanted = false;
      try {
        const draw = await update();
        if (result.parentElement.hidden) continue;
        report(null);
        result.hidden = false;
        await draw();
      } catch (error) {
        result.hidden = true;
        if (!result.parentElement.hidden) report(error);
      }
    }
    running = result.ariaBusy = false;
  };
}
