"""Cubes with given masks, measured without a search."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy import ndimage

from daskfind.config import Config
from daskfind.core.mask import Mask, Sources, find_runs
from daskfind.core.window import Grid
from daskfind.execution.store import Workspace
from daskfind.io.cube import open_cube
from daskfind.measure import Imager, measure
from daskfind.prepare import Prepared, prepare
from daskfind.products import write_products

PIXEL, BEAM, STEP = 6.0, 24.0, 20e3  # arcsec, arcsec, Hz
BEAM_AREA = np.pi / np.log(16) * (BEAM / PIXEL) ** 2


def header(**changes):
    cards = {"BUNIT": "Jy/beam", "BMAJ": BEAM / 3600, "BMIN": BEAM / 3600, "BPA": 0.0, "RESTFRQ": 1.420405752e9}
    cards |= {"CTYPE1": "RA---SIN", "CRVAL1": 150.0, "CRPIX1": 12.0, "CDELT1": -PIXEL / 3600, "EQUINOX": 2000.0}
    cards |= {"CTYPE2": "DEC--SIN", "CRVAL2": -30.0, "CRPIX2": 10.0, "CDELT2": PIXEL / 3600}
    cards |= {"CTYPE3": "FREQ", "CRVAL3": 1.4e9, "CRPIX3": 1.0, "CDELT3": STEP, "CUNIT3": "Hz"}
    return fits.Header({key: value for key, value in (cards | changes).items() if value is not None})


def galaxies():
    """Data and labels of two tilted discs on one line of sight, and an absorber."""
    z, y, x = np.indices((40, 30, 34))
    data = np.random.default_rng(1).normal(0, 1e-3, z.shape)
    labels = np.zeros(z.shape, np.int32)
    for label, (z0, y0, x0, peak) in enumerate([(10, 12, 12, 0.02), (28, 13, 13, 0.03), (20, 23, 26, -0.02)], 1):
        shape = np.exp(-(((z - z0) / 4) ** 2) - ((y - y0) / 2) ** 2 - ((x - x0 - (z - z0) / 2) / 2) ** 2)
        data += peak * shape
        labels[shape > 0.02] = label
    return data.astype(np.float32), labels


def stored_sources(work, labels, block=(16, 16, 16)):
    grid = Grid(labels.shape, block)
    runs = {index: find_runs(labels[window.slices], window) for index, window in enumerate(grid)}
    stored = work.declare("given", lambda i: {"runs": runs[i]}, len(grid), depends=[hash(labels.tobytes()), block])
    names = ["id", "z_min", "z_max", "y_min", "y_max", "x_min", "x_max", "n_pix"]
    rows = [
        (label, *(end for s in box for end in (s.start, s.stop - 1)), (labels[box] == label).sum(), 1.0)
        for label, box in enumerate(ndimage.find_objects(labels), 1)
    ]
    return Sources(np.array(rows, [*((name, np.int32) for name in names), ("rel", float)]), Mask(grid, stored))


@dataclass
class Scene:
    folder: Path
    work: Workspace
    config: Config
    prepared: Prepared
    sources: Sources
    catalogue: Table

    @property
    def imager(self):
        return Imager(self.prepared.measured, self.sources.mask, self.config)

    def write(self, name="B", **output):
        config = self.config.updated({"output": output})
        given = {"prepared": self.prepared, "sources": self.sources, "raw_mask": self.sources.mask}
        return write_products(self.work, self.folder, name, **given, catalogue=self.catalogue, config=config)


def scene(folder, cube, labels, cards=None, settings=None, block=(16, 16, 16)):
    """`cube` is a path or an array. Nothing is done to it but what `settings` ask for."""
    work, config = Workspace(folder / "work", threads=1), Config().updated(settings or {})
    opened = open_cube(cube, cards or header()) if isinstance(cube, np.ndarray) else open_cube(cube)
    prepared, sources = prepare(work, opened, config), stored_sources(work, labels, block)
    return Scene(folder, work, config, prepared, sources, measure(work, prepared.measured, sources, config))
