"""Sources with other labels: the table is changed at once, and the mask block by block."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daskfind.core.arrays import columns_of, look_up, structured
from daskfind.core.mask import BOUNDS, RUN, Mask, Sources, boxes_of, clip, joined, joined_boxes
from daskfind.core.stored import Arrays, Stored
from daskfind.execution.workspace import Workspace


@dataclass(frozen=True)
class Relabeller:
    """Makes new sources of old ones. They are numbered anew unless they `keep_ids`, as a user's own labels do."""

    work: Workspace
    sources: Sources
    keep_ids: bool

    def with_parts(self, parts: Mapping[int, np.ndarray]) -> Sources:
        """Replace the sources of some rows by their runs, labelled by part. A part keeps its `rel` and `peak_snr`."""
        counts = np.ones(len(self.sources.table), int)
        for row, runs in parts.items():
            counts[row] = runs["label"].max()
        table, numbers = np.repeat(self.sources.table, counts), np.cumsum(counts) - counts + 1
        added = joined(
            structured(columns_of(runs) | {"label": runs["label"] + np.int32(numbers[row] - 1)})
            for row, runs in parts.items()
        )
        boxes = boxes_of(added)
        for name in (*BOUNDS, "n_pix"):
            table[name][boxes["id"] - 1] = boxes[name]
        further = np.diff(table["id"], prepend=0) == 0
        table["id"][further] = table["id"].max() + 1 + np.arange(np.count_nonzero(further))
        return self._sources("parts", table, numbers * (counts == 1), added)

    def with_more(self, candidates: np.ndarray, runs: np.ndarray) -> Sources:
        """Add candidates, whose runs count them from 1. Each takes its place by its `first` voxel."""
        old, columns = self.sources.table, columns_of(candidates) | columns_of(boxes_of(runs))
        table = np.concatenate([old, structured({name: columns[name] for name in columns_of(old)}).astype(old.dtype)])
        order = np.argsort(table["first"], kind="stable")
        numbers = np.argsort(order) + 1
        runs["label"] = numbers[len(old) + runs["label"] - 1]
        return self._sources("restored", table[order], numbers[: len(old)], runs)

    def with_groups(self, groups: np.ndarray, kept: np.ndarray) -> Sources:
        """Make one source of the `kept` rows of each group, with the highest of their `rel` and `peak_snr`."""
        table, numbers = self.sources.table[kept], np.zeros(len(kept), int)
        _, first, group = np.unique(groups[kept], return_index=True, return_inverse=True)
        ids = table["id"][np.sort(first)]
        numbers[kept] = table["id"] = np.argsort(np.argsort(first))[group] + 1
        table = table[np.lexsort((-table["n_pix"], table["id"]))]  # other columns are the largest part's
        columns, starts = columns_of(table), np.flatnonzero(np.diff(table["id"], prepend=0))
        highest = {name: np.maximum.reduceat(columns[name], starts) for name in columns.keys() & {"rel", "peak_snr"}}
        table = structured(columns_of(table[starts]) | highest | columns_of(joined_boxes(table)) | {"id": ids})
        return self._sources("groups", table, numbers, np.empty(0, RUN))

    def _sources(self, name: str, table: np.ndarray, numbers: np.ndarray, added: np.ndarray) -> Sources:
        """Each old source's runs go to the row of `table` that `numbers` counts from 1, or nowhere for 0.

        The labels of the runs that are `added` count rows too.
        """
        if not self.keep_ids:
            table["id"] = np.arange(1, len(table) + 1)
        ids, mask = np.append(0, table["id"]), self.sources.mask
        added["label"] = ids[added["label"]]
        changes = {"old": self.sources.table["id"].copy(), "new": ids[numbers], "added": added}
        stored = self.work.keep(f"{name}-sources", {"sources": table[np.argsort(table["id"])]} | changes)
        runs = self.work.declare(name, partial(_relabel, mask, stored), len(mask.grid))
        return Sources(stored, replace(mask, stored=runs, name="runs"))


def _relabel(mask: Mask, stored: Stored, block: int) -> Arrays:
    runs, changes = mask.runs(mask.grid[block]), stored[0]
    runs["label"] = look_up(changes["old"], changes["new"], runs["label"])
    return {"runs": joined([runs[runs["label"] > 0], clip(changes["added"], mask.grid[block])])}
