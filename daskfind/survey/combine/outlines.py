"""Where each detection lies and how good it is, in terms that all runs share.

Places are ICRS unit vectors, so angles are in radians. Along the spectrum they are logarithms of the barycentric
frequency in Hz. A detection's outline is the bounding box of its mask.
"""

from enum import IntEnum
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.spatial import KDTree


class Cut(IntEnum):
    WHOLE = 0
    AT_BLANKS = 1  # which may be the edge of a mosaic, or only a flagged channel
    AT_EDGE = 2


OUTLINE = np.dtype(
    [
        ("run", np.int32),
        ("row", np.int32),  # in that run's catalogue
        ("centroid", float, 3),
        ("middle", float, 3),  # of the box
        ("sides", np.float32, (2, 3)),  # from the middle to two adjacent sides of the box
        ("beam", np.float32),
        ("frequency", float),  # of the centroid
        ("band", float, 2),  # the lower and the upper end of the box
        ("channel", np.float32),
        ("flux", float),  # in Jy Hz, where the cube's unit allows
        ("error", float),
        ("noise", float),  # in Jy/beam √Hz, likewise
        ("cut", np.int8),
        ("shaped", bool),  # by a user's merge or split
    ]
)


def direction(ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
    """Unit vectors along a last axis, from degrees."""
    ra, dec = np.radians(ra), np.radians(dec)
    return np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=-1)


def sorted_set(indices: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hashing took a third of the time that grouping does."""
    indices = np.sort(indices)
    return indices[np.diff(indices, prepend=-1) > 0]


def radius(outlines: np.ndarray) -> np.ndarray:
    """From the middle of each box to its corners, and a beam beyond."""
    return np.sqrt(np.square(outlines["sides"]).sum(axis=(1, 2))) + outlines["beam"]


def neighbours(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of all pairs whose boxes may touch. Each is found from its larger box, so giants cost little."""
    (a, b), (d, c) = (found := _from_larger(first, second)), found if first is second else _from_larger(second, first)
    return np.divmod(sorted_set(np.append(a * len(second) + b, c * len(second) + d)), max(len(second), 1))


def _from_larger(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tree = KDTree(others["middle"], balanced_tree=False)
    near = tree.query_ball_point(boxes["middle"], 2 * radius(boxes), workers=-1 if len(boxes) > 10_000 else 1)
    own = np.repeat(np.arange(len(boxes)), np.fromiter(map(len, near), int, len(near)))
    other = np.fromiter(chain.from_iterable(near), int, len(own))
    ours, theirs = (outlines["band"] + outlines["channel"][:, None] * [-2, 2] for outlines in (boxes, others))
    close = (ours[own, 0] <= theirs[other, 1]) & (theirs[other, 0] <= ours[own, 1])
    return own[close], other[close]


def offsets(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How far each other's centroid is from a box's middle along its three axes: (pairs, 3), with 1 at its sides.

    The box is widened by half of the coarser beam, and by the coarser channel.
    """
    half = np.linalg.norm(boxes["sides"], axis=2)
    along = np.einsum("nij,nj->ni", boxes["sides"], others["centroid"] - boxes["middle"]) / half
    beam, channel = (np.maximum(boxes[name], others[name]) for name in ("beam", "channel"))
    low, high = boxes["band"].T
    spectral = (others["frequency"] - (low + high) / 2) / ((high - low) / 2 + channel)
    return np.abs(np.column_stack([along / (half + beam[:, None] / 2), spectral]))


def touch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether each two boxes overlap, or come within half of a beam and a channel of it."""
    beam, channel = (np.maximum(first[name], second[name]) for name in ("beam", "channel"))
    gap = np.maximum(first["band"][:, 0], second["band"][:, 0]) - np.minimum(first["band"][:, 1], second["band"][:, 1])
    sides = np.concatenate([first["sides"], second["sides"]], axis=1)
    axes = sides / np.linalg.norm(sides, axis=2, keepdims=True)
    reach = np.abs(axes @ sides.swapaxes(1, 2)).sum(axis=2) + beam[:, None] / 2
    apart = np.abs(np.einsum("nij,nj->ni", axes, first["middle"] - second["middle"]))
    return (gap <= channel) & np.all(apart <= reach, axis=1)
