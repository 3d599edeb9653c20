// Starting the page, and its header.

import { byId, canvasById, element } from "#dom";
import { announce, on } from "#events";
import { drawBand, drawField, loadMaps } from "#field";
import { counted, grouped } from "#format";
import { startKeys } from "#keys";
import { startLedger } from "#ledger";
import { allMarks, canUndo, loadMarks } from "#marks";
import { startOverview } from "#overview";
import { run, tables } from "#run";
import { startSource } from "#source";
import { startTable } from "#table";
import { undo } from "#vetting";
import { readUrl, showTab, state, TABS, views } from "#view";

function startHeader() {
  const spurious = run.counts.false === null ? "reliability is off" : `${run.counts.false.toFixed(1)} expected false`;
  document.title = `${run.name}: daskfind`;
  Object.assign(byId("name"), { textContent: run.name, title: run.name });
  byId("counts").textContent = `${counted(run.counts.sources, "source")}, ${spurious}`;
  byId("warnings").append(...run.warnings.map((warning) => element("li", warning)));
  byId("tabs").append(...TABS.map((tab) => element("button", [], { id: `show-${tab}`, onclick: () => showTab(tab) })));
  byId("undo").onclick = undo;
}

function showHeader() {
  for (const tab of TABS) {
    const count = tab === "marks" ? allMarks().length : tables[tab]?.length;
    const notes = tab === "overview" && run.notes.length ? ` (${counted(run.notes.length, "note")})` : "";
    const textContent = tab[0].toUpperCase() + tab.slice(1) + (count === undefined ? notes : ` (${grouped(count)})`);
    Object.assign(byId(`show-${tab}`), { textContent, ariaPressed: String(tab === state.tab) });
  }
  byId("vetting").hidden = !(state.tab in views);
  for (const tab of ["marks", "overview"]) byId(tab).hidden = tab !== state.tab;
  byId("undo").toggleAttribute("disabled", !canUndo());
}

let frame = 0;

/** At most once a frame, since a field of many sources is the slowest thing to draw. */
function drawMaps() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    if (!(state.tab in views)) return;
    drawField(canvasById("field"), state.view);
    drawBand(canvasById("band"), state.view);
  });
}

loadMarks();
startHeader();
on(["tab", "marks"], showHeader);
on(["tab", "open", "marks", "size"], drawMaps);
for (const start of [startTable, startSource, startLedger, startOverview, startKeys]) start();
addEventListener("resize", () => announce("size"));
addEventListener("storage", loadMarks);
addEventListener("hashchange", readUrl);
readUrl();
loadMaps().then(() => announce("size"));
