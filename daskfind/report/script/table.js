// The table. Only the rows in view exist, so its length costs nothing.

import { byId, element, inputById } from "#dom";
import { on } from "#events";
import { formatted, grouped } from "#format";
import { summaryOf } from "#marks";
import { open, relist, state } from "#view";

/** In pixels, as in page.css. */
const [ROW, HEAD] = [22, 36];
const [SPARE_ROWS, SAMPLE_ROWS] = [20, 300];
/** In digits, for the columns that the user fills. @type {Record<string, number>} */
const WIDTHS = { mark: 6, comment: 30 };
const [scroller, filter] = [byId("scroller"), inputById("filter")];

/** Names are shown without the prefix that they all have. @param {string} name @param {Cell} cell */
const shown = (name, cell) => (name === "name" ? String(cell).replace(/^.* (?=\S+$)/, "") : formatted(name, cell));

function drawHead() {
  const { fields, sort, table } = state.view;
  const every = Math.ceil(table.length / SAMPLE_ROWS);
  const sample = [...Array(table.length).keys()].filter((row) => row % every === 0);
  let total = 0;
  const headings = [...fields].map(([name, { unit, meaning, isText, cell }]) => {
    const onclick = () => relist({ sort: sort === name ? `-${name}` : name });
    const ariaSort = sort === name ? "ascending" : sort === `-${name}` ? "descending" : null;
    const button = element("button", [name, element("small", unit)], { title: meaning, onclick });
    const heading = element("th", button, { ariaSort, className: isText ? "text" : "" });
    const lengths = sample.map((row) => shown(name, cell(row)).length);
    const width = (WIDTHS[name] ?? Math.max(name.length + 0.5, 0.75 * unit.length, ...lengths)) * 8.4 + 13;
    heading.style.width = `${width}px`;
    total += width;
    return heading;
  });
  byId("head").replaceChildren(...headings);
  byId("head").closest("table")?.style.setProperty("width", `${total}px`);
}

function drawRows() {
  const { table, order, fields, row: opened } = state.view;
  const first = Math.max(Math.min(Math.floor(state.view.scroll / ROW), order.length) - SPARE_ROWS, 0);
  const rows = order.slice(first, first + Math.ceil(scroller.clientHeight / ROW) + 2 * SPARE_ROWS);
  const lines = rows.map((row) => {
    const cells = [...fields].map(([name, { cell, isText }]) =>
      element("td", shown(name, cell(row)), { className: isText ? "text" : "" }),
    );
    const classes = [...summaryOf({ table, row }).actions, row === opened ? "open" : ""];
    // Not on the click: pressing the button ends a comment, and the rows are made anew before it is let go.
    return element("tr", cells, { className: classes.join(" "), onmousedown: () => open({ table, row }) });
  });
  byId("rows").replaceChildren(...lines);
  byId("rows").style.setProperty("--above", `${first * ROW}px`);
  byId("rows").style.setProperty("--below", `${(order.length - first - rows.length) * ROW}px`);
}

/** Scroll only as far as shows the open row and its neighbours. A table that is shown again keeps its place. */
function reveal() {
  const { view } = state;
  if (!scroller.clientHeight || view.revealed === view.row) return;
  view.revealed = view.row;
  const top = view.order.indexOf(view.row ?? -1) * ROW;
  view.scroll = Math.max(Math.min(view.scroll, top - ROW), top + HEAD + 2 * ROW - scroller.clientHeight, 0);
}

function draw() {
  drawRows();
  scroller.scrollTop = state.view.scroll;
}

function drawCounts() {
  const { table, order, note, invalid, canVet } = state.view;
  const best = table.length < table.data.total ? `the best ${grouped(table.length)} of ` : "";
  const passing = order.length < table.length || !best ? `${grouped(order.length)} of ` : "";
  const left = order.filter((row) => !summaryOf({ table, row }).actions.length).length;
  byId("listed").textContent = `${passing}${best}${grouped(table.data.total)}`;
  byId("left").textContent = canVet ? `${grouped(left)} left` : "";
  byId("filter-note").textContent = note;
  filter.ariaInvalid = String(invalid);
  if (filter.value !== state.view.filter) filter.value = state.view.filter;
}

export function startTable() {
  filter.oninput = () => relist({ filter: filter.value });
  scroller.onscroll = () => {
    if (scroller.clientHeight && Math.abs(state.view.scroll - scroller.scrollTop) >= 1) {
      state.view.scroll = scroller.scrollTop;
      drawRows();
    }
  };
  on(["tab", "rows", "marks"], drawCounts);
  on(["tab", "rows"], drawHead);
  on(["tab", "open"], reveal);
  on(["tab", "rows", "open", "marks", "size"], draw);
}
