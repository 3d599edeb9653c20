"""A cube as every stage sees it: (z, y, x) float32 voxels that are read one window at a time."""

import copy
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.core.identity import fingerprint
from daskfind.core.lazy import lazy_array
from daskfind.core.summary import html_summary
from daskfind.core.window import Triple, Window
from daskfind.io.cube.axes import Axes

# Fills a float32 array with a window of the uncut cube, blanks as NaN. It must pickle, and be thread-safe.
Reader = Callable[[Window, np.ndarray], None]


class Cube:
    """A reader and a header. Get one from `open_cube`.

    Attributes
    ----------
    shape, file_shape, origin : tuple of int
        Along (z, y, x): the cube's shape, that of the file which it may be cut from, and its offset in that file.
    axes : Axes
        Its coordinates, beam and unit.
    random_access : bool
        If false, small windows are slow or costly to send: `ingest` the cube first.
    chunk : tuple of int or None
        The shape of the boxes that can only be unpacked whole, if there are any.
    identity, fingerprint : tuple, str
        What tells these voxels from any others, and its digest.
    """

    def __init__(
        self,
        reader: Reader,
        shape: Triple,
        axes: Axes,
        *,
        token: object,
        path: Path | None,
        random_access: bool,
        chunk: Triple | None = None,
    ) -> None:
        self.reader = reader
        self.shape = self.file_shape = shape
        self.origin: Triple = (0, 0, 0)
        self.axes = axes
        self.path = path
        self.name = Path(path.name.removesuffix(".gz").removesuffix(".fz")).stem if path else "cube"
        self.random_access = random_access
        self.chunk = chunk
        self._token = token, shape, axes.cards, axes.beams, axes.spectrum

    @cached_property
    def identity(self) -> tuple[object, ...]:
        return (fingerprint(*self._token),)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.identity)

    @property
    def header(self) -> fits.Header:
        """A fresh, standard header for float32 products: longitude, latitude and spectrum, in degrees and SI."""
        return self.axes.header

    @property
    def original_header(self) -> fits.Header:
        """A fresh header for float32 products with the file's own axes, and one Stokes plane."""
        return self.axes.original_header

    def read(self, window: Window, out: np.ndarray | None = None) -> np.ndarray:
        """Read some voxels.

        Parameters
        ----------
        window : Window
            Its start and stop along (z, y, x), within the cube.
        out : numpy.ndarray, optional
            A float32 array of the window's shape to fill.

        Returns
        -------
        numpy.ndarray
            float32 in `axes.unit`, with NaN for blanks and infinities.
        """
        self._check(window)
        if out is None:
            out = np.empty(window.shape, np.float32)
        elif out.shape != window.shape or out.dtype != np.float32:
            raise ValueError(f"out must be float32 of shape {window.shape}, not {out.dtype} of shape {out.shape}")
        if out.size:
            self.reader(window.shifted(self.origin) if any(self.origin) else window, out)
        return out

    def cutout(self, window: Window) -> Cube:
        """A region as a cube of its own, with the same sky and spectral coordinates."""
        self._check(window)
        if not window.size:
            raise DaskfindError(f"the region from {window.start} to {window.stop} is empty")
        part = self.with_reader(self.reader, token=window)
        part.shape, part.origin, part.axes = window.shape, window.shifted(self.origin).start, self.axes.cut(window)
        return part

    def with_reader(self, reader: Reader, *, token: object) -> Cube:
        """This cube with other voxels, from a reader that may wrap `self.reader`. `token` tells them apart."""
        other = copy.copy(self)
        other.reader, other.identity = reader, (*self.identity, token)
        return other

    def to_dask(self, chunks: Any = "auto") -> Any:
        """A lazy dask array whose tasks each read their own block."""
        return lazy_array(self.read, self.shape, np.float32, name="read", chunks=chunks)

    def _check(self, window: Window) -> None:
        if min(window.start) < 0 or any(stop > n for stop, n in zip(window.stop, self.shape, strict=True)):
            raise DaskfindError(f"the region from {window.start} to {window.stop} leaves a cube of shape {self.shape}")

    def __dask_tokenize__(self) -> tuple:
        return self.fingerprint, str(self.path)

    def __repr__(self) -> str:
        return f"<Cube {self.name!r} of shape {self.shape}>"

    def describe(self) -> dict[str, str]:
        beam = self.axes.beam
        return {
            "cube": self.name,
            "shape (z, y, x)": str(self.shape),
            "unit": str(self.axes.unit),
            "spectral axis": self.axes.spectral_name,
            "beam": f"{beam.major:.3g}″ × {beam.minor:.3g}″" if beam else "unknown",
        }

    def _repr_html_(self) -> str:
        return html_summary(self.describe().items())
