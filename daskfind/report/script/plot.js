// Axes on a canvas, and what is drawn in them.

import { bitmap, INK, MUTED, RULE } from "#colours";

const FONT = "11.5px system-ui, Helvetica, Arial, sans-serif";
/** @typedef {number[] | null} Point In the canvas's pixels. A null is a gap in a line. */

/** The least and the greatest value, which are never equal. @param {Iterable<number | null>} values @returns {Pair} */
export function range(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value !== null && value < low) low = value;
    if (value !== null && value > high) high = value;
  }
  const pad = low < high ? 0 : Math.abs(low) / 20 || 0.5;
  return low <= high ? [low - pad, high + pad] : [0, 1];
}

/** A step of 1, 2 or 5 times a power of ten. @param {number} rough */
export function roundStep(rough) {
  const decade = 10 ** Math.floor(Math.log10(rough));
  return decade * ([1, 2, 5].find((factor) => factor * decade >= rough * 0.8) ?? 10);
}

/** About `count` round values between two ends. @param {Pair} ends @param {number} count @returns {Tick[]} */
export function ticks(ends, count) {
  const [low, high] = range(ends);
  const step = roundStep((high - low) / count);
  const first = Math.ceil(low / step);
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
  if (values.length < 2 && count < 5) return ticks(ends, 1.5 * count); // one tick alone would give no scale
  return values.map((value) => [value, String(+value.toPrecision(10)).replace("-", "−")]);
}

/** A canvas, cleared and sized for the screen, to draw on in the page's pixels. */
export class Sheet {
  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    const { clientWidth, clientHeight } = canvas;
    const zoom = Math.max(devicePixelRatio, 1);
    Object.assign(canvas, { width: clientWidth * zoom, height: clientHeight * zoom });
    this.size = [clientWidth, clientHeight];
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.pen.scale(zoom, zoom);
    this.pen.font = FONT;
  }

  /** @param {string} text @param {number} x @param {number} y */
  text(text, x, y, { align = "center", colour = MUTED, bold = false, upright = false } = {}) {
    const font = bold ? `bold ${FONT}` : FONT;
    this.pen.save();
    Object.assign(this.pen, { font, textAlign: align, textBaseline: "middle", fillStyle: colour });
    this.pen.translate(x, y);
    this.pen.rotate(upright ? -Math.PI / 2 : 0);
    this.pen.fillText(text, 0, 0);
    this.pen.restore();
  }

  /** @param {string[]} texts */
  widest(texts) {
    return Math.max(0, ...texts.map((text) => this.pen.measureText(text).width));
  }

  /** @param {Point[]} points @param {string} colour */
  line(points, colour, width = 1) {
    const pen = Object.assign(this.pen, { strokeStyle: colour, lineWidth: width });
    pen.beginPath();
    for (const [n, point] of points.entries()) {
      if (point && points[n - 1]) pen.lineTo(point[0], point[1]);
      else if (point) pen.moveTo(point[0], point[1]);
    }
    pen.stroke();
  }

  /** @param {number} x @param {number} y @param {number} radius @param {string} colour */
  disc(x, y, radius, colour) {
    this.pen.fillStyle = colour;
    if (radius < 1.2) return this.pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
    this.pen.beginPath();
    this.pen.arc(x, y, radius, 0, 2 * Math.PI);
    this.pen.fill();
  }

  /** Four strokes around a point. @param {number} x @param {number} y @param {Pair} radii @param {string} colour */
  cross(x, y, radii, colour) {
    const arms = [0, 1, 2, 3].map((n) => [Math.cos((n * Math.PI) / 2), Math.sin((n * Math.PI) / 2)]);
    this.line(
      arms.flatMap(([i, j]) => [...radii.map((r) => [x + r * i, y + r * j]), null]),
      colour,
      1.5,
    );
  }

  /** With its first row at the bottom. @param {OffscreenCanvas} image @param {number[]} box left, top, width, height */
  paste(image, [left, top, width, height]) {
    this.pen.save();
    this.pen.imageSmoothingEnabled = Math.abs(width) < 2 * image.width;
    this.pen.translate(left, top + height);
    this.pen.scale(width / image.width, -height / image.height);
    this.pen.drawImage(image, 0, 0);
    this.pen.restore();
  }

  /** @param {Bar} bar @param {number} left @param {number} top @param {number} height */
  colourBar({ colours, ends, label, share }, left, top, height) {
    const shares = Array.from({ length: 64 }, (_, n) => n / 63);
    this.paste(bitmap(shares, 1, colours), [left, top, 8, height]);
    const marks = ticks(ends, Math.max(height / 40, 2.5));
    let last = Infinity;
    for (const [value, text] of marks) {
      const y = top + height * (1 - (share?.(value) ?? (value - ends[0]) / (ends[1] - ends[0])));
      if (last - y < 13) continue;
      this.text(text, left + 11, y, { align: "left" });
      last = y;
    }
    const beside = Math.min(this.widest(marks.map(([, text]) => text)) + 20, 55);
    this.text(label, left + beside, top + height / 2, { upright: true });
  }
}

/** Axes that fill a canvas. Whatever is drawn afterwards stays inside them. */
export class Plot extends Sheet {
  /** @param {HTMLCanvasElement} canvas @param {Frame} frame */
  constructor(canvas, frame) {
    super(canvas);
    const { x, y, square, bar } = frame;
    const yticks = frame.yticks ?? ((count) => ticks(y, count));
    this.frame = frame;
    this.top = frame.title ? 20 : 6;
    this.height = Math.max(this.size[1] - this.top - 32, 1);
    const flat = square ? [] : yticks(Math.max(this.height / 40, 2));
    this.left = square ? 32 : this.widest(flat.map(([, text]) => text)) + 25;
    this.width = Math.max(this.size[0] - this.left - (bar ? 68 : 12), 1);
    if (square) {
      const scale = Math.min(this.width / (x[1] - x[0]), this.height / (y[1] - y[0]));
      this.left += (this.width - scale * (x[1] - x[0])) / 2;
      [this.width, this.height] = [scale * (x[1] - x[0]), scale * (y[1] - y[0])];
    }
    this.#label(square ? yticks(Math.max(this.height / 75, 1.5)) : flat);
    if (bar) this.colourBar(bar, this.left + this.width + 5, this.top, this.height);
    const pen = Object.assign(this.pen, { fillStyle: frame.ground ?? "white", strokeStyle: RULE });
    pen.beginPath();
    pen.rect(this.left, this.top, this.width, this.height);
    pen.fill();
    pen.stroke();
    pen.clip();
  }

  /** @param {Tick[]} yticks */
  #label(yticks) {
    const { left, top, width, height, frame } = this;
    const bottom = top + height;
    const count = Math.max(width / 75, frame.square ? 1.5 : 3);
    for (const [value, text] of frame.xticks?.(count) ?? ticks(frame.x, count)) {
      this.line(
        [bottom, bottom + 4].map((y) => [this.x(value), y]),
        MUTED,
      );
      this.text(text, this.x(value), bottom + 11);
    }
    for (const [value, text] of yticks) {
      this.line(
        [left - 4, left].map((x) => [x, this.y(value)]),
        MUTED,
      );
      // An upright label near an end would leave the canvas, or run into those of the other axis.
      const half = this.widest([text]) / 2;
      const along = Math.max(Math.min(this.y(value), bottom + 4 - half), half);
      if (frame.square) this.text(text, left - 10, along, { upright: true });
      else this.text(text, left - 6, this.y(value), { align: "right" });
    }
    this.text(frame.xlabel ?? "", left + width / 2, bottom + 24);
    this.text(frame.ylabel ?? "", frame.square ? left - 24 : 8, top + height / 2, { upright: true });
    const half = this.widest([frame.title ?? ""]) * 0.57;
    this.text(frame.title ?? "", Math.max(left + width / 2, half), top - 9, { colour: INK, bold: true });
  }

  /** @param {number} value */
  x(value) {
    return this.left + (this.width * (value - this.frame.x[0])) / (this.frame.x[1] - this.frame.x[0]);
  }

  /** @param {number} value */
  y(value) {
    return this.top + (this.height * (this.frame.y[1] - value)) / (this.frame.y[1] - this.frame.y[0]);
  }

  /** The values under the pointer. @param {MouseEvent} event @returns {Pair} */
  at({ offsetX, offsetY }) {
    const { x, y } = this.frame;
    return [
      x[0] + ((x[1] - x[0]) * (offsetX - this.left)) / this.width,
      y[1] - ((y[1] - y[0]) * (offsetY - this.top)) / this.height,
    ];
  }

  /** @param {OffscreenCanvas} image @param {Pair} x @param {Pair} y */
  image(image, [x0, x1], [y0, y1]) {
    this.paste(image, [this.x(x0), this.y(y1), this.x(x1) - this.x(x0), this.y(y0) - this.y(y1)]);
  }

  /** In a line along the top of the axes, or along their bottom. @param {string[][]} entries text and colour */
  legend(entries, { lower = false } = {}) {
    const y = lower ? this.top + this.height - 9 : this.top + 9;
    let right = this.left + this.width - 5;
    for (const [text, colour] of entries.toReversed()) {
      const left = right - this.widest([text]) - 14;
      this.pen.fillStyle = "#ffffffd0";
      this.pen.fillRect(left - 5, y - 7, right - left + 9, 14);
      this.pen.fillStyle = colour;
      this.pen.fillRect(left, y - 2, 10, 4);
      this.text(text, right, y, { align: "right", colour: INK });
      right = left - 9;
    }
  }
}
