"""Sources with other labels: the table is changed at once, and the mask block by block."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from daskfind.core.arrays import columns_of, structured
from daskfind.core.mask import BOUNDS, RUN, Mask, Sources, clip, joined
from daskfind.core.stored import Arrays, Stored
from daskfind.execution.workspace import Workspace


def with_parts(work: Workspace, sources: Sources, parts: Mapping[int, np.ndarray]) -> Sources:
    """Replace some sources, by id, with their runs labelled by part. A part keeps its source's `rel` and `peak_snr`."""
    counts = np.ones(len(sources.table), int)
    for label, runs in parts.items():
        counts[label - 1] = runs["label"].max()
    table, ids = np.repeat(sources.table, counts), np.cumsum(counts) - counts + 1
    added = joined(
        structured(columns_of(runs) | {"label": runs["label"] + np.int32(ids[label - 1] - 1)})
        for label, runs in parts.items()
    )
    boxes = boxes_of(added)
    for name, column in columns_of(boxes).items():
        table[name][boxes["id"] - 1] = column
    return _relabelled(work, "parts", sources, table, ids * (counts == 1), added)


def with_regrouped(work: Workspace, sources: Sources, groups: np.ndarray, kept: np.ndarray) -> Sources:
    """Make one source of the `kept` rows of each group. It has the row of its largest part, and the highest `rel`."""
    table, ids = sources.table[kept], np.zeros(len(kept), int)
    _, first, group = np.unique(groups[kept], return_index=True, return_inverse=True)
    ids[kept] = table["id"] = np.argsort(np.argsort(first))[group] + 1
    table = table[np.lexsort((-table["n_pix"], table["id"]))]
    starts = np.flatnonzero(np.diff(table["id"], prepend=0))
    highest = {
        name: np.maximum.reduceat(table[name], starts) for name in ("rel", "peak_snr") if name in table.dtype.names
    }
    table = structured(columns_of(table[starts]) | highest | columns_of(joined_boxes(table)))
    return _relabelled(work, "regrouped", sources, table, ids, np.empty(0, RUN))


def _relabelled(
    work: Workspace, name: str, sources: Sources, table: np.ndarray, ids: np.ndarray, added: np.ndarray
) -> Sources:
    """`ids` gives each old source its new id, or 0 to drop its runs. The runs in `added` have new ids."""
    table["id"] = np.arange(1, len(table) + 1)
    stored = work.keep(f"{name}-sources", {"sources": table, "ids": ids, "added": added})
    runs = work.declare(name, partial(_relabel, sources.mask, stored), len(sources.mask.grid))
    return replace(sources, stored=stored, mask=replace(sources.mask, stored=runs, name="runs"))


def _relabel(mask: Mask, stored: Stored, block: int) -> Arrays:
    runs = mask.runs(mask.grid[block])
    runs["label"] = stored[0]["ids"][runs["label"] - 1]
    return {"runs": joined([runs[runs["label"] > 0], clip(stored[0]["added"], mask.grid[block])])}


def boxes_of(runs: np.ndarray) -> np.ndarray:
    """The `id`, bounds and `n_pix` of each label."""
    z, y = runs["z"], runs["y"]
    ends = dict(zip(BOUNDS, (runs["x0"], runs["x1"] - 1, y, y, z, z), strict=True))
    return joined_boxes(structured({"id": runs["label"], **ends, "n_pix": (runs["x1"] - runs["x0"]).astype(np.int64)}))


def joined_boxes(boxes: np.ndarray) -> np.ndarray:
    """One box for each `id`, in their order."""
    boxes = boxes[np.argsort(boxes["id"], kind="stable")]
    starts = np.flatnonzero(np.diff(boxes["id"], prepend=0))
    ways = {"id": np.minimum, "n_pix": np.add} | {name: np.minimum if "min" in name else np.maximum for name in BOUNDS}
    return structured({name: way.reduceat(boxes[name], starts) for name, way in ways.items()})
