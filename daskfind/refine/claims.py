"""From the voxels that each source claims to one mask.

A voxel that several claim goes to the source with the most of some column, its `priority`, and then to the lowest id.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from daskfind.core.arrays import columns_of
from daskfind.core.mask import BOUNDS, Mask, Sources, clip, find_runs, joined, paint, raster_key
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid, Window
from daskfind.execution.batches import Batches
from daskfind.execution.workspace import Workspace


def carried_columns(sources: Sources) -> list[str]:
    return [name for name in columns_of(sources.table) if name not in ("id", *BOUNDS)]


def claimed(parts: Iterable[np.ndarray]) -> Arrays:
    """What a task that claims runs stores: those, and their first and last channel and row."""
    runs = joined(parts)
    rows = np.array([runs["z"], runs["y"]])
    span = rows.min(axis=1, initial=2**30), rows.max(axis=1, initial=-1)
    return {"runs": runs, "spans": [span]}


def settle_claims(work: Workspace, sources: Batches, claims: Stored, grid: Grid, *, priority: str) -> Sources:
    """The sources with the bounds and sizes of their new masks. One that is left without a voxel is dropped."""
    spans = work.declare("claims", partial(_index, claims), 1)
    task = partial(_settle, claims, spans, sources, priority, grid)
    settled = work.declare("mask", task, len(grid))
    work.compute()
    table = sources.table.copy()
    table["n_pix"] = 0
    for axis in "xyz":
        table[f"{axis}_min"], table[f"{axis}_max"] = 2**30, -1
    for block in range(len(grid)):
        runs = settled[block]["runs"]
        row = runs["label"] - 1
        table["n_pix"] += np.bincount(row, runs["x1"] - runs["x0"], len(table)).astype(np.int64)
        for axis, low, high in (
            ("x", runs["x0"], runs["x1"] - 1),
            ("y", runs["y"], runs["y"]),
            ("z", runs["z"], runs["z"]),
        ):
            np.minimum.at(table[f"{axis}_min"], row, low)
            np.maximum.at(table[f"{axis}_max"], row, high)
    if not (kept := table["n_pix"] > 0).all():
        settled = work.declare("renumber", partial(_renumber, settled, np.cumsum(kept)), len(grid))
        work.compute()
        table = table[kept]
        table["id"] = np.arange(1, len(table) + 1)
    return Sources(work.keep("sources", {"sources": table}), Mask(grid, settled))


def _renumber(settled: Stored, ids: np.ndarray, block: int) -> Arrays:
    runs = settled[block]["runs"].copy()
    runs["label"] = ids[runs["label"] - 1]
    return {"runs": runs}


def _index(claims: Stored, _: int) -> Arrays:
    return {"spans": claims.gather("spans")}


def _settle(claims: Stored, index: Stored, sources: Batches, priority: str, grid: Grid, block: int) -> Arrays:
    window, (first, last) = grid[block], index[0]["spans"].swapaxes(0, 1)
    near = np.flatnonzero(((first < window.stop[:2]) & (last >= window.start[:2])).all(axis=1)).tolist()
    runs = joined(clip(claims[task]["runs"], window) for task in near)
    row = raster_key(runs["z"], runs["y"], 0)
    overlaps = (row + runs["x0"])[1:] < np.maximum.accumulate(row + runs["x1"])[:-1]
    contested = np.isin(row, row[1:][overlaps])
    rivals = runs[contested]
    order = np.lexsort((-rivals["label"], sources.table[priority][rivals["label"] - 1]))
    return {"runs": joined([runs[~contested], _awarded(rivals[order], row[contested][order], window)])}


def _awarded(runs: np.ndarray, row: np.ndarray, block: Window) -> np.ndarray:
    """Overlapping runs, painted over each other, in their order, into a stack of just their rows."""
    _, first, place = np.unique(row, return_index=True, return_inverse=True)
    stack, stacked = Window((0, 0, block.start[2]), (1, len(first), block.stop[2])), runs.copy()
    stacked["z"], stacked["y"] = 0, place
    awarded = find_runs(paint(stacked, stack), stack)
    origin = runs[first[awarded["y"]]]
    awarded["z"], awarded["y"] = origin["z"], origin["y"]
    return awarded
