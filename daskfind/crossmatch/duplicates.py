"""Rows of the reference that are one object, as where tiles overlap. Left in, they would share its probability."""

import numpy as np

from daskfind.crossmatch.candidates import Candidates
from daskfind.crossmatch.pattern import NARROWEST

FARTHEST = 0.5  # of the pattern's width: two rows further apart can be told apart by the sources
EXCESS = 10  # rows count as one out to the distance where such pairs outnumber chance by this factor
SURPRISE = 7  # and only if chance would give as many less than once in e⁷ ≈ 1,000 catalogues
# Rows that differ by more are two objects, such as a galaxy and a knot in it. Redshifts may be photometric.
TOLERANCES = {"magnitude": (0, 1), "velocity": (0.1, 300)}  # relative, and absolute


def duplicates(candidates: Candidates, width: float) -> tuple[np.ndarray, float]:
    """The pairs whose row repeats another candidate of their source, and the largest distance between the two.

    `width` is the pattern's σ, in arcseconds like the distance.
    """
    distance = _distance_to_original(candidates, FARTHEST * width)
    close = np.flatnonzero(np.isfinite(distance))
    close = close[np.argsort(distance[close])]
    count, radius = np.arange(1, len(close) + 1), np.maximum(distance[close], NARROWEST)
    chance = np.pi * radius**2 * candidates.density[candidates.source].sum() / 2
    convincing = (radius <= NARROWEST) | (count * np.log(count / chance) - count > SURPRISE)
    merit = np.where(radius <= NARROWEST, count, count - EXCESS * chance) * convincing
    taken = close[: np.argmax(np.append(0, merit))]
    return taken, float(distance[taken].max(initial=0))


def _distance_to_original(candidates: Candidates, limit: float) -> np.ndarray:
    """For each pair, to the nearest like candidate that has more of its values or else an earlier row; or inf."""
    pairs, distance = candidates.pairs, np.full(len(candidates), np.inf)
    # In order of source, then of x. Sorting integers that end in the pair's index is five times quicker than argsort.
    stride, bits = 2 * candidates.radius + 2 * limit, len(candidates).bit_length()
    scale = 2 ** (61 - bits) / (stride * (len(candidates.density) + 1))
    along = ((candidates.source * stride + pairs["x"]) * scale).astype(np.int64) << bits | np.arange(len(candidates))
    along.sort()
    order, along, reach = along & (2**bits - 1), along >> bits, int(limit * scale) + 1
    near, step = np.flatnonzero(np.diff(along) <= reach), 1
    optional = [name for name in TOLERANCES if name in pairs]
    while len(near):
        a, b = order[near], order[near + step]
        apart = np.hypot(pairs["x"][a] - pairs["x"][b], pairs["y"][a] - pairs["y"][b])
        alike, fuller = apart <= limit, np.zeros(len(a))
        for name in optional:
            ours, theirs = pairs[name][a], pairs[name][b]
            alike &= np.isclose(ours, theirs, *TOLERANCES[name]) | np.isnan(ours + theirs)
            fuller += np.isfinite(ours).astype(int) - np.isfinite(theirs)
        keep_a = np.where(fuller == 0, pairs["row"][a] < pairs["row"][b], fuller > 0)
        np.minimum.at(distance, np.where(keep_a, b, a)[alike], apart[alike])
        step += 1
        near = near[near + step < len(along)]
        near = near[along[near + step] - along[near] <= reach]
    return distance
