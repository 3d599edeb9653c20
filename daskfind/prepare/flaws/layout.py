"""How the sweep cuts and bins a cube. The cube's shape and header alone decide it."""

import math
from dataclasses import dataclass

import numpy as np

from daskfind.core.constants import HI_HZ
from daskfind.core.window import Grid
from daskfind.io.cube import Cube

TILE_WIDTH, TILE_PIXELS = 1024, 2**19
BLOCK_VOXELS, BLOCK_CHANNELS = 2**24, 64
BAND_BINS = 32
"""Continuum is looked for in this many bins along the band."""
WIDEST, USUAL = (0.15, 0.65, 1100.0), (0.08, 0.4, 400.0)
"""Limits on a line's FWHM: the least and the most as shares of the band, and between those the km/s of H I."""
STEP_BEAMS = 0.6
"""Pixels are averaged over this much of a beam, which loses almost nothing of the sky."""
BEAMS_PER_GROUP_CHANNEL, MAX_GROUP = 40, 4
"""A wide field shows a stripe so clearly that it is screened in groups of channels: one per 40 beams across."""


@dataclass(frozen=True)
class Layout:
    """Blocks of channels on tiles of the sky, and the bins within them.

    Attributes
    ----------
    blocks : Grid
        One task of the sweep reads each.
    beam : float
        The beam's FWHM in pixels.
    step, group : int
        The pixels along each side, and the channels, that are averaged for screening.
    widest, usual : float
        The FWHM of the widest line that the cube may hold, and of any but a rare one, as shares of the band.
    """

    blocks: Grid
    beam: float
    step: int
    group: int
    widest: float
    usual: float

    @classmethod
    def of(cls, cube: Cube) -> Layout:
        (nz, ny, nx), beam = cube.shape, max(cube.axes.beam_pixels, 1.0)
        width = _even(nx, TILE_WIDTH)
        height = _even(ny, min(TILE_PIXELS // width, TILE_WIDTH))
        group = round(math.sqrt(width * height) / beam / BEAMS_PER_GROUP_CHANNEL)
        group = max(min(group, MAX_GROUP, nz // BAND_BINS), 1)
        depth = group * _even(-(-nz // group), min(BLOCK_VOXELS // (width * height), BLOCK_CHANNELS) // group)
        kms = cube.axes.channel_kms if is_hi(cube) and cube.axes.header.get("RESTFRQ") else None
        widths = (float(np.clip(hi / (kms * nz) if kms else 1, least, most)) for least, most, hi in (WIDEST, USUAL))
        return cls(Grid(cube.shape, (depth, height, width)), beam, round(STEP_BEAMS * beam), group, *widths)

    @property
    def tiles(self) -> Grid:
        """The tiles of the sky, each through the whole band."""
        return Grid(self.blocks.shape, (self.blocks.shape[0], *self.blocks.block[1:]))

    @property
    def bin_edges(self) -> np.ndarray:
        """The first channel of each bin of the band, and the end of the last. Bins hold whole groups."""
        channels = self.blocks.shape[0]
        groups = -(-channels // self.group)
        bins = min(groups, BAND_BINS)
        return np.minimum(np.arange(bins + 1) * groups // bins * self.group, channels)

    def blocks_of(self, tile: int) -> range:
        """The numbers of a tile's blocks, along the band."""
        return range(tile, len(self.blocks), len(self.tiles))


def edges_of(count: int, size: int) -> np.ndarray:
    """The edges of runs of `size` among `count` planes; the last run may be shorter."""
    return np.append(np.arange(0, count, size), count)


def is_hi(cube: Cube) -> bool:
    """Whether the cube is of H I, as one without a rest frequency is taken to be."""
    return math.isclose(cube.axes.header.get("RESTFRQ") or HI_HZ, HI_HZ, rel_tol=1e-3)


def _even(size: int, most: int) -> int:
    """The length of equal parts of at most `most`."""
    return -(-size // -(-size // most))
