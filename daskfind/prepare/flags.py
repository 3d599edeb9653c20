"""Steps that blank boxes, channels and pixels, and the stages that choose them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid, Window, triple
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare.noise import Field, declare_spectral, estimate
from daskfind.prepare.noise.field import gathered
from daskfind.prepare.noise.statistics import measure_rows
from daskfind.prepare.positions import read_pixels
from daskfind.prepare.sky import declare_maps
from daskfind.prepare.steps import as_layer

log = logging.getLogger(__name__)

PROBED_CHANNELS = 1024


def boxes(bounds: Sequence[int]) -> list[Window]:
    """Windows from groups of six numbers: the first and the last pixel along z, y and x."""
    return [Window(triple(box[:, 0]), triple(box[:, 1] + 1)) for box in np.reshape(bounds, (-1, 3, 2))]


@dataclass(frozen=True)
class BlankBoxes:
    boxes: Sequence[Window]

    def __call__(self, data: np.ndarray, window: Window) -> None:
        for box in self.boxes:
            if (shared := box & window).size:
                data[shared.within(window)] = np.nan


@dataclass(frozen=True)
class BlankChannels:
    stored: Stored

    @property
    def channels(self) -> np.ndarray:
        return gathered(self.stored, "channels")

    def __call__(self, data: np.ndarray, window: Window) -> None:
        if len(flagged := self.channels):
            data[flagged[(flagged >= window.start[0]) & (flagged < window.stop[0])] - window.start[0]] = np.nan


@dataclass(frozen=True)
class BlankPixels:
    stored: Stored

    @property
    def flagged(self) -> np.ndarray:
        return self.stored[0]["flagged"]

    def __call__(self, data: np.ndarray, window: Window) -> None:
        y, x = np.divmod(np.flatnonzero(self.flagged[window.slices[1:]]), data.shape[2])
        data[:, y, x] = np.nan


def declare_zero_channels(work: Workspace, cube: Cube) -> BlankChannels:
    """Channels that hold zeros, and nothing else but blanks."""
    grid = Grid(cube.shape, (PROBED_CHANNELS, *cube.shape[1:]))
    task = partial(_find_zero_channels, cube, grid)
    return BlankChannels(work.declare("zero-channels", task, len(grid)))


def _find_zero_channels(cube: Cube, grid: Grid, index: int) -> Arrays:
    doubtful = np.arange(grid[index].start[0], grid[index].stop[0])
    zeros = np.zeros(cube.shape[0], bool)
    for y0, y1 in _probes(*cube.shape[1:]):
        signal = np.zeros_like(zeros)
        for run in np.split(doubtful, np.flatnonzero(np.diff(doubtful) > 1) + 1):
            for slab in Window((int(run[0]), y0, 0), (int(run[-1]) + 1, y1, cube.shape[2])).slabs(2**22):
                sizes = np.abs(cube.read(slab))
                signal[slab.slices[0]] = (sizes > 0).any((1, 2))
                zeros[slab.slices[0]] |= (sizes == 0).any((1, 2))
        if not len(doubtful := doubtful[~signal[doubtful]]):
            break
    return {"channels": doubtful[zeros[doubtful]]}


def _probes(ny: int, nx: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows: a few single ones, which settle nearly every channel, and then all."""
    yield from ((y, y + 1) for y in (ny // 2, ny // 4, 3 * ny // 4))
    step = max(2**18 // nx, 1)
    yield from ((y, min(y + step, ny)) for y in range(0, ny, step))


def declare_catalogue(work: Workspace, cube: Cube, path: Path, radius: int) -> BlankPixels:
    """Discs of `radius` pixels around the pixel of each position that lies in the field."""
    x, y = np.floor(read_pixels(path, cube.axes, setting="flag.catalogue") + 0.5).T
    _, ny, nx = cube.shape
    centres = np.column_stack([y, x])[(x >= 0) & (x < nx) & (y >= 0) & (y < ny)].astype(int)
    if not len(centres):
        log.warning("No position in %s lies in the cube, so it flags nothing.", path)
    task = partial(_draw_discs, (ny, nx), centres, radius)
    return BlankPixels(work.declare("flag-catalogue", task, 1))


def _draw_discs(shape: tuple[int, int], centres: np.ndarray, radius: int, _: int) -> Arrays:
    flagged = np.zeros(np.add(shape, 2 * radius), bool)
    squares = np.arange(-radius, radius + 1) ** 2
    disc = np.add.outer(squares, squares) <= radius**2
    for y, x in centres:
        flagged[y : y + len(disc), x : x + len(disc)] |= disc
    return {"flagged": flagged[radius : radius + shape[0], radius : radius + shape[1]]}


def declare_odd_channels(work: Workspace, cube: Cube, threshold: float) -> BlankChannels:
    layers = partial(as_layer, cube)
    noise = declare_spectral(work, "channel-noise", layers, cube.shape, "mad", "full")
    task = partial(_find_odd_channels, noise, threshold)
    return BlankChannels(work.declare("flag-channels", task, 1))


def _find_odd_channels(noise: Field, threshold: float, _: int) -> Arrays:
    return {"channels": np.flatnonzero(_outliers(noise.by_channel(), threshold))}


def declare_odd_pixels(work: Workspace, cube: Cube, threshold: float) -> BlankPixels:
    noise = declare_maps(work, "pixel-noise", cube, _noise_of_spectra, 1)
    task = partial(_find_odd_pixels, noise, threshold)
    return BlankPixels(work.declare("flag-pixels", task, 1))


def _noise_of_spectra(spectra: np.ndarray) -> np.ndarray:
    return measure_rows(spectra, "mad", upper=True)[:1]


def _find_odd_pixels(noise: Stored, threshold: float, _: int) -> Arrays:
    return {"flagged": _outliers(noise[0]["map"], threshold)}


def _outliers(values: np.ndarray, threshold: float) -> np.ndarray:
    """Where values lie more than `threshold` robust standard deviations from their median."""
    sample = values.reshape(-1)[:: values.size // 2**23 + 1]
    centre = estimate(sample, "median", "full")
    limit = threshold * estimate(sample - centre, "mad", "full")
    return (values > centre + limit) | (values < centre - limit)
