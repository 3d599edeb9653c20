import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import FK4, FK5, ICRS, Galactic
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose

from daskfind import DaskfindError, ingest, open_cube
from daskfind.core.window import Window

LIGHT, HI = 299_792_458.0, 1_420_405_751.768
AREA = np.pi / (4 * np.log(2))


@pytest.fixture
def axes_of(voxels, make_header):
    return lambda **cards: open_cube(voxels, make_header(**cards)).axes


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [
        *[(spelling, "Jy/beam") for spelling in ("beam-1 Jy", "JY/BEAM", "Jy beam^-1", "Jy.beam-1", " jy / Beam")],
        ("mJy/beam", "mJy/beam"),
        ("MJY/BEAM", "mJy/beam"),
        ("MJy/sr", "MJy/sr"),
        ("JY/PIXEL", "Jy/pix"),
        ("K (Tmb)", "K"),
        *[(spelling, "K") for spelling in ("KELVIN", "Kelvin", "K(Tmb)", "K (Ta*)", "K [T_A*]", "K Tmb", "k(tmb)")],
        *[(spelling, "MJy/sr") for spelling in ("MJY/SR", "MJY SR-1", "Mjy/ster")],
        ("mJy/sr", "mJy/sr"),
        ("Jy/(beam)", "Jy/beam"),
        ("NJY/BEAM", "nJy/beam"),
        ("kJy/beam", "kJy/beam"),
        ("UJY/BEAM", "uJy/beam"),
        *[(spelling, "K") for spelling in ("K (main beam)", "K-Tmb", "deg K", "DEGK")],
        *[(spelling, "Jy/beam") for spelling in ("Jy/B", "Jy per beam")],
        ("milliJy/beam", "mJy/beam"),
        ("muJy/beam", "uJy/beam"),
        ("W.U.", ""),
        (None, ""),
    ],
)
def test_unit(axes_of, spelling, unit):
    axes = axes_of(BUNIT=spelling)
    assert axes.unit == u.Unit(unit)
    assert bool(axes.warnings) == (not unit)


@pytest.mark.parametrize("major", [0.0, -1.0, None, "unknown"])
def test_no_beam_is_said_and_can_be_given(voxels, make_header, major):
    cube = open_cube(voxels, make_header(BMAJ=major))
    assert cube.axes.beam is None and cube.axes.beam_area(0) is None and "BMAJ" not in cube.header
    assert "input.beam" in cube.axes.warnings[0]
    given = open_cube(cube, beam=(80, 20, 5))
    assert_allclose([given.axes.beam.pixels, given.axes.beam_area(2), given.header["BMAJ"]], [4, 16 * AREA, 80 / 3600])
    assert given.fingerprint != cube.fingerprint
    with pytest.raises(DaskfindError, match="beam"):
        open_cube(cube, beam=(0, 20, 5))


def test_last_beam_in_aips_history(voxels, make_header):
    header = make_header(BMAJ=None, BMIN=None)
    header["HISTORY"] = "AIPS   CLEAN BMAJ=  2.0000E-03 BMIN=  1.0000E-03 BPA=   0.00"
    header["HISTORY"] = "AIPS   CLEAN BMAJ=  1.0000E-02 BMIN=  5.0000E-03 BPA= -12.50"
    beam = open_cube(voxels, header).axes.beam
    assert_allclose([beam.major, beam.minor, beam.pa], [36, 18, -12.5])


@pytest.mark.parametrize("suffix", [".fits", ".fits.gz"])
def test_beams_table_with_bad_rows(tmp_path, voxels, make_header, suffix):
    major = [30, 31, np.nan, 33, 1e-38, 35]
    columns = {"BMAJ": major, "BMIN": [20] * 6, "BPA": [0] * 6}
    table = fits.BinTableHDU.from_columns([fits.Column(k, "E", array=v) for k, v in columns.items()], name="BEAMS")
    path = tmp_path / f"beams{suffix}"
    fits.HDUList([fits.PrimaryHDU(voxels, make_header(BMAJ=None)), table]).writeto(path)
    expected = AREA * np.arange(30, 36) * 20 / 100
    for cube in (open_cube(path), ingest(path, tmp_path / "beams.zarr")):
        assert_allclose(cube.axes.beam_area(np.arange(6)), expected)
        assert_allclose(cube.cutout(Window((2, 0, 0), (5, 3, 3))).axes.beam_area([0, 2]), expected[[2, 4]])


@pytest.mark.parametrize("reference", [-0.001, 0.0, 359.999])
def test_longitude_across_zero(axes_of, reference):
    axes = axes_of(CRVAL1=reference, CRVAL2=0.0)
    lon, lat = axes.sky([0, 7], 2, 0)
    assert_allclose(lon, [reference % 360 + 30 / 3600 - 360 * (reference != 0), (reference - 40 / 3600) % 360])
    assert_allclose(axes.pixel(lon, lat), [[0, 7], [2, 2]], atol=1e-6)


def test_flipped_spectrum(axes_of):
    up, down = axes_of(), axes_of(CDELT3=-2e4, CRPIX3=6.0)
    assert down.spectral(5) == up.spectral(0) == 1.4 * u.GHz
    assert down.channel_width(1) == up.channel_width(1) == 20 * u.kHz
    assert_allclose([up.channel_kms, down.channel_kms], LIGHT / 1e3 * 2e4 / 1.40005e9)


@pytest.mark.parametrize(
    ("cards", "frame", "name", "equinox"),
    [
        ({"EQUINOX": None, "EPOCH": 1950.0}, FK4(), "eq_FK4", "B1950"),
        ({"EQUINOX": "J2000"}, FK5(), "eq_FK5", "J2000"),
        ({"EQUINOX": None}, ICRS(), "ICRS", None),
        ({"RADESYS": "ICRS"}, ICRS(), "ICRS", None),
        ({"CTYPE1": "GLON-SIN", "CTYPE2": "GLAT-SIN"}, Galactic(), "galactic", None),
    ],
)
def test_frame(axes_of, cards, frame, name, equinox):
    axes = axes_of(**cards)
    assert axes.frame.is_equivalent_frame(frame)
    assert (axes.frame_name, axes.equinox) == (name, equinox)
    assert axes.sky_names == (("l", "b") if name == "galactic" else ("ra", "dec"))


@pytest.mark.parametrize(
    ("cards", "name", "system"),
    [
        ({"CTYPE3": "VELO-LSR"}, "v_opt", "LSRK"),
        ({"CTYPE3": "VELO--HEL"}, "v_opt", "BARYCENT"),
        ({"CTYPE3": "VELO-LSD"}, "v_opt", "LSRD"),
        ({"CTYPE3": "VRAD----"}, "v_rad", None),
        ({"CTYPE3": "VELO-LSR", "VELREF": "257", "CUNIT3": "M/S"}, "v_rad", "LSRK"),
        ({"CTYPE3": "VELO-HEL", "VELREF": 2}, "v_opt", "BARYCENT"),
        ({"CTYPE3": "VRAD", "CUNIT3": "KM/S", "CRVAL3": 1000.0, "CDELT3": 5.0}, "v_rad", None),
        ({"CTYPE3": "VELOCITY", "CUNIT3": "km s-1", "CRVAL3": 1000.0, "CDELT3": 5.0}, "v_app", None),
    ],
)
def test_linear_velocities(axes_of, cards, name, system):
    axes = axes_of(**{"CRVAL3": 1e6, "CDELT3": 5e3, "CUNIT1": "DEGREE", "CUNIT2": "DEGREE"} | cards)
    assert (axes.spectral_name, axes.header.get("SPECSYS"), axes.warnings) == (name, system, [])
    assert_allclose([axes.spectral(3).to_value("m/s"), axes.channel_kms], [1.015e6, 5])


@pytest.mark.parametrize("kind", ["FELO-HEL", "VOPT-F2W"])
@pytest.mark.parametrize("rest", ["RESTFRQ", "RESTFREQ", "FREQ0", "UNKNOWN"])
def test_optical_velocity_linear_in_frequency(axes_of, kind, rest):
    axes = axes_of(CTYPE3=kind, CRVAL3=9e6, CDELT3=2e5, **{rest: HI})
    frequency = HI / (1 + 9e6 / LIGHT) * (1 - 5 * 2e5 / (LIGHT + 9e6))
    assert axes.spectral_name == "v_opt"
    assert_allclose(axes.spectral(5).to_value("m/s"), LIGHT * (HI / frequency - 1))
    assert axes.header.get("RESTFRQ") == (None if rest == "UNKNOWN" else HI)


@pytest.mark.parametrize("cards", [{"CDELT3": -2.8e7}, {"CTYPE3": "VRAD", "CRVAL3": 0.0, "CDELT3": LIGHT / 50}])
def test_pixels_that_scale_with_wavelength(axes_of, cards):
    scaled, fixed = axes_of(CELLSCAL="1/F", **cards), axes_of(**cards)
    assert_allclose(scaled.sky(3 + 90, 2 + 45, 5), fixed.sky(3 + 100, 2 + 50, 5))  # at 0.9 of the first frequency
    assert_allclose(scaled.pixel(*scaled.sky(93, 47, 5), 5), (93, 47))
    assert_allclose(scaled.beam_area([0, 5]), 9 * AREA)  # the beam grows with the pixels


@pytest.mark.parametrize(
    "cards",
    [
        {"CROTA2": 25.0, "CDELT2": 0.004},
        {"PC1_1": 0.8, "PC1_2": -0.6, "PC2_1": 0.6, "PC2_2": 0.8},
        {"PC01_01": 0.0, "PC01_02": -1.0, "PC02_01": 1.0, "PC02_02": 0.0},
        {"CDELT1": None, "CDELT2": None, "CD1_1": -2e-3, "CD1_2": 1e-3, "CD2_1": 1e-3, "CD2_2": 2e-3, "CD3_3": 2e4},
        {"CUNIT1": "arcsec", "CUNIT2": "arcsec", "CDELT1": -5.0, "CDELT2": 5.0},
        {"CTYPE1": "RA---NCP", "CTYPE2": "DEC--NCP", "CRVAL2": -60.0},
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_sky_equals_astropy(voxels, make_header, cards):
    header = make_header(**cards)
    cube, wcs = open_cube(voxels, header), WCS(header)
    expected = wcs.wcs_pix2world(300, -200, 1, 0)
    assert_allclose(cube.axes.sky(300, -200, 1), expected[:2], rtol=1e-11)
    assert_allclose(WCS(cube.header).wcs_pix2world(300, -200, 1, 0), expected, rtol=1e-11)
    assert_allclose(cube.axes.pixel_size.value**2, wcs.proj_plane_pixel_area().to_value("deg2"))


@pytest.mark.parametrize(
    ("cards", "has_sky", "has_spectral"),
    [
        ({"CTYPE1": None, "CTYPE2": None, "CTYPE3": None}, False, False),
        ({"CTYPE1": "RA---XYZ", "CTYPE2": "DEC--XYZ"}, False, True),
        ({"CDELT1": 0.0}, False, True),
        ({"CRVAL2": 123.0}, False, True),
        ({"CUNIT3": "kg"}, True, False),
        ({"CTYPE3": "FREQ-TAB"}, True, False),
        ({"CTYPE3": "TIME"}, True, False),
    ],
)
def test_unusable_coordinates_give_one_warning(axes_of, cards, has_sky, has_spectral):
    axes = axes_of(**cards)
    assert (axes.has_sky, axes.has_spectral) == (has_sky, has_spectral)
    assert sum("coordinates" in note for note in axes.warnings) == 1
    assert np.isfinite(axes.sky(1, 1, 1)).all() == has_sky
    assert axes.spectral(2).value == (1.40004e9 if has_spectral else 2)
    assert axes.wcs.naxis == 3


def test_axes_from_many_threads_and_after_pickling(axes_of):
    axes, x = axes_of(), np.arange(1000.0)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: axes.sky(x, x, 0), range(32)))
    assert_allclose(results, [pickle.loads(pickle.dumps(axes)).sky(x, x, 0)] * 32)
    assert axes.sky([], [], [])[0].size == axes.spectral([]).size == 0


def astropy_world(header, pixel):
    """Longitude, latitude and spectral value at (x, y, z), by astropy alone."""
    header.remove("VELREF", ignore_missing=True)
    if header.get("CUNIT3") == "M/S":
        header["CUNIT3"] = "m/s"  # astropy reads S as siemens
    with warnings.catch_warnings(action="ignore"):
        wcs = WCS(header)
        wcs = wcs.sub([wcs.wcs.lng + 1, wcs.wcs.lat + 1, wcs.wcs.spec + 1])
    lon, lat, spectral = wcs.wcs_pix2world(*pixel, 0)
    return lon % 360, lat, spectral


def test_real_cubes_and_headers_equal_astropy(data):
    paths = sorted([*data.glob("cubes/*"), *data.glob("headers/*")])
    assert len(paths) >= 24
    for path in paths:
        with warnings.catch_warnings(action="ignore"):
            if path.suffix == ".hdr":
                header = fits.Header.fromtextfile(path)
                cube = open_cube(np.zeros((4, 4, 4)), header)
                if header["NAXIS"] == 2:
                    assert cube.axes.has_sky and cube.axes.beam and not cube.axes.has_spectral
                    continue
            else:
                header, cube = fits.getheader(path), open_cube(path)
        if path.name.startswith("kapteyn_ra_pol"):
            header["CUNIT2"] = ""  # astropy takes STOKES for a unit
        axes = cube.axes
        z = cube.header["CRPIX3"] - 1  # astropy ignores CELLSCAL, which has no effect in this channel
        assert_allclose(axes.sky(2, 3, z), astropy_world(header, (2, 3, z))[:2], rtol=1e-10, err_msg=path.name)
        assert_allclose(axes.spectral(2).value, astropy_world(header, (0, 0, 2))[2], rtol=1e-10, err_msg=path.name)
        assert (axes.unit == u.one) == (header.get("BUNIT", "") in ("", "GAIN", "W.U.")), path.name
        fits.PrimaryHDU(np.zeros((1, 1, 1), np.float32), cube.header).verify("exception")


def test_real_beams(data):
    assert open_cube(data / "cubes/WEIN069.fits").axes.beam is None
    assert_allclose(open_cube(data / "headers/casacore_test_image.fits").axes.beam.major, 8.5, rtol=1e-4)
    path = data / "headers/carta_small_perplanebeam.fits"
    beams = fits.getdata(path, "BEAMS")
    assert_allclose(open_cube(path).axes.beam_area(2), AREA * beams["BMAJ"][2] * beams["BMIN"][2] / 0.78**2, rtol=1e-5)


def test_a_rest_frequency_that_is_not_in_hertz(axes_of):
    cards = {"CTYPE3": "FREQ", "RESTFRQ": HI / 1e6}
    assert axes_of(**cards, CUNIT3="MHZ", CRVAL3=1400.0, CDELT3=0.02).header["RESTFRQ"] == pytest.approx(HI)
    axes = axes_of(**cards, CUNIT3="Hz", CRVAL3=1.4e9, CDELT3=2e4)
    assert "RESTFRQ" not in axes.header
    assert "physical.rest_frequency" in axes.warnings[0]


@pytest.mark.parametrize(("ending", "frame"), [("LSRK", "LSRK"), ("LSRD", "LSRD"), ("BAR", "BARYCENT")])
def test_longer_names_of_doppler_frames(axes_of, ending, frame):
    assert axes_of(CTYPE3=f"VELO-{ending}", CUNIT3="m/s", SPECSYS=None).header["SPECSYS"] == frame
