// Sky coordinates of the searched cube's pixels, interpolated on the run's mesh, and the axes that show them.

import { sexagesimal } from "#format";
import { range, roundStep, ticks } from "#plot";
import { run } from "#run";

const RADIAN = 180 / Math.PI;
const SIXTIETHS = [1, 2, 5, 10, 15, 20, 30];
const SEXAGESIMAL_STEPS = [
  0.01,
  0.02,
  0.05,
  0.1,
  0.2,
  0.5,
  ...[1, 60, 3600].flatMap((unit) => SIXTIETHS.map((n) => n * unit)),
];
const EDGE_POINTS = 24;
/** @type {Record<string, string>} */
const NAMES = { ra: "RA", dec: "Dec", l: "Galactic longitude (°)", b: "Galactic latitude (°)" };

/** A unit vector. @param {number | null} lon @param {number | null} lat */
export function direction(lon, lat) {
  const [a, b] = [(lon ?? NaN) / RADIAN, (lat ?? NaN) / RADIAN];
  return [Math.cos(b) * Math.cos(a), Math.cos(b) * Math.sin(a), Math.sin(b)];
}

/** In degrees, for directions that are close. @param {number[]} a @param {number[]} b */
export const separation = (a, b) => Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2) * RADIAN;

/** @param {Mesh | undefined} mesh */
const directions = (mesh) => mesh?.[0].map((lon, n) => direction(lon, mesh[1][n])) ?? [];
export const meshes = { own: directions(run.sky?.own), icrs: directions(run.sky?.icrs) };

/** Longitude and latitude in degrees. @param {number} x @param {number} y @returns {Pair} */
export function skyAt(x, y, mesh = meshes.own) {
  const nodes = run.sky?.nodes ?? 0;
  const [u, v] = [(x + 0.5) / run.shape[2], (y + 0.5) / run.shape[1]].map((share) => share * (nodes - 1));
  const [i, j] = [u, v].map((at) => Math.max(Math.min(Math.floor(at), nodes - 2), 0));
  const [a, b, c] = [0, 1, 2].map((axis) => {
    const along = (/** @type {number} */ n) => mesh[n]?.[axis] * (1 + i - u) + mesh[n + 1]?.[axis] * (u - i);
    return along(j * nodes + i) * (1 + j - v) + along((j + 1) * nodes + i) * (v - j);
  });
  return [(Math.atan2(b, a) * RADIAN + 360) % 360, Math.atan2(c, Math.hypot(a, b)) * RADIAN];
}

/** @param {number} degrees */
const wrapped = (degrees) => ((degrees + 540) % 360) - 180;

/** How pixels and arcseconds east and north turn into each other near a pixel. @param {number} x @param {number} y */
export function steps(x, y, mesh = meshes.own) {
  const [lon, lat] = skyAt(x, y, mesh);
  /** @type {(a: number, b: number) => Pair} */
  const offset = (a, b) => [wrapped(a - lon) * Math.cos(lat / RADIAN) * 3600, (b - lat) * 3600];
  const [alongX, alongY] = [offset(...skyAt(x + 1, y, mesh)), offset(...skyAt(x, y + 1, mesh))];
  const area = alongX[0] * alongY[1] - alongX[1] * alongY[0];
  /** @type {(east: number, north: number) => Pair} */
  const toPixels = (east, north) => [
    (east * alongY[1] - north * alongY[0]) / area,
    (north * alongX[0] - east * alongX[1]) / area,
  ];
  return {
    arcsec: Math.sqrt(Math.abs(area)),
    toPixels,
    /** @type {(dx: number, dy: number) => number[]} */
    toSky: (dx, dy) => [0, 1].map((n) => alongX[n] * dx + alongY[n] * dy),
    /** The pixels to a longitude and latitude. @type {(a: number, b: number) => Pair} */
    towards: (a, b) => toPixels(...offset(a, b)),
  };
}

/** Axes for a part of the sky, whose `x` and `y` are pixels of the searched cube. @param {Pair} x @param {Pair} y @returns {Frame} */
export function skyFrame(x, y) {
  if (!run.sky) {
    /** @type {(ends: Pair, origin: number) => (count: number) => Tick[]} */
    const pixels = (ends, origin) => (count) =>
      ticks([ends[0] + origin, ends[1] + origin], count).map(([value, text]) => [value - origin, text]);
    return {
      x,
      y,
      square: true,
      xlabel: "x",
      ylabel: "y",
      xticks: pixels(x, run.origin[2]),
      yticks: pixels(y, run.origin[1]),
    };
  }
  const { names, frame } = run.sky;
  // In a turned field the latitude runs along x.
  const [east, north] = steps((x[0] + x[1]) / 2, (y[0] + y[1]) / 2).toSky(1, 0);
  const across = Math.abs(north) > Math.abs(east) ? 1 : 0;
  const [xlabel, ylabel] = [across, 1 - across].map(
    (n) => (NAMES[names[n]] ?? names[n]) + (frame ? ` (${frame})` : ""),
  );
  return {
    ...{ x, y, square: true, xlabel, ylabel },
    xticks: (count) => edgeTicks(x, (at) => skyAt(at, y[0])[across], names[across], count),
    yticks: (count) => edgeTicks(y, (at) => skyAt(x[0], at)[1 - across], names[1 - across], count),
  };
}

/**
 * Where a coordinate has round values along an edge.
 * @param {Pair} ends @param {(at: number) => number} degreesAt @param {string} name @param {number} count
 */
function edgeTicks(ends, degreesAt, name, count) {
  const places = Array.from({ length: EDGE_POINTS + 1 }, (_, n) => ends[0] + ((ends[1] - ends[0]) * n) / EDGE_POINTS);
  const [middle, unit] = [degreesAt(places[EDGE_POINTS / 2]), name === "ra" ? 15 : 1];
  const values = places.map((at) => (middle + wrapped(degreesAt(at) - middle)) / unit);
  const [low, high] = range(values);
  const [rough, equatorial] = [(high - low) / count, name === "ra" || name === "dec"];
  const wanted = SEXAGESIMAL_STEPS.find((n) => n >= 0.9 * 3600 * rough) ?? 2e5;
  // One tick alone would give no scale.
  const twice = SEXAGESIMAL_STEPS.findLast((n) => Math.floor((3600 * high) / n) > Math.ceil((3600 * low) / n));
  const step = equatorial ? Math.min(wanted, twice ?? wanted) / 3600 : roundStep(rough);
  /** @type {Tick[]} */
  const found = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) {
    const value = n * step;
    const at = values.findIndex((first, k) => (first - value) * (values[k + 1] - value) <= 0);
    const shown = name === run.sky?.names[0] ? (value + 360 / unit) % (360 / unit) : value;
    const share = (value - values[at]) / (values[at + 1] - values[at]);
    const text = equatorial ? sexagesimal(shown, step) : String(+shown.toFixed(6)).replace("-", "−");
    if (at >= 0) found.push([places[at] + share * (places[1] - places[0]), text]);
  }
  return found;
}
