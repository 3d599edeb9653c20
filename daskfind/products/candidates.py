"""All candidates as one Parquet file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from daskfind.reliability import Listing


def write_candidates(path: Path, listing: Listing) -> None:
    """Write a row group for each partition."""
    head = pa.table(listing[0])
    with pq.ParquetWriter(path, head.schema, use_dictionary=False) as writer:
        writer.write_table(head)
        for index in range(1, len(listing)):
            writer.write_table(pa.table(listing[index]))
