"""Headers that could be misread in silence."""

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from numpy.testing import assert_allclose

from daskfind import DaskfindError, ingest, open_cube
from daskfind.core.window import Window


@pytest.fixture
def opened(tmp_path, voxels, make_header):
    def write(*extensions, suffix=".fits", **cards):
        path = tmp_path / f"cube{suffix}"
        fits.HDUList([fits.PrimaryHDU(voxels, make_header(**cards)), *extensions]).writeto(path, overwrite=True)
        return open_cube(path)

    return write


def beams(size, unit=None):
    rows = {"BMAJ": np.broadcast_to(size, 6), "BMIN": np.broadcast_to(size, 6), "BPA": np.zeros(6)}
    return fits.BinTableHDU(Table(rows, units={"BMAJ": unit, "BMIN": unit}), name="BEAMS")


@pytest.mark.parametrize(
    ("table", "cards", "arcsec", "said"),
    [
        (beams(40.0), {}, 40, None),
        (beams(40 / 3600, "deg"), {}, 40, None),
        (beams(40 / 3600), {"BMAJ": None}, 40, "read in degrees"),
        (beams([40, 40, 4e5, 40, 1e-3, 40]), {}, 40, None),
        (beams(40 / 3600, "arcsec"), {}, 30, "not used"),
        (None, {"BMAJ": 40.0, "BMIN": 40.0}, 40, "read in arcsec"),
        (None, {"BMAJ": 1e-6, "BMIN": 1e-6}, None, "not used"),
        (None, {"BMAJ": 0.25, "BMIN": 0.25}, 900, "90 pixels"),
        (None, {"BMAJ": 0.001, "BMIN": 0.001}, 3.6, "0.36 pixels"),
    ],
)
def test_a_strange_beam_is_never_used_in_silence(opened, table, cards, arcsec, said):
    axes = opened(*[table] * (table is not None), **cards).axes
    assert axes.beam is None if arcsec is None else np.allclose(axes.beams[:, :2], arcsec)
    assert said in axes.warnings[0] if said else not axes.warnings
    assert axes.beam_pixels == pytest.approx(arcsec / 10 if arcsec else 4)


def test_a_given_beam_in_degrees_is_refused(opened):
    with pytest.raises(DaskfindError, match=r"input\.beam is in arcsec"):
        open_cube(opened(), beam=(0.008, 0.008, 0))


@pytest.mark.parametrize("first", [0, 1])
def test_a_beam_card_for_each_channel(opened, first):
    sizes = [30, 31, 0, 33, 34, 35]
    cards = {f"{key}{n}": size / 3600 for n, size in enumerate(sizes, first) for key in ("BMAJ", "BMIN")}
    cube = opened(**cards)
    assert_allclose(cube.axes.beams[:, 1], np.arange(30, 36))
    assert "BMAJ1" not in cube.original_header
    assert_allclose(
        opened(**cards | {f"BMAJ{first + 6}": 36 / 3600}).axes.beams, [[33, 33, 0]]
    )  # cut from a longer cube


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize("kind", ["VELO", "VELO-HEL", "VELO-LSR", "FELO-HEL", "FREQ-LSR"])
@pytest.mark.parametrize(
    "more", [{}, {"VELREF": 2}, {"VELREF": 257}, {"VELREF": 260}, {"VELREF": 1, "SPECSYS": "SOURCE"}]
)
def test_aips_axes_are_read_as_wcslib_reads_them(voxels, make_header, kind, more):
    header = make_header(CTYPE3=kind, CRVAL3=1e7, RESTFRQ=1.42e9, **more)
    ours, theirs = open_cube(voxels, header).header, WCS(header).wcs
    assert (ours["CTYPE3"], ours.get("SPECSYS", "")) == (theirs.ctype[2], theirs.specsys)


@pytest.mark.parametrize(
    ("step", "width", "said"), [(4.0, 4000, "read in km/s"), (25.0, 25, "read in m/s"), (4000.0, 4000, None)]
)
def test_velocities_without_a_unit(opened, step, width, said):
    axes = opened(CTYPE3="VRAD", CRVAL3=1500.0, CDELT3=step).axes
    assert axes.channel_width(0).to_value("m/s") == pytest.approx(width)
    assert said in axes.warnings[0] if said else not axes.warnings


@pytest.mark.parametrize("names", [("RA----SIN", "DEC---SIN", "FREQ----"), ("RA--SIN", "DEC-SIN", "FREQ-")])
def test_extra_dashes(opened, names):
    assert opened(**{f"CTYPE{n}": name for n, name in enumerate(names, 1)}).header == opened().header


def test_plate_carree_pixels_narrow_towards_the_pole(opened):
    axes = opened(CTYPE1="RA---CAR", CTYPE2="DEC--CAR", CRVAL2=0.0, CRPIX2=4 - 60 * 360).axes
    assert axes.sky(0, 3, 0)[1] == pytest.approx(60)
    assert axes.pixel_size.to_value(u.arcsec) ** 2 == pytest.approx(50)


@pytest.mark.parametrize("suffix", [".fits", ".fits.gz"])
@pytest.mark.parametrize("megahertz", [1400 + np.arange(6.0), np.array([1400, 1401, 1402, 1450, 1451, 1452.0])])
def test_listed_frequencies(opened, tmp_path, suffix, megahertz):
    table = fits.BinTableHDU(Table({"FREQS": [megahertz[:, None]]}), name="WCS-TAB")
    cards = {"CTYPE3": "FREQ-TAB", "CUNIT3": "MHz", "CRVAL3": 1.0, "CDELT3": 1.0, "PS3_0": "WCS-TAB", "PS3_1": "FREQS"}
    cube = opened(table, suffix=suffix, **cards)
    for axes in (cube.axes, ingest(cube, tmp_path / "a.zarr").axes):
        assert_allclose(axes.spectral([0, 0.5, 4, 5.5]).to_value("MHz"), megahertz[[0, 0, 4, 5]] + [0, 0.5, 0, 0.5])
        assert_allclose(axes.channel_width(np.arange(6)).to_value("MHz"), 1)
        assert bool(axes.warnings) == (megahertz[-1] > 1410)
    header = cube.cutout(Window((3, 0, 0), (6, 2, 2))).header
    assert_allclose(WCS(header).wcs_pix2world(0, 0, [0, 2], 0)[2], megahertz[[3, 5]] * 1e6)


def test_listed_frequencies_with_an_index(opened):
    table = fits.BinTableHDU(Table({"F": [[1e9, 2e9, 4e9]], "I": [[1.0, 3.0, 7.0]]}), name="BANDS")
    cards = {"CTYPE3": "FREQ-TAB", "CRVAL3": 2.0, "CDELT3": 1.0, "PS3_0": "BANDS", "PS3_1": "F", "PS3_2": "I"}
    assert_allclose(opened(table, **cards).axes.spectral(np.arange(6)).to_value("GHz"), np.arange(3, 9) / 2)
