// The open row: its facts, its buttons and its pictures.

import { byId, element, inputById } from "#dom";
import { on } from "#events";
import { formatted } from "#format";
import { marksOf, summaryOf } from "#marks";
import { drawBackdrop, drawChannels, drawMoment0, drawMoment1, drawSlice, drawSpectrum } from "#pictures";
import { voxelOf } from "#places";
import { run } from "#run";
import { stampOf } from "#stamps";
import { accept, addSeed, cancel, clear, comment, isSame, merge, pending, reject, split } from "#vetting";
import { state, views } from "#view";

const BUTTONS = { accept, reject, merge, split, clear };
const FACTS = {
  snr: "S/N",
  rel: "rel",
  cz: "cz",
  f_sum_kms: "flux",
  w50_kms: "w50",
  depth: "depth",
  peak_snr: "peak S/N",
};
const MAPS = run.image ? [drawMoment0, drawMoment1, drawBackdrop] : [drawMoment0, drawMoment1];
const DRAWINGS = [...MAPS, drawSpectrum, drawSlice, drawChannels];
/** In twelfths of the panel. */
const WIDTHS = [...MAPS.map(() => 12 / MAPS.length), 7, 5, 12];
const canvases = WIDTHS.map((width) => {
  const canvas = element("canvas");
  canvas.style.gridColumn = `span ${width}`;
  return canvas;
});
const [pictures, commentBox] = [byId("pictures"), inputById("comment")];

function showFacts() {
  const { entry, fields } = state.view;
  const cell = (/** @type {string} */ name) => (entry && fields.get(name)?.cell(entry.row)) ?? null;
  const facts = Object.entries(FACTS)
    .filter(([name]) => cell(name) !== null && (name !== "rel" || run.counts.false !== null))
    .filter(([name]) => name !== "peak_snr" || !fields.has("snr"))
    .map(([name, label]) => `${label} ${formatted(name, cell(name))} ${fields.get(name)?.unit}`);
  const flags = Object.entries(run.flags).filter(([bit]) => Number(cell("flag")) & Number(bit));
  const text = [...flags.map(([, meaning]) => meaning), ...facts].join(" · ");
  byId("source-name").textContent = String(cell("name") ?? "Nothing to show");
  Object.assign(byId("source-facts"), { textContent: text, title: text });
}

function showMarks() {
  const { entry, canVet } = state.view;
  const { actions, comment: text } = entry ? summaryOf(entry) : { actions: [], comment: "" };
  byId("actions").hidden = !entry || !canVet;
  for (const name of Object.keys(BUTTONS)) {
    byId(name).ariaPressed = String(actions.some((action) => action === name) || (name === "merge" && !!pending.merge));
  }
  pictures.classList.toggle("seeding", isSame(pending.split, entry));
  if (document.activeElement !== commentBox) commentBox.value = text.replaceAll("\n", " ");
}

async function showPictures() {
  const { entry } = state.view;
  if (!(state.tab in views)) return;
  pictures.ariaBusy = "true";
  const stamp = entry && (await stampOf(entry).catch((/** @type {Error} */ error) => error.message));
  if (entry && !isSame(entry, state.view.entry)) return;
  pictures.ariaBusy = "false";
  if (!entry || typeof stamp !== "object") {
    const note = "This one has no pictures, because output.report_pictures is set. daskfind.plots.source draws them.";
    return pictures.replaceChildren(element("p", entry ? String(stamp ?? note) : ""));
  }
  if (!canvases[0].isConnected) pictures.replaceChildren(...canvases);
  const parts = marksOf(entry).filter((mark) => mark.action === "split");
  const seeds = parts.map((mark) => voxelOf(mark, entry.table.voxel(entry.row)));
  for (const [n, draw] of DRAWINGS.entries()) {
    const voxelAt = draw(canvases[n], stamp, entry, seeds);
    canvases[n].onclick = (click) => voxelAt && addSeed(voxelAt(click));
  }
}

export function startSource() {
  for (const [name, act] of Object.entries(BUTTONS)) byId(name).onclick = act;
  // A comment belongs to the row that was open when it was typed, whatever ends the typing.
  commentBox.onfocus = () => {
    const { entry } = state.view;
    commentBox.onchange = () => entry && comment(entry, commentBox.value.trim());
  };
  addEventListener("pagehide", () => commentBox.blur());
  on(["tab", "open"], () => {
    commentBox.blur();
    if (pending.split && !isSame(pending.split, state.view.entry)) cancel();
  });
  on(["tab", "open"], showFacts);
  on(["tab", "open", "marks"], showMarks);
  on(["tab", "open", "marks", "size"], showPictures);
}
