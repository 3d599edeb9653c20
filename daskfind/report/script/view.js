// What is in view: the tab and, for each table, its filter, order and open row. The URL keeps it.

import { announce, on } from "#events";
import { parseFilter } from "#filter";
import { summaryOf } from "#marks";
import { tables } from "#run";

/** @typedef {import("#filter").Field & { meaning: string }} Field */

export class View {
  filter = "";
  /** Why the filter cannot be read, or why it passes nothing. */
  note = "";
  invalid = false;
  /** The rows that pass the filter, sorted. @type {number[]} */
  order = [];
  /** @type {number | undefined} */
  row;
  scroll = 0;
  /** The row that the table last scrolled to. @type {number | undefined} */
  revealed;

  /** @param {import("#run").Table} table */
  constructor(table) {
    this.table = table;
    this.canVet = table.name !== "absorption";
    /** A column's name, after a minus for falling order. */
    this.usualSort = table.name === "rejected" ? "-rel" : "-snr";
    this.sort = this.usualSort;
    /** @type {Map<string, Field>} */
    this.fields = new Map();
    /** @type {(name: string, meaning: string, cell: (row: number) => string) => unknown} */
    const addText = (name, meaning, cell) =>
      this.canVet && this.fields.set(name, { unit: "", isText: true, meaning, cell });
    addText("mark", "Your decision", (row) => summaryOf({ table, row }).actions.join(" "));
    for (const { name, unit, meaning, values } of table.data.columns) {
      this.fields.set(name, { unit, meaning, isText: name === "name", cell: (row) => values[row] });
    }
    addText("comment", "Your comment", (row) => summaryOf({ table, row }).comment);
  }

  get entry() {
    return this.row === undefined ? undefined : { table: this.table, row: this.row };
  }

  /** Filter and sort. Marking a row does not, so that no row moves away under the keys. */
  list() {
    const rows = [...Array(this.table.length).keys()];
    try {
      const choices = parseFilter(this.filter, this.fields);
      this.order = rows.filter((row) => choices.some((terms) => terms.every(({ passes }) => passes(row))));
      const barren = this.order.length ? undefined : choices.flat().find(({ passes }) => !rows.some(passes));
      const why = barren ? `No row passes “${barren.text}”.` : "Each part passes some rows, but no row passes all.";
      [this.invalid, this.note] = [false, this.order.length || !rows.length ? "" : why];
    } catch (error) {
      [this.order, this.invalid, this.note] = [rows, true, /** @type {Error} */ (error).message];
    }
    const field = this.fields.get(this.sort.replace(/^-/, ""));
    const [keys, sign] = [rows.map((row) => field?.cell(row) ?? ""), this.sort.startsWith("-") ? -1 : 1];
    this.order.sort(
      (a, b) => +(keys[a] === "") - +(keys[b] === "") || sign * (+(keys[a] > keys[b]) - +(keys[a] < keys[b])),
    );
    [this.revealed, this.scroll] = [undefined, 0];
    if (this.row === undefined || !this.order.includes(this.row)) this.row = this.order[0];
  }
}

export const views = Object.fromEntries(Object.entries(tables).map(([name, table]) => [name, new View(table)]));
export const TABS = [...Object.keys(views), "marks", "overview"];
/** `view` is that of the last table shown. */
export const state = { tab: "sources", view: views.sources };

/** @param {string} tab */
export function showTab(tab) {
  Object.assign(state, { tab, view: views[tab] ?? state.view });
  announce("tab");
}

/** @param {{ filter?: string, sort?: string }} changes */
export function relist(changes, view = state.view) {
  Object.assign(view, changes).list();
  announce("rows", "open");
}

/** Show a row, dropping a filter that hides it. @param {import("#run").Entry} entry */
export function open({ table, row }) {
  const view = views[table.name];
  [view.row, view.revealed] = [row, undefined];
  if (!view.order.includes(row)) relist({ filter: "" }, view);
  if (state.tab === table.name) announce("open");
  else showTab(table.name);
}

/** Each table's keys start with its name, but for those of the sources. @param {string} name @param {string} key */
const parameter = (name, key) => (name === "sources" ? key : `${name}.${key}`);

export function readUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, view] of Object.entries(views)) {
    view.filter = given.get(parameter(name, "filter")) ?? "";
    view.sort = given.get(parameter(name, "sort")) ?? view.usualSort;
    view.row = view.table.rowOfId.get(Number(given.get(parameter(name, "id"))));
    view.list();
  }
  showTab(TABS.find((tab) => tab === given.get("tab")) ?? "sources");
}

function writeUrl() {
  const kept = new URLSearchParams(state.tab === "sources" ? {} : { tab: state.tab });
  for (const [name, { table, row, order, sort, usualSort, filter }] of Object.entries(views)) {
    if (row !== undefined && (name === state.tab || row !== order[0]))
      kept.set(parameter(name, "id"), String(table.numbers("id")[row]));
    if (sort !== usualSort) kept.set(parameter(name, "sort"), sort);
    if (filter) kept.set(parameter(name, "filter"), filter);
  }
  history.replaceState(null, "", `#${kept}`);
}

/** Browsers refuse more changes of the URL than about so many in so many ms, as when a key is held down. */
const [MOST_WRITES, WRITES_MS, PAUSE_MS] = [60, 30_000, 600];
let [writes, timer] = [0, 0];

on(["tab", "open"], () => {
  clearTimeout(timer);
  if (writes < MOST_WRITES) {
    writes++;
    setTimeout(() => writes--, WRITES_MS);
    writeUrl();
  } else timer = setTimeout(writeUrl, PAUSE_MS);
});
