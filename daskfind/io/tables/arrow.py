"""Columns between astropy and Arrow, which parses and prints text many times faster."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.table import Column, MaskedColumn, Table, meta


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    """Numbers and booleans as they are and all else as text, with nulls masked."""
    numeric = pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_boolean(array.type)
    if numeric:
        values = np.asarray(array.fill_null(pa.scalar(0).cast(array.type)) if array.null_count else array)
    else:
        values = np.array(["" if cell is None else str(cell) for cell in array.to_pylist()], dtype=str)
    return MaskedColumn(values, mask=np.asarray(array.is_null())) if array.null_count else Column(values, copy=False)


def to_arrow(column: Any) -> pa.Array:
    """A one-dimensional column, with masked cells as nulls."""
    values, masked = np.asarray(column), np.ma.getmaskarray(column)
    if values.dtype.kind == "S":
        return pa.array(np.char.decode(values, "utf-8", "replace"), mask=masked)
    if values.dtype.kind not in "iuf":
        return pa.array(values.astype(str), mask=masked)
    # Not pa.array, which imports pandas: that takes as long as printing a million rows.
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    buffers = [pa.py_buffer(np.packbits(~masked, bitorder="little")), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_parquet(stored: pa.Table) -> Table:
    """A Parquet table, with the units and frame that astropy keeps beside it."""
    names = [name for name in stored.column_names if not re.fullmatch(r"__\w+(_index|_\d+)__", name)]
    table = Table([from_arrow(stored[name]) for name in names], names=names, copy=False)
    if described := (stored.schema.metadata or {}).get(b"table_meta_yaml"):
        header = meta.get_header_from_yaml(described.decode().splitlines())
        table.meta.update(header.get("meta", {}))
        table.meta.pop("__serialized_columns__", None)
        for column in (column for column in header["datatype"] if column["name"] in names):
            name = column["name"]
            table[name].unit = column.get("unit")
            if name.endswith(".mask") and name[:-5] in names:
                table[name[:-5]] = MaskedColumn(table[name[:-5]], mask=table.columns.pop(name))
    return table
