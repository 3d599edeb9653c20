"""What earlier releases wrote. Never write an archive again: add one for each new format version."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from astropy.table import Table

from daskfind import DaskfindError, match, open_cube, open_run
from daskfind.crossmatch.mock import mock_catalogues
from tests.helpers import blob, mask_of, noise


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_run_folder_opens_whole(stored):
    run, shape = open_run(stored / "run"), (24, 24, 28)
    assert list(run.catalogue["f_sum"]) == list(Table.read(stored / "run/cube_cat.xml")["f_sum"])
    np.testing.assert_array_equal(mask_of(run), zarr.open_array(stored / "run/cube_mask.zarr")[:])
    assert len(run.candidates.compute()) == sum(run.detections) == 5
    searched = noise(shape) + blob(shape, (12, 10, 14), peak=10, channels=6)
    np.testing.assert_allclose(run.cube.to_dask().compute(), searched, atol=1e-5)
    assert run.stages.prepared.compute().shape == shape
    assert len(run.retune({"select.reliability": 0.9}).selected) == 1


def test_a_zarr_cube_opens(stored):
    cube = open_cube(stored / "cube.zarr")
    np.testing.assert_array_equal(cube.to_dask().compute(), np.arange(60).reshape(3, 4, 5))
    assert cube.axes.beam.major == pytest.approx(30)


def test_a_pattern_matches_unless_it_is_from_the_future(stored):
    sources, reference = mock_catalogues(8, fraction=1, field_radius=0.2, seed=1)
    result = match(sources, reference, roll_column="roll", pattern=(path := stored / "pattern.json"))
    assert np.sum(result.table["match_row"] == sources["true_row"]) >= 7
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(DaskfindError, match="newer daskfind"):
        match(sources, reference, roll_column="roll", pattern=path)
