"""Stages that measure a statistic per channel or in local windows."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from daskfind.config.prepare import Scale, Windows
from daskfind.core.errors import DaskfindError
from daskfind.core.stored import Arrays
from daskfind.core.window import Grid, Triple, Window, triple
from daskfind.execution.workspace import Workspace
from daskfind.prepare.noise.field import Field
from daskfind.prepare.noise.lattice import Blocks, Lattice, Nodes
from daskfind.prepare.noise.statistics import measure, measure_rows

Layers = Callable[[Window], Iterable[np.ndarray]]
"""Yields one float32 array of the window's shape per layer. Each is valid only until the next."""

TASK_VOXELS = 2**24
TILE = 1024
"""Planes of more than this number of pixels squared are measured in tiles."""
MAX_WINDOW_VOXELS = 2**26
MIN_VOXELS = 10
"""A window with fewer valid voxels is blank."""


def declare_field(work: Workspace, name: str, layers: Layers, shape: Triple, settings: Scale) -> Field:
    """The noise of each layer: in local windows if `settings.mode` is local, else per channel."""
    how = settings.statistic, settings.flux_range
    if settings.mode == "local":
        return declare_local(work, name, layers, shape, settings, *how)
    return declare_spectral(work, name, layers, shape, *how)


def declare_spectral(
    work: Workspace,
    name: str,
    layers: Layers,
    shape: Triple,
    statistic: str,
    flux_range: str,
) -> Field:
    """The noise per channel. Each task also stores the "counts" of voxels behind its "spectrum"."""
    _, ny, nx = shape
    tile = (ny, nx) if ny * nx <= TILE**2 else tuple(-(-n // math.ceil(n / TILE)) for n in (ny, nx))
    voxels = np.clip(256 * math.prod(tile), TASK_VOXELS // 4, TASK_VOXELS)  # smaller tasks keep more threads busy
    grid = Grid(shape, triple((voxels // math.prod(tile), *tile)))
    task = partial(_measure_channels, layers, grid, statistic, flux_range)
    return Field(spectrum=work.declare(name, task, grid.counts[0]))


def _measure_channels(layers: Layers, grid: Grid, statistic: str, flux_range: str, index: int) -> Arrays:
    tiles = len(grid) // grid.counts[0]
    measured = [
        [_measure_planes(layer, statistic, flux_range) for layer in layers(grid[tile])]
        for tile in range(index * tiles, (index + 1) * tiles)
    ]
    noise, counts = np.transpose(measured, (2, 0, 3, 1))  # each (tiles, channels, layers)
    counts = np.where(noise > 0, counts, 0)
    with np.errstate(all="ignore"):  # the median of a mixture is close to the harmonic mean of its parts' medians
        spectrum = counts.sum(0) / np.nansum(counts / noise, 0)
    return {"spectrum": spectrum.astype(np.float32), "counts": counts.sum(0)}


def _measure_planes(data: np.ndarray, statistic: str, flux_range: str) -> np.ndarray:
    step = max(2**17 // data[0].size, 1)  # as many planes as stay in the cache
    return np.hstack([measure_rows(data[z : z + step], statistic, flux_range) for z in range(0, len(data), step)])


def declare_local(
    work: Workspace,
    name: str,
    layers: Layers,
    shape: Triple,
    windows: Windows,
    statistic: str,
    flux_range: str = "full",
) -> Field:
    """A noise statistic, or the mean or median, in windows on a grid that is centred on the cube."""
    widths = triple(width | 1 for width in (windows.window_z, windows.window_xy, windows.window_xy))
    if math.prod(map(min, widths, shape, strict=False)) > MAX_WINDOW_VOXELS:
        raise DaskfindError(f"{name}: a window of {widths} holds more than {MAX_WINDOW_VOXELS:,} voxels")
    steps = (windows.grid_z, windows.grid_xy, windows.grid_xy)
    axes = tuple(Nodes.centred(n, (s or w // 2) | 1) for n, s, w in zip(shape, steps, widths, strict=True))
    grid = Grid(triple(axis.count for axis in axes), _nodes_per_task(axes, widths))
    task = partial(_measure_windows, layers, grid, axes, widths, statistic, flux_range)
    stored = work.declare(name, task, len(grid))
    return Field(lattice=Lattice(axes, Blocks(grid, stored), windows.interpolate))


def _nodes_per_task(axes: tuple[Nodes, ...], widths: Triple) -> Triple:
    """A block of nodes whose windows fit in one task, and is about as deep as wide, since neighbours overlap."""
    block = [1, 1, 1]
    while growing := [i for i in range(3) if block[i] < axes[i].count]:
        spans = [min((n - 1) * axis.step + w, axis.size) for n, axis, w in zip(block, axes, widths, strict=True)]
        i = min(growing, key=spans.__getitem__)
        if math.prod(spans) * (1 + axes[i].step / spans[i]) > TASK_VOXELS:
            break
        block[i] += 1
    return triple(-(-axis.count // math.ceil(axis.count / n)) for n, axis in zip(block, axes, strict=True))


def _measure_windows(
    layers: Layers, grid: Grid, axes: tuple[Nodes, ...], widths: Triple, statistic: str, flux_range: str, index: int
) -> Arrays:
    spans = [np.array(a.spans(w))[:, cut] for a, w, cut in zip(axes, widths, grid[index].slices, strict=True)]
    window = Window(triple(span[0, 0] for span in spans), triple(span[1, -1] for span in spans))
    spans = [span - span[0, 0] for span in spans]
    return {"values": np.array([local_values(layer, spans, statistic, flux_range) for layer in layers(window)])}


def local_values(data: np.ndarray, spans: list[np.ndarray], statistic: str, flux_range: str) -> np.ndarray:
    """The statistic in each window of an array. `spans` holds the windows' starts and stops along each axis."""
    along_z, along_y, along_x = spans
    values = np.empty([span.shape[1] for span in spans], np.float32)
    for k, (z0, z1) in enumerate(along_z.T):
        for i, (x0, x1) in enumerate(along_x.T):
            # With y outermost, each window of this column is one segment of the same copy.
            column = np.ascontiguousarray(data[z0:z1, :, x0:x1].transpose(1, 0, 2))
            starts, stops = np.ascontiguousarray(along_y * column[0].size)
            value, count = measure(column, starts, stops, statistic, flux_range)
            for j in np.flatnonzero(count < MIN_VOXELS):
                if np.isfinite(column.reshape(-1)[starts[j] : stops[j]]).sum() < MIN_VOXELS:
                    value[j] = np.nan
            values[k, :, i] = value
    return values if statistic in ("mean", "median") else np.where(values > 0, values, np.nan)
