"""Cubes from FITS, CASA, Zarr or arrays, read window by window, and the meaning of their axes."""

from daskfind.io.cube.axes import Axes
from daskfind.io.cube.beam import Beam
from daskfind.io.cube.cube import Cube, Reader
from daskfind.io.cube.ingestion import ingest
from daskfind.io.cube.opening import open_cube, open_image, open_map

__all__ = ["Axes", "Beam", "Cube", "Reader", "ingest", "open_cube", "open_image", "open_map"]
