"""Whose the emission is: a tree of its peaks and saddles, cut where the contrast is too high for one source."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from daskfind.core.jit import jit
from daskfind.core.window import Triple
from daskfind.segment.emission import Part


class Contrast(NamedTuple):
    """Two peaks are one source if the saddle between them has this share of the lower one's brightness."""

    shallow: float
    """In any case."""
    deep: float
    """Where their velocities are those of one disc."""


APART, CROWDED = Contrast(0.33, 0.1), Contrast(0.55, 0.4)
"""Among some 200 saddles in mocks of real galaxies, pairs had less than the first share, and the parts of single
galaxies more than the second. In a crowd, most peaks that meet do so by chance, and it takes more to join them."""
FEW, CROWD_SHARE = 5, 0.02
"""A cut-out is wholly a crowd if its few largest sources fill less of it than the others do, by this share."""
SAME_LINE, OTHER_HORN = 0.9, 0.2
"""The velocities are those of one disc if the spectra on both sides of the saddle are this alike, as a cosine: the
velocity field is continuous. They also are if the two whole spectra are at most this alike, as horns are."""
HORN_FLUX, HORN_PEAK = 7.0, 3.5
"""A line that another outshines by more than both, in flux and in its peak, is a companion's and not a second horn."""
SADDLE_BEAMS = 1.5
"""The spectra at a saddle are summed within this radius."""
LEAST_SADDLE = 2.0
"""Below this many σ, noise alone connects peaks."""
PROMINENCE = 3.5
"""A peak that rises less than this many σ above its saddle is noise."""

BASIN = np.dtype(
    [("part", np.int64), ("top", np.int64), ("peak", float), ("noise", float), ("moments", float, 3)], align=True
)
"""The voxels that drain to the flat index `top`. `moments` sums their brightness times 1, z and z²."""
SADDLE = np.dtype([(name, np.int64) for name in ("a", "b", "y", "x")] + [("level", float)], align=True)
"""A pass between two basins, and its pixel."""


def divide(
    labels: np.ndarray, brightness: np.ndarray, parts: Sequence[Part], beam: float
) -> tuple[np.ndarray, np.ndarray, Contrast]:
    """Divide emission among sources.

    Parameters
    ----------
    labels : ndarray of int32
        The part (z, y, x) that each voxel belongs to, counted from 1 in the order in which they were grown.
    brightness : ndarray of float32
        The smoothed value of each such voxel.
    parts : sequence of Part
        The noise of each part's values, and the highest level at which it connects to those before it.
    beam : float
        The beam's FWHM in pixels.

    Returns
    -------
    owners : ndarray of int32
        The source of each voxel, counted from 1.
    summits : ndarray of BASIN
        The highest basin of each source, with the moments of the whole source.
    contrast : Contrast
        The one at which the tree was cut.
    """
    voxels, owners = np.flatnonzero(labels > 0), np.zeros(labels.shape, np.int32)
    flat = voxels, labels.shape, labels.ravel(), brightness.ravel(), owners.ravel()
    tops = np.array(_basins(*flat), np.int64)
    basins, basin = np.zeros(len(tops), BASIN), owners.take(voxels) - 1
    basins["top"], basins["part"], basins["peak"] = tops, labels.take(tops) - 1, brightness.take(tops)
    basins["noise"] = np.take([part.noise for part in parts], basins["part"])
    flux, z = np.maximum(brightness.take(voxels), 0), voxels // owners[0].size
    for power in range(3):
        basins["moments"][:, power] = np.bincount(basin, flux * z**power)
    contacts = partial(_contacts, *flat, np.array([0, *(part.saddle for part in parts)], np.float32), len(tops))
    contacts(saddles := np.empty(contacts(np.empty(0, SADDLE)), SADDLE))
    saddles = saddles.take(np.argsort(-saddles["level"], kind="stable"))
    saddles = saddles.take(np.sort(np.unique(saddles["a"] << 32 | saddles["b"], return_index=True)[1]))

    join, contrast = partial(_join, saddles, owners, brightness, SADDLE_BEAMS * beam), APART
    roots = join(joined := basins.copy(), *contrast)
    sizes = np.sort(np.bincount(roots[basin]))
    if (crowding := (sizes[:-FEW].sum() - sizes[-FEW:].sum()) / (CROWD_SHARE * labels.size)) > 0:
        contrast = Contrast(*np.add(APART, min(crowding, 1) * np.subtract(CROWDED, APART)).tolist())
        roots = join(joined := basins, *contrast)
    summits, numbers = np.unique(roots, return_inverse=True)
    owners.put(voxels, numbers[basin] + 1)
    return owners, joined[summits], contrast


@register_jitable
def _neighbours(voxel: int, shape: Triple) -> tuple[int, ...]:
    """The flat indices of a voxel's six neighbours, the later three first. Beyond the array it is its own."""
    nz, ny, nx = shape
    z, y, x, plane = voxel // (ny * nx), voxel // nx % ny, voxel % nx, ny * nx
    return (
        voxel + plane * (z < nz - 1),
        voxel + nx * (y < ny - 1),
        voxel + (x < nx - 1),
        voxel - plane * (z > 0),
        voxel - nx * (y > 0),
        voxel - (x > 0),
    )


@jit
def _basins(voxels: np.ndarray, shape: Triple, labels: np.ndarray, values: np.ndarray, owners: np.ndarray) -> list[int]:
    """The watershed within each part, on flat arrays. Numbers the basins from 1 in `owners`, and returns their tops."""
    tops, path = [], np.empty(len(voxels), np.int64)
    for here in voxels:
        steps = 0
        while not owners[here]:
            path[steps], steps, highest = here, steps + 1, here
            for other in _neighbours(here, shape):
                if labels[other] == labels[here] and (values[other], other) > (values[highest], highest):
                    highest = other
            if highest == here:
                tops.append(here)
                owners[here] = len(tops)
            here = highest
        for step in range(steps):
            owners[path[step]] = owners[here]
    return tops


@jit
def _contacts(
    voxels: np.ndarray,
    shape: Triple,
    labels: np.ndarray,
    values: np.ndarray,
    owners: np.ndarray,
    highest: np.ndarray,
    basins: int,
    out: np.ndarray,
) -> int:
    """Counts the faces between basins that can be saddles, and lists them in `out` unless it is empty.

    The level of a face between two parts is that of the later one, whose kernel looks deeper, up to its `highest`.
    """
    count, partners, levels = 0, np.zeros((basins + 1, 3), np.int32), np.zeros((basins + 1, 3), np.float32)
    for voxel in voxels:
        for axis, other in enumerate(_neighbours(voxel, shape)[:3]):
            a, b, later = owners[voxel], owners[other], labels[other] - labels[voxel]
            if b == 0 or b == a:
                continue
            level = values[other] if later > 0 or (later == 0 and values[other] < values[voxel]) else values[voxel]
            level = min(level, highest[max(labels[voxel], labels[other])]) if later else level
            if partners[a, axis] == b and level <= levels[a, axis]:
                continue
            partners[a, axis], levels[a, axis] = b, level
            if len(out):
                face = out[count]
                face.a, face.b, face.level = min(a, b) - 1, max(a, b) - 1, level
                face.y, face.x = voxel // shape[2] % shape[1], voxel % shape[2]
            count += 1
    return count


@jit
def _join(
    saddles: np.ndarray,
    owners: np.ndarray,
    brightness: np.ndarray,
    radius: float,
    basins: np.ndarray,
    shallow: float,
    deep: float,
) -> np.ndarray:
    """Going down from the highest saddle, the summit that each basin joins."""
    parent = np.arange(len(basins))
    for saddle in saddles:
        high, low = _root(parent, saddle.a), _root(parent, saddle.b)
        if basins[high].peak < basins[low].peak:
            high, low = low, high
        peak = basins[low].peak
        joins = saddle.level >= min(shallow * peak, peak - PROMINENCE * basins[low].noise)
        if high != low and not joins and saddle.level >= max(deep * peak, LEAST_SADDLE * basins[low].noise):
            ours, theirs = basins[high], basins[low]
            joins = _likeness(ours.moments, theirs.moments) <= OTHER_HORN and are_alike(ours, theirs)
            joins = joins or _continuity(owners, brightness, parent, (high, low), saddle, radius) >= SAME_LINE
        if high != low and joins:
            parent[low] = high
            for power in range(3):
                basins[high].moments[power] += basins[low].moments[power]
    for node in range(len(parent)):
        parent[node] = _root(parent, node)
    return parent


@register_jitable
def are_alike(a: Any, b: Any) -> bool:
    """Whether two summits are bright enough, each beside the other, to be the horns of one disc."""
    fluxes, peaks = (a["moments"][0], b["moments"][0]), (a["peak"], b["peak"])
    return max(fluxes) < HORN_FLUX * min(fluxes) or max(peaks) < HORN_PEAK * min(peaks)


@jit
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@jit
def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The cosine between two Gaussian lines with these moments. A channel counts as a unit of variance."""
    centre_a, centre_b = a[1] / a[0], b[1] / b[0]
    variance_a, variance_b = a[2] / a[0] - centre_a**2 + 1, b[2] / b[0] - centre_b**2 + 1
    both = variance_a + variance_b
    return np.sqrt(2 * np.sqrt(variance_a * variance_b) / both) * np.exp(-0.5 * (centre_a - centre_b) ** 2 / both)


@jit
def _continuity(
    owners: np.ndarray, brightness: np.ndarray, parent: np.ndarray, pair: tuple[int, int], saddle: Any, radius: float
) -> float:
    """The cosine between the spectra that two sources have around a saddle."""
    nz, ny, nx = owners.shape
    both = first = second = 0.0
    for z in range(nz):
        a = b = 0.0
        for y in range(max(saddle.y - int(radius), 0), min(saddle.y + int(radius) + 1, ny)):
            for x in range(max(saddle.x - int(radius), 0), min(saddle.x + int(radius) + 1, nx)):
                if owners[z, y, x] and (y - saddle.y) ** 2 + (x - saddle.x) ** 2 < radius**2:
                    source, value = _root(parent, int(owners[z, y, x] - 1)), max(brightness[z, y, x], 0)
                    a, b = a + value * (source == pair[0]), b + value * (source == pair[1])
        both, first, second = both + a * b, first + a * a, second + b * b
    return both / np.sqrt(first * second)
