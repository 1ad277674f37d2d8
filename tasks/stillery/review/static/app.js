// Shows the page that the address names.

import { current, go } from "./address.js";
import { fill } from "./dom.js";
import { eventsPage } from "./events.js";
import { explorePage } from "./explore.js";
import { onKey } from "./keys.js";
import { operationsPage } from "./operations.js";
import { summaryPage } from "./summary.js";
import { showFrame } from "./viewer.js";

// A page is built once as `{parts, update(params)}`, so that its controls keep the focus.
const PAGES = {
  "/": explorePage,
  "/summary": summaryPage,
  "/events": eventsPage,
  "/operations": operationsPage,
};

let page, shownPath, shownState;

function route() {
  if (location.pathname !== shownPath) {
    [shownPath, shownState] = [location.pathname, null];
    page = PAGES[shownPath]();
    fill(document.querySelector("main"), page.parts);
    scrollTo(0, 0);
    for (const link of document.querySelectorAll(".top a:not(.brand)")) {
      link.ariaCurrent = link.pathname === shownPath ? "page" : null;
      if (link.ariaCurrent) document.title = `${link.textContent} · Stillery`;
    }
  }
  const params = current();
  showFrame(params.get("frame"));
  params.delete("frame");
  if (String(params) !== shownState) {
    shownState = String(params);
    page.update(params);
  }
}

function followLink(event) {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // Stepping from frame to frame leaves one entry in the history.
  const staysInViewer = current().has("frame") && new URL(link.href).searchParams.has("frame");
  go(link.href, { replace: staysInViewer });
}

addEventListener("popstate", route);
// A page that the browser kept in memory may show what has been forgotten since.
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("click", followLink);
addEventListener("keydown", onKey);
document.getElementById("show-keys").onclick = () => document.getElementById("keys").showModal();
route();
