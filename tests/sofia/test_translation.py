"""Parameter files as people write them, and the command around them."""

import re
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from daskfind.cli import main
from daskfind.core.errors import DaskfindError
from daskfind.simulation import simulate
from daskfind.sofia import read_parameters, translate
from daskfind.sofia.keys import ALIASES, KEYS

CLEAN = "scfind.threshold = 4.5\nscfind.kernelsZ = 0, 3, 7\ndilation.enable = true\noutput.filename = é 1\n"


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    path = tmp_path_factory.mktemp("with space") / "mock.fits"
    simulate(path, (160, 48, 48), sources=1, snr=(60, 61), rotation=(40, 50), seed=1)
    return path


@pytest.fixture
def config(cube):
    return lambda *arguments: translate(read_parameters([f"input.data={cube}", *arguments])).config


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" = ", "\t=\t").replace("\n", "  # why = not\n\n  "),
        CLEAN.replace("true", "True").replace("kernelsZ", "KERNELSZ").replace("é 1", '"é 1"'),
        "### SoFiA 2.1.1 ###\n; note\nscfind.threshold = 9\n" + CLEAN.replace("0, 3, 7", "[0 3.0,7,]").rstrip(),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "a=b.par").write_bytes(text.encode())
    expected = {
        "scfind.threshold": 4.5,
        "scfind.kernelsZ": (0, 3, 7),
        "dilation.enable": True,
        "output.filename": "é 1",
    }
    assert read_parameters([tmp_path / "a=b.par"]) == expected


def test_defaults_are_sofia_s(config):
    flat = config().flat()
    expected = {"detect.kernels_xy": [0, 3, 6], "detect.kernels_z": [1, 3, 7, 15], "detect.threshold": 5}
    expected |= {"detect.replacement": 2, "detect.gaussian": "boxes", "link.shape": "ellipsoid", "filter.min_size_z": 5}
    expected |= {"reliability.enable": False, "select.min_snr": 0, "scale.mode": "none", "measure.physical": False}
    assert {name: flat[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("arguments", "name", "value"),
    [
        ("scfind.kernelsZ=16,2,0", "detect.kernels_z", [1, 3, 17]),
        ("scfind.replacement=-1", "detect.replacement", None),
        ("scaleNoise.scfind=true", "detect.rescale", False),
        ("scaleNoise.fluxRange=both", "scale.flux_range", "full"),
        ("scaleNoise.enable=true", "continuum.measured", False),
        ("flag.auto=TRUE", "flag.auto", "both"),
        ("linker.maxSizeXY=", "filter.max_size_xy", None),
        ("input.region=10,20,5,30,2,90", "input.region", [2, 90, 5, 30, 10, 20]),
        ("input.region=10,20,5,30,2,90 flag.region=0,1,2,3,4,5", "flag.regions", [6, 7, 7, 8, 10, 11]),
        ("background.windowXY=41", "ripple.window_xy", 41),
        ("output.marginCubelets=4", "output.margin_z", 4),
        ("output.filename=a.b.FITS", "output.name", "a.b"),
        ("filter.discardNegative=false", "select.negative", True),
        ("output.dataFormat=FITS", "select.min_snr", 3),
        ("background.enable=false", "select.min_snr", 3),
        ("output.dataFormat=fits filter.minSNR=0", "select.min_snr", 0),
        ("reliability.plotExtra=true reliability.enable=true reliability.minSNR=1.5", "select.min_snr", 1.5),
        ("output.writePV=false", "output.slices", False),
        ("filter.minSNR=2", "select.min_snr", 2),
        ("reliability.enable=true", "select.min_snr", 3),
        ("reliability.enable=true filter.minSNR=2", "select.min_snr", 2),
        ("reliability.enable=true reliability.fmin=6", "select.min_snr", pytest.approx(6 / np.sqrt(1.1331 * 9), 1e-4)),
    ],
)
def test_translations(config, arguments, name, value):
    assert config(*arguments.split()).flat()[name] == value


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("scfind.treshold=4", "did you mean scfind.threshold"),
        ("scfind.threshold=4,5", "scfind.threshold must be a number"),
        ("scfind.threshold=0.5", "scfind.threshold = 0.5"),
        ("scfind.kernelsXY=", "scfind.kernelsXY"),
        ("scfind.statistic=mode", "scfind.statistic"),
        ("linker.radiusZ=0", "linker.radiusZ"),
        ("dilation.enable=yes", "true or false"),
        ("input.region=1,2,3", "input.region"),
        ("spatFilter.enable=true", "spatFilter.enable"),
        ("scfind.enable=false", "nothing to search with"),
        ("linker.keepNegative=true reliability.enable=true", "linker.keepNegative"),
        ("output.dataFormat=hdf5", "output.dataFormat must be fits"),
        ("input.data=", "input.data"),
    ],
)
def test_what_cannot_be_followed_stops_the_run_by_name(config, arguments, cause):
    with pytest.raises(DaskfindError, match=cause):
        config(*arguments.split())


def test_what_is_not_followed_is_named(config, caplog):
    config("odd.key=1", "pipeline.pedantic=false", "output.writeKarma=true")
    assert "odd.key" in caplog.text
    assert "output.writeKarma" in caplog.text


def test_a_cube_is_no_parameter_file(cube):
    with pytest.raises(DaskfindError, match=r"input\.data="):
        read_parameters([cube])


def test_the_manual_lists_every_key():
    listed = re.findall(r"`([\w.*]+)`", (Path(__file__).parents[2] / "docs" / "sofia.md").read_text(encoding="utf-8"))
    assert {key for key in [*KEYS, *ALIASES] if key not in listed and f"{key.split('.')[0]}.*" not in listed} == set()


def test_names_overwriting_and_exit_codes(cube, capsys):
    sofia = ["sofia", f"input.data={cube}", "output.writeMask=true"]
    assert main(sofia) == 0
    assert {"mock_cat.txt", "mock_cat.xml", "mock_mask.fits"} <= {path.name for path in cube.parent.iterdir()}
    assert main([*sofia, "scfind.threshold=500", "output.overwrite=false"]) == 1
    assert "output.overwrite" in capsys.readouterr().err
    assert len(Table.read(cube.with_name("mock_cat.xml"))) == 1
    assert main([*sofia, "scfind.threshold=500"]) == 8
    assert len(Table.read(cube.with_name("mock_cat.xml"))) == 0


def test_without_the_linker_only_the_raw_mask_is_written(cube, tmp_path):
    changes = [f"output.directory={tmp_path}", "linker.enable=false", "output.writeRawMask=true"]
    assert main(["sofia", f"input.data={cube}", *changes]) == 8
    assert fits.getdata(tmp_path / "mock_mask-raw.fits").any()
    assert not list(tmp_path.glob("*_cat.*"))


def test_an_input_mask_is_linked_afresh_and_gives_no_catalogue_without_the_linker(cube, tmp_path):
    labels = np.zeros((160, 48, 48), np.int32)
    labels[:, 2:46, 2:24], labels[:, 2:46, 24:46] = 4, 9
    fits.writeto(tmp_path / "given.fits", labels)
    command = ["sofia", f"input.data={cube}", f"input.mask={tmp_path}/given.fits", "scfind.enable=false"]
    assert main([*command, f"output.directory={tmp_path}/linked"]) == 0
    assert list(Table.read(tmp_path / "linked" / "mock_cat.xml")["id"]) == [1]
    assert main([*command, f"output.directory={tmp_path}/raw", "linker.enable=false"]) == 8
    assert not list((tmp_path / "raw").glob("*_cat.*"))
