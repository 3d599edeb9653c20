// What the keys and the buttons do to the open row.

import { say } from "#dom";
import { announce } from "#events";
import { allMarks, faultOf, marksOf, newMark, replaceMarks, summaryOf, undoMarks } from "#marks";
import { placeOf } from "#places";
import { open, state, views } from "#view";

/** @typedef {import("#run").Entry} Entry */

/** The first part of a merge that waits for its second; and the row whose parts are being clicked, and how many are. */
export const pending = {
  merge: /** @type {Entry | undefined} */ (undefined),
  split: /** @type {Entry | undefined} */ (undefined),
  seeds: 0,
};

/** @param {Entry | undefined} a @param {Entry | undefined} b */
export const isSame = (a, b) => a !== undefined && a.table === b?.table && a.row === b.row;
/** @param {Entry} entry @param {Action[]} actions */
const marksWith = (entry, ...actions) => marksOf(entry).filter((mark) => actions.includes(mark.action));
/** @param {Entry} entry @param {Partial<Edit>} edit */
const markOn = (entry, edit) => newMark({ ...entry.table.place(entry.row), ...edit }, entry);

/** An action on the open row, if there is one to vet. @param {(entry: Entry) => void} act */
const onOpenRow = (act) => () => {
  const { entry, canVet } = state.view;
  if (entry && canVet && state.tab in views) act(entry);
};

/** Move through the table. @param {number} rows */
export function step(rows) {
  const { table, order, row } = state.view;
  const place = Math.min(Math.max(order.indexOf(row ?? -1) + rows, 0), order.length - 1);
  if (order.length) open({ table, row: order[place] });
}

export function nextUnmarked() {
  const { table, order, row } = state.view;
  const after = order.indexOf(row ?? -1) + 1;
  const next = [...order.slice(after), ...order.slice(0, after)].find(
    (other) => !summaryOf({ table, row: other }).actions.length,
  );
  if (next === undefined) say("Every row has a mark. Export them to keep them.");
  else open({ table, row: next });
}

/** Give a row its one verdict, which also holds its comment. @param {Entry} entry @param {Action} action @param {string} comment */
function judge(entry, action, comment) {
  const parts = marksWith(entry, "merge", "split").map((mark) => ({ ...mark, comment: "" }));
  replaceMarks(marksOf(entry), [...parts, ...(action || comment ? [markOn(entry, { action, comment })] : [])], entry);
}

/** @param {Action} action */
const decide = (action) =>
  onOpenRow((entry) => {
    judge(entry, action, summaryOf(entry).comment);
    step(1);
  });
export const [accept, reject] = [decide("accept"), decide("reject")];

/** @param {Entry} entry @param {string} text */
export function comment(entry, text) {
  const { actions, comment: old } = summaryOf(entry);
  if (text !== old) judge(entry, actions.find((action) => action === "accept" || action === "reject") ?? "", text);
}

/** The other parts of a merge stay merged, unless only one is left. */
export const clear = onOpenRow((entry) => {
  const own = marksOf(entry);
  const others = allMarks().filter((mark) => mark.action === "merge" && !own.includes(mark));
  const groups = Map.groupBy(others, (mark) => mark.group);
  const alone = own.map((mark) => groups.get(mark.group) ?? []).filter((parts) => parts.length === 1);
  cancel();
  replaceMarks([...own, ...alone.flat()], [], entry);
});

export const merge = onOpenRow((entry) => {
  const first = pending.merge;
  cancel();
  if (!first) {
    pending.merge = entry;
    say("Open the other part, and press M again. Esc cancels.", { stays: true });
    announce("marks");
  } else if (!isSame(first, entry)) {
    const groups = [first, entry].flatMap((part) => marksWith(part, "merge").map((mark) => mark.group));
    const group = groups[0] ?? `m${Date.now().toString(36)}`;
    const joined = allMarks().filter((mark) => mark.action === "merge" && groups.includes(mark.group));
    const added = [first, entry]
      .filter((part) => !marksWith(part, "merge").length)
      .map((part) => markOn(part, { action: "merge" }));
    replaceMarks(
      [],
      [...joined, ...added].map((mark) => ({ ...mark, group })),
      entry,
    );
  }
});

export const split = onOpenRow((entry) => {
  const again = isSame(pending.split, entry);
  cancel();
  if (again) return;
  if (entry.table.name !== "sources")
    return say("Only a source can be split. Accept this candidate, and search again.");
  Object.assign(pending, { split: entry, seeds: 0 });
  say("It will be cut in two at its deepest saddle. Or click each part in a picture, and press Esc.", { stays: true });
  if (marksWith(entry, "split").some((mark) => faultOf(mark) !== "")) announce("marks");
  else replaceMarks([], [markOn(entry, { action: "split" })], entry);
});

/** Name a part of the row that is being split. The first replaces those that no search has applied. @param {Triple} voxel */
export function addSeed(voxel) {
  const entry = pending.split;
  if (!entry) return;
  const old = pending.seeds++ ? [] : marksWith(entry, "split").filter((mark) => faultOf(mark) !== "");
  replaceMarks(old, [newMark({ ...placeOf(voxel), action: "split" }, entry)], entry);
}

export function cancel() {
  if (!pending.merge && !pending.split) return;
  Object.assign(pending, { merge: undefined, split: undefined });
  say("");
  announce("marks");
}

export function undo() {
  cancel();
  const entry = undoMarks();
  if (entry && state.tab in views) open(entry);
}
