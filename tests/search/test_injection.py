"""`inject`, against a search of a cube that really holds the galaxies."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy.stats import norm

from daskfind import DaskfindError, find, inject, simulate
from daskfind.cli import main
from daskfind.simulation import draw_galaxies
from daskfind.simulation.galaxies import extent
from daskfind.survey.injection.galaxies import recovered, with_galaxies

QUIET = {"output.report": False, "output.plots": False}


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    path = tmp_path_factory.mktemp("inject") / "field.fits"
    simulate(path, (300, 200, 200), sources=10, uneven=1.0)
    return path


def test_the_command_writes_tables_and_a_figure_and_leaves_the_cube_alone(cube, tmp_path, capsys):
    before = cube.read_bytes()
    assert main(["inject", str(cube), "-o", str(tmp_path), "--sources", "140"]) == 0
    assert cube.read_bytes() == before
    names = ["field_completeness.ecsv", "field_completeness.png", "field_injected.ecsv"]
    names += ["field_completeness_cat.ecsv", "field_completeness_grid.ecsv"]
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(names)
    assert "model galaxies found" in capsys.readouterr().out

    galaxies, table = Table.read(tmp_path / names[2]), Table.read(tmp_path / names[0])
    bright, faint = galaxies[galaxies["snr"] > 10], galaxies[galaxies["snr"] < 3.6]
    assert bright["found"].all()
    assert faint["found"].mean() < 0.4
    assert galaxies["flux"].unit == galaxies["f_sum"].unit == "Jy Hz"
    assert np.median(bright["f_sum"] / bright["flux"]) == pytest.approx(1, abs=0.06)
    for name in ("snr", "line_width", "size"):
        assert table["found"][table["against"] == name].sum() == galaxies["found"].sum()
    assert main(["inject", str(cube), "-o", str(tmp_path)]) == 1

    catalogue, grid = Table.read(tmp_path / names[3]), Table.read(tmp_path / names[4])
    assert (grid["injected"].sum(), grid["found"].sum()) == (len(galaxies), galaxies["found"].sum())
    assert np.nanmedian(abs(grid["completeness"] - grid["fitted"]) / grid["err_completeness"]) < 1
    fit = grid.meta
    above = np.log10(catalogue["f_sum"] / fit["flux_50"]) - fit["slope"] * np.log10(catalogue["w50_kms"] / 200)
    np.testing.assert_allclose(catalogue["completeness"], fit["top"] * norm.cdf(above / fit["scatter"]))
    assert catalogue["completeness"][catalogue["f_sum"].argmax()] > 0.9


def test_a_region_and_inversion_are_allowed_for(cube):
    changes = {"input.region": (100, 299, 50, 199, 60, 199), "input.invert": True}
    galaxies = inject(cube, sources=12, snr=(25, 40), settings=changes).galaxies
    assert galaxies["found"].all()
    assert galaxies["z"].min() > 100
    np.testing.assert_allclose(galaxies["f_sum"], galaxies["flux"], rtol=0.25)


@pytest.mark.parametrize("kind", ["lifelike", "template"])
def test_resolved_galaxies_come_back_with_their_flux(cube, kind, tmp_path):
    simulate(template := tmp_path / "galaxy.fits", (120, 50, 50), sources=1, snr=(300, 300), size=(8, 8))
    options = {"template": template} if kind == "template" else {"galaxies": kind}
    changes = {"input.region": (0, 199, 0, 129, 0, 129), "physical.enable": False}
    result = inject(cube, sources=5, snr=(40, 60), size=(4, 6), settings=changes, **options)
    assert result.galaxies["found"].all()
    assert np.median(result.galaxies["f_sum"] / result.galaxies["flux"]) == pytest.approx(1, abs=0.08)
    assert result.function is None
    assert np.isnan(result.catalogue["completeness"]).all()
    assert "no function was fitted" in result.summary()


def test_a_catalogue_whose_ids_have_gaps(tmp_path):
    simulate(cube := tmp_path / "two.fits", shape := (200, 96, 96), sources=0)
    galaxies = draw_galaxies(shape, 2, beam=3, channel_kms=3.9, snr=(80, 80), size=(1, 1)).in_noise(1.6e-3)
    labels = np.zeros(shape, np.int32)
    for label, galaxy in zip((900, 40), galaxies.rows, strict=True):
        labels[extent(galaxy).slices] = label
    fits.writeto(tmp_path / "labels.fits", labels)
    baseline = find(cube, settings=QUIET)
    given = {"input.mask": tmp_path / "labels.fits", "detect.enable": False}
    run = find(with_galaxies(galaxies, baseline), settings=QUIET | given)
    table, false = recovered(galaxies, run, baseline)
    assert (list(run.catalogue["id"]), false) == ([40, 900], 0)
    assert list(table["f_sum"]) == list(run.catalogue["f_sum"][::-1])


def test_a_cube_without_a_beam_is_refused():
    with pytest.raises(DaskfindError, match="beam"):
        inject(np.zeros((5, 5, 5), np.float32))
