// The tab on the run as a whole: notes, field, reliability, noise and settings.

import { drawCurves, drawPlane } from "#charts";
import { bitmap, INK, VIRIDIS } from "#colours";
import { byId, canvasById, element } from "#dom";
import { on } from "#events";
import { drawBand, drawField, fieldFrame } from "#field";
import { counted, grouped, labelled } from "#format";
import { Plot } from "#plot";
import { run } from "#run";
import { state, views } from "#view";

const THRESHOLDS = [0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99];

function showFacts() {
  const detections = `${grouped(run.counts.positive)} positive and ${counted(run.counts.negative, "negative detection")}`;
  const facts = [run.object, `${run.shape.join(" × ")} voxels`, detections, `daskfind ${run.version}`];
  byId("subtitle").textContent = facts.filter(Boolean).join(" · ");
  const notes = run.notes.length ? run.notes : ["No flaw was removed from the cube."];
  byId("notes").append(...[...notes, ...run.warnings].map((note) => element("li", note)));

  /** @type {(name: string, value: string, className?: string) => HTMLElement} */
  const fact = (name, value, className = "") =>
    element("div", [element("dt", name), element("dd", value)], { className });
  /** @type {Record<string, HTMLElement[]>} */
  const sections = { cube: Object.entries(run.facts).map(([name, value]) => fact(name, value)) };
  for (const [name, value] of Object.entries(run.settings)) {
    const [section, key] = name.split(".");
    sections[section] ??= [];
    sections[section].push(fact(key, [value].flat(2).join(", ") || "–", run.changed.includes(name) ? "changed" : ""));
  }
  byId("settings").append(
    ...Object.entries(sections).map(([name, facts]) => element("dl", [element("h3", name), ...facts])),
  );
}

/** A few thresholds, with what each keeps and costs. @param {Curves} chart */
function showThresholds({ x, lines, mark }) {
  const [kept, spurious] = Object.values(lines).map(([, values]) => values.map(Number));
  const now = x.findIndex((value) => Math.abs(value - Number(mark)) < 1e-8);
  const rows = [...x.keys()].filter((n) => n === now || THRESHOLDS.includes(x[n]));
  const table = rows.map((n) => {
    const change = n === now ? "this run" : (kept[n] - kept[now]).toLocaleString("en", { signDisplay: "exceptZero" });
    const cells = [String(+x[n].toFixed(3)), grouped(kept[n]), change, spurious[n].toFixed(1)];
    return element(
      "tr",
      cells.map((cell) => element("td", cell)),
      { className: n === now ? "current" : "" },
    );
  });
  const head = element(
    "tr",
    ["select.reliability", "sources", "change", "expected false"].map((name) => element("th", name)),
  );
  byId("threshold-table").replaceChildren(element("table", [head, ...table]));
  const plot = drawCurves(canvasById("threshold-chart"), /** @type {Curves} */ (run.thresholds));
  plot.disc(plot.x(x[now]), plot.y(kept[now]), 4, INK);
  plot.text(`this run: ${grouped(kept[now])}`, plot.x(x[now]) - 8, plot.y(kept[now]) + 14, {
    align: "right",
    colour: INK,
    bold: true,
  });
}

function drawNoise() {
  const { spectrum, sky, unit, shades } = run.noise;
  drawCurves(canvasById("noise-band"), spectrum);
  const frame = {
    ...fieldFrame(),
    title: "On the sky",
    bar: { colours: VIRIDIS, ends: shades, label: labelled("rms", unit) },
  };
  const values = sky.flat().map((value) => value ?? NaN);
  const image = bitmap(values, sky[0].length, (value) => VIRIDIS((value - shades[0]) / (shades[1] - shades[0])));
  new Plot(canvasById("noise-sky"), frame).image(image, frame.x, frame.y);
}

export function startOverview() {
  showFacts();
  byId("threshold-card").hidden = !run.thresholds;
  const canvases = run.reliability.map(() => element("canvas"));
  byId("reliability").append(...canvases);
  on(["tab", "rows", "size"], () => {
    if (state.tab !== "overview") return;
    drawField(canvasById("large-field"), views.sources, { large: true });
    drawBand(canvasById("large-band"), views.sources);
    drawCurves(canvasById("detections"), run.detections);
    if (run.thresholds) showThresholds(run.thresholds);
    for (const [n, chart] of run.reliability.entries()) {
      if ("cells" in chart) drawPlane(canvases[n], chart, run.kinds);
      else drawCurves(canvases[n], chart);
    }
    drawNoise();
  });
}
