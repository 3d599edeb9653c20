// How the parts of the page follow each other.

/** @typedef {"tab" | "rows" | "open" | "marks" | "size"} Change */

/** @type {{ changes: Change[], listener: () => unknown }[]} */
const listeners = [];

/** @param {Change[]} changes @param {() => unknown} listener */
export const on = (changes, listener) => listeners.push({ changes, listener });

/** Call each listener to any of these changes, once. @param {Change[]} happened */
export function announce(...happened) {
  for (const { changes, listener } of listeners) {
    if (happened.some((change) => changes.includes(change))) listener();
  }
}
