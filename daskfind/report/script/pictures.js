// The pictures of one source.

import { drawCurves } from "#charts";
import { bitmap, CYAN, GREYS, HEAT, INK, NIGHT, RAINBOW } from "#colours";
import { contour, outline } from "#contours";
import { labelled } from "#format";
import { Plot, range, roundStep, Sheet } from "#plot";
import { channelAt, run, spectralAt, spectralLabel, tables } from "#run";
import { skyFrame, steps } from "#sky";

/**
 * Draws on a canvas. What it returns turns a click there into a voxel.
 * @typedef {(canvas: HTMLCanvasElement, stamp: Stamp, entry: import("#run").Entry, seeds: Triple[])
 *   => ((click: MouseEvent) => Triple) | undefined} Draw
 */

/** A spectrum is also shown smoothed, by two more channels for every so many: a wide, faint line hides in its noise. */
const SMOOTHING_CHANNELS = 40;
/** Those of highest S/N are named on a map. */
const MOST_NEIGHBOURS = 3;

/** @param {Stamp} stamp @param {number} axis @returns {Pair} */
const endsOf = ({ start, shape }, axis, length = shape[axis]) => [start[axis] - 0.5, start[axis] + length - 0.5];

/** Where a map lies: its last pixel may reach beyond the window. @param {Stamp} stamp @returns {[Pair, Pair]} */
export const extentOf = (stamp) => [
  endsOf(stamp, 2, stamp.mom0.width * stamp.steps[0]),
  endsOf(stamp, 1, stamp.mom0.height * stamp.steps[0]),
];

/**
 * A colour scale that shows both the noise and a strong peak, which is bright whatever its sign.
 * @param {Picture} picture @param {string} label @param {boolean} negative
 */
function glow({ values, soft }, label, negative) {
  const [least, most] = range(values);
  /** @type {Pair} */
  const ends = negative ? [Math.min(least, -soft), soft / 1.5] : [-soft / 1.5, Math.max(most, soft)];
  const [low, high] = ends.map((value) => Math.asinh(value / soft));
  const share = (/** @type {number} */ value) => (Math.asinh(value / soft) - low) / (high - low);
  /** @type {Colours} */
  const colours = (along) => HEAT(negative ? 1 - along : along);
  return { colours, ends, label, share, colour: (/** @type {number} */ value) => colours(share(value)) };
}

/** The spectral coordinate in each pixel of the mask, and how far noise lets it be trusted. @param {Stamp} stamp */
export function velocities({ mom0, mom1, start, shape }) {
  const values = mom1.values.map((share) => spectralAt(start[0] + share * (shape[0] - 1)));
  const peak = range(mom0.values.map((value, n) => Math.abs(value) + 0 * values[n]))[1];
  return { values, trust: mom0.values.map((value) => Math.abs(value) / Math.min(mom0.soft, 0.7 * peak)) };
}

/** @param {Plot} plot @param {Stamp} stamp @param {number[][][]} segments @param {string} colour */
function trace(plot, { start, steps: [step] }, segments, colour) {
  const placed = (/** @type {number[]} */ [i, j]) => [
    plot.x(start[2] - 0.5 + i * step),
    plot.y(start[1] - 0.5 + j * step),
  ];
  plot.line(
    segments.flatMap((ends) => [...ends.map(placed), null]),
    colour,
    1.1,
  );
}

/** The beam in one lower corner, and a scale in the other. @param {Plot} plot @param {string} colour */
function drawBeamAndScale(plot, colour) {
  const { x, y } = plot.frame;
  const { arcsec, toPixels } = steps((x[0] + x[1]) / 2, (y[0] + y[1]) / 2);
  const [zoom, bottom, right] = [plot.width / (x[1] - x[0]), plot.top + plot.height, plot.left + plot.width - 6];
  if (!arcsec) return;
  if (run.beam) {
    const { major, minor, pa } = run.beam;
    const [sin, cos, margin] = [
      Math.sin((pa * Math.PI) / 180),
      Math.cos((pa * Math.PI) / 180),
      (zoom * major) / arcsec / 2 + 4,
    ];
    const rim = Array.from({ length: 33 }, (_, n) => {
      const [a, b] = [(major / 2) * Math.cos((n * Math.PI) / 16), (minor / 2) * Math.sin((n * Math.PI) / 16)];
      const [dx, dy] = toPixels(a * sin + b * cos, a * cos - b * sin);
      return [plot.left + margin + zoom * dx, bottom - margin - zoom * dy];
    });
    plot.line(rim, colour, 1.4);
  }
  const rough = (arcsec * (x[1] - x[0])) / 5;
  const [unit, sign] = rough > 2400 ? [3600, "°"] : rough > 45 ? [60, "′"] : [1, "″"];
  const size = roundStep(rough / unit);
  const length = (zoom * size * unit) / arcsec;
  plot.line(
    [right - length, right].map((across) => [across, bottom - 6]),
    colour,
    2,
  );
  plot.text(`${+size.toPrecision(2)}${sign}`, right - length / 2, bottom - 15, { colour, bold: true });
}

/**
 * What all maps end with: the beam, the scale, and the parts of a split.
 * @param {Plot} plot @param {Stamp} stamp @param {Triple} centroid @param {Triple[]} seeds
 */
function finishMap(plot, stamp, centroid, seeds, colour = "white") {
  drawBeamAndScale(plot, colour);
  for (const [, y, x] of seeds) plot.cross(plot.x(x), plot.y(y), [0, 7], "#22dd55");
  /** @param {MouseEvent} click @returns {Triple} */
  return (click) => {
    const [x, y] = plot.at(click);
    const [i, j] = [x - stamp.start[2], y - stamp.start[1]].map((at) => Math.floor((at + 0.5) / stamp.steps[0]));
    const z = stamp.start[0] + stamp.mom1.values[j * stamp.mom1.width + i] * (stamp.shape[0] - 1);
    return [Number.isNaN(z) ? centroid[0] : z, y, x];
  };
}

/** @param {Stamp} stamp */
const frameOf = (stamp) => skyFrame(endsOf(stamp, 2), endsOf(stamp, 1));

/** @type {Draw} */
export function drawMoment0(canvas, stamp, { table, row }, seeds) {
  const bar = glow(stamp.mom0, run.units.moment, table.isNegative(row));
  const plot = new Plot(canvas, { ...frameOf(stamp), title: "Moment 0, and the mask", bar });
  plot.image(bitmap(stamp.mom0.values, stamp.mom0.width, bar.colour), ...extentOf(stamp));
  trace(plot, stamp, outline(stamp.mom1), CYAN);
  const { sources } = tables;
  /** @type {(at: number, axis: number) => boolean} */
  const isShown = (at, axis) => at >= stamp.start[axis] && at < stamp.start[axis] + stamp.shape[axis];
  const neighbours = sources.voxels
    .keys()
    .filter((other) => sources.voxel(other).every(isShown) && (sources !== table || other !== row));
  for (const other of neighbours.take(MOST_NEIGHBOURS)) {
    const [, y, x] = sources.voxel(other);
    plot.text(`id ${sources.numbers("id")[other]}`, plot.x(x), plot.y(y), { colour: CYAN, bold: true });
  }
  return finishMap(plot, stamp, table.voxel(row), seeds);
}

/** The step in x and y along the slice. @param {number} angle -1 where a source is too faint for one */
const sliceStep = (angle) => [
  -Math.sin((Math.max(angle, 0) * Math.PI) / 180),
  Math.cos((Math.max(angle, 0) * Math.PI) / 180),
];

/** @type {Draw} */
export function drawMoment1(canvas, stamp, { table, row }, seeds) {
  const { values, trust } = velocities(stamp);
  const [low, high] = range(values.filter((_, n) => trust[n] > 0.7));
  /** @type {Bar} */
  const bar = { colours: RAINBOW, ends: [low, high], label: spectralLabel };
  const plot = new Plot(canvas, { ...frameOf(stamp), title: "Moment 1, and the slice", bar, ground: NIGHT });
  const image = bitmap(values, stamp.mom1.width, (value, n) => [
    ...RAINBOW((value - low) / (high - low)),
    255 * trust[n],
  ]);
  plot.image(image, ...extentOf(stamp));
  const [[, y, x], [dx, dy]] = [table.voxel(row), sliceStep(table.data.angles[row])];
  plot.line(
    [-0.5, 0.5].map((n) => n * stamp.steps[3]).map((at) => [plot.x(x + at * dx), plot.y(y + at * dy)]),
    "#ffffff70",
  );
  return finishMap(plot, stamp, table.voxel(row), seeds);
}

/** @type {Draw} */
export function drawBackdrop(canvas, stamp, { table, row }, seeds) {
  const frame = frameOf(stamp);
  const plot = new Plot(canvas, { ...frame, title: "Image, and moment 0 at 2, 4, 8… σ" });
  if (stamp.image?.values.some(Number.isFinite))
    plot.image(bitmap(stamp.image.values, stamp.image.width, GREYS), frame.x, frame.y);
  else plot.text("beyond the image", plot.left + plot.width / 2, plot.top + 10);
  const sign = table.isNegative(row) ? -1 : 1;
  const peak = range(stamp.mom0.values.map((value) => sign * value))[1];
  for (let level = stamp.mom0.soft / 1.5; level < peak; level *= 2)
    trace(plot, stamp, contour(stamp.mom0, sign * level), "#ff5a1f");
  return finishMap(plot, stamp, table.voxel(row), seeds, "#0b4f9e");
}

/** @type {Draw} */
export function drawSlice(canvas, stamp, { table, row }, seeds) {
  const [[, y, x], angle, [step, , depth, length]] = [table.voxel(row), table.data.angles[row], stamp.steps];
  const [[dx, dy], sky, bar] = [sliceStep(angle), steps(x, y), glow(stamp.pv, run.units.voxel, table.isNegative(row))];
  const [east, north] = sky.arcsec ? sky.toSky(dx, dy) : [-dx, dy];
  const degrees = Math.round((Math.atan2(east, north) * 180) / Math.PI + 360) % 360;
  const [scale, name] = !sky.arcsec
    ? [1, "pixels"]
    : sky.arcsec * length > 600
      ? [sky.arcsec / 60, "arcmin"]
      : [sky.arcsec, "arcsec"];
  const [first, last] = endsOf(stamp, 0);
  const why = table.name === "absorption" ? "" : ": too faint for an angle";
  const plot = new Plot(canvas, {
    title: angle < 0 ? `Slice along y${why}` : `Slice at position angle ${degrees}°`,
    ...{ xlabel: labelled("offset", name), ylabel: spectralLabel, bar },
    x: [(-length / 2) * scale, (length / 2) * scale],
    y: range([first, last].map(spectralAt)),
  });
  const left = (-(length - 1 + step) / 2) * scale;
  const image = bitmap(stamp.pv.values, stamp.pv.width, bar.colour);
  plot.image(
    image,
    [left, left + stamp.pv.width * step * scale],
    [spectralAt(first), spectralAt(first + stamp.pv.height * depth)],
  );
  for (const [z, j, i] of seeds) {
    plot.cross(plot.x(((i - x) * dx + (j - y) * dy) * scale), plot.y(spectralAt(z)), [0, 7], "#22dd55");
  }
  return (click) => {
    const [offset, value] = plot.at(click);
    return [channelAt(value), y + (offset / scale) * dy, x + (offset / scale) * dx];
  };
}

/** The mean of each value and `reach` neighbours on either side. @param {number[]} values @param {number} reach */
function smoothed(values, reach) {
  return values.map((_, n) => {
    const near = values.slice(Math.max(n - reach, 0), n + reach + 1);
    return near.reduce((a, b) => a + b) / near.length;
  });
}

/** @type {Draw} */
export function drawSpectrum(canvas, { spectra: { values, width }, start }, { table, row }) {
  const [masked, whole] = [[...values.subarray(0, width)], [...values.subarray(width)]];
  const reach = Math.floor(width / SMOOTHING_CHANNELS);
  const plot = drawCurves(canvas, {
    ...{ title: "Spectrum", xlabel: spectralLabel, ylabel: table.data.density },
    x: run.spectral.values.slice(start[0], start[0] + width),
    lines: {
      outline: [run.kinds.positive, whole],
      mask: [run.kinds.accepted, masked],
      ...(reach ? { smoothed: ["#e07b00", smoothed(whole, reach)] } : {}),
    },
  });
  const [, y, x] = table.voxel(row);
  return (click) => [channelAt(plot.at(click)[0]), y, x];
}

/** @type {Draw} */
export function drawChannels(canvas, { channels, edges }, { table, row }) {
  const [sheet, bar, count] = [
    new Sheet(canvas),
    glow(channels, run.units.voxel, table.isNegative(row)),
    edges.length - 1,
  ];
  const { width, height, values } = channels;
  const scale = Math.min(((sheet.size[0] - 64) / count - 2) / width, (sheet.size[1] - 34) / height);
  const centres = edges.slice(1).map((edge, n) => spectralAt((edges[n] + edge - 1) / 2));
  const digits = Math.min(Math.max(Math.ceil(-Math.log10(Math.abs(centres[1] - centres[0]) || 1)), 0), 6);
  sheet.text(`Channel maps, by ${spectralLabel}`, 2, 9, { align: "left", colour: INK, bold: true });
  for (const [place, n] of [...centres.keys()].sort((a, b) => centres[a] - centres[b]).entries()) {
    const left = place * (scale * width + 2);
    const image = bitmap(values.subarray(n * width * height, (n + 1) * width * height), width, bar.colour);
    sheet.paste(image, [left, 19, scale * width, scale * height]);
    sheet.text(centres[n].toFixed(digits), left + (scale * width) / 2, 28 + scale * height);
  }
  sheet.colourBar(bar, count * (scale * width + 2) + 3, 19, scale * height);
  return undefined;
}
