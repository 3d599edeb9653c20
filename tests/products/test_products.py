import pickle

import astropy.units as u
import numpy as np
import pytest
import zarr
from astropy.io import ascii, fits
from astropy.table import Table
from astropy.wcs import WCS
from scipy import ndimage

from daskfind.core.window import Window
from daskfind.execution.workspace import Workspace
from daskfind.measure import patch
from daskfind.merge import Merged
from daskfind.products import zarr_mask
from daskfind.products.fitsfile import sparse_image
from tests.measure.scenes import STEP, galaxies, header, scene

DATA, LABELS = galaxies()
SWITCHES = ["mask_fits", "mask_grown", "mask_2d", "mask_raw", "moments", "filtered", "noise", "flags", "cubelets"]
EVERYTHING = dict.fromkeys(SWITCHES, True) | {"formats": "xml fits ecsv csv parquet txt sql tex mrt"}


def image(path):
    with fits.open(path, memmap=False) as hdus:
        hdus.verify("exception")
        assert path.stat().st_size % 2880 == 0
        return hdus[0].data, hdus[0].header


@pytest.fixture(scope="module", params=[False, True], ids=["whole", "in pieces"])
def found(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as changes:
        if request.param:
            changes.setattr(patch, "PIECE_VOXELS", 700)
            changes.setattr(patch, "STRIP_PIXELS", 240)
            changes.setattr(zarr_mask, "CHUNK", (7, 8, 9))
        found = scene(tmp_path_factory.mktemp("all"), DATA, LABELS, settings={"scale.mode": "spectral"})
        found.written = found.write(**EVERYTHING)
        yield found


def test_the_list_of_paths_is_complete(found):
    assert found.written[0].name == "B_cat.xml"
    assert set(found.folder.iterdir()) - {found.folder / ".daskfind"} == set(found.written)


def test_masks(found):
    stored = zarr.open_array(found.folder / "B_mask.zarr", mode="r")
    assert stored.dtype == np.int32
    np.testing.assert_array_equal(stored[:], LABELS)
    assert stored.nchunks_initialized == len(np.unique(np.argwhere(LABELS) // stored.chunks, axis=0))
    np.testing.assert_array_equal(image(found.folder / "B_mask.fits")[0], LABELS)
    raw = image(found.folder / "B_mask-raw.fits")[0]
    detected = found.plan(found.config)[0][Merged].mask.read(Window.whole(DATA.shape))
    assert raw.any() and np.array_equal(raw, detected != 0)
    highest = np.take_along_axis(LABELS[::-1], np.argmax(LABELS[::-1] > 0, axis=0)[None], axis=0)[0]
    np.testing.assert_array_equal(image(found.folder / "B_mask-2d.fits")[0], highest)


def test_the_grown_mask_is_scipys_dilation(found):
    grown, disc = image(found.folder / "B_mask-grown.fits")[0], np.hypot(*np.ogrid[-4:5, -4:5]) <= 4
    np.testing.assert_array_equal(grown > 0, ndimage.binary_dilation(LABELS > 0, np.array([disc] * 5)))
    np.testing.assert_array_equal(grown[LABELS > 0], LABELS[LABELS > 0])


def test_field_maps(found):
    expected = found.imager.field(found.catalogue)
    for kind, unit in {"mom0": "beam-1 Jy*Hz", "mom1": "Hz", "mom2": "Hz", "chan": None}.items():
        values, cards = image(found.folder / f"B_{kind}.fits")
        np.testing.assert_array_equal(values, getattr(expected, kind))
        assert (cards.get("BUNIT"), WCS(cards).naxis) == (unit, 2)


def test_the_filtered_cube_times_the_noise_is_the_input(found):
    channel, noise = np.loadtxt(found.folder / "B_noise.txt").T
    assert list(channel) == list(range(len(DATA)))
    np.testing.assert_allclose(image(found.folder / "B_filtered.fits")[0] * noise[:, None, None], DATA, rtol=1e-5)


def test_local_noise_is_a_cube(tmp_path):
    scene(tmp_path, DATA, LABELS, settings={"scale.mode": "local"}).write(noise=True, filtered=True)
    noise, cards = image(tmp_path / "B_noise.fits")
    assert cards["BUNIT"] == "Jy/beam"
    np.testing.assert_allclose(image(tmp_path / "B_filtered.fits")[0] * noise, DATA, rtol=1e-5)


def test_cubelets(found):
    for source, cubelet in zip(found.catalogue, found.imager.cubelets(found.catalogue), strict=True):
        stem = f"B_cubelets/B_{source['id']}"
        window, world = cubelet.window, [source[name] for name in ("ra", "dec", "freq")]
        own = np.where(source["id"] == LABELS, LABELS, 0)
        expected = {"cube": DATA[window.slices], "mask": own[window.slices]} | cubelet.maps()._asdict()
        for kind, values in expected.items():
            stored, cards = image(found.folder / f"{stem}_{kind}.fits")
            np.testing.assert_array_equal(stored, values)
            assert cards["OBJECT"] == source["name"]
            centre = [source[axis] - start for axis, start in zip("xyz", window.start[::-1], strict=True)]
            np.testing.assert_allclose(WCS(cards).wcs_pix2world(*centre[: values.ndim], 0), world[: values.ndim], 1e-12)
        pv, cards = image(found.folder / f"{stem}_pv.fits")
        np.testing.assert_array_equal(pv, cubelet.pv())
        np.testing.assert_allclose(WCS(cards).wcs_pix2world(pv.shape[1] // 2, centre[2], 0), [0, world[2]], 1e-12)
        for kind in ("pv_min", "pv_mask", "pv_min_mask"):
            expected = cubelet.pv(minor="min" in kind, mask="mask" in kind)
            np.testing.assert_array_equal(image(found.folder / f"{stem}_{kind}.fits")[0], expected)
        density, cards = image(found.folder / f"{stem}_nhi.fits")
        np.testing.assert_array_equal(density, cubelet.column_density(cubelet.maps().mom0))
        assert u.Unit(cards["BUNIT"], format="fits") == u.cm**-2
        spectrum = ascii.read(found.folder / f"{stem}_spec.txt")
        assert spectrum.meta["comments"][-2:] == ["chan freq f_sum n_pix", "- Hz Jy -"]
        assert spectrum.columns[2].sum() * STEP == pytest.approx(source["f_sum"])


def test_cubelets_of_a_region_in_millijansky(tmp_path):
    changes = {"input.region": (1, 39, 3, 29, 2, 33), "output.margin_xy": 0, "output.margin_z": 0}
    found = scene(tmp_path, DATA * np.float32(1e3), LABELS[1:, 3:, 2:], header(BUNIT="mJy/beam"), changes)
    found.write(cubelets=True, moments=True)
    source = found.catalogue[0]
    box = tuple(slice(source[f"{axis}_min"], source[f"{axis}_max"] + 1) for axis in "zyx")
    cube, cards = image(tmp_path / "B_cubelets/B_1_cube.fits")
    np.testing.assert_allclose(cube, DATA[box], rtol=1e-6)
    assert (u.Unit(cards["BUNIT"]), cards["CRPIX1"]) == (u.Jy / u.beam, header()["CRPIX1"] - source["x_min"])
    assert np.loadtxt(tmp_path / "B_cubelets/B_1_spec.txt")[0, 0] == source["z_min"]
    np.testing.assert_array_equal(image(tmp_path / "B_chan.fits")[0], (LABELS > 0).sum(axis=0)[3:, 2:])


@pytest.mark.parametrize("order", [(1, 2, 4, 3), (3, 1, 2, 4), (2, 3, 4, 1)])
def test_the_fits_mask_has_the_inputs_own_axes(tmp_path, monkeypatch, order):
    """`order` lists the file's axes: 1 RA, 2 Dec, 3 frequency and 4 Stokes."""
    monkeypatch.setattr(patch, "PIECE_VOXELS", 700)
    cards = header(CTYPE4="STOKES", CRVAL4=1.0, CRPIX4=1.0, CDELT4=1.0)
    cards = {(f"{k[:-1]}{order.index(int(k[-1])) + 1}" if k[-1].isdigit() else k): v for k, v in cards.items()}
    transposed = [4 - axis for axis in reversed(order)]
    fits.writeto(tmp_path / "cube.fits", DATA[None].transpose(transposed), fits.Header(cards))
    scene(tmp_path, tmp_path / "cube.fits", LABELS).write(mask_fits=True)
    mask, written = image(tmp_path / "B_mask.fits")
    np.testing.assert_array_equal(mask, LABELS[None].transpose(transposed))
    assert dict(written["C*"]) == dict(fits.getheader(tmp_path / "cube.fits")["C*"])


def test_the_flag_log(tmp_path):
    data = DATA.copy()
    data[37] *= 30
    scene(tmp_path, data, LABELS[2:], settings={"flag.auto": "channels", "input.region": (2, 39, 0, 29, 0, 33)}).write(
        flags=True
    )
    assert "C 37" in (tmp_path / "B_flags.log").read_text().splitlines()


@pytest.mark.parametrize("labels", [LABELS, 0 * LABELS], ids=["sources", "no sources"])
def test_a_bare_header_gives_valid_files(tmp_path, labels):
    found = scene(tmp_path, DATA, labels, fits.Header({"OBJECT": "bare"}))
    found.write(**EVERYTHING)
    paths = [path for path in tmp_path.glob("**/B_*.fits") if path.name != "B_cat.fits"]
    assert len(paths) == 9 + 11 * labels.max()
    assert all(image(path)[0].size for path in paths)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "B_mask.zarr", mode="r")[:], labels)


def test_tasks_are_small_and_a_failed_one_leaves_no_product(tmp_path, monkeypatch):
    fits.writeto(tmp_path / "cube.fits", DATA, header())
    found, run = scene(tmp_path, tmp_path / "cube.fits", LABELS), Workspace.map

    def fail(work, name, task, indices):
        if not work.local:
            assert len(pickle.dumps(task)) < 20_000
            task = pickle.loads(pickle.dumps(task))
        run(work, name, task, indices)
        raise OSError("disk full")

    monkeypatch.setattr(Workspace, "map", fail)
    for product in ("mask_zarr", "mask_fits", "mask_2d", "mask_raw", "filtered", "cubelets"):
        with pytest.raises(OSError, match="disk full"):
            found.write(**{"mask_zarr": False, product: True})
        assert {path.name for path in tmp_path.iterdir()} == {"cube.fits", ".daskfind", "B_cat.xml"}


def test_only_one_process_can_write_an_image(tmp_path):
    with sparse_image(tmp_path / "a.fits", (2**12, 2**12), "i4", "") as written:
        written.write(2**23, np.int32(np.arange(2**20) == 5))
        with pytest.raises(TypeError, match="pickle"):
            pickle.dumps(written)
    assert np.flatnonzero(image(tmp_path / "a.fits")[0]).tolist() == [2**23 + 5]
    assert (tmp_path / "a.fits").stat().st_blocks * 512 < 2**20


@pytest.mark.parametrize(
    ("dialect", "column", "unit"), [("standard", "v_opt", "beam-1 Jy*m/s"), ("sofia", "v_app", "Jy/beam*m/s")]
)
def test_dialects(tmp_path, dialect, column, unit):
    found = scene(tmp_path, DATA, LABELS, header(CTYPE3="VELO-HEL", CUNIT3="m/s", CRVAL3=1e7, CDELT3=4e3))
    names = Table.read(found.write(cubelets=True, dialect=dialect)[0]).colnames
    assert [name for name in names if name.startswith("v_")] == [column, f"{column}_peak"]
    assert f"# chan {column} f_sum" in (tmp_path / "B_cubelets/B_1_spec.txt").read_text()
    assert image(tmp_path / "B_cubelets/B_1_mom0.fits")[1]["BUNIT"] == unit
    assert dialect == "sofia" or u.Unit(unit) == u.Jy / u.beam * u.m / u.s


def test_cubelets_of_uneven_channels_have_their_own_frequencies(tmp_path):
    frequencies = 1.4e9 + STEP * np.arange(40.0) + 1e7 * (np.arange(40) > 19)
    table = fits.BinTableHDU(Table({"F": [frequencies]}), name="WCS-TAB")
    cards = header(CTYPE3="FREQ-TAB", CRVAL3=1.0, CDELT3=1.0, PS3_0="WCS-TAB", PS3_1="F")
    fits.HDUList([fits.PrimaryHDU(DATA, cards), table]).writeto(tmp_path / "cube.fits")
    found = scene(tmp_path, tmp_path / "cube.fits", LABELS)
    found.write(cubelets=True, margin_z=0)
    for kind, axis in (("cube", 3), ("pv", 2)):
        first = WCS(image(tmp_path / f"B_cubelets/B_2_{kind}.fits")[1]).sub([axis]).wcs_pix2world([0, 1], 0)[0]
        np.testing.assert_allclose(first, frequencies[found.catalogue["z_min"][1] :][:2], rtol=1e-12)
