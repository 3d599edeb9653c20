"""The noise as a spectrum times a sky map that changes slowly along the band, fitted without settings.

Both come from the median of negative voxels, which emission hardly touches. Noise in a noise model costs depth, so
each is then smoothed, down to a constant, as far as its own errors allow.
"""

import math
from functools import partial

import numpy as np

from daskfind.core.scratch import scratch
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid, Window
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare.noise.field import Field
from daskfind.prepare.noise.fit import declare_spectral
from daskfind.prepare.noise.lattice import Blocks, Lattice, Nodes
from daskfind.prepare.noise.shrink import shrink, shrink_with_spikes
from daskfind.prepare.noise.statistics import estimate, measure_rows

GROUPS, GROUP_CHANNELS, SKY_VOXELS = 16, (16, 64), 2**28
"""The sky is measured in this many runs of channels over the band, each as long as it takes to reach these voxels."""
CHANNEL_PIXELS, STRIPE_ROWS = 2**18, 32
"""A larger plane's noise is measured from about this many of its pixels, in stripes."""
GROUPS_PER_NODE = 4
MAX_CELLS = 256
"""Along either side of the sky map."""
TILE_VOXELS = 2**22
MIN_NEGATIVES = 8


def declare_auto_field(work: Workspace, cube: Cube) -> Field:
    nz, ny, nx = cube.shape
    beam = cube.axes.beam_pixels
    stride = 2 if beam >= 2.5 and ny * nx >= 128**2 else 1  # within a beam, neighbours add little
    cell = 2 * math.ceil(max(8, 2 * beam, max(ny, nx) / MAX_CELLS) / 2)
    layers = partial(_sampled, cube, stride)
    raw = declare_spectral(work, "scale-channels", layers, cube.shape, "mad", "negative")

    groups = min(max(nz // 4, 1), GROUPS)
    depth = min(nz // groups, int(np.clip(SKY_VOXELS // (groups * ny * nx), *GROUP_CHANNELS)))
    starts = [(2 * i + 1) * nz // (2 * groups) - depth // 2 for i in range(groups)]
    task = partial(_measure_cells, cube, raw, starts, depth, cell, stride)
    cells = work.declare("scale-cells", task, groups)

    count = max(groups // GROUPS_PER_NODE, 1)
    model = work.declare("scale", partial(_settle, raw, cells, count), 1)
    # One more node on every side carries the gradient on to the cube's faces.
    axes = (
        Nodes(nz, -(nz / count + 1) / 2, nz / count, count + 2),
        *(Nodes(n, -(cell + stride) / 2, cell, -(-n // cell) + 2) for n in (ny, nx)),
    )
    shape = axes[0].count, axes[1].count, axes[2].count
    return Field(model, Lattice(axes, Blocks(Grid(shape, shape), model), interpolate=True))


def _sampled(cube: Cube, stride: int, window: Window) -> list[np.ndarray]:
    nz, _, nx = window.shape
    if (skip := cube.shape[1] * cube.shape[2] // CHANNEL_PIXELS) < 2:
        return [_thinned(cube, stride, window)]
    stripes, skip = list(Grid(window.shape, (nz, STRIPE_ROWS, nx))), min(skip, 8)
    chosen = stripes[min(skip, len(stripes)) // 2 :: skip]
    return [np.hstack([_thinned(cube, stride, stripe.shifted(window.start)).copy() for stripe in chosen])]


def _thinned(cube: Cube, stride: int, window: Window) -> np.ndarray:
    """Every `stride`-th row and column, read in slabs that stay in the cache."""
    nz, ny, nx = window.shape
    thinned = scratch("thinned", (nz, -(-ny // stride), -(-nx // stride)))
    for slab in window.slabs(2**19):
        thinned[slab.within(window)[0]] = cube.read(slab, scratch("slab", slab.shape))[:, ::stride, ::stride]
    return thinned


def _measure_cells(cube: Cube, raw: Field, starts: list[int], depth: int, cell: int, stride: int, index: int) -> Arrays:
    """The noise of each cell of the sky in one group of channels, relative to those channels' own."""
    _, ny, nx = cube.shape
    rows, side = cell * max(TILE_VOXELS // (depth * cell * nx), 1), cell // stride
    parts = []
    for band in Grid((depth, ny, nx), (depth, rows, nx)):
        window = band.shifted((starts[index], 0, 0))
        high, wide = (-(-n // cell) for n in window.shape[1:])
        data = np.full((high * side, wide * side, depth), np.nan, np.float32)
        thinned = _thinned(cube, stride, window)
        thinned /= raw.evaluate(window)
        data[: thinned.shape[1], : thinned.shape[2]] = thinned.transpose(1, 2, 0)
        cells = data.reshape(high, side, wide, -1).swapaxes(1, 2).reshape(high * wide, -1)
        valid = (np.abs(cells) > 0).sum(1, dtype=np.int32)
        parts.append(np.vstack([measure_rows(cells, "mad", "negative"), valid]).reshape(3, high, wide))
    return {"cells": np.concatenate(parts, axis=1)[None].astype(np.float32)}


def _settle(raw: Field, cells: Stored, count: int, _: int) -> Arrays:
    noise, negatives, valid = cells.gather("cells").astype(float).swapaxes(0, 1)
    usable = (negatives >= MIN_NEGATIVES) & (negatives > 0.3 * valid) & (noise > 0)
    variance = _variance(noise, negatives, usable)
    # Emission shows as a lack of negative voxels, and those that remain are too close to zero.
    usable &= valid / 2 - negatives < np.maximum(0.05 * valid, np.sqrt(variance * valid))
    # A partly blank cell is measured off its centre, which matters at a steep edge.
    weights = np.where(usable, negatives, 0) * (valid / max(valid.max(), 1)) ** 3 / variance
    sky = _sky_maps(np.log(np.where(usable, noise, 1)), weights, count)

    spectrum, counts = raw.by_channel()[:, 0], raw.by_channel("counts")[:, 0]
    measured = counts >= MIN_NEGATIVES
    if not measured.any():  # a model cube, or a moment of one: nothing tells of its noise
        return {"spectrum": np.ones((len(spectrum), 1), np.float32), "values": np.ones((1, *sky.shape), np.float32)}
    logs = shrink_with_spikes(np.log(np.where(measured, spectrum, 1), dtype=float), measured * counts / variance)
    return {"spectrum": np.exp(logs, dtype=np.float32)[:, None], "values": np.exp(sky, dtype=np.float32)[None]}


def _variance(noise: np.ndarray, negatives: np.ndarray, usable: np.ndarray) -> float:
    """The variance of a log noise times the voxels behind it, from successive groups. It grows with the beam."""
    with np.errstate(all="ignore"):
        changes = np.diff(np.log(noise), axis=0) / np.sqrt(1 / negatives[1:] + 1 / negatives[:-1])
    changes = changes[usable[1:] & usable[:-1]]
    independent = 1.36  # for the median of independent voxels
    return max(estimate(changes, "mad", "full") ** 2, independent) if len(changes) >= 20 else 10 * independent


def _sky_maps(logs: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Log noise at `count` places along the band, and a node beyond each face, from that of each group of channels."""

    def combined(logs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return shrink((logs * weights).sum(0) / np.maximum(weights.sum(0), 1e-30), weights.sum(0))

    mean = combined(logs, weights)
    parts = zip(np.array_split(logs - mean, count), np.array_split(weights, count), strict=True)
    return np.pad([mean + combined(*part) for part in parts], 1, "reflect", reflect_type="odd")
