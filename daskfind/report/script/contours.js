// Lines through an image, as pairs of points. They count in its pixels, from the corner of the first.

/** Around the pixels that are not blank. @param {Picture} picture */
export function outline({ values, width, height }) {
  /** @type {(i: number, j: number) => boolean} */
  const inside = (i, j) => i >= 0 && i < width && Number.isFinite(values[j * width + i]);
  const segments = [];
  for (let j = 0; j <= height; j++) {
    for (let i = 0; i <= width; i++) {
      if (inside(i, j) !== inside(i - 1, j)) segments.push([j, j + 1].map((y) => [i, y]));
      if (inside(i, j) !== inside(i, j - 1)) segments.push([i, i + 1].map((x) => [x, j]));
    }
  }
  return segments;
}

/** Where the image passes a level, by marching squares. @param {Picture} picture @param {number} level */
export function contour({ values, width, height }, level) {
  const segments = [];
  for (let j = 0; j < height - 1; j++) {
    for (let i = 0; i < width - 1; i++) {
      const corners = [0, 1, 2, 3].map((n) => [i + (((n + 1) >> 1) & 1), j + (n >> 1)]);
      const heights = corners.map(([x, y]) => values[y * width + x] - level);
      const crossings = corners.flatMap((from, n) => {
        const [to, a, b] = [corners[(n + 1) % 4], heights[n], heights[(n + 1) % 4]];
        return a < 0 === b < 0 ? [] : [from.map((at, axis) => at + 0.5 + ((to[axis] - at) * a) / (a - b))];
      });
      if (heights.some(Number.isNaN)) continue;
      for (let n = 0; n < crossings.length; n += 2) segments.push(crossings.slice(n, n + 2));
    }
  }
  return segments;
}
