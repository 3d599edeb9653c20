// The charts of plots/contents.py.

import { MUTED } from "#colours";
import { Plot, range } from "#plot";

/** @param {HTMLCanvasElement} canvas @param {Curves} chart */
export function drawCurves(canvas, chart) {
  const scaled = (/** @type {number} */ value) => (chart.log ? Math.log10(Math.max(value, 0.1)) : value);
  const lines = Object.entries(chart.lines).map(([name, [colour, values]]) => ({
    ...{ name, colour },
    values: values.map((value) => (value === null ? null : scaled(value))),
  }));
  const [low, high] = range([0, ...lines.flatMap(({ values }) => values)]);
  const [below, above] = [(high - low) / 15, (high - low) / (lines.length > 1 ? 5 : 15)];
  /** @type {Pair} */
  const y = chart.log ? [-0.3, Math.max(high, 1) + 0.3] : [low - below, high + above];
  /** @returns {Tick[]} */
  const decades = () => Array.from({ length: y[1] + 1 }, (_, n) => [n, n < 5 ? String(10 ** n) : `1e${n}`]);
  const plot = new Plot(canvas, { ...chart, x: range(chart.x), y, yticks: chart.log ? decades : undefined });

  const { x, mark } = chart;
  if (!chart.log)
    plot.line(
      [0, plot.size[0]].map((across) => [across, plot.y(0)]),
      "#dde3ea",
    );
  if (typeof mark === "number")
    plot.line(
      [0, plot.size[1]].map((down) => [plot.x(mark), down]),
      MUTED,
    );
  for (const { colour, values } of lines) {
    const corners = values.flatMap((value, n) =>
      [-1, 1].map((side) => (value === null ? null : [plot.x((x[n] + (x[n + side] ?? x[n])) / 2), plot.y(value)])),
    );
    plot.line(corners, colour, 1.4);
  }
  if (lines.length > 1) plot.legend(lines.map(({ name, colour }) => [name, colour]));
  return plot;
}

/** @param {HTMLCanvasElement} canvas @param {Plane} plane @param {Record<string, string>} kinds */
export function drawPlane(canvas, plane, kinds) {
  const { rows, cells, size, limits } = plane;
  const entries = Object.entries(kinds);
  /** @param {number} count @returns {Tick[]} */
  const bands = (count) =>
    rows.flatMap((name, n) => (n % Math.ceil(rows.length / count / 2.5) ? [] : [[n + 0.5, name]]));
  const plot = new Plot(canvas, { ...plane, x: limits[0], y: limits[1], yticks: rows.length ? bands : undefined });
  const radius = cells.flat().length > 3000 ? 1.1 : 2;
  for (const kind of [1, 0, 2]) {
    for (const cell of cells[kind]) {
      const [across, up] = [cell % size, Math.floor(cell / size)].map((n) => (n + 0.5) / size);
      const [x, y] = [plot.left + across * plot.width, plot.top + (1 - up) * plot.height];
      plot.disc(x, y, radius + (kind === 2 ? 0.5 : 0), entries[kind][1]);
    }
  }
  if (!rows.length) plot.legend(entries, { lower: true });
}
