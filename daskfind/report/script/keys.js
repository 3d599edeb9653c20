// The keyboard.

import { byId, element, inputById } from "#dom";
import { exportMarks } from "#ledger";
import { accept, cancel, clear, merge, nextUnmarked, reject, split, step, undo } from "#vetting";
import { state, views } from "#view";

const PAGE = 15;

/** The keys, how the help names them, what they do, and the function. @type {[string[], string, string, () => unknown][]} */
const KEYS = [
  [["arrowdown", "j"], "↓ or J", "Next row", () => step(1)],
  [["arrowup", "k"], "↑ or K", "Previous row", () => step(-1)],
  [["pagedown"], "Page Down", `${PAGE} rows on`, () => step(PAGE)],
  [["pageup"], "Page Up", `${PAGE} rows back`, () => step(-PAGE)],
  [["home"], "Home", "First row", () => step(-Infinity)],
  [["end"], "End", "Last row", () => step(Infinity)],
  [["n"], "N", "Next row without a mark", nextUnmarked],
  [["a"], "A", "Accept, and go on", accept],
  [["r"], "R", "Reject, and go on", reject],
  [["m"], "M", "Merge: press it on one part, and then on the other", merge],
  [["s"], "S", "Split in two, or into the parts that you then click", split],
  [["c"], "C", "Comment; Enter ends it", () => inputById("comment").focus()],
  [["x"], "X", "Clear this row's marks", clear],
  [["u"], "U or Ctrl+Z", "Undo", undo],
  [["/", "f"], "/ or F", "Filter; Enter ends it", () => inputById("filter").select()],
  [["e"], "E", "Export the marks", exportMarks],
  [["escape"], "Esc", "End a merge or a split", cancel],
  [["?"], "?", "These keys", () => byId("keys").togglePopover()],
];

/** @param {KeyboardEvent} event */
function press(event) {
  const [key, { target }] = [event.key.toLowerCase(), event];
  if (target instanceof HTMLInputElement) {
    if (event.isComposing || (key !== "enter" && key !== "escape")) return;
    event.preventDefault();
    return target.blur();
  }
  const isCommand = event.ctrlKey || event.metaKey || event.altKey;
  const wanted = isCommand ? key === "z" && !event.shiftKey && "u" : key;
  const act = KEYS.find(([keys]) => wanted && keys.includes(wanted))?.[3];
  if (!act || !(state.tab in views || act === undo || key === "?")) return;
  if (key !== "escape") event.preventDefault();
  // A key that is held down must not mark a whole table.
  if (!(event.repeat && (act === accept || act === reject))) act();
}

export function startKeys() {
  byId("keys").append(...KEYS.flatMap(([, name, meaning]) => [element("dt", name), element("dd", meaning)]));
  addEventListener("keydown", press);
}
