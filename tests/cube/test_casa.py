"""CASA images that casacore itself wrote, against the FITS files that it wrote them from."""

import subprocess

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from daskfind import DaskfindError, find, open_cube
from daskfind.core.window import Window
from daskfind.io.cube import casa, open_map
from tests.helpers import QUIET, blob, header, noise

WRITE = """
import glob
from casacore.images import image
for name in glob.glob("*.fits"):
    source = image(name)
    source.saveas(name[:-4] + "image", newtileshape=[3, 2, 5, 7][-len(source.shape()):])
"""
STOKES = {"CTYPE": "STOKES", "CRVAL": 1.0, "CDELT": 1.0, "CRPIX": 1.0, "CUNIT": ""}
VELOCITY = {"CRVAL3": 9e6, "CDELT3": 2e5, "CUNIT3": "m/s"}
CARDS = {
    "plain": {},
    "radio": VELOCITY | {"CTYPE3": "VRAD"},
    "optical": VELOCITY | {"CTYPE3": "VOPT"},
    "miriad": {"CELLSCAL": "1/F", "CRPIX3": 6.0},
    "ncp": {"CTYPE1": "RA---NCP", "CTYPE2": "DEC--NCP", "CRVAL2": -60.0, "RADESYS": "FK4", "EQUINOX": 1950.0},
    "galactic": {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"},
    "turned": {"PC1_1": 0.8, "PC1_2": -0.6, "PC2_1": 0.6, "PC2_2": 0.8},
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder, voxels = tmp_path_factory.mktemp("casa"), noise((9, 12, 17))
    voxels.flat[::5] = np.nan
    for name, cards in CARDS.items():
        fits.writeto(folder / f"{name}.fits", voxels, fits.Header(dict(header(), SPECSYS="LSRK") | cards))
    fits.writeto(folder / "plane.fits", voxels[0], fits.Header({k: v for k, v in header().items() if "3" not in k}))
    shape, cards = (60, 40, 44), header()
    for key, value in STOKES.items():
        cards[f"{key}4"], cards[f"{key}3"] = cards[f"{key}3"], value
    del cards["BMAJ"], cards["BMIN"], cards["BPA"]
    cards["CASAMBM"] = True
    cube = noise(shape) + blob(shape, (30, 20, 20), peak=8, channels=10)
    cube[:, :3] = np.nan
    size = np.tile(np.linspace(28, 32, 60, dtype="f4"), 2) * np.repeat([1, 2], 60).astype("f4")
    rows = {"BMAJ": size, "BMIN": size, "BPA": 0 * size, "CHAN": np.arange(120, dtype="i4") % 60}
    rows["POL"] = np.arange(120, dtype="i4") // 60
    beams = fits.BinTableHDU(Table(rows, units={"BMAJ": "arcsec", "BMIN": "arcsec", "BPA": "deg"}), name="BEAMS")
    beams.header.update(NCHAN=60, NPOL=2)
    fits.HDUList([fits.PrimaryHDU(np.stack([cube, -cube], axis=1), cards), beams]).writeto(folder / "tclean.fits")
    done = subprocess.run(["env", "/usr/bin/python3", "-I", "-c", WRITE], cwd=folder, capture_output=True, text=True)
    if done.returncode == 127 or "No module named 'casacore'" in done.stderr:
        pytest.skip("needs python3-casacore")
    assert not done.returncode, done.stderr
    return folder


@pytest.mark.parametrize("name", [*CARDS, "tclean"])
def test_an_image_is_its_fits_file(images, name):
    ours, theirs = open_cube(images / f"{name}.image"), open_cube(images / f"{name}.fits")
    for window in (Window.whole(theirs.shape), Window((2, 4, 6), (7, 11, 15))):
        assert_array_equal(ours.read(window), theirs.read(window))
    a, b, z = ours.axes, theirs.axes, np.arange(9)
    assert (ours.name, a.spectral_name, a.unit, a.frame_name, a.warnings) == (
        name,
        b.spectral_name,
        b.unit,
        b.frame_name,
        [],
    )
    assert ours.header.get("SPECSYS") == theirs.header.get("SPECSYS")
    assert_allclose(a.sky(300, -200, 0), b.sky(300, -200, 0), rtol=1e-10)
    assert_allclose(a.spectral(z), b.spectral(z), rtol=1e-9)
    assert_allclose(a.beam_area(z), b.beam_area(z), rtol=1e-6)


def test_optical_velocities_on_even_frequencies():
    """As tclean makes them. Casacore cannot write such an image from FITS."""
    record = {"unit": "Hz", "restfreq": 1.42e9, "system": "BARY", "nativeType": 2}
    cards, _ = casa._spectral_cards(record | {"wcs": {"crpix": 2, "crval": 1.3e9, "cdelt": 1e6, "pc": 1}}, 3, 9)
    velocities = open_cube(np.zeros((9, 2, 2)), cards).axes.spectral(np.arange(9)).to_value("m/s")
    assert_allclose(velocities, 299792458 * (1420 / np.arange(1298, 1307) - 1))


def test_the_mask_blanks_voxels_that_hold_numbers(images, tmp_path):
    image = (images / "plain.image").copy(tmp_path / "a.image")
    tiles = image / "table.f0_TSM0"
    np.nan_to_num(np.fromfile(tiles, "f4")).tofile(tiles)
    assert_array_equal(open_cube(image).to_dask(), fits.getdata(images / "plain.fits"))


def test_one_plane_as_a_map(images):
    plane = open_map(images / "plane.image", open_cube(images / "plain.image"))
    assert_array_equal(plane.to_dask(), [fits.getdata(images / "plane.fits")] * 9)


def test_a_search_gives_the_same_sources_and_a_mask_with_the_image_s_axes(images, tmp_path):
    settings = QUIET | {"output.mask_fits": True}
    ours, theirs = (find(images / f"tclean.{kind}", tmp_path / kind, settings=settings) for kind in ("image", "fits"))
    assert len(ours.catalogue) == 1
    for column in ("ra", "dec", "freq", "f_sum", "n_pix"):
        assert_allclose(ours.catalogue[column], theirs.catalogue[column], rtol=1e-7)
    mask, cards = fits.getdata(tmp_path / "image/tclean_mask.fits", header=True)
    assert (mask.shape, cards["CTYPE3"], cards["CTYPE4"]) == ((60, 1, 40, 44), "STOKES", "FREQ")


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [("table.f0_TSM0", 99, "truncated"), ("mask0/table.f0_TSM0", None, "missing"), ("table.dat", 900, "exportfits")],
)
def test_damage_is_named(images, tmp_path, name, size, cause):
    file = (images / "plain.image").copy(tmp_path / "a.image") / name
    file.write_bytes(file.read_bytes()[:size]) if size else file.unlink()
    with pytest.raises(DaskfindError, match=cause):
        open_cube(tmp_path / "a.image")
    with pytest.raises(DaskfindError, match="not an image"):
        open_cube(images / "plain.image/logtable")
