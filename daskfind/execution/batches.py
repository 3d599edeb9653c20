"""Sharing a list of sources among tasks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskfind.core.mask.boxes import boxes, extents
from daskfind.core.stored import Stored
from daskfind.execution.workspace import Workspace

_BATCH_VOXELS = 2**25
_VOXELS_PER_SOURCE = 2**18  # what a source counts for however small it is, which caps a batch at 128
_BAND_CHANNELS, _BAND_COLUMNS = 512, 2048


def in_batches(starts: np.ndarray, voxels: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """For boxes with these first corners (z, y, x) and sizes: their order, and the edges of the batches in it."""
    z, y, x = starts.T
    order = np.lexsort((y, x // _BAND_COLUMNS, z // _BAND_CHANNELS))
    cost = voxels[order] + _VOXELS_PER_SOURCE
    _, firsts = np.unique((np.cumsum(cost) - cost) // _BATCH_VOXELS, return_index=True)
    return order, (0, *firsts[1:].tolist(), len(order))


@dataclass(frozen=True)
class Batches:
    """A stored table of sources, in parts of similar cost that each lie in a band of rows. Cheap to send."""

    stored: Stored
    edges: tuple[int, ...]

    @classmethod
    def declare(cls, work: Workspace, name: str, sources: Any, *columns: str) -> Batches:
        """From any table of sources: their boxes, and these further columns."""
        table = boxes(sources, *columns)
        order, edges = in_batches(
            np.column_stack([table[f"{axis}_min"] for axis in "zyx"]), extents(table).prod(axis=0)
        )
        return cls(work.keep(name, {"table": table, "order": order}), edges)

    @property
    def table(self) -> np.ndarray:
        return self.stored[0]["table"]

    @property
    def places(self) -> np.ndarray:
        """Where each row of `table` comes when the batches are laid end to end."""
        return np.argsort(self.stored[0]["order"])

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.table[self.stored[0]["order"][self.edges[index] : self.edges[index + 1]]]
