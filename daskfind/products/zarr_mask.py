"""The mask as a Zarr array. Tasks write their own chunks, and none where there is no source.

The zarr library is not used: importing it takes 0.12 s of CPU, which is a tenth of the search of a small cube.
"""

import json
from functools import partial
from pathlib import Path

import pyarrow as pa

from daskfind.core.mask import Mask, paint
from daskfind.core.window import Grid, Window, triple
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Axes

CHUNK = (64, 256, 256)


def write_zarr_mask(work: Workspace, path: Path, mask: Mask, axes: Axes) -> None:
    grid = Grid(mask.grid.shape, triple(map(min, mask.grid.shape, CHUNK, strict=False)))
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": grid.shape,
        "data_type": "int32",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": grid.block}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": 0,
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "zstd", "configuration": {"level": 1, "checksum": False}},
        ],
        "dimension_names": ["z", "y", "x"],
        "attributes": {"header": _mask_cards(axes)},
    }
    path.mkdir(exist_ok=True)
    work.map("mask.zarr", partial(_write_row, path, mask, grid), range(len(grid) // grid.counts[2]))
    (path / "zarr.json").write_text(json.dumps(metadata, indent=1))


def _mask_cards(axes: Axes) -> str:
    header = axes.header
    header["BITPIX"] = 32
    header.remove("BUNIT", ignore_missing=True)
    return header.tostring(padding=False)


def _write_row(folder: Path, mask: Mask, grid: Grid, row: int) -> None:
    """One row of chunks along x, which is one folder."""
    _, ny, nx = grid.counts
    folder = folder / "c" / str(row // ny) / str(row % ny)
    for column in range(nx):
        window = grid[row * nx + column]
        if len(runs := mask.runs(window)):
            folder.mkdir(parents=True, exist_ok=True)
            chunk = paint(runs, Window.whole(grid.block).shifted(window.start)).astype("<i4", copy=False)
            (folder / str(column)).write_bytes(pa.compress(chunk, "zstd"))
