// Colours, and images made of them.

export const [INK, MUTED, RULE, NIGHT, CYAN] = ["#1d2733", "#56657a", "#aab6c4", "#0d1b2e", "#7fe3ff"];

/** A colour map through evenly spaced stops. @param {string[]} stops @returns {Colours} */
function ramp(...stops) {
  const rgb = stops.map((hex) => [0, 2, 4].map((n) => Number.parseInt(hex.slice(n, n + 2), 16)));
  const shades = Array.from({ length: 256 }, (_, shade) => {
    const place = (shade / 256) * (rgb.length - 1);
    const n = Math.floor(place);
    return rgb[n].map((low, c) => Math.round(low + (rgb[n + 1][c] - low) * (place - n)));
  });
  return (share) => shades[Math.round(255 * Math.min(Math.max(share || 0, 0), 1))];
}

export const HEAT = ramp("000004", "3b0f70", "8c2981", "de4968", "fe9f6d", "fcfdbf");
export const VIRIDIS = ramp("440154", "3b528b", "21918c", "5ec962", "fde725");
export const RAINBOW = ramp("7a6bff", "2fb4ff", "35e6a8", "d5ef45", "ffa531", "ff5147");
export const GREYS = ramp("ffffff", "000000");

/**
 * An image of one pixel for each value. `colour` gives red, green, blue and perhaps an opacity; blanks are clear.
 * @param {ArrayLike<number>} values @param {number} width @param {(value: number, n: number) => number[]} colour
 */
export function bitmap(values, width, colour) {
  const image = new ImageData(width, values.length / width);
  for (let n = 0; n < values.length; n++) {
    if (Number.isNaN(values[n])) continue;
    image.data[4 * n + 3] = 255;
    image.data.set(colour(values[n], n), 4 * n);
  }
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}
