import numpy as np
import pytest
from scipy import ndimage

from daskfind.measure import patch
from tests.measure.scenes import BEAM_AREA, STEP, galaxies, scene

DATA, LABELS = galaxies()
FREQUENCY = 1.4e9 + STEP * np.arange(len(DATA))[:, None, None]


@pytest.fixture(params=[2**22, 500], ids=["whole", "in pieces"])
def found(request, tmp_path, monkeypatch):
    monkeypatch.setattr(patch, "PIECE_VOXELS", request.param)
    monkeypatch.setattr(patch, "STRIP_PIXELS", request.param // 10)
    return scene(tmp_path, DATA, LABELS, settings={"output.margin_xy": 3, "output.moment_threshold": 1.0})


def assert_moments(maps, inside, threshold, sky):
    weights = np.where(inside & (threshold < DATA), DATA, 0).astype(float)
    with np.errstate(invalid="ignore"):
        mom1 = (weights * FREQUENCY).sum(axis=0) / weights.sum(axis=0)
        mom2 = np.sqrt((weights * (FREQUENCY - mom1) ** 2).sum(axis=0) / weights.sum(axis=0))
    mom2[np.count_nonzero(weights, axis=0) < 2] = np.nan
    np.testing.assert_allclose(maps.mom0, (DATA * inside).sum(axis=0, dtype=float)[sky] * STEP, rtol=1e-5)
    np.testing.assert_allclose(maps.mom1, mom1[sky], rtol=1e-7)
    np.testing.assert_allclose(maps.mom2, mom2[sky], rtol=1e-5)
    np.testing.assert_array_equal(maps.chan, inside.sum(axis=0)[sky])


def test_field_maps(found):
    assert_moments(found.imager.field(found.catalogue), LABELS > 0, 0, ...)


def test_maps_hold_only_their_own_source(found):
    for source in found.catalogue:
        cubelet = next(found.imager.cubelets([source]))
        maps = cubelet.maps()
        assert_moments(maps, source["id"] == LABELS, source["rms"], cubelet.window.slices[1:])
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


def test_slice_equals_scipys_interpolation(found):
    source = found.catalogue[2]
    cubelet = next(found.imager.cubelets([source]))
    pv, angle = cubelet.pv(), np.radians(source["kin_pa"])
    z, offset = np.indices(pv.shape) - np.reshape([0, pv.shape[1] // 2], (2, 1, 1))
    _, y0, x0 = cubelet.window.start
    places = z, source["y"] - y0 + offset * np.cos(angle), source["x"] - x0 - offset * np.sin(angle)
    expected = ndimage.map_coordinates(DATA[cubelet.window.slices], places, order=1, cval=np.nan)
    np.testing.assert_allclose(pv, expected, atol=1e-8)
