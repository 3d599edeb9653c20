// The file of edits. edits/file.py reads it too.

/** @type {Action[]} */
const ACTIONS = ["accept", "reject", "merge", "split", ""];
const LOWEST_HZ = 1e7;

/** Quoted, and with an apostrophe before whatever a spreadsheet would run. @param {string} text */
const guarded = (text) => text && `"${text.replace(/^(?='*\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
/** @param {string} cell */
const unguarded = (cell) => cell.replace(/^'(?='*\s*[=+\-@])/, "");

/** Pixels are written only where a coordinate is missing. @param {Edit[]} edits */
export function toCsv(edits) {
  const pixels = edits.some((edit) => edit.x !== null);
  const lines = edits.map(({ action, ra, dec, freq, comment, group, x, y, z }) =>
    [action, ra, dec, freq, guarded(comment), guarded(group), ...(pixels ? [x, y, z] : [])].join(","),
  );
  return [`action,ra,dec,freq,comment,group${pixels ? ",x,y,z" : ""}`, ...lines, ""].join("\r\n");
}

/** @param {string} text @param {string} delimiter */
function rowsOf(text, delimiter) {
  const cell = new RegExp(` *(?:"((?:[^"]|"")*)" *|([^${delimiter}\\n]*))([${delimiter}\\n])`, "gy");
  /** @type {string[][]} */
  const rows = [[]];
  for (const [, quoted, plain, end] of `${text}\n`.matchAll(cell)) {
    rows[rows.length - 1].push((quoted?.replaceAll('""', '"') ?? plain).trim());
    if (end === "\n") rows.push([]);
  }
  return rows.filter((row) => row.some(Boolean));
}

/** The edits of a file with plain numbers. It throws an error that says what is wrong. @param {string} text @returns {Edit[]} */
export function fromCsv(text) {
  const header = /^.*\baction\b"? *([,;\t|]).*$|^.*([,;\t|]) *"?action"? *$/im.exec(text);
  if (!header) throw new Error("it must start with the names of its columns: action,ra,dec,freq,comment");
  const delimiter = header[1] ?? header[2];
  const [first, ...rows] = rowsOf(text.slice(header.index).replaceAll(/\r\n?/g, "\n"), delimiter);
  const names = first.map((name) => name.toLowerCase().replace(/^#\s*/, ""));
  const advice = "Give the file to input.edits, which reads more forms, and the next report will show it";
  if (!["freq", "z"].some((name) => names.includes(name))) throw new Error(`it has no column freq. ${advice}`);
  return rows
    .filter((row) => !row[0].startsWith("#"))
    .map((row, n) => {
      const cell = (/** @type {string} */ name) => row[names.indexOf(name)] ?? "";
      const [ra, dec, freq, x, y, z] = ["ra", "dec", "freq", "x", "y", "z"].map((name) => {
        const number = cell(name) && (name !== "z" || cell("x")) ? Number(cell(name).replace(",", ".")) : null;
        if (number !== null && !(Number.isFinite(number) && (name !== "freq" || number >= LOWEST_HZ))) {
          throw new Error(`row ${n + 1} has ${name} “${cell(name)}”, and not plain degrees or Hz. ${advice}`);
        }
        return number;
      });
      const action = ACTIONS.find(
        (known) =>
          known ===
          cell("action")
            .toLowerCase()
            .replace(/^comment$/, ""),
      );
      if (action === undefined) throw new Error(`row ${n + 1} has the unknown action “${cell("action")}”`);
      if ((ra === null || dec === null) && (x === null || y === null)) throw new Error(`row ${n + 1} has no position`);
      const comment =
        names.at(-1) === "comment"
          ? row
              .slice(names.length - 1)
              .filter(Boolean)
              .join(`${delimiter} `)
          : cell("comment");
      return { action, ra, dec, freq, x, y, z, comment: unguarded(comment), group: unguarded(cell("group")) };
    });
}
