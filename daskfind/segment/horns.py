"""Joining the horns of a disc across a trough that is too faint to reach the contour."""

from collections.abc import Callable

import numpy as np

from daskfind.core.mask import boxes_of, components, extents, find_runs
from daskfind.core.window import Window
from daskfind.segment.tree import DEEP

FURTHEST_BEAMS = 3.0
"""Horns that lie further apart on the sky belong to a disc so well resolved that it is joined along its minor axis."""
TROUGH_BEAMS = 0.8
"""The radius of the tube in which the trough is measured, and which then joins the mask."""
LEAST_CHANNELS = 3
BENEFIT, PER_GAP = 1.5, 3.5
"""A trough must reach `DEEP` times the fainter horn. It may fall short by the first many σ where the horns nearly
touch, and needs the second many more for each of their joint width in the gap, as chance pairs become likelier."""


def join_horns(
    owners: np.ndarray, summits: np.ndarray, data: np.ndarray, noise: Callable[[int, int], float], beam: float
) -> tuple[np.ndarray, np.ndarray]:
    """Join sources that follow each other in velocity at one place, if there is emission between them.

    Parameters
    ----------
    owners, summits : ndarray
        As `tree.divide` gives them, and as they are returned.
    data : ndarray
        The cut-out.
    noise : callable
        The noise of a mean over about a beam, given its middle channel and its number of channels.
    beam : float
        The beam's FWHM in pixels.
    """
    if len(summits) < 2:
        return owners, summits
    boxes = boxes_of(find_runs(owners, Window.whole(owners.shape)))
    tops = np.column_stack(np.unravel_index(summits["top"], owners.shape))
    near = np.hypot(*(np.subtract.outer(tops[:, axis], tops[:, axis]) for axis in (1, 2))) <= FURTHEST_BEAMS * beam
    apart = (boxes["z_max"][:, None] < boxes["z_min"] + LEAST_CHANNELS) & (tops[:, 0, None] < tops[:, 0])
    pairs = []
    for a, b in np.argwhere(near & apart).tolist():
        middle, gap = (boxes["z_max"][a] + boxes["z_min"][b]) / 2, max(boxes["z_min"][b] - boxes["z_max"][a], 0)
        reach = max(gap, LEAST_CHANNELS) / 2
        tube = _tube(tops[a], tops[b], TROUGH_BEAMS * beam, owners.shape)
        tube = tube[:, abs(tube[0] - middle) <= reach]
        voxels = tuple(tube)
        if not tube.size or not np.isin(owners[voxels], (0, a + 1, b + 1)).all():
            continue
        trough, sigma = data[voxels].mean(), noise(round(middle), round(2 * reach))
        doubt = PER_GAP * gap / extents(boxes[[a, b]])[0].sum() - BENEFIT
        if trough >= DEEP * summits["peak"][[a, b]].min() + doubt * sigma:
            pairs.append((a, b))
            owners[voxels] = a + 1
    group = components(len(summits), np.array(pairs, np.int64).reshape(-1, 2))
    order = np.lexsort((-summits["peak"], group))
    highest = order[np.unique(group[order], return_index=True)[1]]
    return np.append(0, group + 1).astype(np.int32)[owners] if pairs else owners, summits[highest]


def _tube(start: np.ndarray, end: np.ndarray, radius: float, shape: tuple[int, ...]) -> np.ndarray:
    """The voxels, as (axis, voxel), within `radius` on the sky of the line between two in different channels."""
    centres = np.rint(np.linspace(start, end, end[0] - start[0] + 1)).astype(int)
    dy, dx = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1].reshape(2, -1)
    disc = np.column_stack([0 * dy, dy, dx])[np.hypot(dy, dx) <= radius]
    voxels = (centres[:, None] + disc).reshape(-1, 3)
    return voxels[((voxels >= 0) & (voxels < shape)).all(axis=1)].T
