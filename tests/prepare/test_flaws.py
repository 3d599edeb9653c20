"""Each kind of flaw is put into a clean cube, and what is left of it after preparation is compared with that."""

import pickle

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from daskfind.config import Config
from daskfind.config.prepare import Flaws
from daskfind.core.window import Window
from daskfind.io.cube import open_cube
from daskfind.prepare import Flaw
from daskfind.prepare.flaws import layout
from tests.helpers import blob, header, noise

SHAPE = 96, 72, 80
WHOLE = Window.whole(SHAPE)
Z, Y, X = np.ogrid[WHOLE.slices]
ALL = {f"flaws.{name}": True for name in Flaws.model_fields} | {"continuum.mode": "auto"}
NOISE = noise(SHAPE)
GALAXY = blob(SHAPE, (40, 30, 30), peak=6, channels=14, fwhm=5)
CLEAN = NOISE + GALAXY
ON_GALAXY, ELSEWHERE = Window((33, 24, 24), (48, 37, 37)), Window((80, 55, 60), (90, 65, 70))
RUN = (Z > 30) & (Z < 52)


def random(*shape):
    return np.random.default_rng(1).normal(size=shape)


def spot(y, x, fwhm=3):
    return 0.5 ** (4 * ((Y - y) ** 2 + (X - x) ** 2) / fwhm**2)


def gaussian(centre, fwhm):
    return 0.5 ** (4 * (Z - centre) ** 2 / fwhm**2)


def significance(change):
    """The highest S/N that a search could see in it."""

    def smoothed(data, channels):
        return ndimage.uniform_filter1d(ndimage.gaussian_filter(data, (0, 1.3, 1.3)), channels, axis=0)

    return max(np.abs(smoothed(change, n)).max() / smoothed(NOISE, n).std() for n in (1, 9, 41))


def flux(data, galaxy=GALAXY):
    inside = galaxy > 0.1 * galaxy.max()
    return (data - NOISE)[inside].sum() / galaxy[inside].sum()


def test_a_clean_cube_is_left_exactly_as_it_is(prepared):
    result = prepared(CLEAN, ALL)
    assert_array_equal(result.measured.read(WHOLE), CLEAN)
    assert_array_equal(result.searched.read(WHOLE), CLEAN)
    assert (result.notes, result.touched(WHOLE)) == ([], 0)
    assert (result.error_factors == 1).all()


def test_only_the_default_preset_takes_flaws_out():
    assert all(dict(Config().flaws).values())
    assert not any(dict(Config.load("serra2012").flaws).values())


@pytest.mark.parametrize(("fill", "step"), [(0, None), (-999, None), (0, 0.1)], ids=["zeros", "-999", "rounded"])
def test_patches_of_one_value_become_blank(prepared, fill, step):
    patches = np.broadcast_to(np.hypot(Y - 36, X - 40) > 36 if step is None else Y > 60, SHAPE).copy()
    patches[10:14, 20:50, 10:40] = True
    data = np.where(patches, fill, CLEAN if step is None else np.rint(CLEAN / step) * step)
    data[70], patches[70] = 0.7, True
    result = prepared(data, ALL)
    blank = np.isnan(result.searched.read(WHOLE))
    assert blank[patches].all()
    assert blank[~patches].mean() <= (0 if step is None else 1e-4)
    assert f"Blanked {blank.sum():,} voxels" in result.notes[0]


def test_the_zeros_of_a_model_are_sky(prepared):
    model = np.where(GALAXY + spot(50, 60) * (Z > 0) > 0.01, GALAXY + spot(50, 60), 0).astype(np.float32)
    result = prepared(model, ALL | {"scale.mode": "auto"})
    assert_array_equal(result.searched.read(WHOLE)[1:], model[1:])
    assert result.notes == []


def test_spikes_are_replaced(prepared):
    data = CLEAN.copy()
    data[40, 30, 30] += 40
    data[5, 0, 17] -= 30
    data[70, 10, 50:52] = 1e6
    data[48:80, 20, 70] += 2
    result = prepared(data, ALL)
    change = result.measured.read(WHOLE) - CLEAN
    assert np.count_nonzero(change) == 4 + 32
    assert significance(change) < 1
    assert (result.touched(ON_GALAXY), result.touched(ELSEWHERE)) == (Flaw.SPIKE, 0)
    assert "Replaced 36 voxel(s)" in result.notes[0]


@pytest.mark.parametrize("beam", [2, 4])
def test_masers_are_not_spikes(prepared, tmp_path, beam):
    rng, cards = np.random.default_rng(2), header()
    data = ndimage.gaussian_filter(rng.normal(size=SHAPE), (0, beam / 3.33, beam / 3.33), mode="wrap")
    data /= data.std()
    for z in range(0, 96, 2):
        data[z] += rng.choice([10, 100, 5000, -50]) * spot(*rng.uniform(-1, 72, 2), beam)[0]
    cards["BMAJ"] = cards["BMIN"] = beam * cards["CDELT2"]
    fits.writeto(tmp_path / "masers.fits", data.astype("f4"), cards)
    assert prepared(tmp_path / "masers.fits", ALL).notes == []


def test_wild_and_blank_channels_are_interpolated_and_noisy_ones_weighed(prepared):
    data = CLEAN.copy()
    data[38] *= 500
    data[42:44] = np.nan
    data[70] *= 4
    data[80:92] = np.nan
    result = prepared(data, ALL)
    measured = result.measured.read(WHOLE)
    assert_allclose(measured[38], (CLEAN[37] + CLEAN[39]) / 2, atol=1e-5)
    assert_allclose(measured[42], (2 * CLEAN[41] + CLEAN[44]) / 3, atol=1e-5)
    assert np.isnan(measured[80:92]).all()
    assert np.isnan(result.searched.read(WHOLE)[[38, 42]]).all()
    assert result.touched(ON_GALAXY) == Flaw.CHANNEL | Flaw.BLANK
    assert ["38" in result.notes[0], "70" in result.notes[1], "42 to 43" in result.notes[2]] == [True] * 3

    # The errors are those of a sum across each.
    levels = np.where(Z.ravel() == 70, 4, 1) * result.error_factors
    for run in (np.s_[36:41], np.s_[68:73]):
        assert (measured - GALAXY)[run].sum(0).std() == pytest.approx(np.linalg.norm(levels[run]), rel=0.08)


def test_a_patch_where_cleaning_diverged_becomes_blank(prepared):
    patch = (Z == 40) & (np.hypot(Y - 25, X - 25) < 18)
    result = prepared(np.where(patch, 300 * NOISE, CLEAN), ALL)
    blank = np.isnan(result.measured.read(WHOLE))
    assert blank[patch].all()
    assert blank.sum() < 2.5 * patch.sum()
    assert (result.touched(ON_GALAXY), result.touched(ELSEWHERE)) == (Flaw.CHANNEL, 0)
    assert "far louder than the noise, in channel 40" in result.notes[0]


@pytest.mark.parametrize(
    "source",
    [3000 * np.sinc(np.hypot(Y - 30, X - 30) / 3) * spot(30, 30, 30), 100 * spot(30, 30, 25) - 250 * spot(31.5, 31.5)],
    ids=["maser with sidelobes", "absorption in a disc"],
)
def test_a_bright_source_of_both_signs_has_not_diverged(prepared, source):
    assert np.isfinite(prepared(NOISE + source * (abs(Z - 40) < 2), ALL).searched.read(WHOLE)).all()


def test_an_edge_that_moves_along_the_band_makes_no_spikes(prepared):
    assert prepared(np.where(np.hypot(Y - 36, X - 40) > 42 - Z / 8, np.nan, noise(SHAPE, 1)), ALL).notes == []


def test_a_maser_that_raises_its_channel_s_noise_is_kept(prepared):
    data = NOISE.copy()
    data[50] = 15 * NOISE[50] + 5000 * spot(30, 30)[0]
    assert_array_equal(prepared(data, ALL).measured.read(WHOLE), data)


PATTERNS = {
    "stripe": ("stripes", -1.5 * np.cos(0.2 * (Y - 30) + 0.13 * (X - 30)) * RUN),
    "strong stripe": ("stripes", 30 * np.cos(0.3 * Y + 0.05 * Z) * RUN),
    "two stripes": ("stripes", (np.cos(0.3 * Y + 0.1 * X) + np.cos(0.1 * Y - 0.3 * X)) * RUN),
    "three stripes": ("stripes", sum(np.cos(a * Y + b * X) for a, b in ((0.3, 0), (0.3, 0.35), (-0.1, 0.2))) * RUN),
    "curved stripe": ("stripes", np.cos(0.3 * np.hypot(Y + 300, X + 100)) * RUN),
    "long, drifting stripe": ("stripes", 0.6 * np.cos(0.1 * Y + 0.17 * X + 0.1 * Z)),
    "rows": ("scans", 0.6 * random(1, 72, 1)),
    "columns that change": ("scans", ndimage.gaussian_filter1d(4 * random(96, 1, 80), 4, axis=0)),
    "one bad scan": ("scans", 3 * (abs(Y - 30) < 2) * RUN),
    "a brief, bad column": ("scans", 15 * (X == 60) * (abs(Z - 20) < 3)),
    "ripple": ("levels", np.sin(Z / 9) + 0.5),
}


@pytest.mark.parametrize(("setting", "pattern"), PATTERNS.values(), ids=PATTERNS)
def test_patterns_are_subtracted_and_a_galaxy_keeps_its_flux(prepared, setting, pattern):
    pattern = np.broadcast_to(pattern, SHAPE)
    result = prepared(CLEAN + pattern, ALL)
    measured = result.measured.read(WHOLE)
    assert significance(pattern) > 4
    assert significance(measured - CLEAN) < 3
    assert flux(measured) == pytest.approx(1, abs=0.06)
    assert result.touched(ON_GALAXY) & Flaw.STRIPES
    assert {"stripes": "stripes", "scans": "scan lines", "levels": "levels"}[setting] in " ".join(result.notes)


def test_each_step_can_be_turned_off(prepared):
    data = (CLEAN + PATTERNS["stripe"][1] + 0.5).astype(np.float32)
    data[5, 5, 5], data[:, :3], data[60] = 100, 0, 100 * CLEAN[60]
    assert_array_equal(prepared(data, {}).measured.read(WHOLE), data)
    for name, word in {
        "constants": "one value",
        "spikes": "narrower",
        "levels": "levels",
        "stripes": "stripes",
    }.items():
        assert word not in " ".join(prepared(data, ALL | {f"flaws.{name}": False}).notes)
    assert len(prepared(data, ALL).notes) == 6


RESIDUALS = {
    "slope on a galaxy": 3 * spot(30, 30) * (1 + Z / 200),
    "negative": -2 * spot(50, 60) + 0 * Z,
    "through zero": 4 * spot(50, 60) * (Z / 48 - 1),
    "bright": 300 * spot(50, 60) * (1 - Z / 300),
    "standing wave": 4 * spot(50, 60) * np.sin(Z / 4),
    "steps": 8 * spot(50, 60) * (2 + random(6))[Z // 16],
    "sidelobes": 60 * np.sinc(np.hypot(Y - 55, X - 60) / 3) * (1 + 0.3 * np.sin(Z / 15)),
}


@pytest.mark.parametrize("residual", RESIDUALS.values(), ids=RESIDUALS)
def test_continuum_is_subtracted_in_a_short_band(prepared, residual):
    result = prepared(CLEAN + residual, ALL)
    measured = result.measured.read(WHOLE)
    assert significance(residual) > 7
    assert significance(measured - NOISE - GALAXY) < 4.5
    assert flux(measured) == pytest.approx(1, abs=0.1)
    assert result.touched(WHOLE) == Flaw.CONTINUUM


LINES = {
    "faint and broad": 1.5 * gaussian(48, 48),
    "bright and broad": 100 * gaussian(45, 48),
    "absorption": -5 * gaussian(48, 35),
    "double horn": 3 * (abs(Z - 48) < 35) * (1 + ((Z - 48) / 35) ** 2),
    "at the band's edge": 5 * gaussian(12, 30),
    "two lines": 5 * (gaussian(25, 20) + gaussian(70, 20)),
    "forest": sum(gaussian(centre, 2) * 20 for centre in range(3, 96, 7)),
}


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_lines_are_not_continuum(prepared, line):
    data = (NOISE + line * spot(50, 60) - 3 * spot(15, 15)).astype(np.float32)
    change = prepared(data, ALL).measured.read(WHOLE) - data
    assert change[:, 15, 15].mean() == pytest.approx(3, abs=0.4)
    assert not change[:, 47:54, 57:64].any()


def test_a_galaxy_on_a_sidelobe_does_not_shield_it(prepared):
    radius = np.hypot(Y - 55, X - 55)
    rings = 0.03 * np.cos(2 * np.pi * radius / np.hypot(25, 25) * 4)
    measured = prepared(CLEAN + 40 * (spot(55, 55) + rings) * (1 + 0.3 * (Z / 48 - 1) ** 2), ALL).measured.read(WHOLE)
    assert significance(measured - CLEAN) < 4.5
    assert flux(measured) == pytest.approx(1, abs=0.1)


def test_a_bright_narrow_line_hides_no_faint_continuum(prepared):
    line = 30 * gaussian(46, 2) * spot(50, 62, 8)
    residual = (0.9 + 0.6 * np.cos(Z / 20)) * spot(50, 60)
    measured = prepared(NOISE + line + residual - 3 * spot(15, 15), ALL).measured.read(WHOLE)
    assert significance(measured - NOISE - line) < 3 < 5 < significance(residual)
    assert flux(measured, line) == pytest.approx(1, abs=0.02)


def test_a_broad_line_on_a_continuum_keeps_its_flux(prepared):
    line = 8 * gaussian(48, 30) * spot(50, 60)
    assert flux(prepared(NOISE + line + 4 * spot(50, 60), ALL).measured.read(WHOLE), line) == pytest.approx(1, abs=0.12)


def test_no_h_i_line_fills_thousands_of_km_s(prepared, tmp_path):
    humps = 5 * spot(50, 60) * np.sin(Z / 10) ** 2
    cube = with_axis(tmp_path / "hi.fits", NOISE + humps, CDELT3=200e3)
    assert significance(prepared(cube, ALL).measured.read(WHOLE) - NOISE) < 4.5 < significance(humps) / 2


@pytest.mark.parametrize("peak", [2, 5, 100])
def test_two_galaxies_on_a_line_of_sight_are_no_residual(prepared, tmp_path, peak):
    pair = peak * spot(50, 60, 5) * ((abs(Z - 25) < 6) + (abs(Z - 65) < 6))
    cube = with_axis(tmp_path / "hi.fits", NOISE + pair - 3 * spot(15, 15), CDELT3=200e3)
    assert flux(prepared(cube, ALL).measured.read(WHOLE), pair) == pytest.approx(1, abs=0.02)


def test_a_bright_line_of_1000_km_s_is_kept_even_in_h_i(prepared, tmp_path):
    cube = with_axis(tmp_path / "hi.fits", NOISE + 30 * spot(50, 60) * gaussian(48, 48), CDELT3=97e3)
    assert prepared(cube, ALL).notes == []


def clouds(fwhm):
    field = ndimage.gaussian_filter(random(*SHAPE), (2, 4, 4), mode="wrap")
    return 6 * np.exp(0.7 * field / field.std()) * gaussian(70, fwhm)


def with_axis(path, data, **cards):
    fits.writeto(path, data.astype("f4"), fits.Header({**header(), "CRPIX3": 71.0, **cards}))
    return path


@pytest.mark.parametrize("fwhm", [6, 30, 1000])
def test_a_molecular_cloud_is_no_flaw(prepared, tmp_path, fwhm):
    cube = with_axis(tmp_path / "co.fits", NOISE + clouds(fwhm), RESTFRQ=110.2e9, CRVAL3=110.2e9, CDELT3=3e6)
    assert prepared(cube, ALL).notes == []


def test_the_milky_way_is_hidden_but_not_a_galaxy_that_crosses_it(prepared, tmp_path):
    galaxy = blob(SHAPE, (62, 30, 30), peak=60, channels=30, fwhm=5)
    cube = with_axis(tmp_path / "hi.fits", NOISE + clouds(6) + galaxy, CRVAL3=1420405751.768, CDELT3=40e3)
    result = prepared(cube, ALL)
    searched = result.searched.read(WHOLE)
    assert significance(np.nan_to_num(searched - NOISE - galaxy)[:, 50:]) < 2
    assert np.isfinite(searched[galaxy > 10]).all()
    assert np.isfinite(searched[:58]).all()
    assert flux(result.measured.read(WHOLE), galaxy) == pytest.approx(1, abs=0.05)
    assert (result.touched(Window((60, 0, 0), (70, 9, 9))), result.touched(ON_GALAXY)) == (Flaw.MILKY_WAY, 0)


def test_any_window_of_many_tiles_reads_the_same(prepared, monkeypatch):
    monkeypatch.setattr(layout, "TILE_WIDTH", 40)
    data = CLEAN + sum(PATTERNS[name][1] for name in ("stripe", "rows", "ripple")) + 4 * spot(50, 40)
    data[5, 5, 5], data[:, :3], data[60] = 100, 0, 100 * CLEAN[60]
    result = prepared(data, ALL)
    sent = pickle.dumps(result.measured)
    cube = pickle.loads(sent)
    expected = cube.read(WHOLE)
    assert len(sent) < 20_000
    assert result.touched(WHOLE) == sum(Flaw) - Flaw.MILKY_WAY

    @settings(max_examples=30, deadline=None)
    @given(st.tuples(*(st.lists(st.integers(0, n), min_size=2, max_size=2).map(sorted) for n in SHAPE)))
    def check(bounds):
        window = Window(*zip(*bounds, strict=True))
        assert_array_equal(cube.read(window, out=np.empty(SHAPE, np.float32)[window.slices]), expected[window.slices])

    check()


@pytest.mark.parametrize("shape", [(2, 1, 1), (2, 40, 40), (3, 2, 90), (40, 3, 3), (13, 30, 30), (70, 1, 50)])
@pytest.mark.parametrize("blank", [0, 0.5, 1])
def test_small_and_blank_cubes_pass_through(prepared, shape, blank):
    data = np.where(np.random.default_rng(0).random(shape) < blank, np.nan, noise(shape))
    result = prepared(data, ALL)
    assert_array_equal(result.searched.read(Window.whole(shape)), data)


@pytest.mark.parametrize("name", ["NGC_2903", "eso121-g6", "WEIN069", "kapteyn_ngc6946", "meerkat_cloud_C2"])
def test_real_emission_keeps_its_flux(prepared, data, name):
    cube = open_cube(data / "cubes" / f"{name}.fits")
    before, after = (each.read(Window.whole(cube.shape)) for each in (cube, prepared(cube, ALL).measured))
    bright = before > 4 * 1.48 * np.nanmedian(-before[before < 0])
    assert after[bright].sum() == pytest.approx(before[bright].sum(), rel=1e-3)
