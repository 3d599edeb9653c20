"""Sums of a Gaussian kernel over many points. Points are rows, scaled so that the kernel has unit σ on every axis."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.simd import LANES, exceeds, fma, keep, load, splat, store

CUTOFF = 5.5
"""Beyond this many σ the kernel is exactly zero, so skipping far points changes no digit of a sum."""
EXACT_UP_TO = 30_000
CELL = 0.45
"""Of more points than that, those in one cell of this many σ count as one heavier point at their centroid."""


class Cloud(NamedTuple):
    points: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> Cloud:
        return cls(points, np.ones(len(points)))

    def shrunk(self, factor: float) -> Cloud:
        """The same points, for a kernel that is wider by 1/`factor`."""
        cloud = Cloud(self.points * factor, self.weights)
        return _thinned(cloud) if len(self.points) > EXACT_UP_TO else cloud


def gather_cloud(parts: Iterable[np.ndarray]) -> Cloud:
    """One cloud from points that come in parts, never holding many more points than it has cells."""
    cloud, count = None, 0
    for part in map(Cloud.of, parts):
        cloud = part if cloud is None else Cloud(*map(np.concatenate, zip(cloud, part, strict=True)))
        count += len(part.points)
        if count > EXACT_UP_TO:
            cloud = _thinned(cloud)
    assert cloud is not None
    order = _near_together(cloud.points)
    return Cloud(cloud.points[order], cloud.weights[order])


def density(cloud: Cloud, targets: np.ndarray) -> np.ndarray:
    """Σ weight × exp(−distance²/2) at each target."""
    sums = np.zeros(len(targets))
    if len(targets) and len(cloud.points):
        order = _near_together(targets)
        lanes = np.pad(targets[order], ((0, -len(targets) % LANES), (0, 0)), mode="edge").astype(np.float32)
        points, out = np.array(cloud.points, np.float32), np.zeros(len(lanes))
        _sum(points, cloud.weights.astype(np.float32), _boxes(points), lanes.T.copy(), _boxes(lanes), out)
        sums[order] = out[: len(targets)]
    return sums


def _thinned(cloud: Cloud) -> Cloud:
    cells = np.floor(cloud.points / CELL).astype(np.int64)
    mixers = np.random.default_rng(0).integers(2**62, size=cells.shape[1])
    cell = np.unique(cells @ mixers, return_inverse=True)[1]
    weights = np.bincount(cell, cloud.weights)
    return Cloud(
        np.column_stack([np.bincount(cell, cloud.weights * axis) / weights for axis in cloud.points.T]), weights
    )


def _near_together(points: np.ndarray) -> np.ndarray:
    """An order in which each 64 points have a small bounding box. Few points need none."""
    if len(points) <= 5000:
        return np.arange(len(points))
    from scipy.spatial import KDTree

    return KDTree(points, leafsize=LANES // 2, compact_nodes=False).indices


def _boxes(points: np.ndarray) -> np.ndarray:
    starts = np.arange(0, len(points), LANES)
    return np.stack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)], axis=1)


@jit
def _sum(
    points: np.ndarray, weights: np.ndarray, boxes: np.ndarray, targets: np.ndarray, ranges: np.ndarray, out: np.ndarray
) -> None:
    """The lanes hold 64 targets (axis, target); groups of 64 points that lie too far from them all are skipped."""
    lanes = np.empty(LANES, np.float32)
    for t in range(len(ranges)):
        for b in range(len(boxes)):
            gap = 0.0
            for axis in range(len(targets)):
                gap += max(boxes[b, 0, axis] - ranges[t, 1, axis], ranges[t, 0, axis] - boxes[b, 1, axis], 0.0) ** 2
            if gap > 1.001 * CUTOFF**2:
                continue
            total = splat(0.0)
            for p in range(b * LANES, min((b + 1) * LANES, len(points))):
                squared = splat(0.0)
                for axis in range(len(targets)):
                    offset = load(targets, (axis, t * LANES)) - splat(points[p, axis])
                    squared = fma(offset, offset, squared)
                # exp(−squared/2) is the 32nd power of a short series in squared/64.
                value = fma(squared, splat(1 / 24 / 64**4), splat(-1 / 6 / 64**3))
                value = fma(squared, fma(squared, fma(squared, value, splat(0.5 / 64**2)), splat(-1 / 64)), splat(1.0))
                for _ in range(5):
                    value = value * value
                total = fma(keep(value, ~exceeds(squared, splat(CUTOFF**2))), splat(weights[p]), total)
            store(lanes, (0,), total)
            for i in range(LANES):
                out[t * LANES + i] += lanes[i]
