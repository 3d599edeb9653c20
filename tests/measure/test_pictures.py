import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from daskfind import find
from daskfind.measure import Imager, patch
from tests import helpers
from tests.measure.scenes import BEAM, BEAM_AREA, STEP, galaxies, header, scene

DATA, LABELS = galaxies()
FREQUENCY = 1.4e9 + STEP * np.arange(len(DATA))[:, None, None]


@pytest.fixture(params=[2**22, 500], ids=["whole", "in pieces"])
def found(request, tmp_path, monkeypatch):
    monkeypatch.setattr(patch, "PIECE_VOXELS", request.param)
    monkeypatch.setattr(patch, "STRIP_PIXELS", request.param // 10)
    return scene(tmp_path, DATA, LABELS, settings={"output.margin_xy": 3, "output.moment_threshold": 1.0})


def assert_moments(maps, inside, catalogue, sky):
    """Voxels count if they pass their source's rms, with the sign reversed in the absorber."""
    rms, sign = (np.append(0, values)[LABELS] for values in (catalogue["rms"], np.sign(catalogue["f_sum"])))
    weights = np.where(inside & (rms < sign * DATA), sign * DATA, 0)
    with np.errstate(invalid="ignore"):
        mom1 = (weights * FREQUENCY).sum(axis=0) / weights.sum(axis=0)
        mom2 = np.sqrt((weights * (FREQUENCY - mom1) ** 2).sum(axis=0) / weights.sum(axis=0))
    mom2[np.count_nonzero(weights, axis=0) < 2] = np.nan
    np.testing.assert_allclose(maps.mom0, (DATA * inside).sum(axis=0, dtype=float)[sky] * STEP, rtol=1e-5)
    np.testing.assert_allclose(maps.mom1, mom1[sky], rtol=1e-7)
    np.testing.assert_allclose(maps.mom2, mom2[sky], rtol=1e-5)
    np.testing.assert_array_equal(maps.chan, inside.sum(axis=0)[sky])


def test_field_maps(found):
    assert_moments(found.imager.field(found.catalogue), LABELS > 0, found.catalogue, ...)


def test_maps_hold_only_their_own_source(found):
    for source in found.catalogue:
        cubelet = next(found.imager.cubelets([source]))
        maps = cubelet.maps()
        assert_moments(maps, source["id"] == LABELS, found.catalogue, cubelet.window.slices[1:])
        noise = np.where(maps.chan, source["rms"] * STEP * np.sqrt(maps.chan), np.nan)
        np.testing.assert_allclose(maps.snr, maps.mom0 / noise, rtol=1e-5)


def test_spectra(found):
    for source in found.catalogue:
        cubelet, outline = next(found.imager.cubelets([source])), (source["id"] == LABELS).any(axis=0)
        masked, aperture = cubelet.spectrum(), cubelet.spectrum(aperture=True)
        assert masked.f_sum.sum() * STEP == pytest.approx(source["f_sum"])
        assert masked.n_pix.sum() == source["n_pix"]
        np.testing.assert_allclose(masked.spectral, FREQUENCY.ravel()[masked.chan])
        np.testing.assert_allclose(aperture.f_sum, DATA[aperture.chan][:, outline].sum(axis=1, dtype=float) / BEAM_AREA)


@pytest.mark.parametrize("minor", [False, True])
def test_slice_equals_scipys_interpolation(found, minor):
    source = found.catalogue[2]
    cubelet = next(found.imager.cubelets([source]))
    pv, angle = cubelet.pv(minor=minor), np.radians(source["kin_pa"] + 90 * minor)
    z, offset = np.indices(pv.shape) - np.reshape([0, pv.shape[1] // 2], (2, 1, 1))
    _, y0, x0 = cubelet.window.start
    places = z, source["y"] - y0 + offset * np.cos(angle), source["x"] - x0 - offset * np.sin(angle)
    expected = ndimage.map_coordinates(DATA[cubelet.window.slices], places, order=1, cval=np.nan)
    np.testing.assert_allclose(pv, expected, atol=1e-8)
    inside = ndimage.map_coordinates(1.0 * (LABELS[cubelet.window.slices] == 3), places, order=1)
    np.testing.assert_array_equal(cubelet.pv(minor=minor, mask=True), inside >= 0.5)


def test_the_mask_may_be_an_array(found):
    imager = Imager(found.imager.cube, da.from_array(LABELS, 16), found.config)
    np.testing.assert_array_equal(imager.field(found.catalogue), found.imager.field(found.catalogue))
    assert next(imager.cubelets(found.catalogue)).spectrum().n_pix.sum() == found.catalogue["n_pix"][0]


@pytest.mark.parametrize("unit", ["Jy/beam", "mJy/beam", "K", "Jy/pixel"])
@pytest.mark.parametrize("radio", [False, True])
def test_column_density_follows_meyer_2017(tmp_path, unit, radio):
    """Their equation 76, at a redshift of 0.2."""
    rest = 1.420405752e9
    first, light = rest / 1.2, 299792458.0
    axis = {"CTYPE3": "VRAD", "CUNIT3": "m/s", "CRVAL3": light / 6, "CDELT3": -light * STEP / rest}
    cards = header(BUNIT=unit, **(axis if radio else {"CRVAL3": first}))
    per_jansky = {"mJy/beam": 1e3, "K": 1.222e6 / (first / 1e9 * BEAM) ** 2, "Jy/pixel": 1 / BEAM_AREA}.get(unit, 1)
    found = scene(tmp_path, DATA * np.float32(per_jansky), LABELS, cards)
    cubelet = next(found.imager.cubelets(found.catalogue))
    expected = 2.33e20 * 1.2**4 * (DATA * (LABELS == 1)).sum(axis=0)[cubelet.window.slices[1:]] * STEP / BEAM**2
    np.testing.assert_allclose(cubelet.column_density(cubelet.maps().mom0), expected, rtol=3e-3, atol=1e15)


@pytest.mark.parametrize("cards", [{"RESTFRQ": 115.27e9}, {"BMAJ": None}, {"BUNIT": "ct"}])
def test_no_column_density_is_guessed(tmp_path, cards):
    assert scene(tmp_path, DATA, LABELS, header(**cards)).imager.column_factors is None


def test_a_spectrum_integrates_to_the_flux_of_a_search(tmp_path):
    shape = 60, 48, 48
    data = helpers.noise(shape) + helpers.blob(shape, (30, 24, 24), peak=8, channels=10)
    run = find(
        data, tmp_path, header=helpers.header(), settings=helpers.QUIET | {"output.margin_xy": 0, "output.margin_z": 0}
    )
    (cubelet,) = Imager.of(run).cubelets(run.catalogue)
    assert cubelet.spectrum().n_pix.sum() > run.catalogue["n_pix"][0]
    assert cubelet.spectrum().f_sum.sum() * 18500 == pytest.approx(run.catalogue["f_sum"][0])
