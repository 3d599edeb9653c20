"""Channels that Galactic H I fills. They are blank for the search, except where a galaxy stands out in them.

The Milky Way looks like any other cloud that fills a field, so this acts only on H I at its velocities, and only in a
band that reaches well beyond them.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
lazy from scipy import ndimage

from daskfind.core.constants import HI_HZ, LIGHT_KMS
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare.flaws.images import averaged, blanks_allowed, relative_noise, scatter, smoothed, zeroed
from daskfind.prepare.flaws.kinds import Flaw, channel_list, runs_of
from daskfind.prepare.flaws.layout import BLOCK_VOXELS, Layout, is_hi
from daskfind.prepare.flaws.mend import channel_statistics
from daskfind.prepare.flaws.sweep import SPREAD_BEAMS, Swept

GALACTIC_KMS = 300.0
"""The Galaxy's disc and its intermediate-velocity gas lie within this of zero."""
LEAST_BAND_KMS, MOST_FILLED = 600.0, 0.4
"""In a narrower band, or where more of it is filled, the Milky Way is what was observed."""
FILLED, FILLED_EDGE = 1.6, 1.15
"""A run of filled channels peaks at the first of these times the usual spread, and ends at the second."""
WINGS = 0.05
"""It is widened on either side by this share, since fainter wings still add up under wide kernels."""
PLANES, MARGIN = 48, 4
"""Galaxies are traced through a run in at most this many planes, and this many more on either side."""
SEED, LONE_SEED, EDGE = 5.0, 30.0, 2.5
"""A galaxy is what reaches the first S/N outside the filled channels, or the second within, down to the third."""


def galactic_channels(cube: Cube) -> np.ndarray:
    """Which channels of an extragalactic H I cube lie at Galactic velocities; none in any other cube."""
    axes, none = cube.axes, np.zeros(cube.shape[0], bool)
    if not is_hi(cube):
        return none
    values = axes.spectral(np.arange(cube.shape[0])).value
    if axes.spectral_name == "freq":
        kms = LIGHT_KMS * (1 - values / HI_HZ)
    elif axes.spectral_name.startswith("v_"):
        kms = values / 1e3
    else:
        return none
    return np.abs(kms) < GALACTIC_KMS if np.ptp(kms) >= LEAST_BAND_KMS else none


@dataclass(frozen=True)
class MilkyWay:
    """Each tile stores which channels are `filled`, their median `level`, and where galaxies are `kept` in them.

    `kept` is in squares of `cell` pixels, and `planes` gives each channel's plane of it.
    """

    layout: Layout
    stored: Stored
    origin: int

    @property
    def cell(self) -> int:
        return _cell(self.layout)

    def level(self, data: np.ndarray, window: Window) -> None:
        """A step that subtracts the level of the filled channels, which a single dish sees."""
        for index in self.layout.tiles.touching(window):
            if (levels := self.stored[index]["level"][window.slices[0]]).any():
                data[(self.layout.tiles[index] & window).within(window)] -= levels[:, None, None]

    def blank(self, data: np.ndarray, window: Window) -> None:
        """A step that blanks the filled channels outside galaxies."""
        for index in self.layout.tiles.touching(window):
            tile, found = self.layout.tiles[index], self.stored[index]
            for z in np.flatnonzero(found["filled"][window.slices[0]]):
                y, x = (np.arange(cut.start, cut.stop) // self.cell for cut in (tile & window).within(tile)[1:])
                kept = found["kept"][found["planes"][z + window.start[0]]][y][:, x]
                data[(tile & window).within(window)][z][~kept] = np.nan

    def touched(self, window: Window) -> Flaw:
        tiles, z = self.layout.tiles.touching(window), slice(max(window.start[0] - 1, 0), window.stop[0] + 1)
        return Flaw.MILKY_WAY if any(self.stored[index]["filled"][z].any() for index in tiles) else Flaw(0)

    @property
    def notes(self) -> list[str]:
        if not (filled := np.any([tile["filled"] for tile in self.stored], axis=0)).any():
            return []
        most = max(tile["excess"] for tile in self.stored)
        where = channel_list(filled, self.origin)
        return [
            f"The Milky Way fills {where}, at up to {most:.1f} times the noise: only bright galaxies are found there"
        ]


def declare_milky_way(work: Workspace, cube: Cube, layout: Layout, swept: Stored[Swept]) -> MilkyWay | None:
    """None if the cube cannot hold the Milky Way as a foreground."""
    if not (galactic := galactic_channels(cube)).any():
        return None
    task = partial(_fit_tile, cube, layout, swept, galactic)
    return MilkyWay(layout, work.declare("milky-way", task, len(layout.tiles)), cube.origin[0])


def _cell(layout: Layout) -> int:
    return max(round(layout.beam), 2)


@blanks_allowed
def _fit_tile(cube: Cube, layout: Layout, swept: Stored[Swept], galactic: np.ndarray, index: int) -> Arrays:
    tile, channels = layout.tiles[index], channel_statistics(swept, layout, index)
    spread = channels["spread"]
    excess = zeroed(spread / np.quantile(spread[spread > 0], 0.4)) if (spread > 0).any() else np.zeros(len(spread))
    error = 1.2 * SPREAD_BEAMS * layout.beam / math.sqrt(tile.shape[1] * tile.shape[2])  # of a median of its cells
    filled = np.zeros(len(spread), bool)
    for first, stop in runs_of(galactic & (excess > FILLED_EDGE + error)):
        if excess[first:stop].max() > FILLED + 5 * error:
            wing = math.ceil(WINGS * (stop - first))
            filled[max(first - wing, 0) : stop + wing] = True
    if filled.mean() > MOST_FILLED or np.sum(channels["negative"]) < 0.2 * np.sum(channels["valid"]):
        filled[:] = False
    found = {"filled": filled, "level": zeroed(channels["level"]) * filled, "excess": (excess * filled).max()}
    if not filled.any():
        return found
    first, last = np.flatnonzero(filled)[[0, -1]]
    depth = -(-(last + 1 - first) // PLANES)
    starts = np.arange(max(first - MARGIN * depth, 0), min(last + 1 + MARGIN * depth, len(filled)), depth)
    planes = np.concatenate([_mean_plane(cube, tile, z, depth, _cell(layout)) for z in starts])
    inside = np.logical_or.reduceat(filled[: starts[-1] + depth], starts)
    number = (np.arange(len(filled)) - starts[0]) // depth
    return found | {"kept": _galaxies(planes, inside, layout.beam / _cell(layout)), "planes": number}


def _mean_plane(cube: Cube, tile: Window, first: int, depth: int, cell: int) -> np.ndarray:
    window = tile & Window((first, 0, 0), (first + depth, *cube.shape[1:]))
    slab = next(window.slabs(BLOCK_VOXELS))
    return averaged(cube.read(slab), np.ones(slab.shape[0]), np.array([0, slab.shape[0]]), cell)


def _galaxies(planes: np.ndarray, filled: np.ndarray, beam: float) -> np.ndarray:
    """Emission that stands out in the filled planes, and goes on beyond them or is too bright to be their own."""
    planes = planes - zeroed(np.ma.median(np.ma.masked_invalid(planes), axis=(1, 2)).filled(0))[:, None, None]
    scores = planes / scatter(planes)
    scores = np.where(np.isnan(planes), np.nan, smoothed(scores / relative_noise(scores, beam), beam))
    scores /= scatter(scores)
    seeds = scores > np.where(filled, LONE_SEED, SEED)[:, None, None]
    return ndimage.maximum_filter(ndimage.binary_propagation(seeds, mask=scores > EDGE), (3, 5, 5))
