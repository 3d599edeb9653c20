// The field and its spectrum. They show the rows that pass the filter; a click opens one, and a drag filters.

import { drawCurves } from "#charts";
import { bitmap, NIGHT, RAINBOW } from "#colours";
import { element } from "#dom";
import { markedRows, summaryOf } from "#marks";
import { extentOf, velocities } from "#pictures";
import { Plot, range } from "#plot";
import { channelAt, run, spectralAt, spectralLabel, tables } from "#run";
import { skyFrame } from "#sky";
import { stampOf } from "#stamps";
import { open, relist } from "#view";

/** @typedef {import("#view").View} View */

/** In a larger field, or a more crowded one, a source's map would be a speck. */
const [SMALL_FIELD, FEW_SOURCES] = [400, 100];
const LEAST_DRAG = 5;
const band = range(run.spectral.values);
const hueOf = (/** @type {number} */ value) => RAINBOW((value - band[0]) / (band[1] - band[0]));
/** @type {(axis: number) => Pair} */
const endsOf = (axis) => [-0.5, run.shape[axis] - 0.5];
export const fieldFrame = () => skyFrame(endsOf(2), endsOf(1));

/** The sources' own maps, by row, where they are worth drawing. @type {({ image: OffscreenCanvas, extent: [Pair, Pair] } | undefined)[]} */
let maps = [];

export async function loadMaps() {
  const { sources: table } = tables;
  if (Math.max(run.shape[1], run.shape[2]) > SMALL_FIELD || table.length > FEW_SOURCES) return;
  const stamps = await Promise.all(table.data.packs.map((_, row) => stampOf({ table, row })));
  maps = stamps.map((stamp) => {
    if (!stamp) return undefined;
    const { values, trust } = velocities(stamp);
    const image = bitmap(values, stamp.mom1.width, (value, n) => [...hueOf(value), 255 * trust[n] ** 2]);
    return { image, extent: extentOf(stamp) };
  });
}

/** The filter, with new limits on some of x, y and z. @param {string} filter @param {Record<string, Pair>} limits */
function limited(filter, limits) {
  const old = new RegExp(`( and )?[-\\d.]+ < [${Object.keys(limits).join("")}] < [-\\d.]+`, "g");
  const terms = Object.entries(limits).map(([axis, ends]) =>
    range(ends)
      .map((end) => (end + run.origin["zyx".indexOf(axis)]).toFixed(1))
      .join(` < ${axis} < `),
  );
  const choices = filter.split(/ or /i).map((choice) =>
    choice
      .replace(old, "")
      .replace(/^ and /, "")
      .trim(),
  );
  return choices.map((choice) => [choice, ...terms].filter(Boolean).join(" and ")).join(" or ");
}

/**
 * Let a click open the nearest row, and a drag filter.
 * @param {HTMLCanvasElement} canvas @param {Plot} plot @param {View} view
 * @param {(voxel: Triple, click: MouseEvent) => number} distance @param {(from: Pair, to: Pair) => Record<string, Pair>} limits
 */
function listen(canvas, plot, view, distance, limits) {
  canvas.onpointerdown = (from) => {
    const [start, [x, y]] = [plot.at(from), [from.offsetX, from.offsetY]];
    const box = element("div", [], { className: "dragged" });
    canvas.setPointerCapture(from.pointerId);
    canvas.onpointermove = ({ clientX, clientY }) => {
      const [[left, right], [top, bottom]] = [
        [from.clientX, clientX],
        [from.clientY, clientY],
      ].map((ends) => ends.sort((a, b) => a - b));
      box.style.inset = `${top}px ${innerWidth - right}px ${innerHeight - bottom}px ${left}px`;
      document.body.append(box);
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = canvas.onpointerup = null;
      box.remove();
    };
    canvas.onpointerup = (to) => {
      if (Math.hypot(to.offsetX - x, to.offsetY - y) > LEAST_DRAG) {
        return relist({ filter: limited(view.filter, limits(start, plot.at(to))) }, view);
      }
      const distances = view.order.map((row) => distance(view.table.voxel(row), to));
      const nearest = distances.indexOf(distances.reduce((a, b) => Math.min(a, b), Infinity));
      if (nearest >= 0) open({ table: view.table, row: view.order[nearest] });
    };
  };
}

/** The rows of each filter as last drawn, since many take longer than a key press may. @type {WeakMap<number[], { key: string, layer: OffscreenCanvas }>} */
const layers = new WeakMap();

/** The rows that pass in colour, over the other sources in grey. @param {Plot} plot @param {View} view */
function drawRows(plot, { table, order }) {
  const passing = new Set(table === tables.sources ? order : []);
  for (let row = 0; row < tables.sources.length; row++) {
    const [, y, x] = tables.sources.voxel(row);
    if (!passing.has(row)) plot.disc(plot.x(x), plot.y(y), tables.sources.length > 2000 ? 0.5 : 1.5, "#56657a");
  }
  const scale = (Math.min(0.9, 16 / Math.sqrt(order.length)) * plot.width) / 400;
  const snr = table.numbers(table.byName.has("snr") ? "snr" : "peak_snr");
  for (const row of order.toReversed()) {
    const [[z, y, x], map] = [table.voxel(row), table === tables.sources && maps[row]];
    const radius = Math.max(Math.sqrt(Math.min(Math.abs(snr[row]), 100) + 2) * scale, order.length < 300 ? 2 : 0.6);
    if (map) plot.image(map.image, ...map.extent);
    else plot.disc(plot.x(x), plot.y(y), radius, `rgb(${hueOf(spectralAt(z))})`);
  }
}

/** @param {HTMLCanvasElement} canvas @param {View} view */
export function drawField(canvas, view, { large = false } = {}) {
  const bar = large ? { colours: RAINBOW, ends: band, label: spectralLabel } : undefined;
  const plot = new Plot(canvas, { ...fieldFrame(), bar, ground: NIGHT });
  const [{ table, order }, key] = [view, [canvas.width, canvas.height, maps.length].join()];
  const kept = layers.get(order);
  if (kept?.key === key) plot.pen.drawImage(kept.layer, 0, 0, plot.size[0], plot.size[1]);
  else {
    drawRows(plot, view);
    const layer = new OffscreenCanvas(canvas.width, canvas.height);
    layer.getContext("2d")?.drawImage(canvas, 0, 0);
    layers.set(order, { key, layer });
  }
  for (const row of markedRows(table).filter((row) => summaryOf({ table, row }).actions.includes("reject"))) {
    const [, y, x] = table.voxel(row);
    plot.text("×", plot.x(x), plot.y(y), { colour: "white", bold: true });
  }
  if (view.row !== undefined) {
    const [, y, x] = table.voxel(view.row);
    plot.cross(plot.x(x), plot.y(y), [8, 18], "white");
  }
  /** @type {(voxel: Triple, click: MouseEvent) => number} */
  const distance = ([, y, x], { offsetX, offsetY }) => Math.hypot(plot.x(x) - offsetX, plot.y(y) - offsetY);
  listen(canvas, plot, view, distance, (from, to) => ({ x: [from[0], to[0]], y: [from[1], to[1]] }));
}

/** The sum of all sources' spectra, with a tick for each row. @param {HTMLCanvasElement} canvas @param {View} view */
export function drawBand(canvas, view) {
  const plot = drawCurves(canvas, {
    title: tables.sources.data.packs.includes(-1) ? "Sum of the pictured sources" : "Sum of all sources",
    ...{ xlabel: spectralLabel, ylabel: tables.sources.data.density, x: run.spectral.values },
    lines: { sum: [run.kinds.accepted, run.spectrum] },
    mark: view.row === undefined ? null : spectralAt(view.table.voxel(view.row)[0]),
  });
  const across = (/** @type {Triple} */ [z]) => plot.x(spectralAt(z));
  const places = new Set(view.order.map((row) => Math.round(across(view.table.voxel(row)))));
  plot.line(
    [...places].flatMap((x) => [[x, plot.top], [x, plot.top + 6], null]),
    "#e07b00",
  );
  /** @type {(voxel: Triple, click: MouseEvent) => number} */
  const distance = (voxel, { offsetX }) => Math.abs(across(voxel) - offsetX);
  listen(canvas, plot, view, distance, (from, to) => ({ z: [channelAt(from[0]), channelAt(to[0])] }));
}
