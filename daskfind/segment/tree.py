"""Whose the emission is: a tree of its peaks and saddles, cut where the contrast is too high for one source."""

from typing import Any

import numpy as np

from daskfind.core.jit import jit

SHALLOW, DEEP = 0.33, 0.1
"""Two peaks are one source if the saddle between them has this share of the lower one's brightness: in any case, and
where their velocities are those of one disc. Among some 200 such saddles in mocks of real galaxies, pairs had less
than the first, and the parts of single galaxies more than the second."""
SAME_LINE, OTHER_HORN = 0.9, 0.2
"""The velocities are those of one disc if the spectra on both sides of the saddle are this alike, as a cosine: the
velocity field is continuous. They also are if the two whole spectra are at most this alike, as horns are."""
SADDLE_BEAMS = 1.5
"""The spectra at a saddle are summed within this radius."""
PROMINENCE = 3.5
"""A peak that rises less than this many σ above its saddle is noise."""

BASIN = np.dtype(
    [("part", np.int64), ("top", np.int64), ("peak", float), ("noise", float), ("moments", float, 3)], align=True
)
"""The voxels that drain to the flat index `top`. `moments` sums their brightness times 1, z and z²."""
SADDLE = np.dtype([(name, np.int64) for name in ("a", "b", "y", "x")] + [("level", float)], align=True)
"""A pass between two basins, and its pixel."""


def divide(labels: np.ndarray, brightness: np.ndarray, noise: np.ndarray, beam: float) -> tuple[np.ndarray, np.ndarray]:
    """Divide emission among sources.

    Parameters
    ----------
    labels : ndarray of int32
        The part (z, y, x) that each voxel belongs to, counted from 1 in the order in which they were grown.
    brightness : ndarray of float32
        The smoothed value of each such voxel.
    noise : ndarray
        The noise of each part's values.
    beam : float
        The beam's FWHM in pixels.

    Returns
    -------
    owners : ndarray of int32
        The source of each voxel, counted from 1.
    summits : ndarray of BASIN
        The highest basin of each source, with the moments of the whole source.
    """
    owners, tops = _basins(labels, brightness)
    basins = np.zeros(len(tops), BASIN)
    basins["top"], basins["part"], basins["peak"] = tops, labels.flat[tops] - 1, brightness.flat[tops]
    basins["noise"] = noise[basins["part"]]
    saddles = np.empty(_contacts(owners, labels, brightness, np.empty(0, SADDLE)), SADDLE)
    _contacts(owners, labels, brightness, saddles)
    saddles = saddles[np.argsort(-saddles["level"], kind="stable")]
    saddles = saddles[np.sort(np.unique(saddles["a"] << 32 | saddles["b"], return_index=True)[1])]
    voxels = np.flatnonzero(owners)
    flux, z = np.maximum(brightness.flat[voxels], 0), voxels // owners[0].size
    for power in range(3):
        basins["moments"][:, power] = np.bincount(owners.flat[voxels] - 1, flux * z**power)
    roots = _join(basins, saddles, owners, brightness, SADDLE_BEAMS * beam)
    summits, numbers = np.unique(roots, return_inverse=True)
    return np.append(0, numbers + 1).astype(np.int32)[owners], basins[summits]


@jit
def _basins(labels: np.ndarray, brightness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The watershed within each part: each voxel's basin from 1, and the flat index of each basin's top."""
    nz, ny, nx = labels.shape
    owners, tops = np.zeros(labels.shape, np.int32), []
    path = [(0, 0, 0)]
    for start, label in enumerate(labels.ravel()):
        if label <= 0:
            continue
        here = start // (ny * nx), start // nx % ny, start % nx
        path.clear()
        while not owners[here]:
            path.append(here)
            z, y, x = highest = here
            for k, j, i in ((z - 1, y, x), (z + 1, y, x), (z, y - 1, x), (z, y + 1, x), (z, y, x - 1), (z, y, x + 1)):
                inside = 0 <= k < nz and 0 <= j < ny and 0 <= i < nx and labels[k, j, i] == labels[here]
                if inside and (brightness[k, j, i], (k, j, i)) > (brightness[highest], highest):
                    highest = k, j, i
            if highest == here:
                tops.append((z * ny + y) * nx + x)
                owners[here] = len(tops)
            here = highest
        for voxel in path:
            owners[voxel] = owners[here]
    return owners, np.array(tops, np.int64)


@jit
def _contacts(owners: np.ndarray, labels: np.ndarray, brightness: np.ndarray, out: np.ndarray) -> int:
    """Counts the faces between basins, and lists them in `out` unless it is empty.

    The level of a face between two parts is that of the later one, whose kernel looks deeper.
    """
    nz, ny, nx = owners.shape
    count = 0
    for z in range(nz):
        for y in range(ny):
            for x in range(nx):
                a, value = owners[z, y, x], brightness[z, y, x]
                if a == 0:
                    continue
                for k, j, i in ((z + 1, y, x), (z, y + 1, x), (z, y, x + 1)):
                    b = owners[k, j, i] if k < nz and j < ny and i < nx else 0
                    if b != 0 and b != a:
                        if len(out):
                            other, later, face = brightness[k, j, i], labels[k, j, i] - labels[z, y, x], out[count]
                            face.level = other if later > 0 or (later == 0 and other < value) else value
                            face.a, face.b, face.y, face.x = min(a, b) - 1, max(a, b) - 1, y, x
                        count += 1
    return count


@jit
def _join(
    basins: np.ndarray, saddles: np.ndarray, owners: np.ndarray, brightness: np.ndarray, radius: float
) -> np.ndarray:
    """Going down from the highest saddle, the summit that each basin joins."""
    parent = np.arange(len(basins))
    for saddle in saddles:
        high, low = _root(parent, saddle.a), _root(parent, saddle.b)
        if basins[high].peak < basins[low].peak:
            high, low = low, high
        peak = basins[low].peak
        joins = saddle.level >= min(SHALLOW * peak, peak - PROMINENCE * basins[low].noise)
        if high != low and not joins and saddle.level >= DEEP * peak:
            joins = _likeness(basins[high].moments, basins[low].moments) <= OTHER_HORN
            joins = joins or _continuity(owners, brightness, parent, (high, low), saddle, radius) >= SAME_LINE
        if high != low and joins:
            parent[low] = high
            basins[high].moments[:] += basins[low].moments
    return np.array([_root(parent, node) for node in range(len(basins))], np.int64)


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
