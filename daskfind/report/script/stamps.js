// Unpacking the pictures that report/stamps.py and report/coding.py made.

import { element } from "#dom";
import { run } from "#run";

const BLANK = -128;
const PACKS_KEPT = 48;
/** @type {Map<number, Promise<{ stamps: Stamp<Coded>[], bytes: Int8Array }>>} */
const packs = new Map();

/** A pack's text, from the page or else from the folder beside it. @param {number} number @returns {Promise<string>} */
async function textOf(number) {
  const held = document.getElementById(`pack-${number}`);
  if (held) return held.textContent;
  const script = element("script", [], { src: `${encodeURIComponent(run.folder)}/${run.search}-${number}.js` });
  try {
    await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror })));
  } catch {
    throw new Error(`These pictures are in the folder ${run.folder}, which must lie beside this page.`);
  } finally {
    script.remove();
  }
  return script.dataset.pack ?? "";
}

/** @param {number} number */
async function unpacked(number) {
  const packed = new Blob([Uint8Array.fromBase64(await textOf(number))]);
  const buffer = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const stamps = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  return { stamps, bytes: new Int8Array(buffer, 4 + length) };
}

/** @param {Int8Array} bytes @param {Coded} coded @returns {Picture} */
function decoded(bytes, [offset, shape, gain, soft]) {
  const codes = bytes.subarray(offset, offset + shape.reduce((a, b) => a * b));
  const value = (/** @type {number} */ code) => (soft ? soft * Math.sinh(code / gain) : code / gain);
  const [height, width] = shape.slice(-2);
  return { values: Float32Array.from(codes, (code) => (code === BLANK ? NaN : value(code))), width, height, soft };
}

/** A row's pictures, if it has any. @param {import("#run").Entry} entry @returns {Promise<Stamp | undefined>} */
export async function stampOf({ table, row }) {
  const number = table.data.packs[row];
  if (number < 0) return undefined;
  const pack = packs.get(number) ?? unpacked(number);
  packs.delete(number);
  packs.set(number, pack);
  for (const oldest of [...packs.keys()].slice(0, -PACKS_KEPT)) packs.delete(oldest);
  const { stamps, bytes } = await pack;
  const stamp = stamps[table.data.slots[row]];
  const [mom0, mom1, channels, pv, spectra] = [stamp.mom0, stamp.mom1, stamp.channels, stamp.pv, stamp.spectra].map(
    (coded) => decoded(bytes, coded),
  );
  return { ...stamp, mom0, mom1, channels, pv, spectra, image: stamp.image && decoded(bytes, stamp.image) };
}
