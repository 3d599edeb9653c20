"""The candidates as users see them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskfind.core.arrays import Columns, columns_of, look_up
from daskfind.core.lazy import lazy_frame
from daskfind.core.mask import moved
from daskfind.core.stored import Stored
from daskfind.core.window import Triple
from daskfind.merge import Candidates


@dataclass(frozen=True)
class Listing:
    """Each candidate with its `rel`, the `id` of the source that it became or else 0, and pixels from `origin`."""

    candidates: Candidates
    rel: Stored
    sources: Stored
    origin: Triple

    def __len__(self) -> int:
        return self.rel.count

    def __getitem__(self, index: int) -> Columns:
        sources, columns = self.sources[0]["sources"], moved(columns_of(self.candidates[index]), self.origin)
        firsts, where = np.unique(sources["first"], return_index=True)
        ids = look_up(firsts, sources["id"][where], columns.pop("first"))
        return {name: column for name, column in columns.items() if name not in ("peak_at", "echo")} | {
            "rel": self.rel[index]["rel"],
            "id": ids,
        }

    @property
    def frame(self) -> Any:
        """All partitions as a dask dataframe."""
        return lazy_frame(self.__getitem__, len(self), name="candidates")
