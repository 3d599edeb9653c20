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


@dataclass(frozen=True)
class Batches:
    """A stored table of sources, in parts of similar cost that each lie in a band of rows. Cheap to send."""

    stored: Stored
    edges: tuple[int, ...]

    @classmethod
    def declare(cls, work: Workspace, name: str, sources: Any, *columns: str) -> Batches:
        """From any table of sources: their boxes, and these further columns."""
        table = boxes(sources, *columns)
        order = np.lexsort((table["y_min"], table["x_min"] // _BAND_COLUMNS, table["z_min"] // _BAND_CHANNELS))
        stored = work.keep(name, {"table": table, "order": order})
        cost = extents(table).prod(axis=0)[order] + _VOXELS_PER_SOURCE
        _, starts = np.unique((np.cumsum(cost) - cost) // _BATCH_VOXELS, return_index=True)
        return cls(stored, (0, *starts[1:].tolist(), len(table)))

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
