// The list of all marks, and the file that they go to and come from.

import { fromCsv, toCsv } from "#csv";
import { byId, element, inputById, say } from "#dom";
import { on } from "#events";
import { counted, formatted } from "#format";
import { allMarks, faultOf, newMark, ownerOf, replaceMarks } from "#marks";
import { run } from "#run";
import { open, state } from "#view";

export function exportMarks() {
  const marks = allMarks();
  const href = URL.createObjectURL(new Blob([toCsv(marks)], { type: "text/csv" }));
  element("a", [], { href, download: `${run.name}_edits.csv` }).click();
  say(`Exported ${counted(marks.length, "mark")}. To apply them, give the file to input.edits and search again.`);
}

/** @param {File} file */
async function importMarks(file) {
  try {
    const marks = fromCsv(await file.text()).map((edit) => newMark(edit));
    replaceMarks([], marks);
    const astray = marks.filter((mark) => !ownerOf(mark)).length;
    say(
      `Imported ${counted(marks.length, "mark")}.${astray ? ` No row here is at the place of ${astray}: see Marks.` : ""}`,
    );
  } catch (error) {
    say(`Nothing was imported from ${file.name}: ${/** @type {Error} */ (error).message}.`, { stays: true });
  }
}

/** @param {Mark} mark */
function lineOf(mark) {
  const [owner, fault] = [ownerOf(mark), faultOf(mark)];
  const { action, ra, dec, freq, x, y, z, comment, group } = mark;
  const name = String(owner?.table.byName.get("name")?.values[owner.row]);
  const position = ra === null ? `x ${x}, y ${y}` : `${formatted("ra", ra)}°, ${formatted("dec", dec)}°`;
  const channel = freq !== null ? `, ${formatted("freq", freq / 1e6)} MHz` : z !== null ? `, z ${z}` : "";
  const cells = [
    action || "comment",
    position + channel,
    owner ? element("button", name, { onclick: () => open(owner) }) : "",
    fault === undefined ? `not yet applied${owner ? "" : "; no row is at this place"}` : fault || "applied",
    group,
    comment,
    element("button", "Remove", { onclick: () => replaceMarks([mark], []) }),
  ];
  return element(
    "tr",
    cells.map((cell) => element("td", cell, { className: "text" })),
    { className: action },
  );
}

export function startLedger() {
  const chooser = inputById("import-file");
  byId("export").onclick = exportMarks;
  byId("import").onclick = () => chooser.click();
  byId("clear-all").onclick = () => replaceMarks(allMarks(), []);
  chooser.onchange = async () => {
    for (const file of chooser.files ?? []) await importMarks(file);
    chooser.value = "";
  };
  on(["tab", "marks"], () => {
    if (state.tab !== "marks") return;
    const names = ["action", "place", "row", "in this search", "group", "comment", ""];
    const head = element(
      "tr",
      names.map((name) => element("th", name, { className: "text" })),
    );
    // Those that failed come first.
    const marks = allMarks().sort((a, b) => +!faultOf(a) - +!faultOf(b));
    byId("ledger").replaceChildren(
      marks.length ? element("table", [head, ...marks.map(lineOf)]) : "There are no marks yet.",
    );
    byId("clear-all").hidden = !marks.length;
  });
}
