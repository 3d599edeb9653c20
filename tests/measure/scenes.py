"""Cubes with given masks, measured without a search."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy import ndimage

from daskfind.config import Config
from daskfind.core.mask import Mask, Sources, find_runs
from daskfind.core.window import Grid
from daskfind.execution.stage import Stage, stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube, open_cube
from daskfind.measure import Imager, measure
from daskfind.prepare import Prepared
from daskfind.search import complete, plan_search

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
    stored = work.declare("given", partial(_runs_of, labels, grid), len(grid))
    names = ["id", "first", "z_min", "z_max", "y_min", "y_max", "x_min", "x_max", "n_pix"]
    rows = [
        (label, label, *(end for s in box for end in (s.start, s.stop - 1)), (labels[box] == label).sum(), 1.0)
        for label, box in enumerate(ndimage.find_objects(labels), 1)
    ]
    table = np.array(rows, [*((name, np.int32) for name in names), ("rel", float)])
    return Sources(work.keep("given", {"sources": table}), Mask(grid, stored))


def _runs_of(labels, grid, index):
    return {"runs": find_runs(labels[grid[index].slices], grid[index])}


@dataclass
class Scene:
    folder: Path
    cube: Cube
    config: Config
    given: Stage

    def plan(self, config):
        plan, folder = plan_search(self.cube, self.folder, config, engine="fused", block=None, memory=None, threads=1)
        plan = plan.ready()
        place = plan.stages.index(measure)
        plan.stages = (*plan.stages[:place], self.given, *plan.stages[place:])
        return plan, folder

    def __post_init__(self):
        plan, _ = self.plan(self.config)
        self.catalogue, self.prepared, self.sources, self.work = plan[Table], plan[Prepared], plan[Sources], plan.work

    @property
    def imager(self):
        return Imager(self.prepared.measured, self.sources.mask, self.config)

    def write(self, name="B", **output):
        config = self.config.updated({"output": {"name": name, "report": False, **output}})
        plan, folder = self.plan(config)

        @stage(version=1)
        def as_the_test_left_it() -> Table:
            return self.catalogue

        plan.stages = (*plan.stages, as_the_test_left_it)
        return complete(plan, folder, overwrite=True).files


def scene(folder, cube, labels, cards=None, settings=None, block=(16, 16, 16)):
    """`cube` is a path or an array. Nothing is done to it but what `settings` ask for."""

    @stage(version=1)
    def given(work: Workspace) -> Sources:
        return stored_sources(work, labels, block)

    nothing = {"detect.enable": False, "threshold.enable": True, "reliability.enable": False, "output.name": "scene"}
    opened = open_cube(cube, cards or header()) if isinstance(cube, np.ndarray) else open_cube(cube)
    return Scene(folder, opened, Config.plain(nothing | (settings or {})), given)
