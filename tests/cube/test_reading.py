import gzip
import itertools
import pickle
import subprocess
import sys

import astropy.units as u
import dask.array as da
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from daskfind import DaskfindError, ingest, open_cube, simulate
from daskfind.core.window import Window
from daskfind.io.cube import open_map, readers, store

PART = Window((1, 2, 3), (5, 6, 7))


def whole(cube):
    return cube.read(Window.whole(cube.shape))


@given(st.data(), st.tuples(st.integers(2, 9), st.integers(1, 140), st.integers(1, 200)))
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_window_from_any_format(tmp_path, monkeypatch, choices, shape):
    monkeypatch.setattr(readers, "_RESIDENT", 50_000)
    monkeypatch.setattr(store, "SHARD_VOXELS", 20_000)
    voxels = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    voxels.flat[::7], voxels.flat[::11], voxels.flat[::13] = np.nan, np.inf, -np.inf
    sources = [voxels, da.from_array(voxels, 50), tmp_path / "a.fits", tmp_path / "a.fits.gz"]
    for path in sources[2:]:
        fits.writeto(path, voxels, overwrite=True)
    sources.append(ingest(choices.draw(st.sampled_from(sources)), tmp_path / "a.zarr", overwrite=True))
    start = tuple(choices.draw(st.integers(0, n - 1)) for n in shape)
    window = Window(start, tuple(choices.draw(st.integers(a + 1, n)) for a, n in zip(start, shape, strict=True)))
    expected = np.where(np.isfinite(voxels), voxels, np.nan)[window.slices]
    for source in sources:
        padded = np.zeros(window.grown((1, 1, 1)).shape, np.float32)
        pickle.loads(pickle.dumps(open_cube(source))).read(window, padded[1:-1, 1:-1, 1:-1])
        assert_array_equal(padded, np.pad(expected, 1))


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::2])
@pytest.mark.parametrize("kind", ["array", ".fits", ".fits.gz"])
def test_any_axis_order_gives_stokes_i(tmp_path, voxels, make_header, order, kind):
    usual = make_header(CTYPE4="STOKES", CRVAL4=2.0, CDELT4=-1.0, CRPIX4=1.0)
    header = usual.copy()
    for (new, old), key in itertools.product(enumerate(order), ("CTYPE", "CRVAL", "CDELT", "CRPIX")):
        header[f"{key}{4 - new}"] = usual[f"{key}{4 - old}"]
    stored = np.stack([voxels * 0, voxels]).transpose(order)
    if kind != "array":
        fits.writeto(tmp_path / f"a{kind}", stored, header)
    cube = open_cube(stored, header) if kind == "array" else open_cube(tmp_path / f"a{kind}")
    assert_array_equal(cube.read(PART), voxels[PART.slices])
    assert cube.header == open_cube(voxels, make_header()).header
    fits.writeto(tmp_path / "mask.fits", voxels[None].transpose(order), cube.original_header)
    assert open_cube(tmp_path / "mask.fits").header == cube.header


def test_blank_fourth_axis_and_stokes_indexed_away(voxels, make_header):
    usual = open_cube(voxels, make_header()).header
    third = make_header(CTYPE3="STOKES", CTYPE4="FREQ", CRVAL4=1.4e9, CDELT4=2e4, CRPIX4=1.0)
    assert open_cube(voxels[None], make_header(CTYPE4="")).header == usual
    assert open_cube(voxels, make_header(CTYPE4="STOKES")).header == usual
    assert open_cube(voxels, third).header == usual


@pytest.mark.parametrize(("dtype", "zero"), [("u1", -1), ("i2", 0.5), ("i4", 1e3), ("i8", 0), ("f4", 2), ("f8", 0)])
@pytest.mark.parametrize("suffix", [".fits", ".fits.gz"])
def test_scaled_cube_in_an_extension(tmp_path, dtype, zero, suffix):
    stored = (np.arange(6 * 7 * 8).reshape(6, 7, 8) % 100).astype(dtype)
    hdu = fits.ImageHDU(stored)
    hdu.header.update({"BSCALE": 0.25, "BZERO": zero} | ({"BLANK": 5} if dtype[0] != "f" else {}))
    fits.HDUList([fits.PrimaryHDU(np.ones((3, 3))), hdu]).writeto(tmp_path / f"a{suffix}")
    cube = open_cube(tmp_path / f"a{suffix}")
    assert_array_equal(whole(cube), np.where((stored == 5) & (dtype[0] != "f"), np.nan, stored * 0.25 + zero))
    assert (cube.name, cube.random_access) == ("a", suffix == ".fits")
    assert not {"BSCALE", "BLANK", "XTENSION"} & {*cube.header, *cube.original_header}


def test_cutout(plain, voxels):
    cube = open_cube(plain)
    part = cube.cutout(PART).cutout(Window((1, 1, 1), (3, 3, 2)))
    assert (part.origin, part.shape, part.file_shape) == ((2, 3, 4), (2, 2, 1), (6, 7, 8))
    assert_array_equal(part.to_dask(1), voxels[2:4, 3:5, 4:5])
    assert_allclose(part.axes.sky(0, 0, 0), cube.axes.sky(4, 3, 2))
    assert part.axes.spectral(0) == cube.axes.spectral(2)
    assert part.fingerprint != cube.fingerprint
    with pytest.raises(DaskfindError, match="leaves"):
        part.read(PART)


@pytest.mark.parametrize("suffix", [".fits", ".fits.gz"])
def test_maps(tmp_path, plain, voxels, suffix):
    cube, path = open_cube(plain), tmp_path / f"map{suffix}"
    for values in (voxels, voxels[0], voxels[None, :1]):
        fits.writeto(path, values, overwrite=True)
        expected = np.broadcast_to(values.squeeze(), cube.shape)
        assert_array_equal(whole(open_map(path, cube)), expected)
        assert_array_equal(whole(open_map(path, cube.cutout(PART))), expected[PART.slices])
    fits.writeto(path, voxels[:, 1:], overwrite=True)
    with pytest.raises(DaskfindError, match=r"\(6, 6, 8\).*\(6, 7, 8\)"):
        open_map(path, cube)


def test_fingerprint_follows_content_not_place(plain, voxels, make_header):
    before = open_cube(plain).fingerprint
    moved = plain.rename(plain.with_name("moved.fits"))
    assert open_cube(moved).fingerprint == before
    fits.writeto(moved, -voxels, make_header(), overwrite=True)
    assert open_cube(moved).fingerprint != before
    assert open_cube(voxels).fingerprint == open_cube(voxels.copy()).fingerprint != open_cube(-voxels).fingerprint


def test_arrays_as_users_have_them(voxels, make_header):
    masked = open_cube(np.ma.masked_less(voxels, 0), WCS(make_header()))
    assert_array_equal(whole(masked), np.where(voxels < 0, np.nan, voxels))
    assert masked.axes.has_sky and masked.axes.has_spectral
    assert open_cube(voxels * u.K, dict(make_header())).axes.unit == u.K
    assert np.isnan(whole(open_cube(np.full((2, 2, 2), 1e300)))).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use_dask", [False, True])
def test_spectral_cube(plain, voxels, use_dask):
    source = pytest.importorskip("spectral_cube").SpectralCube.read(plain, use_dask=use_dask)
    cube = open_cube(source.with_mask(voxels > 0)[1:])
    assert_array_equal(whole(cube), np.where(voxels > 0, voxels, np.nan)[1:])
    assert_allclose([cube.axes.spectral(0).value, cube.axes.beam.pixels], [1.40002e9, 3])
    assert cube.fingerprint == open_cube(source.with_mask(voxels > 0)[1:]).fingerprint


def test_html_is_escaped(plain):
    assert "&lt;b&gt;" in open_cube(plain.rename(plain.with_name("<b>.fits")))._repr_html_()


def test_illegal_cards_are_passed_over(plain, voxels):
    raw = plain.read_bytes().replace(b"BPA     =        ", b"OBSERVER= 'caf\xe9\t ").replace(b"2000.0", b"   NaN")
    plain.write_bytes(raw)
    cube = open_cube(plain)
    assert_array_equal(whole(cube), voxels)
    assert cube.axes.warnings == [] and "OBSERVER" not in cube.original_header


def petabyte(raw):
    for card in (b"8", b"7", b"6"):
        raw = raw.replace(b"=" + card.rjust(21), b"=" + b"100000".rjust(21), 1)
    return raw


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda raw: b"", "not a FITS file"),
        (lambda raw: b"x,y\n1,2\n" * 999, "not a FITS file"),
        (lambda raw: gzip.compress(b"text"), "not a FITS file"),
        (lambda raw: raw[:1000], "header is truncated"),
        (lambda raw: raw.replace(b"-32", b"-31"), "header is truncated or damaged"),
        (lambda raw: raw[:3000], "truncated"),
        (lambda raw: gzip.compress(raw[:3000]), "truncated"),
        (lambda raw: gzip.compress(raw)[:-500], "truncated"),
        (lambda raw: gzip.compress(raw)[:-8] + bytes(8), "damaged"),
        (petabyte, "claims 4,000,000,000,000,000 bytes"),
        (lambda raw: gzip.compress(petabyte(raw)), "claims"),
    ],
)
def test_bad_files(plain, spoil, cause):
    plain.write_bytes(spoil(plain.read_bytes()))
    with pytest.raises(DaskfindError, match=cause):
        whole(open_cube(plain))


@pytest.mark.parametrize(
    ("shape", "cards", "cause"),
    [
        ((4, 4), {}, "2-D image"),
        ((1, 1, 4, 4), {}, "2-D image"),
        ((4, 4, 4), {"CTYPE3": "STOKES"}, "2-D image"),
        ((2, 4, 4, 4), {"CTYPE4": "TIME"}, "axis 4"),
        ((2, 4, 4, 4), {"CTYPE4": "STOKES", "CRVAL4": 2}, "Stokes I"),
    ],
)
def test_not_cubes(tmp_path, make_header, shape, cards, cause):
    with pytest.raises(DaskfindError, match="no such file"):
        open_cube(tmp_path / "a.fits")
    fits.writeto(tmp_path / "a.fits", np.zeros(shape), make_header(**cards))
    with pytest.raises(DaskfindError, match=cause):
        open_cube(tmp_path / "a.fits")


@pytest.mark.filterwarnings("ignore")
def test_real_voxels_equal_astropy(data):
    for path in data.glob("cubes/*"):
        assert_allclose(whole(open_cube(path)), fits.getdata(path).squeeze(), rtol=1e-6, atol=1e-8)
    path = data / "headers/kapteyn_ra_pol_freq_dec.fits"
    assert_array_equal(whole(open_cube(path)), fits.getdata(path)[:, :, 0].swapaxes(0, 1))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of resident memory from /proc")
def test_reading_leaves_nothing_resident(tmp_path):
    simulate(tmp_path / "a.fits", (200, 512, 512), sources=0)
    script = """
import re, sys
from daskfind import open_cube
from daskfind.core.window import Grid
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
cube = open_cube(sys.argv[1])
blocks = Grid(cube.shape, (200, 512, 8))
cube.read(Grid(cube.shape, (1, 1, 1))[0])
before = peak()
for block in blocks:
    cube.read(block)
print((peak() - before) // 1024)
"""
    growth_mib = int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.fits"]))
    assert growth_mib < 60  # of a file of 200


def test_a_failed_read_is_told_from_a_short_file(plain, monkeypatch):
    cube = open_cube(plain)
    monkeypatch.setattr(readers, "_read_floats", lambda *_: False)
    with pytest.raises(OSError, match="Input/output"):
        whole(cube)
    plain.write_bytes(plain.read_bytes()[: 2880 + 4 * 6 * 7 * 8 - 1])
    with pytest.raises(DaskfindError, match="truncated"):
        whole(cube)
