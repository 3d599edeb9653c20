// Which row a place belongs to, by the rule of edits/places.py as far as it goes without the masks.

import { interpolated, placeIn, run, tables } from "#run";
import { direction, meshes, separation, skyAt, steps } from "#sky";

const frequencies = /** @type {number[]} */ (run.frequencies);
const [hasSky, hasBand] = [meshes.icrs.some(([a]) => !Number.isNaN(a)), !run.frequencies.includes(null)];
const pixelDegrees = steps(run.shape[2] / 2, run.shape[1] / 2).arcsec / 3600;
/** A part of a split may lie anywhere in a source, and not only near its middle. */
const SPLIT_REACH = 2.5;
const vetted = [tables.sources, tables.rejected].map((table) => {
  const { ra, dec } = table.data.places;
  return { table, directions: ra.map((lon, row) => direction(lon, dec[row])) };
});

/** With the digits that an exported file keeps. @template {Place} P @param {P} place @returns {P} */
export function rounded(place) {
  const round = (/** @type {number | null} */ value, digits = 2) => (value === null ? null : +value.toFixed(digits));
  const { ra, dec, freq, x, y, z } = place;
  const pixels =
    ra === null || (freq === null && z !== null)
      ? { x: round(x), y: round(y), z: round(z) }
      : { x: null, y: null, z: null };
  return { ...place, ra: round(ra, 7), dec: round(dec, 7), freq: round(freq, 0), ...pixels };
}

/** The place of a voxel of the searched cube. @param {Triple} voxel @returns {Place} */
export function placeOf([z, y, x]) {
  const [ra, dec] = hasSky ? skyAt(x, y, meshes.icrs) : [null, null];
  const freq = hasBand ? interpolated(frequencies, z) : null;
  return { ra, dec, freq, z: z + run.corner[0], y: y + run.corner[1], x: x + run.corner[2] };
}

/** Its channel in the searched cube; NaN if it has none. @param {Place} place */
const channelOf = ({ freq, z }) => (hasBand && freq !== null ? placeIn(frequencies, freq) : (z ?? NaN) - run.corner[0]);

/** The voxel of a place that lies near another. @param {Place} place @param {Triple} near @returns {Triple} */
export function voxelOf(place, [, y, x]) {
  const { ra, dec } = place;
  if (!hasSky || ra === null || dec === null) {
    return [channelOf(place), (place.y ?? NaN) - run.corner[1], (place.x ?? NaN) - run.corner[2]];
  }
  const [dx, dy] = steps(x, y, meshes.icrs).towards(ra, dec);
  return [channelOf(place), y + dy, x + dx];
}

/** Whether a place on the sky lies in the searched cube. @param {Place} place */
export function isInside(place) {
  const [z, wanted] = [channelOf(place), direction(place.ra, place.dec)];
  const cell = (pixelDegrees * Math.max(run.shape[1], run.shape[2])) / ((run.sky?.nodes ?? 2) - 1);
  return !(z < -1 || z > run.shape[0]) && meshes.icrs.some((node) => separation(node, wanted) < 0.75 * cell);
}

/**
 * The nearest row within reach.
 * @param {Edit} edit @param {boolean} sourceless whether the search has found that no source is there
 * @returns {import("#run").Entry | undefined}
 */
export function entryAt(edit, sourceless) {
  const [z, wanted] = [channelOf(edit) + run.corner[0], direction(edit.ra, edit.dec)];
  let [least, nearest] = [
    edit.action === "split" ? SPLIT_REACH : 1,
    /** @type {import("#run").Entry | undefined} */ (undefined),
  ];
  for (const { table, directions } of vetted.slice(sourceless ? 1 : 0)) {
    const { x, y, z: channel, pixels, channels } = table.data.places;
    for (let row = 0; row < table.length; row++) {
      const along = Math.abs(z - Number(channel[row])) / channels[row] || 0;
      if (along >= least) continue;
      const apart =
        hasSky && edit.ra !== null
          ? separation(wanted, directions[row]) / pixelDegrees
          : Math.hypot((edit.x ?? NaN) - Number(x[row]), (edit.y ?? NaN) - Number(y[row]));
      const offset = Math.max(along, apart / pixels[row]);
      if (offset < least) [least, nearest] = [offset, { table, row }];
    }
  }
  return nearest;
}
