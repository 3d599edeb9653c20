"""A mask in the run folder, and the sources that it holds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskfind.core.mask.runs import clip, grow, joined, paint
from daskfind.core.stored import Stored
from daskfind.core.window import Grid, Window

EDGE_SHARE, WIDEST = 0.05, 8
"""A disc fades out over a distance in proportion to its size, so its margin grows by this share of that, up to this
many times the least."""


@dataclass(frozen=True)
class Mask:
    """Labels by voxel. Task `i` of `stored` holds the runs of block `i` of `grid`, as its array `name`."""

    grid: Grid
    stored: Stored[Any]
    name: str = "runs"
    margin: float = 0.0
    margin_z: int = 0
    """A source's flux is summed over its aperture: its mask, grown by `margin_of` pixels and `margin_z` channels."""

    def runs(self, window: Window) -> np.ndarray:
        """The runs inside a window, which may reach beyond the cube. Runs end at the faces of blocks."""
        parts = [clip(self.stored[block][self.name], window) for block in self.grid.touching(window)]
        return parts[0] if len(parts) == 1 else joined(parts)

    def read(self, window: Window) -> np.ndarray:
        """The labels in a window as an int32 array, 0 outside sources."""
        return paint(self.runs(window), window)

    def margin_of(self, box: Window) -> float:
        """How many pixels the aperture of a source with these bounds reaches beyond its mask."""
        return min(self.margin + EDGE_SHARE * math.sqrt(box.shape[1] * box.shape[2]), WIDEST * self.margin)

    def grown(self, window: Window, channels: int, pixels: float) -> np.ndarray:
        """The labels in a window, with each source grown by a margin as far as no other is nearer."""
        return grow(self.runs(window.grown((channels, int(pixels), int(pixels)))), window, channels, pixels)


@dataclass(frozen=True)
class Sources:
    """The sources of a catalogue, before they are measured.

    `table` is a structured array with a row per source, in order of `id`, which is the source's
    label in `mask`. It has the inclusive bounds `x_min` to `z_max`, `n_pix`, and `rel`.
    """

    stored: Stored
    mask: Mask

    @property
    def table(self) -> np.ndarray:
        return self.stored[0]["sources"]
