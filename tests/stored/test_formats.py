"""What earlier releases wrote. Never write an archive again: add one for each new format version."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from astropy.table import Table

from daskfind import DaskfindError, find, match, open_cube, open_run, plots
from daskfind.crossmatch.mock import mock_catalogues
from tests.helpers import blob, header, mask_of, noise

SHAPE = (24, 24, 28)
SEARCHED = noise(SHAPE) + blob(SHAPE, (12, 10, 14), peak=10, channels=6)
"""By the default preset into `run`, by `serra2012`, and by `daskfind sofia`."""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("folder", ["run", "serra2012", "sofia"])
def test_a_run_folder_opens_whole(stored, folder):
    run, written = open_run(stored / folder), Table.read(stored / folder / "cube_cat.xml")
    before = contents(stored)
    assert list(run.catalogue["f_sum"]) == list(written["f_sum"]) and all(path.exists() for path in run.files)
    assert list(np.bincount(mask_of(run).ravel())[written["id"]]) == list(written["n_pix"])
    if folder != "sofia":
        np.testing.assert_array_equal(mask_of(run), zarr.open_array(stored / folder / "cube_mask.zarr")[:])
    candidates = run.candidates.compute()
    assert len(candidates) == sum(run.detections)
    assert list(candidates["rel"]) == list(Table.read(stored / folder / "cube_candidates.parquet")["rel"])
    np.testing.assert_allclose(run.cube.to_dask().compute(), SEARCHED, atol=1e-5)
    assert run.stages.prepared.compute().shape == SHAPE and "source" in run.summary()

    assert len(run.retune({}).selected) == np.count_nonzero(candidates["id"])
    tuned = run.retune({"reliability.min_snr": 2, "select.min_snr": 5}).selected
    assert list(tuned["snr"]) == list(candidates.query("id > 0 and snr >= 5")["snr"]) != []
    figures = plots.source(run, 1), plots.moments(run), plots.channel(run, 12), plots.noise(run), plots.reliability(run)
    assert all(figure.axes[0].has_data() for figure in figures)
    assert contents(stored) == before


def test_only_overwrite_replaces_it_and_spares_the_users_files(stored):
    (mine := stored / "sofia/cube_cubelets/notes.txt").write_text("mine")
    before, options = (
        contents(stored / "sofia/cube_cubelets"),
        {"header": header(), "settings": {"output.name": "cube"}},
    )
    with pytest.raises(DaskfindError, match="use --overwrite"):
        find(SEARCHED, stored / "sofia", **options)
    assert contents(mine.parent) == before
    run = find(SEARCHED, stored / "sofia", **options, overwrite=True)
    assert list(mine.parent.iterdir()) == [mine] and run.folder.product("report.html").exists()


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
