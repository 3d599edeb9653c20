"""The commands and `find`, as users meet them."""

import re
import tomllib
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from astropy.io import fits
from astropy.table import Table

from daskfind import Config, find, ingest, open_run
from daskfind.cli import main
from daskfind.config.render import as_markdown
from tests.helpers import QUIET, assert_same_results, blob, daskfind, header, mask_of, noise, write_cube

SHAPE = (50, 60, 70)
DATA = noise(SHAPE) + blob(SHAPE, (25, 30, 40), peak=8, channels=10)


@pytest.fixture
def cube(tmp_path):
    return write_cube(tmp_path / "é cube.fits", DATA)


def run_command(*args):
    return main([str(arg) for arg in args])


def test_find_writes_its_products_and_says_where(cube, tmp_path, capsys):
    out = tmp_path / "my résultats"
    assert run_command("find", cube, "-o", out, "--preset", "serra2012") == 0
    said = capsys.readouterr().out
    assert "1 source," in said
    for ending in ("cat.xml", "candidates.parquet", "mask.zarr", "reliability.png", "report.html"):
        assert (out / f"é cube_{ending}").exists()
        assert f"é cube_{ending}" in said
    (source,) = Table.read(out / "é cube_cat.xml")
    assert (source["x"], source["y"], source["z"]) == pytest.approx((40, 30, 25), abs=1)
    cube.unlink()
    run = open_run(out)
    np.testing.assert_array_equal(zarr.open(out / "é cube_mask.zarr")[:], mask_of(run))
    assert run.catalogue["f_sum"].unit == "Jy Hz"
    assert run.candidates.query("id == 1").compute().n_pix.item() == source["n_pix"]


def test_arrays_zarr_and_gzip_give_what_the_file_gives(cube, tmp_path):
    fits.writeto(tmp_path / "packed.fits.gz", DATA, header())
    expected = find(cube, settings=QUIET)
    for source in (ingest(cube, tmp_path / "cube.zarr"), tmp_path / "packed.fits.gz"):
        assert_same_results(expected, find(source, settings=QUIET))
    for array in (DATA, da.from_array(DATA, 20)):
        assert_same_results(expected, find(array, header=header(), settings=QUIET))


@pytest.mark.parametrize("preset", ["deep", "serra2012"])
def test_no_sources_is_an_empty_typed_table(tmp_path, preset):
    path = write_cube(tmp_path / "empty.fits", noise(SHAPE))
    assert run_command("find", path, "-o", tmp_path, "--preset", preset, "--set", "detect.threshold=9") == 0
    table = Table.read(tmp_path / "empty_cat.xml")
    assert len(table) == 0
    assert table["f_sum"].unit == "Jy Hz"


def test_results_are_replaced_only_on_request(cube, tmp_path, capsys):
    command = "find", cube, "-o", tmp_path, "--set", "output.report=false"
    catalogue = tmp_path / "é cube_cat.xml"
    catalogue.write_text("someone else's")
    assert run_command(*command) == 1
    assert run_command(*command, "--overwrite") == 0
    written = catalogue.stat().st_mtime_ns
    assert run_command(*command) == 0
    assert run_command(*command, "--set", "select.reliability=0.5") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert catalogue.stat().st_mtime_ns == written


def test_an_input_is_never_overwritten(cube, tmp_path, capsys):
    given = write_cube(tmp_path / "é cube_mask.fits", (DATA > 5).astype(np.float32))
    before, command = given.read_bytes(), ("find", cube, "-o", tmp_path, "--set", f"input.mask={given}", "--overwrite")
    command += "--preset", "serra2012"
    assert run_command(*command, "--set", "output.mask_fits=true") == 1
    assert "would be overwritten" in capsys.readouterr().err
    assert run_command(*command) == 0
    assert given.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--set detect.treshold=4", "did you mean detect.threshold"),
        ("--set detect.threshold=0.5", "greater than or equal to 2"),
        ("--set detect.threshold=nan", "finite"),
        ("--set detect.kernels_z=0,9999", "511"),
        ("--set detect.threshold", "section.key=value"),
        ("--set reliability.kernel=0.1", "one width for each"),
        ("--set detect.replacement=2", "without detect.replacement"),
        ("--set detect.enable=false --preset serra2012", "nothing to search with"),
        ("--preset shallow", "unknown preset"),
        ("--engine steam", "unknown engine"),
        ("--block 0,5,5", "three positive numbers"),
        ("--memory lots", "no amount of memory"),
        ("--memory 10MB", "too little"),
        ("--config nowhere.toml", "nowhere.toml"),
    ],
)
def test_bad_settings_get_one_line(cube, tmp_path, capsys, options, cause):
    assert run_command("find", cube, "-o", tmp_path / "out", *options.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("preset", ["deep", "serra2012"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (Path.unlink, "no such file"),
        (lambda path: path.write_text("ra,dec"), "FITS"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "truncated"),
        (lambda path: write_cube(path, DATA[0]), "2-D"),
        (lambda path: write_cube(path, DATA * np.nan), "blank"),
        (lambda path: write_cube(path, DATA * 0), "blank"),
    ],
)
def test_bad_cubes_get_one_line(cube, tmp_path, capsys, spoil, cause, preset):
    spoil(cube)
    assert run_command("find", cube, "-o", tmp_path / "out", "--preset", preset) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_a_mask_of_noise_is_refused(tmp_path, capsys):
    path = write_cube(tmp_path / "cube.fits", noise((100, 200, 200)))
    changes = "--set threshold.enable=true --set threshold.mode=absolute --set threshold.value=0.5"
    assert (
        run_command(
            "find", path, "-o", tmp_path, "--preset", "serra2012", *changes.split(), "--set", "detect.opening=false"
        )
        == 1
    )
    assert "raise the threshold" in capsys.readouterr().err


def test_the_template_reads_back_however_it_is_saved(tmp_path, capsys):
    assert run_command("settings", "--preset", "serra2012", "--set", "Detect.Statistic=STD") == 0
    template = capsys.readouterr().out
    assert tomllib.loads(template)["detect"]["kernels_xy"] == [0, 6]
    (tmp_path / "saved.toml").write_text(template.replace("[detect]", "[Detect]"), encoding="utf-8-sig", newline="\r\n")
    assert Config.load(file=tmp_path / "saved.toml") == Config.load("serra2012", changes={"detect.statistic": "std"})


def test_the_reference_page_is_up_to_date():
    assert (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8").endswith(as_markdown())


def test_info_prints_the_plan(cube, capsys):
    assert run_command("info", cube, "--block", "25,30,70") == 0
    said = capsys.readouterr().out
    assert "4 of 25 × 30 × 70" in said
    assert all(word in said for word in ("beam", "memory", "scratch disk", "tasks"))


def test_the_demo(tmp_path):
    assert run_command("demo", "-o", tmp_path) == 0
    assert len(open_run(tmp_path).catalogue) > 20


def test_the_papers_method_on_real_cubes(data):
    for path in (data / "cubes").iterdir():
        catalogue = find(path, preset="serra2012", settings=QUIET).catalogue
        if path.name == "sofia_test_datacube.fits":
            for galaxy in Table.read(data / "sofia_reference" / "wsrt_plain_cat.xml"):
                near = np.hypot(catalogue["x"] - galaxy["x"], catalogue["y"] - galaxy["y"]) < 8
                assert any(near & (galaxy["z_min"] < catalogue["z"]) & (catalogue["z"] < galaxy["z_max"]))


def test_many_small_cubes_side_by_side_give_what_each_gives_alone(tmp_path):
    shape = (40, 40, 40)
    cubes = [noise(shape, seed) + blob(shape, (20, 10 + seed, 20), peak=9, channels=8) for seed in range(8)]
    cubes[3][...] = np.nan
    paths = [write_cube(tmp_path / f"c{n}.fits", cube) for n, cube in enumerate(cubes)]
    done = daskfind("find", *paths, "-o", tmp_path / "out", "--threads", 2, "--set", "output.report=false")
    assert (done.returncode, done.stderr.count("error"), "c3.fits" in done.stderr) == (1, 1, True)
    assert re.findall(r"^c(\d): 1 source", done.stdout, re.M) == list("0124567")
    assert_same_results(open_run(tmp_path / "out", "c7"), find(paths[7], settings=QUIET))
