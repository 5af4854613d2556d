// An operator's action: it is explained, takes a note, and is sent once it is confirmed.

import * as api from "../api.js";
import { $ } from "../dom.js";
import { report } from "../view.js";
import { nameOf } from "./words.js";

const ACTIONS = {
  accept: ["Accept", "The readings are right as they are now, as after a recalibration. A standing fault ends, and the baseline moves."],
  undo: ["Undo the last accept of", "The readings are judged against their earlier baseline again."],
  mute: ["Mute", "The sensor is out of service. Frames are judged on the others until it is unmuted."],
  unmute: ["Unmute", "The sensor is judged again."],
};

export function ask(model, source, action, sensor, done) {
  const id = crypto.getRandomValues(new Uint32Array(3)).join("-"); // so that a second try is not applied twice
  const [title, meaning] = ACTIONS[action];
  $("action-title").textContent = `${title} ${nameOf(sensor)} at ${source}?`;
  $("action-meaning").textContent = meaning;
  $("action-note").value = $("action-error").textContent = "";
  $("action").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await api.act(model, source, { action, sensor, note: $("action-note").value }, id);
    } catch (error) {
      $("action-error").textContent = error.message;
      if (!(error instanceof api.Locked)) return;
      report(error);
    }
    $("action").close();
    done();
  };
  $("action").showModal();
}

$("action-cancel").addEventListener("click", () => $("action").close());
