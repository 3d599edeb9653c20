// What report/page.py puts into the page, and the shapes that the modules share.

type Pair = [number, number];
type Triple = [number, number, number];
type Cell = number | string | null;
type Colours = (share: number) => number[];
type Tick = [value: number, text: string];

interface Column {
  name: string;
  unit: string;
  meaning: string;
  values: Cell[];
}

/** ICRS degrees, Hz, and pixels of the cube's file; null where they are unknown. */
type Place = Record<"ra" | "dec" | "freq" | "x" | "y" | "z", number | null>;
type Action = "" | "accept" | "reject" | "merge" | "split";

/** A row of the file of edits. */
interface Edit extends Place {
  action: Action;
  comment: string;
  group: string;
}

interface Mark extends Edit {
  /** When it was made, in ms; the cube and the search that it was made in; and its source there, as table/id. */
  time: number;
  cube: string;
  search: string;
  owner: string;
  /** Stands in the browser's storage for an edit of the run that was taken back. */
  removed?: boolean;
}

interface TableData {
  total: number;
  columns: Column[];
  /** With the pixels and the channels within which a mark fits the row. */
  places: Record<keyof Place, (number | null)[]> & Record<"pixels" | "channels", number[]>;
  /** The unit of its spectra. */
  density: string;
  angles: number[];
  packs: number[];
  slots: number[];
}

interface Curves {
  title: string;
  xlabel: string;
  ylabel: string;
  x: number[];
  lines: Record<string, [colour: string, values: (number | null)[]]>;
  log?: boolean;
  mark?: number | null;
}

interface Plane {
  title: string;
  xlabel: string;
  ylabel: string;
  limits: [Pair, Pair];
  size: number;
  cells: number[][];
  rows: string[];
}

/** Longitudes and latitudes, in degrees. */
type Mesh = [(number | null)[], (number | null)[]];

interface Run {
  name: string;
  version: string;
  object: string;
  cube: string;
  search: string;
  folder: string;
  image: string | null;
  facts: Record<string, string>;
  counts: { sources: number; false: number | null; positive: number; negative: number };
  warnings: string[];
  notes: string[];
  settings: Record<string, unknown>;
  changed: string[];
  flags: Record<string, string>;
  edits: (Edit & { id: number; fault: string })[];
  edited: number;
  shape: Triple;
  /** The searched cube's first voxel in the catalogue's pixels, and in the file's. */
  origin: Triple;
  corner: Triple;
  spectral: { name: string; unit: string; values: number[] };
  frequencies: (number | null)[];
  units: Record<"voxel" | "moment", string>;
  beam: Record<"major" | "minor" | "pa", number> | null;
  sky: { names: [string, string]; frame: string | null; nodes: number; own: Mesh; icrs: Mesh } | null;
  kinds: Record<string, string>;
  spectrum: number[];
  detections: Curves;
  noise: { spectrum: Curves; sky: (number | null)[][]; shades: Pair; unit: string };
  reliability: (Curves | Plane)[];
  thresholds: Curves | null;
  tables: Record<string, TableData>;
}

/** Planes of values, with NaN for blanks. `soft` is three times the noise. */
interface Picture {
  values: Float32Array;
  width: number;
  height: number;
  soft: number;
}

type PictureName = "mom0" | "mom1" | "channels" | "pv" | "spectra";
type Coded = [offset: number, shape: number[], gain: number, soft: number];

/** A source's pictures of the window at `start` in the searched cube. */
type Stamp<P = Picture> = Record<PictureName, P> & {
  image?: P;
  start: Triple;
  shape: Triple;
  edges: number[];
  steps: [map: number, channelMap: number, sliceDepth: number, sliceLength: number];
};

interface Frame {
  x: Pair;
  y: Pair;
  title?: string;
  xlabel?: string;
  ylabel?: string;
  /** From the number of ticks that there is room for. */
  xticks?: (count: number) => Tick[];
  yticks?: (count: number) => Tick[];
  /** Keep pixels square, and write the y axis's ticks along it. */
  square?: boolean;
  ground?: string;
  bar?: Bar;
}

/** A colour bar. `share` says where a value lies along it, if that is not in proportion. */
interface Bar {
  colours: Colours;
  ends: Pair;
  label: string;
  share?: (value: number) => number;
}
