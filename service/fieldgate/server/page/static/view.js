// What the views share: their address, the models being served, and keeping a result up to date.

import * as api from "./api.js";
import { $, offer } from "./dom.js";

export let models = [];
export const hasStreams = ({ time, live }) => Boolean(time ?? live);

/** Whether a model has come, gone or been replaced since the last call. */
export async function refreshModels() {
  const versions = (list) => `${list.map(({ name, version }) => [name, version])}`;
  const fresh = await api.models();
  if (versions(fresh) === versions(models)) return false;
  models = fresh;
  dispatchEvent(new Event("models"));
  return true;
}

/** An address is `#view?key=value&...`. */
export function address() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

export function link(view, keys) {
  const query = new URLSearchParams(Object.entries(keys).filter(([, value]) => (value ?? "") !== ""));
  return `#${view}${query.size ? `?${query}` : ""}`;
}

/** Changes the address without a step in the browser's history. */
export const setAddress = (view, keys) => history.replaceState(null, "", link(view, keys));

/** The model that the address names, or else the one that was chosen last. */
export function chosenModel(select, kind, first) {
  const offered = models.filter((model) => !kind || model.kind === kind);
  const names = offered.map(({ name }) => name);
  const name = address().model ?? (names.includes(select.value) ? select.value : first ?? names[0]);
  offer(select, names, name);
  if (!names.includes(name)) throw new Error(`The model ${name} is not being served. Choose another.`);
  return offered[names.indexOf(name)];
}

/** Whether what the page shows is an error that may pass by itself. */
export let awaitsServer = false;

export function report(error) {
  awaitsServer = error instanceof api.Unanswered;
  if (error instanceof api.Locked) return dispatchEvent(new Event("locked"));
  $("error").hidden = !error;
  $("error").textContent = error?.message ?? "";
}

/**
 * Keeps `result` in step with the controls. One request is in flight at a time, an answer that a
 * later change has overtaken is never the last one drawn, and a failure leaves no old answer up.
 * An answer is drawn only if the models are still those that it was asked of.
 */
export function updater(result, update) {
  let running = false;
  let wanted = false;
  const hidden = () => result.parentElement.hidden;
  return async () => {
    wanted = true;
    if (running) return;
    running = result.ariaBusy = true;
    while (wanted && !hidden()) {
      wanted = false;
      try {
        const asked = models;
        const draw = await update();
        await refreshModels();
        if (models !== asked) wanted = true;
        if (models !== asked || hidden()) continue;
        report(null);
        result.hidden = !draw;
        await draw?.();
      } catch (error) {
        result.hidden = true;
        if (!hidden()) report(error);
        if (!(error instanceof api.Unanswered)) await refreshModels().catch(() => {}); // one may have come or gone
      }
    }
    running = result.ariaBusy = false;
  };
}
