"""Parts of a channel where cleaning diverged: far louder than the noise, in both signs from beam to beam."""

import math

import numpy as np
lazy from scipy import ndimage

from daskfind.prepare.flaws.channels import LOPSIDED, WILD
from daskfind.prepare.flaws.images import enlarged, sampled

CELL_BEAMS, LEAST_CELLS = 2.5, 6
"""A patch has this many cells of this size with both signs. Absorption within a galaxy's disc has four at most."""
EDGE = 2.5
"""It reaches as far as cells are this many times louder than usual."""
LEAST_SAMPLED = 3
"""A channel is examined if this many more of its sampled pixels than is usual are wildly negative, and as many σ."""


def find_divergence(data: np.ndarray, noise: np.ndarray, beam: float) -> np.ndarray:
    """The wild patches of a block, as rows of z, y, and the first and the end of x.

    `noise` is each channel's, and `beam` the FWHM in pixels.
    """
    counts, found = np.sum(sampled(data) < -WILD * noise[:, None, None], axis=(1, 2)), [np.empty((0, 4), np.int32)]
    known, cell = np.flatnonzero(noise > 0), math.ceil(CELL_BEAMS * beam)
    least = 4 * counts[known].min() + LEAST_SAMPLED * (1 + np.median(counts[known]) ** 0.5) if len(known) else np.inf
    if not len(doubtful := np.flatnonzero(counts >= least)):
        return found[0]
    quiet = known[np.argsort(counts[known], kind="stable")[:3]]
    usual = np.fmax(np.median([_extremes(data[z], cell).min(0) / noise[z] for z in quiet], axis=0), 2)
    for z in doubtful:
        wild = enlarged(_wild_cells(_extremes(data[z], cell) / (usual * noise[z])), cell, data.shape[1:])
        y, x = np.nonzero(np.diff(wild, axis=1, prepend=False, append=False))
        found.append(np.column_stack([np.full(len(y) // 2, z), y[::2], x[::2], x[1::2]]))
    return np.concatenate(found).astype(np.int32)


def _extremes(plane: np.ndarray, cell: int) -> np.ndarray:
    """How far each cell reaches above zero, and how far below."""
    rows, columns = (np.arange(0, n, cell) for n in plane.shape)
    top, bottom = (f.reduceat(f.reduceat(plane, rows, 0), columns, 1) for f in (np.fmax, np.fmin))
    return np.nan_to_num([top, -bottom])


def _wild_cells(extremes: np.ndarray) -> np.ndarray:
    """The regions that are loud in both signs, unlike a source with its sidelobes or emission beside absorption."""
    both, either = extremes.min(0) > WILD, extremes.max(0) > WILD
    labels, wild = ndimage.label(extremes.max(0) > EDGE, np.ones((3, 3)))[0], np.zeros(both.shape, bool)
    for label in np.unique(labels[both]):
        region = labels == label
        peaks = extremes[:, region].max(1)
        if both[region].sum() >= max(LEAST_CELLS, either[region].sum() / 2) and peaks.max() < LOPSIDED * peaks.min():
            wild |= region
    return wild
