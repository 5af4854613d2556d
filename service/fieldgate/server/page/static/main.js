// Asks for a key where one is needed, and shows the view that the address names.

import * as api from "./api.js";
import { $, report } from "./dom.js";
import * as epinn from "./epinn.js";
import * as gate from "./gate.js";
import * as rates from "./rates.js";

const VIEWS = { gate, epinn, rates };
let offered = [];

function route() {
  const shown = offered.find((id) => location.hash === `#${id}`) ?? offered[0];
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
    const models = await api.models();
    offered = Object.keys(VIEWS).filter((id) => VIEWS[id].setUp(models));
    $("unlock").hidden = true;
    route();
  } catch (error) {
    report(error);
  }
}

addEventListener("hashchange", route);
addEventListener("locked", () => {
  offered = [];
  route();
  if (api.hasKey()) report(new Error("The server refused that key."));
  $("unlock").hidden = false;
  $("key").focus();
});
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setKey($("key").value.trim());
  $("key").value = "";
  start();
});
start();
