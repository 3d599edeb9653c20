"""From the voxels that tasks claim for their sources to one mask.

A voxel that several claim goes to the source with the most of some column, its `priority`, and then to the lowest id.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.core.arrays import columns_of, structured
from daskfind.core.mask import Mask, Sources, boxes_of, clip, find_runs, joined, joined_boxes, paint, raster_key
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid, Window
from daskfind.execution.workspace import Workspace


def claimed(parts: Iterable[np.ndarray], sources: np.ndarray) -> dict[str, np.ndarray]:
    """A task's runs, whose labels count its `sources` from 1, and their first and last channel and row."""
    runs = joined(parts)
    rows = np.array([runs["z"], runs["y"]])
    span = rows.min(axis=1, initial=2**30), rows.max(axis=1, initial=-1)
    return {"runs": runs, "sources": sources, "spans": np.array([span]), "count": np.array([len(sources)])}


@dataclass(frozen=True)
class Claims:
    """What all tasks claimed. Here labels count the sources of one task after those of another."""

    stored: Stored
    index: Stored

    @classmethod
    def declare(cls, work: Workspace, stored: Stored) -> Claims:
        return cls(stored, work.declare("claims", partial(_index, stored), 1))

    def offset(self, task: int) -> int:
        """The number of sources before those of a task."""
        return int(self.index[0]["offsets"][task])

    def runs(self, window: Window) -> np.ndarray:
        """All claims on a window. They may overlap."""
        first, last = self.index[0]["spans"].swapaxes(0, 1)
        parts = []
        for task in np.flatnonzero(((first < window.stop[:2]) & (last >= window.start[:2])).all(axis=1)).tolist():
            parts.append(runs := clip(self.stored[task]["runs"], window))
            runs["label"] += self.offset(task)
        return joined(parts)


def _index(claims: Stored, _: int) -> Arrays:
    return {"spans": claims.gather("spans"), "offsets": np.cumsum([0, *claims.gather("count")])}


def settle(work: Workspace, claims: Claims, roster: Stored, grid: Grid, *, priority: str) -> Sources:
    """Give each voxel to one source, and drop a source that is left without any.

    `roster` holds the rows of the `sources`, and for each label of the claims the `ids` of its row from 1, or 0.
    Rows that have an `id` keep it; others are numbered in order.
    """
    settled = work.declare("settle", partial(_settle, claims, roster, priority, grid), len(grid))
    table = work.declare("sources", partial(_tabulate, roster, settled), 1)
    return Sources(table, Mask(grid, work.declare("mask", partial(_renumber, settled, table), len(grid))))


def _settle(claims: Claims, roster: Stored, priority: str, grid: Grid, block: int) -> Arrays:
    runs = claims.runs(grid[block])
    runs["label"] = roster[0]["ids"][runs["label"] - 1]
    runs = runs[runs["label"] > 0]
    row = raster_key(runs["z"], runs["y"], 0)
    overlaps = (row + runs["x0"])[1:] < np.maximum.accumulate(row + runs["x1"])[:-1]
    contested = np.isin(row, row[1:][overlaps])
    rivals = runs[contested]
    order = np.lexsort((-rivals["label"], roster[0]["sources"][priority][rivals["label"] - 1]))
    runs = joined([runs[~contested], _awarded(rivals[order], row[contested][order], grid[block])])
    return {"runs": runs, "boxes": boxes_of(runs)}


def _awarded(runs: np.ndarray, row: np.ndarray, block: Window) -> np.ndarray:
    """Overlapping runs, painted over each other, in their order, into a stack of just their rows."""
    _, first, place = np.unique(row, return_index=True, return_inverse=True)
    stack, stacked = Window((0, 0, block.start[2]), (1, len(first), block.stop[2])), runs.copy()
    stacked["z"], stacked["y"] = 0, place
    awarded = find_runs(paint(stacked, stack), stack)
    origin = runs[first[awarded["y"]]]
    awarded["z"], awarded["y"] = origin["z"], origin["y"]
    return awarded


def _tabulate(roster: Stored, settled: Stored, _: int) -> Arrays:
    boxes = joined_boxes(settled.gather("boxes"))
    rows = columns_of(roster[0]["sources"][boxes["id"] - 1])
    ids = rows.get("id", np.arange(1, len(boxes) + 1))
    return {"sources": structured(rows | columns_of(boxes) | {"id": ids}), "labels": boxes["id"]}


def _renumber(settled: Stored, table: Stored, block: int) -> Arrays:
    runs = settled[block]["runs"].copy()
    runs["label"] = table[0]["sources"]["id"][np.searchsorted(table[0]["labels"], runs["label"])]
    return {"runs": runs}
