"""A box of the cube with its mask, in pieces of bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskfind.core.gather import read_each
from daskfind.core.mask import Mask
from daskfind.core.window import Grid, Triple, Window
from daskfind.io.cube import Cube

PIECE_VOXELS = 2**22
STRIP_PIXELS = 2**18
_COLUMN_WIDTH = 256  # wide enough for the rows of a FITS file, narrow enough for Zarr's chunks


class Piece(NamedTuple):
    window: Window
    data: np.ndarray
    labels: np.ndarray
    apertures: np.ndarray
    """The labels as far as fluxes are summed."""


@dataclass(frozen=True)
class Patch:
    """A window of the cube, with its voxels multiplied by `scale`.

    Get one from `patches`. It may be walked any number of times; a patch of one piece holds that `whole`.
    """

    cube: Cube
    mask: Mask
    window: Window
    scale: float
    whole: Piece | None
    margin: float = 0.0

    def columns(self, *, overlap: int = 0) -> Iterable[Piece]:
        """Pieces that hold whole spectra, so that each finishes its own part of a map."""
        if self.whole:
            return [self.whole]
        nz, _, nx = self.window.shape
        pixels = max(PIECE_VOXELS // nz, 1)
        width = min(nx, pixels, _COLUMN_WIDTH)
        windows = _cut(self.window, (nz, pixels // width, width))
        return (self._read(window.grown((0, overlap, overlap)) & self.window) for window in windows)

    def slabs(self) -> Iterable[Piece]:
        """Pieces in the order of a file."""
        return [self.whole] if self.whole else map(self._read, _cut(self.window, slab_shape(self.window.shape)))

    def _read(self, window: Window) -> Piece:
        return _piece(window, self.cube.read(window), self.mask, self.scale, self.margin)


def patches(
    cube: Cube, mask: Mask, windows: Sequence[Window], scale: float, *, boxes: Sequence[Window] = ()
) -> Iterator[Patch]:
    """A patch for the part of each window that lies inside the cube.

    Given the bounds of the source that each is for, the pieces have the apertures of such a source.
    """
    windows, margins = [window & Window.whole(cube.shape) for window in windows], map(mask.margin_of, boxes)
    for window, data in zip(windows, read_each(cube.read, windows, largest=PIECE_VOXELS), strict=True):
        margin = next(margins, 0.0)
        yield Patch(
            cube, mask, window, scale, None if data is None else _piece(window, data, mask, scale, margin), margin
        )


def _piece(window: Window, data: np.ndarray, mask: Mask, scale: float, margin: float) -> Piece:
    if scale != 1:
        data *= scale
    labels = mask.read(window)
    return Piece(window, data, labels, mask.grown(window, mask.margin_z, margin) if margin else labels)


def slab_shape(shape: Triple) -> Triple:
    """The largest block of whole planes, or else of whole rows, that makes one piece."""
    _, ny, nx = shape
    return max(PIECE_VOXELS // (ny * nx), 1), min(max(PIECE_VOXELS // nx, 1), ny), nx


def strips(shape: Triple) -> Grid:
    """A box cut into whole rows of the sky with all their channels, so that each strip's maps are small."""
    nz, _, nx = shape
    return Grid(shape, (nz, max(STRIP_PIXELS // nx, 1), nx))


def _cut(window: Window, block: Triple) -> Iterator[Window]:
    return (part.shifted(window.start) for part in Grid(window.shape, block))
