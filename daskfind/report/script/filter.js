// The filter's language: comparisons and words, joined by `and` and `or`.

/** @typedef {{ unit: string, isText: boolean, cell: (row: number) => Cell }} Field */
/** @typedef {{ text: string, passes: (row: number) => boolean }} Term */

const TOKEN = /"[^"]*"|'[^']*'|[<>!=]=|[<>=≤≥≠]|&&?|\|\|?|[,;]|(?:[^\s<>!=≤≥≠&|,;]|(?<=\d),(?=\d))+|\S/g;
/** What the sign of a difference may be, as less, equal and greater. @type {Map<string, string>} */
const SIGNS = new Map(
  Object.entries({
    "<": "<",
    ">": ">",
    "<=": "<=",
    "≤": "<=",
    ">=": "=>",
    "≥": "=>",
    "=": "=",
    "==": "=",
    "!=": "<>",
    "≠": "<>",
  }),
);
const AND = new Set(["and", "&", "&&", ",", ";"]);
const OR = new Set(["or", "|", "||"]);

/** @param {string} word */
const unquoted = (word) => word.replace(/^(["'])(.*)\1$/, "$2");

/** Commas may only part thousands. @param {string} word */
function numberIn(word) {
  const plain = word.replace("−", "-");
  const number = Number(/^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(plain) ? plain.replaceAll(",", "") : plain);
  if (Number.isNaN(number)) throw new Error(`“${word}” is not a number: write it like 0.99, 10000 or 1e9.`);
  return number;
}

/**
 * @param {string} left @param {string} operator @param {string} right @param {Map<string, Field>} fields
 * @returns {Term}
 */
function comparison(left, operator, right, fields) {
  const [text, turned] = [`${left} ${operator} ${right}`, !fields.has(left) && fields.has(right)];
  const [name, word] = turned ? [right, left] : [left, right];
  const [field, other, signs] = [fields.get(name), fields.get(word), SIGNS.get(operator) ?? ""];
  if (!field) {
    const unknown = /^[-+\d.]/.test(left) ? right : left;
    throw new Error(`There is no column “${unknown}”. There are: ${[...fields.keys()].join(", ")}.`);
  }
  if (field.isText) {
    if (signs !== "=" && signs !== "<>") throw new Error(`The column ${name} holds text: use = or !=.`);
    const wanted = unquoted(word);
    const holds = (/** @type {string} */ cell) => (wanted ? cell.toLowerCase().includes(wanted) : !cell);
    return { text, passes: (row) => holds(String(field.cell(row))) === (signs === "=") };
  }
  const fixed = other && !other.isText ? undefined : numberIn(word);
  const passes = (/** @type {number} */ row) => {
    const difference = Number(field.cell(row) ?? NaN) - (fixed ?? Number(other?.cell(row) ?? NaN));
    return !Number.isNaN(difference) && signs.includes("<=>"[1 + Math.sign(turned ? -difference : difference)]);
  };
  return { text, passes };
}

/** A word is looked for in every column of text. @param {string} word @param {Map<string, Field>} fields @returns {Term} */
function search(word, fields) {
  const texts = [...fields.values()].filter((field) => field.isText);
  return {
    text: word,
    passes: (row) => texts.some(({ cell }) => String(cell(row)).toLowerCase().includes(unquoted(word))),
  };
}

/**
 * The alternatives of a filter, each a list of terms that must all hold. It throws an error that says what is wrong.
 * @param {string} text @param {Map<string, Field>} fields by their names
 */
export function parseFilter(text, fields) {
  const tokens = text.toLowerCase().match(TOKEN) ?? [];
  const isWord = (/** @type {string | undefined} */ token) =>
    token !== undefined && ![SIGNS, AND, OR].some((set) => set.has(token));
  /** @type {Term[][]} */
  const choices = [[]];
  for (const [n, token] of tokens.entries()) {
    const [terms, before, after] = [choices[choices.length - 1], tokens[n - 1], tokens[n + 1]];
    if (/^[^"']*[()]/.test(token) || token === "not" || token === "!") {
      throw new Error("Brackets and “not” are not understood: use and, or, and !=.");
    }
    if (OR.has(token)) choices.push([]);
    else if (SIGNS.has(token)) {
      if (!isWord(before) || !isWord(after)) throw new Error(`“${token}” needs a column and a value, as in snr > 5.`);
      terms.push(comparison(before, token, after, fields));
    } else if (isWord(token) && !SIGNS.has(before) && !SIGNS.has(after)) {
      const isUnit = SIGNS.has(tokens[n - 2]) && fields.get(tokens[n - 3])?.unit.toLowerCase() === token;
      if (!isUnit) terms.push(search(token, fields));
    }
  }
  return choices.filter((terms, n) => terms.length || !n);
}
