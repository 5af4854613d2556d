// Asks for a key where one is needed, and shows the view that the address names.

import * as api from "./api.js";
import { $ } from "./dom.js";
import * as epinn from "./epinn/view.js";
import * as gate from "./gate/view.js";
import * as rates from "./rates.js";
import * as rejections from "./rejections/view.js";
import * as reports from "./report.js";
import * as sources from "./sources/view.js";
import { address, awaitsServer, hasStreams, models, refreshModels, report } from "./view.js";

const VIEWS = { sources, rejections, rates, gate, epinn, report: reports };
const SUITS = { sources: hasStreams, gate: ({ kind }) => kind === "gate", epinn: ({ kind }) => kind === "epinn" };
const POLL_MS = 2000;
let shown = null;

function route() {
  const offered = $("unlock").hidden ? Object.keys(VIEWS).filter((id) => models.some(SUITS[id] ?? Boolean)) : [];
  shown = offered.find((id) => id === address().view) ?? offered[0];
  for (const id of Object.keys(VIEWS)) {
    const link = document.querySelector(`nav a[href="#${id}"]`);
    link.hidden = !offered.includes(id);
    link.ariaCurrent = id === shown ? "page" : null;
    $(id).hidden = id !== shown;
  }
  report(null);
  VIEWS[shown]?.show();
}

async function start() {
  try {
    await refreshModels();
    $("unlock").hidden = true;
    route();
  } catch (error) {
    report(error);
  }
}

function poll() {
  if (document.hidden || !$("unlock").hidden) return;
  if (!shown) start();
  else if (awaitsServer) VIEWS[shown].show();
  else if (VIEWS[shown].poll) VIEWS[shown].poll();
  else refreshModels().catch(() => {}); // the next change of a control reports it
}

let width = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== width) VIEWS[shown]?.show(); // a phone's keyboard changes only the height
  width = innerWidth;
});
addEventListener("hashchange", route);
addEventListener("models", route);
addEventListener("locked", () => {
  $("unlock").hidden = false;
  route();
  if (api.key() !== null) report(new Error("The server refused that key."));
  $("key").focus();
});
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setKey($("key").value.trim());
  $("key").value = "";
  start();
});
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
start();
