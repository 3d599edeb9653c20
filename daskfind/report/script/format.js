// Numbers as text.

/** @type {Record<string, number>} */
const DECIMALS = { ra: 5, dec: 5, l: 4, b: 4, lon: 4, lat: 4, freq: 3, rel: 3, x: 1, y: 1, z: 1, snr: 1, peak_snr: 1 };

/** A cell of the column of this name. @param {string} name @param {Cell | undefined} value */
export function formatted(name, value) {
  if (typeof value !== "number") return value ?? "";
  if (name in DECIMALS) return value.toFixed(DECIMALS[name]);
  if (Number.isInteger(value) && Math.abs(value) < 1e7) return String(value);
  if (Math.abs(value) >= 1e7 || Math.abs(value) < 1e-3) return value.toExponential(2).replace("+", "");
  return Math.abs(value) >= 1000 ? value.toFixed(0) : value.toPrecision(4);
}

/** @param {string} name @param {string} unit */
export const labelled = (name, unit) => (unit ? `${name} (${unit})` : name);

/** @param {number} count */
export const grouped = (count) => count.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Hours or degrees as dd:mm:ss, with the digits that ticks `step` apart need. @param {number} value @param {number} step */
export function sexagesimal(value, step) {
  const digits = Math.max(0, Math.ceil(-Math.log10(step * 3600) - 1e-9));
  const seconds = +(Math.abs(value) * 3600).toFixed(digits);
  const parts = [seconds / 3600, (seconds / 60) % 60].map((part) => String(Math.floor(part)).padStart(2, "0"));
  if (step * 3600 < 59) parts.push((seconds % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0"));
  return (value < 0 && seconds ? "−" : "") + parts.join(":");
}
