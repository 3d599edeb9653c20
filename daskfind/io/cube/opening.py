"""The one place where what users pass in becomes a Cube."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window, triple
from daskfind.io.cube import header as headers
from daskfind.io.cube.beam import BeamTable, given_beam
from daskfind.io.cube.content import ArrayContent, zarr_folder
from daskfind.io.cube.cube import Cube, Reader
from daskfind.io.cube.fitsfile import open_fits
from daskfind.io.cube.labels import Variable, as_header, cube_among, labelled_header
from daskfind.io.cube.metadata import read_axes, with_given_beam
from daskfind.io.cube.readers import ArrayReader
from daskfind.io.cube.store import is_store, open_store
from daskfind.io.cube.zarr_arrays import is_zarr, open_zarr
lazy from daskfind.io.cube.casa import open_casa


def open_cube(source: Any, header: Any = None, *, beam: Sequence[float] | None = None) -> Cube:
    """Open a cube without reading its voxels.

    Parameters
    ----------
    source : path, array, xarray.DataArray, xarray.Dataset, spectral_cube.SpectralCube or Cube
        A path names a FITS file (plain, gzipped or tile-compressed), a CASA image, or a Zarr array or group. An array
        is from NumPy, dask or zarr, and has three axes or more.
    header : astropy.io.fits.Header, dict, astropy.wcs.WCS or path, optional
        For an array or Zarr: the header, in place of any attributes and coordinates. A path names a FITS file, or a
        text file (.hdr or .txt) with one card to a line.
    beam : sequence of three floats, optional
        The major and minor FWHM in arcsec and the position angle in degrees, in place of the file's beam.

    Returns
    -------
    Cube
        The voxels of Stokes I in the order (z, y, x), and what they mean.
    """
    header = None if header is None else _given_header(header)
    source = zarr_folder(source) or source
    if isinstance(source, Cube):
        if header is not None:
            raise DaskfindError("a header goes with an array or with Zarr, not with an opened cube")
        cube = source
    elif isinstance(source, str | os.PathLike):
        cube = _open_path(source, header)
        if cube.shape[0] == 1:
            raise DaskfindError(f"cannot open {source}: it is a 2-D image, not a cube: it has one channel")
    elif hasattr(source, "filled_data"):
        cube = _open_spectral_cube(source, header)
    elif hasattr(source, "data_vars"):
        cube = _open_array(_only_cube(source), header)
    elif hasattr(source, "shape") and hasattr(source, "dtype"):
        cube = _open_array(source, header)
    else:
        raise DaskfindError(f"a cube is a path, an array or a SpectralCube, not a {type(source).__name__}")
    if beam is not None:
        axes = with_given_beam(cube.axes, beams := given_beam(beam))
        cube = cube.with_reader(cube.reader, token=beams.tolist())
        cube.axes = axes
    return cube


def open_image(path: str | os.PathLike) -> Cube:
    """Open an image that has a grid of its own.

    Parameters
    ----------
    path : path
        A file in any of the formats of `open_cube`.

    Returns
    -------
    Cube
        A 2-D image becomes a cube of one channel.
    """
    return _open_path(path, images=True)


def open_map(path: str | os.PathLike, like: Cube) -> Cube:
    """Open the noise, weights, gains, flags or mask that go with a cube.

    Parameters
    ----------
    path : path
        A cube of the same shape, or one image for all channels.
    like : Cube
        The cube that it belongs to. If that is a cut-out, a map of the whole file is cut in the same way.

    Returns
    -------
    Cube
        Of the shape of `like`.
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


def _given_header(header: Any) -> fits.Header:
    if not isinstance(header, str | os.PathLike):
        return as_header(header)
    path = Path(header).expanduser()
    try:
        is_text = path.suffix.lower() in (".hdr", ".txt")
        cards = as_header(path.read_text("utf-8-sig") + "\n") if is_text else fits.getheader(path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DaskfindError(f"cannot read a header from {header}: {cause}") from None
    if not cards["CTYPE?"]:
        raise DaskfindError(f"{header} is not a cube's header: it has no CTYPE cards")
    return cards


def _open_path(name: str | os.PathLike, header: fits.Header | None = None, *, images: bool = False) -> Cube:
    path = Path(name).expanduser().absolute()
    try:
        if not path.exists():
            raise DaskfindError("no such file")
        if is_zarr(path) and not is_store(path):
            return open_zarr(path, header, images=images)
        if header is not None:
            raise DaskfindError("it has a header of its own; another goes only with an array, or Zarr from elsewhere")
        if path.suffix.lower() in (".zip", ".tar", ".tgz") or path.name.lower().endswith(".tar.gz"):
            raise DaskfindError("it is an archive: unpack it first")
        if not path.is_dir():
            return open_fits(path, images=images)
        if is_store(path):
            return open_store(path)
        if (path / "table.dat").exists():
            return open_casa(path, images=images)
        if (path / "header").exists() and (path / "image").exists():
            raise DaskfindError("it is a MIRIAD image: convert it with `fits op=xyout`")
        raise DaskfindError("the folder is neither a CASA image nor complete Zarr: it has no table.dat or zarr.json")
    except (DaskfindError, OSError) as error:
        raise DaskfindError(f"cannot open {name}: {getattr(error, 'strerror', None) or error}") from None


def _only_cube(dataset: Any) -> Any:
    array = dataset[cube_among({name: array.ndim for name, array in dataset.data_vars.items()}, 'dataset["{}"]')]
    return array.assign_attrs(dataset.attrs | array.attrs)


def _open_array(array: Any, header: fits.Header | None, beams: BeamTable | None = None) -> Cube:
    if array.ndim < 3 or 0 in array.shape or array.dtype.kind not in "biuf":
        raise DaskfindError(f"an array of {array.dtype} and shape {array.shape} is not a cube")
    channels = None
    if header is None:
        coordinates = {str(name): _variable(values) for name, values in getattr(array, "coords", {}).items()}
        header, channels = labelled_header(_variable(array), coordinates)
    cards = headers.for_array(header, array.shape)
    if hasattr(array, "variable"):  # xarray keeps a file's voxels unread for as long as they are indexed through it
        array = array.data if array.chunks else array.variable
    if isinstance(array, u.Quantity):
        array, cards["BUNIT"] = array.value, str(array.unit)
    order, start = headers.planes(cards)
    chunks = getattr(array, "chunksize", None)
    reader, shape = ArrayReader(array, order, start), headers.cube_shape(cards)
    axes, token = read_axes(cards, beams=beams, channels=channels), (ArrayContent(array), order, start)
    chunk = triple(chunks[n] for n in order) if chunks else None
    return Cube(reader, shape, axes, token=token, path=None, random_access=False, chunk=chunk)


def _variable(array: Any) -> Variable:
    return Variable(
        array, tuple(map(str, array.dims)) if hasattr(array, "coords") else (), dict(getattr(array, "attrs", {}))
    )


class _FilledData:
    """A SpectralCube as a lazy array, with NaN where it is masked."""

    ndim, dtype = 3, np.dtype(np.float32)

    def __init__(self, source: Any) -> None:
        self.source, self.shape = source.with_fill_value(np.nan), source.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self.source.filled_data[index])


def _open_spectral_cube(source: Any, header: fits.Header | None) -> Cube:
    table = None
    if (beams := getattr(source, "unmasked_beams", None)) is not None:
        rows = [beams.major.to_value("arcsec"), beams.minor.to_value("arcsec"), beams.pa.to_value("deg")]
        table = BeamTable(np.column_stack(rows))
    return _open_array(_FilledData(source), source.header if header is None else header, table)
