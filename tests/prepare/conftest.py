import itertools

import numpy as np
import pytest
from astropy.io import fits

from daskfind.config import Config
from daskfind.detect import Split
from daskfind.execution.budget import Budget
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import open_cube
from daskfind.pipeline import Plan
from daskfind.prepare import Prepared

HEADER = {"BUNIT": "Jy/beam", "BMAJ": 0.003, "BMIN": 0.003, "RADESYS": "ICRS"}
HEADER |= {"CTYPE1": "RA---SIN", "CRVAL1": 150.0, "CDELT1": -0.001, "CRPIX1": 1.0}
HEADER |= {"CTYPE2": "DEC--SIN", "CRVAL2": 0.0, "CDELT2": 0.001, "CRPIX2": 1.0}
HEADER |= {"CTYPE3": "VRAD", "CRVAL3": 0.0, "CDELT3": 8000.0, "CRPIX3": 1.0, "CUNIT3": "m/s"}


@pytest.fixture
def saved(tmp_path):
    """Writes an array as FITS, with a beam of 3 pixels and channels of 8 km/s."""
    numbers = itertools.count()

    def save(data, suffix=".fits"):
        path = tmp_path / f"{next(numbers)}{suffix}"
        fits.writeto(path, np.asarray(data, np.float32), fits.Header(HEADER))
        return path

    return save


@pytest.fixture
def prepared(tmp_path, saved):
    """Prepares an array or a file."""

    def run(cube, settings):
        opened = open_cube(saved(cube) if isinstance(cube, np.ndarray) else cube)
        plan = Plan(opened, Config.plain(settings), Workspace(tmp_path / "work"), Split(Budget.unlimited()))
        result = plan[Prepared]
        plan.work.compute()
        return result

    return run
