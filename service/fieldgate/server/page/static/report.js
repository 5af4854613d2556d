// A model's report, in a frame that can run no script. A plain link to it could not carry the key.

import * as api from "./api.js";
import { $ } from "./dom.js";
import { chosenModel, setAddress, updater } from "./view.js";

export const show = updater($("report-result"), async () => {
  const text = await api.report(chosenModel($("report-model")));
  return () => $("report-result").srcdoc === text || ($("report-result").srcdoc = text);
});

$("report-model").addEventListener("input", () => {
  setAddress("report", { model: $("report-model").value });
  show();
});
