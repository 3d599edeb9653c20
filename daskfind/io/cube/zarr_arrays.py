"""Zarr 2 and 3 arrays that other programs wrote, alone or in a group such as an xarray dataset."""

import base64
import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
lazy import zarr

from daskfind.core.errors import DaskfindError
from daskfind.core.window import triple
from daskfind.io.cube import header as headers
from daskfind.io.cube.content import files_digest
from daskfind.io.cube.cube import Cube
from daskfind.io.cube.labels import Variable, cube_among, labelled_header
from daskfind.io.cube.metadata import read_axes
from daskfind.io.cube.readers import ArrayReader, Coding, unpacking_errors
from daskfind.io.cube.tiled import Files, TiledReader, Tiling

_METADATA = "zarr.json", ".zarray", ".zgroup"
_SMALLEST_PLANE = 1024  # voxels of one channel in a chunk: with fewer, opening its file costs more than a copy would


def is_zarr(folder: Path) -> bool:
    return any((folder / name).exists() for name in _METADATA)


def open_zarr(path: Path, header: fits.Header | None = None, *, images: bool = False) -> Cube:
    """An array, or the cube in a group. `header` replaces its attributes and coordinates.

    With `images`, a 2-D array counts as a cube of one channel.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # of codecs and types that are not yet in Zarr's specification
            array, folder, attributes, coordinates = _contents(path, images)
    except DaskfindError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise DaskfindError(f"its Zarr metadata cannot be read ({error!s:.100})") from None
    if array.ndim < 2 or 0 in array.shape or array.dtype.kind not in "biuf":
        raise DaskfindError(f"an array of {array.dtype} and shape {array.shape} is not a cube")
    variable = replace(_variable(array), attrs=attributes | dict(array.attrs))
    given, channels = labelled_header(variable, coordinates) if header is None else (header, None)
    cards = headers.for_array(given, array.shape)
    cards = headers.as_one_channel(cards) if images else cards
    shape, (order, start) = headers.cube_shape(cards), headers.planes(cards)
    axes, coding = read_axes(cards, channels=channels), _coding(array, given)
    chunks = (1, *array.chunks)[-len(start) :]
    chunk = triple(chunks[n] for n in order)
    if math.isfinite(fill := float(array.fill_value or 0)) and fill != coding.blank:  # a purged disk looks the same
        total = math.prod(-(-n // side) for n, side in zip(array.shape, array.shards or array.chunks, strict=True))
        stored = sum(name not in (*_METADATA, ".zattrs") for _, _, names in folder.walk() for name in names)
        if stored < total:
            note = f"{total - stored:,} of the Zarr array's {total:,} files are absent, and count as {fill:g}"
            axes = replace(axes, notes=(*axes.notes, note))
    token = files_digest(folder), order, start, coding
    along_x = all(side == 1 for side in chunks[order[2] + 1 :])
    # With a header from elsewhere, the folder alone does not describe the cube, so a run keeps a copy that does.
    in_place = header is None and coding == Coding() and along_x and chunk[1] * chunk[2] >= _SMALLEST_PLANE
    if in_place and (dtype := _raw_dtype(array)):
        tiling = Tiling.of((1, *array.shape)[-len(start) :], chunks, order, start)
        counts = tuple(-(-n // side) for n, side in zip(array.shape, array.chunks, strict=True))
        key = array.metadata.encode_chunk_key((0,) * array.ndim).replace("0", "{}")
        reader = TiledReader(Files(folder, key, counts), 1, tiling, dtype, fill=fill)
        return Cube(reader, shape, axes, token=token, path=path, random_access=True)
    unpack = ArrayReader(LazyZarr(folder, array.ndim), order, start, coding)
    return Cube(unpack, shape, axes, token=token, path=path, random_access=False, chunk=chunk)


@dataclass(frozen=True)
class LazyZarr:
    """An array that the zarr library reads, known by its folder."""

    folder: Path
    ndim: int

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        with unpacking_errors(self.folder):
            return zarr.open_array(self.folder, mode="r")[index]


def _contents(path: Path, images: bool) -> tuple[Any, Path, dict[str, Any], dict[str, Variable]]:
    """The array, its folder, and the attributes and the other arrays of the group that holds it."""
    node: Any = zarr.open(path, mode="r")
    is_array = isinstance(node, zarr.Array)
    if is_array and not is_zarr(path.parent):
        return node, path, {}, {}
    group = zarr.open_group(path.parent, mode="r") if is_array else node
    arrays = dict(group.arrays())
    if not is_array:
        name = cube_among({name: array.ndim for name, array in arrays.items()}, "CUBE.zarr/{}", fewest=3 - images)
        node, path = arrays[name], path / name
    return node, path, dict(group.attrs), {name: _variable(array) for name, array in arrays.items()}


def _variable(array: Any) -> Variable:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return Variable(array, tuple(name or f"axis {n}" for n, name in enumerate(names)), dict(array.attrs))


def _coding(array: Any, header: fits.Header) -> Coding:
    """By the CF conventions, which xarray follows; or, for integers, by the header."""
    attrs, is_float = array.attrs, array.dtype.kind == "f"
    usual = Coding() if is_float else Coding.of(header, array.dtype)
    blank = attrs.get("_FillValue", attrs.get("missing_value", usual.blank))
    if isinstance(blank, str):
        blank = np.frombuffer(base64.b64decode(blank), "<f8").item()
    elif blank is None and "_ARRAY_DIMENSIONS" in attrs and array.fill_value is not None:
        blank = array.fill_value.item()
    blank = blank if blank is not None and math.isfinite(blank) else None
    return Coding(attrs.get("scale_factor", usual.scale), attrs.get("add_offset", usual.zero), blank)


def _raw_dtype(array: Any) -> np.dtype | None:
    """The type of the numbers in a chunk's file, if it holds them as they are and in C order."""
    if array.compressors or array.filters or array.shards or array.dtype.kind == "b":
        return None
    if array.metadata.zarr_format == 2:
        return array.dtype if array.order == "C" else None
    coding = array.serializer.to_dict()
    big = coding.get("configuration", {}).get("endian") == "big"
    return array.dtype.newbyteorder(">" if big else "<") if coding["name"] == "bytes" else None
