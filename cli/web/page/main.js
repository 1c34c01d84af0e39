// main.js - starts the page: on the profile written into it, or else on its server's history.

import { byId } from "./dom.js";
import { HistoryPage } from "./history.js";
import { startTheme } from "./theme.js";
import { Viewer } from "./viewer.js";

startTheme();
const viewer = new Viewer();
const embedded = document.getElementById("profile-data")?.textContent;
if (embedded) {
  viewer.show(JSON.parse(embedded));
  byId("flame").focus();
  document.body.ariaBusy = "false";
} else {
  new HistoryPage(viewer).load();
}
