"""Residual continuum: each source of it is a spectrum times an image, which reaches as far as its sidelobes do.

The sweep's bins show whether a tile has any. Only then is the tile read again, to fit them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Triple, Window
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare.flaws.binned import Smoothed, find_peaks
from daskfind.prepare.flaws.cleaning import LEAST_BINS, NEAR_BEAMS, Residual, Tile
from daskfind.prepare.flaws.images import averaged, blanks_allowed, inverse_variance
from daskfind.prepare.flaws.kinds import Flaw, listed
from daskfind.prepare.flaws.layout import Layout
from daskfind.prepare.flaws.mend import channel_statistics
from daskfind.prepare.flaws.sweep import Swept

CHANCE = 1e-3
"""The chance that a clean cube shows a residual. It sets the threshold for the first one in a tile."""
NOTABLE = 0.25
"""A source is flagged where this many σ were subtracted, or half of the residual's peak."""


@dataclass(frozen=True)
class SubtractResiduals:
    """A step. Each tile stores a row of "sources" and one of "spectra" for each residual, and all their "images"."""

    layout: Layout
    stored: Stored
    origin: Triple

    def __call__(self, data: np.ndarray, window: Window) -> None:
        for residual in self._residuals(window):
            residual.subtract(data, window)

    def _residuals(self, window: Window) -> Iterator[Residual]:
        for tile in map(self.stored.__getitem__, self.layout.tiles.touching(window)):
            if len(rows := tile["sources"]):
                near = ((rows["start"] < window.stop) & (rows["stop"] > window.start)).all(1)
                images, fitted = (tile["images"], tile["spectra"]) if near.any() else (rows, rows)
                for n in np.flatnonzero(near):
                    start, stop, peak, noise, first = rows[n].tolist()
                    box = Window(tuple(start.tolist()), tuple(stop.tolist()))
                    image = images[first : first + math.prod(box.shape[1:])].reshape(box.shape[1:])
                    yield Residual(box, fitted[n], image, tuple(peak.tolist()), noise)

    def touched(self, window: Window) -> Flaw:
        for residual in self._residuals(window):
            z, y, x = (residual.box & window).within(residual.box)
            most = np.abs(residual.image[y, x]).max() * np.abs(residual.spectrum[z]).max()
            if most > min(NOTABLE * residual.noise, _height(residual) / 2):
                return Flaw.CONTINUUM
        return Flaw(0)

    @property
    def notes(self) -> list[str]:
        found = [(_height(r) / r.noise, r.peak) for r in self._residuals(Window.whole(self.layout.tiles.shape))]
        if not found:
            return []
        found.sort(reverse=True)
        places = listed(f"({x + self.origin[2]}, {y + self.origin[1]})" for _, (y, x) in found)
        return [f"Subtracted residual continuum of up to {found[0][0]:.2g}σ at (x, y) = {places}"]


def _height(residual: Residual) -> float:
    return abs(float(residual.image[tuple(np.subtract(residual.peak, residual.box.start[1:]))]))


def declare_residuals(
    work: Workspace, cube: Cube, layout: Layout, swept: Stored[Swept], summary: Stored
) -> SubtractResiduals:
    """Fit the residuals of `cube`, which has had its other flaws taken out, a tile at a time."""
    task = partial(_fit_tile, cube, layout, swept, summary)
    return SubtractResiduals(layout, work.declare("continuum", task, len(layout.tiles)), cube.origin)


@blanks_allowed
def _fit_tile(cube: Cube, layout: Layout, swept: Stored[Swept], summary: Stored, index: int) -> Arrays:
    found: list[Residual] = []
    if summary[0]["has_noise"] and _shows_continuum(_swept_bins(swept, layout, index), layout):
        sharp = channel_statistics(swept, layout, index)["sharp"]
        found = Tile(cube, layout, layout.tiles[index], inverse_variance(sharp)).clean()
    sizes = np.cumsum([0, *(residual.image.size for residual in found)])
    rows = [(r.box.start, r.box.stop, r.peak, r.noise, first) for r, first in zip(found, sizes, strict=False)]
    fields = [("start", "i4", 3), ("stop", "i4", 3), ("peak", "i4", 2), ("noise", "f8"), ("first", "i8")]
    return {
        "sources": np.array(rows, fields),
        "spectra": np.array([residual.spectrum for residual in found], np.float32),
        "images": np.concatenate([np.empty(0), *(residual.image.ravel() for residual in found)], dtype=np.float32),
    }


def _swept_bins(swept: Stored[Swept], layout: Layout, tile: int) -> np.ndarray:
    """A tile's bins, from each block's part of them, without those that are blank."""
    edges, blocks = layout.bin_edges, layout.blocks_of(tile)
    firsts = np.union1d(edges[:-1], [layout.blocks[index].start[0] for index in blocks])
    parts = [(index, n) for index in blocks for n in range(len(swept[index]["weights"]))]
    bins = []
    for first, stop in pairwise(np.searchsorted(firsts, edges)):
        planes, weights = (np.array([swept[i][name][n] for i, n in parts[first:stop]]) for name in ("bins", "weights"))
        if weights.any():
            bins.append(averaged(planes, weights / weights.max(), np.array([0, len(planes)]), 1)[0])
    return np.array(bins)


def _shows_continuum(bins: np.ndarray, layout: Layout) -> bool:
    beam = layout.beam / layout.step
    if len(bins) < LEAST_BINS or min(bins.shape[1:]) < NEAR_BEAMS * beam:
        return False
    trials = math.prod(layout.tiles.shape[1:]) / layout.beam**2
    return bool(find_peaks(Smoothed.of(bins, layout, flawed=False), math.sqrt(2 * math.log(trials / CHANCE)) - 0.5)[0])
