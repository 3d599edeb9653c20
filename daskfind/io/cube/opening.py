"""The one place where what users pass in becomes a Cube."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window, triple
from daskfind.io.cube import header as headers
from daskfind.io.cube.axes import Axes
from daskfind.io.cube.beam import given_beam, header_beam, mended
from daskfind.io.cube.content import ArrayContent
from daskfind.io.cube.cube import Cube, Reader
from daskfind.io.cube.fitsfile import open_fits
from daskfind.io.cube.readers import ArrayReader
from daskfind.io.cube.store import open_store


def open_cube(source: Any, header: Any = None, *, beam: Sequence[float] | None = None) -> Cube:
    """Open a cube without reading its voxels.

    `source` is a path to FITS or to a store from `ingest`, a NumPy or dask array with its FITS `header`,
    a `spectral_cube.SpectralCube`, or a Cube. `beam` is (major, minor, pa) in arcsec, arcsec and degrees,
    and overrides the header's.
    """
    if header is not None and isinstance(source, str | os.PathLike | Cube):
        raise DaskfindError("a header goes with an array, not with a file or an opened cube")
    if isinstance(source, Cube):
        cube = source
    elif isinstance(source, str | os.PathLike):
        cube = _open_path(source)
        if cube.shape[0] == 1:
            raise DaskfindError(f"cannot open {source}: it is a 2-D image, not a cube: it has one channel")
    elif hasattr(source, "filled_data"):
        cube = _open_spectral_cube(source, header)
    elif hasattr(source, "shape") and hasattr(source, "dtype"):
        cube = _open_array(source, header)
    else:
        raise DaskfindError(f"a cube is a path, an array or a SpectralCube, not a {type(source).__name__}")
    return cube if beam is None else _with_beams(cube, given_beam(beam))


def open_map(path: str | os.PathLike, like: Cube) -> Cube:
    """Noise, weights, gains, flags or a mask for `like`: a cube of its shape, or one image for all its channels.

    If `like` is a cut-out, a map of the whole file is cut in the same way.
    """
    found = _open_path(path, images=True)
    for shape, origin in ((like.shape, (0, 0, 0)), (like.file_shape, like.origin)):
        if found.shape in (shape, (1, *shape[1:])):
            if found.shape != shape:
                # One plane of a gzipped file is cheaper to keep than to unpack for each window.
                plane = found.reader if found.random_access else ArrayReader(found.read(Window.whole(found.shape)))
                found = found.with_reader(_EveryChannel(plane), token=shape)
                found.shape, found.file_shape, found.random_access = shape, shape, True
            return found.cutout(Window.whole(like.shape).shifted(origin))
    raise DaskfindError(f"{path} has shape {found.shape}, but the cube has shape {like.file_shape}")


class _EveryChannel:
    def __init__(self, plane: Reader) -> None:
        self.plane = plane

    def __call__(self, window: Window, out: np.ndarray) -> None:
        self.plane(Window((0, *window.start[1:]), (1, *window.stop[1:])), out[:1])
        out[1:] = out[0]


def _with_beams(cube: Cube, beams: np.ndarray | None) -> Cube:
    other = cube.with_reader(cube.reader, token=None if beams is None else beams.tolist())
    other.axes = Axes(cube.axes.cards, beams)
    return other


def _open_path(name: str | os.PathLike, *, images: bool = False) -> Cube:
    path = Path(name).expanduser().absolute()
    try:
        if not path.exists():
            raise DaskfindError("no such file")
        return open_store(path) if path.is_dir() else open_fits(path, images=images)
    except (DaskfindError, OSError) as error:
        raise DaskfindError(f"cannot open {name}: {getattr(error, 'strerror', None) or error}") from None


def _open_array(array: Any, header: Any) -> Cube:
    if array.ndim < 3 or 0 in array.shape or array.dtype.kind not in "biuf":
        raise DaskfindError(f"an array of {array.dtype} and shape {array.shape} is not a cube")
    given = header.to_header() if hasattr(header, "to_header") else fits.Header(header or {})
    cards = headers.for_array(headers.readable(given), array.shape)
    if unit := getattr(array, "unit", None):
        array, cards["BUNIT"] = array.value, str(unit)
    order = headers.find_axes(cards)
    numbers = range(array.ndim, 0, -1)  # FITS counts axes from the last
    if tuple(numbers) != order:
        array = array[tuple(slice(None) if n in order else headers.stokes_i(cards, n) for n in numbers)]
        array = array.transpose([sorted(order, reverse=True).index(n) for n in order])
    shape = triple(array.shape)
    axes = Axes(headers.cut(cards, Window.whole(shape)).tostring(), header_beam(given))
    return Cube(ArrayReader(array), shape, axes, token=ArrayContent(array), path=None, random_access=False)


class _FilledData:
    """A SpectralCube as a lazy array, with NaN where it is masked."""

    ndim, dtype = 3, np.dtype(np.float32)

    def __init__(self, source: Any) -> None:
        self.source, self.shape = source.with_fill_value(np.nan), source.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self.source.filled_data[index])


def _open_spectral_cube(source: Any, header: Any) -> Cube:
    cube = _open_array(_FilledData(source), source.header if header is None else header)
    if (beams := getattr(source, "unmasked_beams", None)) is None:
        return cube
    rows = [beams.major.to_value("arcsec"), beams.minor.to_value("arcsec"), beams.pa.to_value("deg")]
    return _with_beams(cube, mended(np.column_stack(rows)))
