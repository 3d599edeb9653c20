// The user's marks: the edits of this run, and those that the browser keeps for every report. Changes can be undone.

import { say } from "#dom";
import { announce } from "#events";
import { entryAt, isInside, rounded } from "#places";
import { run, tables } from "#run";

/** @typedef {import("#run").Entry} Entry */

const PREFIX = "daskfind mark ";

/** A place has one verdict, and may be part of a merge and of a split. @param {Edit} edit */
function keyOf({ action, ra, dec, freq, x, y, z }) {
  return [action === "merge" || action === "split" ? action : "verdict", ra, dec, freq, x, y, z].join();
}

/** A new mark, of this row if one is given. @param {Place & Partial<Edit>} edit @param {Entry} [entry] @returns {Mark} */
export function newMark(edit, entry) {
  const made = {
    time: Date.now(),
    cube: run.cube,
    search: run.search,
    owner: entry ? `${entry.table.name}/${entry.table.numbers("id")[entry.row]}` : "",
  };
  return rounded({ action: "", comment: "", group: "", ...edit, ...made });
}

/** The edits that the search was given, with what it made of them. @type {Map<string, { mark: Mark, fault: string }>} */
const applied = new Map();
for (const { id, fault, ...edit } of run.edits) {
  const mark = { ...newMark(edit), time: run.edited, owner: id ? `sources/${id}` : "" };
  applied.set(keyOf(mark), { mark, fault });
}

/** @type {Map<string, Mark>} */
const marks = new Map();
/** @type {WeakMap<Mark, Entry | undefined>} */
const owners = new WeakMap();
/** By table and row. @type {Map<import("#run").Table | undefined, Map<number | undefined, Mark[]>>} */
const byOwner = new Map();
/** What each change replaced, and the row that was open. @type {{ before: Map<string, Mark | undefined>, entry?: Entry }[]} */
const history = [];

/** The row of a mark: the one that it was made on, or the one at its place. @param {Mark} mark */
export function ownerOf(mark) {
  if (!owners.has(mark)) {
    const key = keyOf(mark);
    const [name, id] = ((mark.search === run.search && mark.owner) || applied.get(key)?.mark.owner || "").split("/");
    const row = tables[name]?.rowOfId.get(Number(id));
    owners.set(
      mark,
      row === undefined ? entryAt(mark, applied.has(key) && mark.action !== "split") : { table: tables[name], row },
    );
  }
  return owners.get(mark);
}

export const allMarks = () => [...marks.values()].sort((a, b) => a.time - b.time);
/** @param {Entry} entry */
export const marksOf = ({ table, row }) => byOwner.get(table)?.get(row) ?? [];
/** @param {import("#run").Table} table */
export const markedRows = (table) => [...(byOwner.get(table)?.keys() ?? [])].map(Number);
export const canUndo = () => history.length > 0;

/** What became of a mark in this search; undefined if it is newer. @param {Mark} mark */
export function faultOf(mark) {
  const given = applied.get(keyOf(mark));
  return given?.mark.action === mark.action ? given.fault : undefined;
}

/** A row's actions, of which accepting outweighs rejecting, and its comment. @param {Entry} entry */
export function summaryOf(entry) {
  const own = marksOf(entry);
  if (!own.length) return { actions: [], comment: "" };
  const actions = new Set(own.map((mark) => mark.action).filter(Boolean));
  if (actions.has("accept")) actions.delete("reject");
  return {
    actions: [...actions].sort(),
    comment: [...new Set(own.map((mark) => mark.comment).filter(Boolean))].join("; "),
  };
}

function regroup() {
  byOwner.clear();
  for (const [table, own] of Map.groupBy(marks.values(), (mark) => ownerOf(mark)?.table)) {
    byOwner.set(
      table,
      Map.groupBy(own, (mark) => ownerOf(mark)?.row),
    );
  }
  announce("marks");
}

/** Browsers may refuse their storage to local files, or run out of it. @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    say("This browser does not keep your marks. Export them before you leave the page.", { stays: true });
  }
}

/** Take in the stored marks of this field. Where the file of edits is newer than a mark, the file holds. */
export function loadMarks() {
  marks.clear();
  for (const [key, { mark }] of applied) marks.set(key, mark);
  withStorage((storage) => {
    for (const [name, text] of Object.entries(storage).filter(([name]) => name.startsWith(PREFIX))) {
      /** @type {Mark} */
      const mark = JSON.parse(text);
      const key = name.slice(PREFIX.length);
      if (
        applied.has(key)
          ? mark.search !== run.search && mark.time < run.edited
          : mark.cube !== run.cube && !isInside(mark)
      )
        continue;
      if (mark.removed) marks.delete(key);
      else marks.set(key, mark);
    }
  });
  regroup();
}

/** @param {Map<string, Mark | undefined>} changes */
function write(changes) {
  for (const [key, mark] of changes) {
    if (mark) marks.set(key, { ...mark, time: Date.now() });
    else marks.delete(key);
  }
  withStorage((storage) => {
    for (const key of changes.keys()) {
      const given = applied.get(key)?.mark;
      const kept = marks.get(key) ?? (given && { ...given, time: Date.now(), removed: true });
      if (kept) storage.setItem(PREFIX + key, JSON.stringify(kept));
      else storage.removeItem(PREFIX + key);
    }
  });
  regroup();
}

/** Replace some marks by others, as one step to undo. @param {Mark[]} old @param {Mark[]} added @param {Entry} [entry] */
export function replaceMarks(old, added, entry) {
  /** @type {Map<string, Mark | undefined>} */
  const changes = new Map(old.map((mark) => [keyOf(mark), undefined]));
  for (const mark of added) changes.set(keyOf(mark), mark);
  if (!changes.size) return;
  history.push({ before: new Map([...changes.keys()].map((key) => [key, marks.get(key)])), entry });
  write(changes);
}

/** Take the last change back, and give the row that it was made on. */
export function undoMarks() {
  const last = history.pop();
  if (last) write(last.before);
  return last?.entry;
}
