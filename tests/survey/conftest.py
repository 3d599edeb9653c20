import numpy as np
import pytest
from astropy.table import Table

from daskfind import open_cube
from daskfind.core.constants import HI_HZ


@pytest.fixture(scope="session")
def targets_at():
    """Makes a table of targets from rows of (z, y, x) in a cube whose axis is frequency."""

    def make(cube, places):
        axes, (z, y, x) = open_cube(cube).axes, np.transpose(places).astype(float)
        ra, dec = axes.sky(x, y, z)
        return Table({"ra": ra, "dec": dec, "redshift": HI_HZ / axes.spectral(z).value - 1})

    return make
