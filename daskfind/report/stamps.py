"""Each source's small pictures, made in one pass over its surroundings and coded in a byte a pixel."""

import json
from base64 import b64encode
from functools import partial

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.mask import Mask, bounds, silhouette
from daskfind.core.stored import Arrays
from daskfind.core.window import Window
from daskfind.execution.batches import Batches
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.measure.patch import PIECE_VOXELS

MARGIN = (12, 5, 5)
MOST_PIXELS, MOST_CHANNELS = 100, 48
"""Along a side of a map, and along a slice. Larger pictures are thinned."""


def make_stamps(work: Workspace, name: str, cube: Cube, mask: Mask, sources: np.ndarray) -> list[dict]:
    """`sources` has bounds, `x`, `y`, `kin_pa` and `id`; an id of 0 takes all that `mask` has within the bounds."""
    batches = Batches.declare(work, f"{name}-boxes", sources, "x", "y", "kin_pa")
    task = partial(_stamp_batch, cube, mask, batches)
    stored = work.declare(name, task, len(batches))
    work.compute()
    stamps = [stamp for index in range(stored.count) for stamp in json.loads(stored[index]["json"].tobytes())]
    return [stamps[place] for place in batches.places]


def _stamp_batch(cube: Cube, mask: Mask, batches: Batches, index: int) -> Arrays:
    stamps = [_stamp(cube, mask, source) for source in batches[index]]
    return {"json": np.frombuffer(json.dumps(stamps).encode(), np.uint8)}


def _stamp(cube: Cube, mask: Mask, source: np.void) -> dict:
    box = bounds(source)
    window = box.grown(MARGIN) & Window.whole(cube.shape)
    nz, ny, nx = window.shape
    step, depth = -(-max(ny, nx) // MOST_PIXELS), -(-nz // MOST_CHANNELS)
    maps, spectra = np.zeros((4, ny, nx), np.float32), np.zeros((2, nz), np.float32)
    pv = np.zeros((-(-nz // depth), max(ny, nx) | 1), np.float32)
    line = float(source["y"]), float(source["x"]), float(np.radians(source["kin_pa"]))
    channels, slabs = (box.start[0], box.stop[0]), list(window.slabs(PIECE_VOXELS))
    for slab in slabs:
        maps[1][silhouette(_own_runs(mask, source, slab & box), window) > 0] = 1
    for slab in slabs:
        runs = _own_runs(mask, source, slab & box)
        _add_slab(cube.read(slab), slab.start[0], window.start, channels, runs, line, depth, maps, spectra, pv)
    total, inside, weight, moment = maps[:, ::step, ::step]
    return {
        "start": window.start,
        "shape": window.shape,
        "mom0": _coded(total),
        # From 1 to 127 across the window's channels, and 0 outside the mask.
        "mom1": _coded(np.where(inside, 1 + moment / (weight + 1e-37) * (126 / nz), 0), 127),
        "spectra": _coded(spectra),
        "depth": depth,
        "pv": _coded(pv[:, ::step]),
    }


def _own_runs(mask: Mask, source: np.void, window: Window) -> np.ndarray:
    runs = mask.runs(window)
    return runs[runs["label"] == source["id"]] if source["id"] else runs


def _coded(values: np.ndarray, peak: float | None = None) -> tuple[int, float, str]:
    """The width, the value of 127, and signed bytes."""
    peak = peak or float(np.abs(values).max()) or 1.0
    return values.shape[1], peak, b64encode(np.rint(values / peak * 127).astype(np.int8).tobytes()).decode()


@jit
def _add_slab(
    data: np.ndarray,
    first: int,
    corner: tuple,
    channels: tuple,
    runs: np.ndarray,
    line: tuple,
    depth: int,
    maps: np.ndarray,
    spectra: np.ndarray,
    pv: np.ndarray,
) -> None:
    """Add the channels from `first` on of the window at `corner`, and their `runs`.

    `maps` are the plain sum over `channels`, the mask's outline, and its positive flux without and with the channel
    as a factor. `spectra` are in the mask and in its outline. `pv` runs through (y, x, angle) in bins of `depth`.
    """
    (nz, ny, nx), (z0, y0, x0) = data.shape, corner
    voxels, total, outline = data.reshape(nz, ny * nx), maps[0].reshape(ny * nx), maps[1].reshape(ny * nx)
    for z in range(nz):
        for p in range(ny * nx):
            voxels[z, p] = 0 if np.isnan(voxels[z, p]) else voxels[z, p]
            if outline[p]:
                spectra[1, first + z - z0] += voxels[z, p]
        if channels[0] <= first + z < channels[1]:
            for p in range(ny * nx):
                total[p] += voxels[z, p]
    for run in runs:
        z, y = run["z"], run["y"] - y0
        for x in range(run["x0"] - x0, run["x1"] - x0):
            f = data[z - first, y, x]
            spectra[0, z - z0] += f
            maps[2, y, x] += max(f, 0)
            maps[3, y, x] += max(f, 0) * (z - z0 + 0.5)
    for n in range(pv.shape[1]):
        offset = n - pv.shape[1] // 2
        j, i = line[0] - y0 + offset * np.cos(line[2]) + 0.5, line[1] - x0 - offset * np.sin(line[2]) + 0.5
        for z in range(nz if 0 <= j < ny and 0 <= i < nx else 0):
            pv[(first + z - z0) // depth, n] += data[z, int(j), int(i)]
