import string

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.io.votable.ucd import check_ucd
from astropy.wcs import WCS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

from daskfind import open_cube
from daskfind.measure import COLUMNS, Flag, patch
from daskfind.measure.names import source_names
from tests.measure.scenes import BEAM, BEAM_AREA, PIXEL, STEP, galaxies, header, scene

DATA, LABELS = galaxies()
SUMS = ndimage.sum_labels(DATA, LABELS, [1, 2, 3])


def assert_same(ours, theirs, names=None, rtol=1e-9):
    for name in names or theirs.colnames[1:]:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=rtol, atol=1e-12, err_msg=name)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return scene(tmp_path_factory.mktemp("plain"), DATA, LABELS).catalogue


@pytest.mark.parametrize("label", [1, 2, 3])
def test_columns_equal_whole_array_calculations(plain, label):
    source, inside = plain[label - 1], label == LABELS
    values, sign = DATA[inside].astype(float), np.sign(SUMS[label - 1])
    box = ndimage.find_objects(LABELS)[label - 1]
    rms = np.median(abs(DATA[box][LABELS[box] == 0])) / stats.norm.ppf(0.75)
    z, y, x = ndimage.center_of_mass(np.clip(sign * DATA * inside, 0, None))
    expected = dict(zip(("ra", "dec", "freq"), WCS(header()).wcs_pix2world(x, y, z, 0), strict=True))
    expected |= {"x": x, "y": y, "z": z, "rms": rms, "f_min": values.min(), "f_max": values.max()}
    expected |= {"mean": values.mean(), "std": values.std(ddof=1), "fill": inside[box].mean()}
    expected |= {"skew": stats.skew(values), "kurt": stats.kurtosis(values)}
    expected |= {"f_sum": values.sum() * STEP / BEAM_AREA, "err_f_sum": rms * STEP * np.sqrt(len(values) / BEAM_AREA)}
    expected |= {"snr": values.sum() / (rms * np.sqrt(len(values) * BEAM_AREA))}
    assert_same(source, expected, expected, rtol=1e-6)


def test_widths_and_angles_of_known_shapes(plain):
    gaussian_fwhm = 2 * 4 * np.sqrt(np.log(2))
    np.testing.assert_allclose(plain["w50"], gaussian_fwhm * STEP, rtol=0.06)
    np.testing.assert_allclose(plain["z_w50"], [10, 28, 20], atol=0.2)
    np.testing.assert_allclose(plain["kin_pa"], 270, atol=3)  # higher channels lie towards +x
    np.testing.assert_allclose(abs(plain["ell_pa"]), 90, atol=3)
    cut = -2 * np.log(0.02)  # the mask ends at 2% of the peak, which narrows the Gaussian
    variance = 2 * stats.chi2.cdf(cut, 5) / stats.chi2.cdf(cut, 3)
    np.testing.assert_allclose(plain["ell_min"], 2 * np.sqrt(variance), rtol=0.03)


@settings(max_examples=10)
@given(st.integers(30, 3000), st.tuples(*[st.integers(6, 40)] * 3))
def test_pieces_and_blocks_change_nothing(tmp_path_factory, plain, voxels, block):
    with pytest.MonkeyPatch.context() as changes:
        changes.setattr(patch, "PIECE_VOXELS", voxels)
        assert_same(scene(tmp_path_factory.mktemp("pieces"), DATA, LABELS, block=block).catalogue, plain)


def test_a_flipped_spectrum_gives_the_same_source(tmp_path, plain):
    flipped = scene(tmp_path, DATA[::-1], LABELS[::-1], header(CDELT3=-STEP, CRPIX3=len(DATA))).catalogue
    assert_same(flipped, plain, ["f_sum", "err_f_sum", "w20", "w50", "wm50", "ra", "dec", "freq", "freq_peak", "rms"])
    assert list(flipped["name"]) == list(plain["name"])


@pytest.mark.parametrize(("unit", "factor"), [("mJy/beam", 1e3), ("JY/BEAM", 1), ("beam-1 Jy", 1)])
def test_spellings_of_jansky_give_the_same_flux(tmp_path, plain, unit, factor):
    catalogue = scene(tmp_path, DATA * np.float32(factor), LABELS, header(BUNIT=unit)).catalogue
    assert (catalogue["f_sum"].unit, catalogue["rms"].unit) == (u.Jy * u.Hz, u.Jy / u.beam)
    assert_same(catalogue, plain, ["f_sum", "rms", "f_max", "snr"], rtol=1e-6)


@pytest.mark.parametrize(
    ("cards", "each"),
    [
        ({"BMAJ": None}, STEP * u.Hz * u.Jy / u.beam),
        ({"BMAJ": -1.0}, STEP * u.Hz * u.Jy / u.beam),
        ({"BUNIT": "K"}, STEP * u.Hz * u.K * (PIXEL * u.arcsec) ** 2),
        ({"BUNIT": "Jy/pixel"}, STEP * u.Hz * u.Jy),
        ({"BUNIT": "MJy/sr"}, (STEP * u.Hz * u.MJy / u.sr * (PIXEL * u.arcsec) ** 2).to("Jy Hz")),
        ({"BUNIT": None}, STEP * u.Hz),
        ({"CTYPE3": "VRAD", "CUNIT3": "km/s", "CRVAL3": 900.0, "CDELT3": -4.0}, 4e3 * u.Jy * u.m / u.s / BEAM_AREA),
        ({"CTYPE3": None}, u.Jy / BEAM_AREA),
    ],
)
def test_flux_in_other_units(tmp_path, cards, each):
    flux = scene(tmp_path, DATA, LABELS, header(**cards)).catalogue["f_sum"]
    assert flux.unit == each.unit
    np.testing.assert_allclose(flux, SUMS * each.value, rtol=1e-6)


def test_each_channel_is_divided_by_its_own_beam(tmp_path):
    growth = np.linspace(1, 2, len(DATA))
    beams = np.rec.fromarrays([BEAM * growth, BEAM * growth, 0 * growth], names="BMAJ,BMIN,BPA")
    hdus = [fits.PrimaryHDU(DATA, header(BMAJ=None, BMIN=None, CASAMBM=True)), fits.BinTableHDU(beams, name="BEAMS")]
    fits.HDUList(hdus).writeto(tmp_path / "cube.fits")
    found = scene(tmp_path, tmp_path / "cube.fits", LABELS)
    expected = ndimage.sum_labels(DATA / growth[:, None, None] ** 2, LABELS, [1, 2, 3]) * STEP / BEAM_AREA
    np.testing.assert_allclose(found.catalogue["f_sum"], expected, rtol=1e-6)
    moment = next(found.imager.cubelets(found.catalogue)).maps().mom0
    assert moment.sum() / (BEAM_AREA * np.median(growth) ** 2) == pytest.approx(expected[0], rel=1e-5)


def test_plain_form_without_coordinates(tmp_path):
    changes = {"measure": {"physical": False, "wcs": False, "prefix": "S"}}
    catalogue = scene(tmp_path, DATA, LABELS, settings=changes).catalogue
    assert list(catalogue["name"]) == ["S-0001", "S-0002", "S-0003"]
    assert not {"ra", "freq", "dec_peak"} & set(catalogue.colnames)
    assert (catalogue["f_sum"].unit, catalogue["w50"].unit) == (u.Jy / u.beam, u.pix)
    np.testing.assert_allclose(catalogue["f_sum"], SUMS, rtol=1e-6)


@pytest.mark.parametrize("offset", [True, False])
def test_a_region_keeps_the_files_pixels(tmp_path, plain, offset):
    changes = {"input.region": (1, 39, 3, 29, 2, 33), "measure.offset": offset}
    catalogue = scene(tmp_path, DATA, LABELS[1:, 3:, 2:], settings=changes).catalogue
    assert_same(catalogue, plain, ["ra", "dec", "freq", "ra_peak", "f_sum"])
    for name, start in {"z": 1, "y_min": 3, "x_max": 2, "x_peak": 2, "z_w50": 1}.items():
        np.testing.assert_allclose(catalogue[name] + (0 if offset else start), plain[name])


def test_flags(tmp_path):
    data, labels = DATA.copy(), np.zeros_like(LABELS)
    labels[5:8, 0:3, 5:8], labels[37:, 5:8, 5:8], labels[5:8, 10:13, 5:8], labels[5:8, 13:15, 5:8] = 1, 2, 3, 4
    labels[12:15, 20:23, 5:8], labels[[20, 22], 20:23, 5:8], labels[30:33, 20:23, 20:23] = 5, 6, 7
    data[13, 21, 8], data[21], data[33, 23, 23] = np.inf, 0, np.nan  # a face, a flagged channel, a mere corner
    edges = [Flag.SKY_EDGE, Flag.SPECTRAL_EDGE]
    expected = [*edges, Flag.NEIGHBOUR, Flag.NEIGHBOUR, Flag.BLANK, Flag.BLANK, 0]
    assert list(scene(tmp_path, data, labels).catalogue["flag"]) == expected


def test_a_mask_that_fills_its_box_still_has_a_noise_level(tmp_path):
    labels = np.zeros_like(LABELS)
    labels[5, 24, 6], labels[30:33, 22:25, 5:8] = 1, 2
    catalogue = scene(tmp_path, DATA, labels).catalogue
    np.testing.assert_allclose(catalogue["rms"], 1e-3, rtol=0.1)
    assert [catalogue[name][0] for name in ("x", "y", "z", "w50", "kin_pa")] == [6, 24, 5, 0, -1]


def test_no_sources_give_a_typed_table(tmp_path, plain):
    empty = scene(tmp_path, DATA, np.zeros_like(LABELS)).catalogue
    assert len(empty) == 0
    described = [[(c.name, c.dtype.kind, c.unit) for c in table.itercols()] for table in (empty, plain)]
    assert described[0] == described[1]


def test_a_field_across_ra_zero(tmp_path):
    catalogue = scene(tmp_path, DATA, LABELS, header(CRVAL1=-0.002, CRPIX1=20.0)).catalogue
    assert 0 < catalogue["ra"][0] < 0.1 and 359.9 < catalogue["ra"][2] < 360
    assert [name[:14] for name in catalogue["name"]] == ["daskfind J0000", "daskfind J0000", "daskfind J2359"]


def test_sources_on_one_line_of_sight_get_letters():
    names = source_names("S", np.arange(29), np.array([1.0] * 28 + [2.0]), np.zeros(29), open_cube(DATA, header()).axes)
    assert [name[21:] for name in names] == [*string.ascii_lowercase, "aa", "ab", ""]


FINE = {"CDELT1": -0.01 / 3600, "CDELT2": 0.01 / 3600, "BMAJ": 0.04 / 3600, "BMIN": 0.04 / 3600}


@pytest.mark.parametrize(
    ("prefix", "cards", "lon", "lat", "name"),
    [
        ("S", {}, 359.9999999, -0.99999999, "S J000000.00-010000.0"),
        ("S", {"EQUINOX": None, "EPOCH": 1950.0}, 15.0, 2.5, "S B010000.00+023000.0"),
        ("S", {"CTYPE1": "GLON-CAR", "CTYPE2": "GLAT-CAR"}, 7.25, -3.5, "S G007.2500-03.5000"),
        ("S", FINE, 15.0000001, 2.5000001, "S J010000.0000+023000.000"),
        ("S", FINE | {"CTYPE1": "GLON-CAR", "CTYPE2": "GLAT-CAR"}, 7.25, -3.5, "S G007.250000-03.500000"),
        ("WALLABY", {}, 15.004, -20.0002, "WALLABY J010000-200000"),
    ],
)
def test_names(prefix, cards, lon, lat, name):
    axes = open_cube(DATA, header(**cards)).axes
    assert list(source_names(prefix, np.array([1]), np.array([lon]), np.array([lat]), axes)) == [name]


def test_ucds_are_standard():
    # SoFiA's own for `fill` is kept, though it is not in the vocabulary.
    assert [name for name, column in COLUMNS.items() if not check_ucd(column.ucd, True)] in ([], ["fill"])
