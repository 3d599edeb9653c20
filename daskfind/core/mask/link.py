"""Linking runs into groups, by a set of offsets."""

from collections.abc import Hashable
from functools import cache
from typing import Protocol

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.mask.runs import raster_key


class Link(Hashable, Protocol):
    """Voxels belong together within a box or an ellipsoid of these radii, in pixels and channels."""

    radius_xy: int
    radius_z: int

    @property
    def shape(self) -> str: ...


@cache
def offsets(link: Link) -> np.ndarray:
    """Rows of (dz, dy, greatest |dx|) at which two voxels belong together; of two opposite rows only one."""
    rz, r = link.radius_z, link.radius_xy
    dz, dy, dx = np.ogrid[: rz + 1, -r : r + 1, : r + 1]
    near = ((dz * r) ** 2 + (dy**2 + dx**2) * rz**2 <= (r * rz) ** 2) | (link.shape == "box")
    reach = near.sum(axis=2) - 1
    z, y = np.nonzero(reach >= 0)
    return np.column_stack([z, y - r, reach[z, y]])[(z > 0) | (y >= r)]


def link_runs(runs: np.ndarray, link: Link, kinds: np.ndarray | None = None) -> np.ndarray:
    """Each run's group, numbered from 0 in the order of the groups' first voxels.

    Runs that already share a label other than 0 stay together. Given the `kinds` of the runs, only like ones link.
    """
    parent = np.arange(len(runs))
    labelled = np.flatnonzero(runs["label"])
    _, first, which = np.unique(runs["label"][labelled], return_index=True, return_inverse=True)
    parent[labelled] = labelled[first][which]
    _join_neighbours(runs, offsets(link), np.zeros(len(runs), bool) if kinds is None else kinds, parent)
    return _numbered(parent)


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """The group of each of `count` nodes that `pairs` connect, numbered in the order of the groups' first nodes."""
    parent = np.arange(count)
    _join_pairs(np.ascontiguousarray(pairs), parent)
    return _numbered(parent)


@jit
def _join(parent: np.ndarray, a: int, b: int) -> None:
    """Union-find in which a node's parent never comes after it."""
    while parent[a] != parent[b]:
        if parent[a] < parent[b]:
            a, b = b, a
        above = parent[a]
        parent[a] = parent[b]
        if above == a:
            return
        a = above


@jit
def _join_pairs(pairs: np.ndarray, parent: np.ndarray) -> None:
    for i in range(len(pairs)):
        _join(parent, pairs[i, 0], pairs[i, 1])


@jit
def _join_neighbours(runs: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, parent: np.ndarray) -> None:
    """For each offset, two cursors walk the sorted runs, the second one that offset ahead."""
    for o in range(len(offsets)):
        dz, dy, reach = offsets[o, 0], offsets[o, 1], offsets[o, 2]
        ahead = 0
        for i in range(len(runs)):
            row = raster_key(runs[i]["z"] + dz, runs[i]["y"] + dy, 0)
            for j in range(ahead, len(runs)):
                other = raster_key(runs[j]["z"], runs[j]["y"], 0)
                if other + runs[j]["x1"] + reach <= row + runs[i]["x0"]:
                    ahead = j + 1
                elif other + runs[j]["x0"] < row + runs[i]["x1"] + reach:
                    if kinds[i] == kinds[j]:
                        _join(parent, i, j)
                else:
                    break


@jit
def _numbered(parent: np.ndarray) -> np.ndarray:
    count = 0
    for i in range(len(parent)):
        if parent[i] == i:
            parent[i] = count
            count += 1
        else:
            parent[i] = parent[parent[i]]
    return parent
