"""Joining the horns of a disc across a trough that is too faint to reach the contour."""

from collections.abc import Callable

import numpy as np

from daskfind.core.mask import boxes_of, components, extents, find_runs
from daskfind.core.window import Window
from daskfind.segment.tree import Contrast, are_alike

FURTHEST_BEAMS = 3.0
"""A disc's velocity field is continuous, so one horn ends within this distance on the sky of where the other starts."""
END_SHARE = 0.25
"""An end of a source is the middle of its voxels in this share of its channels."""
TROUGH_BEAMS = 0.8
"""The radius of the tube in which the trough is measured, and which then joins the mask."""
LEAST_CHANNELS = 3
BENEFIT, PER_GAP, PER_BEAM = 2.75, 3.5, 1.5
"""A trough must reach the deep share of the fainter horn. It may fall short by the first many σ where two horns touch
at one place. As chance pairs become likelier, it needs more for each of their joint width in the gap, for each beam
between them, and for each factor e beyond the first between their fluxes. These part horns from pairs in our mocks."""
SURE_SNR = 4.5
"""A trough of this S/N is there beyond doubt."""


def join_horns(
    owners: np.ndarray,
    summits: np.ndarray,
    contrast: Contrast,
    data: np.ndarray,
    noise: Callable[[int, int], float],
    beam: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Join sources that follow each other in velocity at one place, if there is emission between them.

    Parameters
    ----------
    owners, summits, contrast
        As `tree.divide` gives them. The first two are returned.
    data : ndarray
        The cut-out.
    noise : callable
        The noise of a mean over about a beam, given its middle channel and its number of channels.
    beam : float
        The beam's FWHM in pixels.
    """
    if len(summits) < 2:
        return owners, summits
    boxes = boxes_of(runs := find_runs(owners, Window.whole(owners.shape)))
    starts, ends = _ends(runs, boxes)
    beams = np.hypot(*(np.subtract.outer(ends[:, axis], starts[:, axis]) for axis in (1, 2))) / beam
    pairs = []
    for a, b in np.argwhere((ends[:, 0, None] < starts[:, 0]) & (beams <= FURTHEST_BEAMS)).tolist():
        tube, depths = _tube(ends[a], starts[b], TROUGH_BEAMS * beam, owners.shape), extents(boxes[[a, b]])[0]
        holders = owners[tuple(tube)]
        if not are_alike(summits[a], summits[b]) or np.any((holders > 0) & (holders != a + 1) & (holders != b + 1)):
            continue
        last, first = boxes["z_max"][a], boxes["z_min"][b]
        if first < last:
            first = last = np.clip((first + last) // 2, ends[a, 0], starts[b, 0])
        # The gap alone is where noise happens to be lowest, so each horn in turn lends it some channels.
        margin, z = max(depths.min() // 4, LEAST_CHANNELS), tube[0]
        sides = (z > last - margin) & (z <= first), (z >= last) & (z < first + margin)
        trough, sigma = min(data[tuple(tube[:, side])].mean() for side in sides), noise(last, first - last + margin)
        unequal = max(np.ptp(np.log(summits["moments"][[a, b], 0])) - 1, 0)
        doubt = PER_GAP * (first - last) / depths.sum() + PER_BEAM * beams[a, b] + unequal - BENEFIT
        least = contrast.deep * summits["peak"][[a, b]].min()
        if trough >= min(least + doubt * sigma, max(least, SURE_SNR * sigma)):
            pairs.append((a, b))
            owners[tuple(tube[:, holders == 0])] = a + 1
    group = components(len(summits), np.array(pairs, np.int64).reshape(-1, 2))
    order = np.lexsort((-summits["peak"], group))
    highest = order[np.unique(group[order], return_index=True)[1]]
    return np.append(0, group + 1).astype(np.int32)[owners] if pairs else owners, summits[highest]


def _ends(runs: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The voxel at which each source starts and ends along the spectrum, as (start and end, source, axis)."""
    source, depth = runs["label"] - 1, END_SHARE * extents(boxes)[0]
    places, ends = (runs["z"], runs["y"], (runs["x0"] + runs["x1"] - 1) / 2), []
    for edge in (boxes["z_min"], boxes["z_max"]):
        weights = (runs["x1"] - runs["x0"]) * (abs(runs["z"] - edge[source]) < depth[source])
        ends.append([np.bincount(source, weights * axis) / np.bincount(source, weights) for axis in places])
    return np.rint(ends).astype(int).swapaxes(1, 2)


def _tube(start: np.ndarray, end: np.ndarray, radius: float, shape: tuple[int, ...]) -> np.ndarray:
    """The voxels, as (axis, voxel), within `radius` on the sky of the line between two in different channels."""
    centres = np.rint(np.linspace(start, end, end[0] - start[0] + 1)).astype(int)
    dy, dx = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1].reshape(2, -1)
    disc = np.column_stack([0 * dy, dy, dx])[np.hypot(dy, dx) <= radius]
    voxels = (centres[:, None] + disc).reshape(-1, 3)
    return voxels[((voxels >= 0) & (voxels < shape)).all(axis=1)].T
