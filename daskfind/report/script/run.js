// The run's data: its tables, and its spectral axis.

import { byId } from "#dom";
import { labelled } from "#format";

/** @type {Run} */
export const run = JSON.parse(byId("data").textContent);

export class Table {
  /** @param {string} name @param {TableData} data */
  constructor(name, data) {
    this.name = name;
    this.data = data;
    this.length = data.packs.length;
    this.byName = new Map(data.columns.map((column) => [column.name, column]));
    this.rowOfId = new Map(this.numbers("id").map((id, row) => [id, row]));
    const [z, y, x] = ["z", "y", "x"].map((axis) => this.numbers(axis));
    /** @type {Triple[]} */
    this.voxels = z.map((_, row) => [z[row] - run.origin[0], y[row] - run.origin[1], x[row] - run.origin[2]]);
  }

  /** A column of numbers, or none. @param {string} name */
  numbers(name) {
    return /** @type {number[]} */ (this.byName.get(name)?.values ?? []);
  }

  /** A row's centroid in the pixels of the searched cube. @param {number} row */
  voxel(row) {
    return this.voxels[row];
  }

  /** Whether a row is a dip, and not emission. @param {number} row */
  isNegative(row) {
    return this.name === "absorption" || this.numbers("snr")[row] < 0;
  }

  /** The place by which an edit names a row. @param {number} row @returns {Place} */
  place(row) {
    const { ra, dec, freq, x, y, z } = this.data.places;
    return { ra: ra[row], dec: dec[row], freq: freq[row], x: x[row], y: y[row], z: z[row] };
  }
}

/** @typedef {{ table: Table, row: number }} Entry */

export const tables = Object.fromEntries(
  Object.entries(run.tables).map(([name, data]) => [name, new Table(name, data)]),
);

export const spectralLabel = labelled(run.spectral.name, run.spectral.unit);

/** The value at a fractional place in a list, also beyond its ends. @param {number[]} values @param {number} at */
export function interpolated(values, at) {
  const n = Math.max(Math.min(Math.floor(at), values.length - 2), 0);
  return values[n] + (at - n) * ((values[n + 1] ?? values[n] + 1) - values[n]);
}

/** The fractional place of a value in a list that rises or falls. @param {number[]} values @param {number} value */
export function placeIn(values, value) {
  const rising = values[0] < values[values.length - 1];
  let [low, high] = [0, values.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (values[middle] < value === rising) low = middle;
    else high = middle;
  }
  return low + (value - values[low]) / (values[high] - values[low] || 1);
}

/** @param {number} channel */
export const spectralAt = (channel) => interpolated(run.spectral.values, channel);
/** @param {number} value */
export const channelAt = (value) => placeIn(run.spectral.values, value);
