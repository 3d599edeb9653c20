"""All candidates as one Parquet file, written a partition at a time."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskfind.core.arrays import columns_of, look_up
from daskfind.core.files import atomic
from daskfind.core.mask import moved
from daskfind.core.window import Triple
from daskfind.io.tables.arrow import to_arrow
from daskfind.reliability import Rated


def write_candidates(path: Path, rated: Rated, sources: np.ndarray, *, origin: Triple) -> None:
    """A row group for each partition. `id` is that of the source which a candidate became, or 0."""
    firsts, where = np.unique(sources["first"], return_index=True)

    def table(index: int) -> pa.Table:
        columns = moved(columns_of(rated.candidates[index]), origin)
        columns |= {"rel": rated.rel(index), "id": look_up(firsts, sources["id"][where], columns.pop("first"))}
        return pa.table({name: to_arrow(column) for name, column in columns.items() if name != "peak_at"})

    head = table(0)
    with atomic(path) as partial, pq.ParquetWriter(partial, head.schema, use_dictionary=False) as writer:
        writer.write_table(head)
        for index in range(1, rated.stored.count):
            writer.write_table(table(index))
