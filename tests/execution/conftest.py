import numpy as np
import pytest

from daskfind import find
from daskfind.detect import Finder
from tests.execution.cases import CASES
from tests.helpers import blob, noise, write_cube


@pytest.fixture(scope="session")
def cube(tmp_path_factory):
    """Sources on the faces and the corner of the blocks, and a blank patch."""
    shape = (48, 56, 64)
    data = noise(shape, seed=4)
    for centre in [(24, 28, 32), (10, 28, 12), (36, 10, 32), (24, 45, 52), (8, 8, 54)]:
        data += blob(shape, centre, peak=7, channels=9, fwhm=5)
    data[40:, 50:, :9] = np.nan
    return write_cube(tmp_path_factory.mktemp("cube") / "field.fits", data)


@pytest.fixture(scope="session")
def expected(cube, tmp_path_factory):
    """Each case, searched as one block on one thread."""
    runs = {
        name: find(cube, tmp_path_factory.mktemp(name), block=(48, 56, 64), threads=1, **case)
        for name, case in CASES.items()
    }
    assert all(len(run.catalogue) >= 4 for run in runs.values())
    assert len(runs["replacing"].plan[Finder].passes) > 1
    return runs
