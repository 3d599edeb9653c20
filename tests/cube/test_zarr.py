"""Zarr from other programs, xarray, and tile-compressed FITS."""

import json
import pickle

import astropy.units as u
import numpy as np
import pytest
import xarray
import zarr
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from daskfind import DaskfindError, ingest, open_cube
from daskfind.core.window import Window
from daskfind.io.cube import ingestion, open_map, store, tiled, zarr_arrays

PART = Window((1, 2, 3), (5, 6, 7))


def whole(cube):
    return cube.read(Window.whole(cube.shape))


@given(st.data())
@settings(max_examples=30, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_window_of_any_chunks(tmp_path, monkeypatch, choices):
    for module, name, value in (
        (tiled, "_BATCH", 300),
        (tiled, "WORTH_SKIPPING", 20),
        (zarr_arrays, "_SMALLEST_PLANE", 1),
        (store, "SHARD_VOXELS", 300),
        (store, "_TILE", (4, 8)),
        (ingestion, "_PIECE_VOXELS", 40),
    ):
        monkeypatch.setattr(module, name, value)
    dtype = choices.draw(st.sampled_from(["<f4", ">f4", "<f8", "<i2"]))
    values = (np.random.default_rng(0).normal(size=(7, 2, 9, 13)) * 100).astype(dtype)
    values[:4, :, :5] = 0  # zarr stores no chunk that holds only the fill value
    if "f" in dtype:
        values.flat[-99::11] = np.inf
    chunks = tuple(choices.draw(st.integers(n // 3 + 1, n + 1)) for n in values.shape)
    packed, version = choices.draw(st.booleans()), choices.draw(st.sampled_from([2, 3]))
    header = {"CTYPE3": "STOKES", "CRVAL3": 2, "CDELT3": -1}
    options = {"compressors": "auto" if packed else None, "zarr_format": version, "attributes": {"header": header}}
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=chunks, overwrite=True, **options)
    cube, expected = open_cube(tmp_path / "a.zarr"), np.where(np.isinf(values), np.nan, values)[:, 1].astype("f4")
    start = tuple(choices.draw(st.integers(0, n - 1)) for n in cube.shape)
    window = Window(start, tuple(choices.draw(st.integers(a + 1, n)) for a, n in zip(start, cube.shape, strict=True)))
    assert cube.random_access != packed
    assert_array_equal(pickle.loads(pickle.dumps(cube)).read(window), expected[window.slices])
    copy = ingest(cube, tmp_path / "copy.zarr", overwrite=True)
    assert_array_equal(copy.read(window), expected[window.slices])
    assert_array_equal(zarr.open_array(copy.path / "data")[:], expected)


@pytest.mark.parametrize(
    "options",
    [{"shards": (6, 8, 8)}, {"zarr_format": 2, "order": "F"}, {"filters": zarr.codecs.TransposeCodec(order=(2, 0, 1))}],
)
def test_other_layouts(tmp_path, voxels, options, monkeypatch):
    monkeypatch.setattr(zarr_arrays, "_SMALLEST_PLANE", 1)
    array = zarr.create_array(tmp_path / "a.zarr", data=voxels, chunks=(2, 4, 4), compressors=None, **options)
    assert_array_equal(open_cube(array).read(PART), voxels[PART.slices])


def test_each_chunk_is_unpacked_once(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHARD_VOXELS", 3 * 64 * 256)
    monkeypatch.setattr(ingestion, "_PIECE_VOXELS", 1)
    zarr.create_array(tmp_path / "a.zarr", shape=(16, 64, 256), chunks=(8, 32, 64), dtype="f4")
    cube, windows = open_cube(tmp_path / "a.zarr"), []
    monkeypatch.setattr(type(cube), "read", lambda _, window: windows.append(window) or np.ones(window.shape, "f4"))
    ingest(cube, tmp_path / "b.zarr")
    assert [window.shape for window in windows] == [(8, 32, 64)] * 16


def test_the_header_from_an_attribute_or_an_option(tmp_path, plain, voxels, make_header):
    header, expected = make_header(), open_cube(plain).header
    (tmp_path / "cube.hdr").write_text(header.tostring("  \r\n"), "utf-8-sig")
    for attributes, option in (
        ({"header": header.tostring()}, None),
        ({"FITS_HEADER": header.tostring("\n")}, None),
        ({"header": dict(header) | {"HISTORY": ["a", "b"]}}, None),
        ({"header": list(header.items())}, None),
        ({key.lower(): value for key, value in header.items()}, None),
        ({"header": dict(make_header(BUNIT=None)), "units": "Jy/beam"}, None),
        ({"units": "K"}, header),
        ({}, plain),
        ({}, str(tmp_path / "cube.hdr")),
    ):
        zarr.create_array(tmp_path / "a.zarr", data=voxels, attributes=attributes, overwrite=True)
        assert open_cube(tmp_path / "a.zarr", option).header == expected


def dataset(voxels, header, flat):
    """Four axes in an odd order, with the sky along the central row and column, or else for every pixel."""
    wcs, (y, x) = WCS(header).celestial, np.indices(voxels.shape[1:])
    ra, dec = wcs.wcs_pix2world(x, y, 0)
    sky = {"ra": ("x", ra[3]), "dec": ("y", dec[:, 4])} if flat else {"ra": (("y", "x"), ra), "dec": (("y", "x"), dec)}
    others = {"frequency": ("frequency", 1400 + 0.02 * np.arange(6), {"units": "MHz"}), "pol": ["Q", "I"]}
    flux = (("pol", "frequency", "y", "x"), np.stack([voxels * 0, voxels]), {"units": "mJy/beam"})
    whole = xarray.Dataset({"brightness": flux}, sky | others, {"bmaj": 30 / 3600, "rest_frequency": 1.42e9})
    return whole.transpose("x", "pol", "y", "frequency")


@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
@pytest.mark.parametrize(("flat", "cards"), [(True, {"CRVAL1": 0.0}), (False, {"CROTA2": 20.0})])
@pytest.mark.parametrize("how", ["memory", "array", "dask", 2, 3])
def test_xarray_with_coordinates(tmp_path, voxels, make_header, how, flat, cards):
    source, usual = dataset(voxels, make_header(**cards), flat), open_cube(voxels, make_header(**cards)).axes
    if how in (2, 3):
        source.to_zarr(tmp_path / "a.zarr", zarr_format=how, consolidated=False)
    paths = {2: tmp_path / "a.zarr", 3: tmp_path / "a.zarr/brightness", "dask": source.chunk(x=3)}
    cube = open_cube(source.brightness.assign_attrs(source.attrs) if how == "array" else paths.get(how, source))
    assert_array_equal(cube.read(PART), voxels[PART.slices])
    assert_allclose(cube.axes.sky([0, 7], [6, 0], 0), usual.sky([0, 7], [6, 0], 0), atol=0.02 / 3600, rtol=0)
    assert_allclose([cube.axes.spectral(5).value, cube.axes.beam_area(0)], [1.4001e9, usual.beam_area(0)], rtol=1e-4)
    assert (cube.axes.unit, cube.axes.warnings, cube.header["RESTFRQ"]) == (u.mJy / u.beam, [], 1.42e9)
    assert cube.fingerprint != open_cube(source * 2).fingerprint


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("coding", [{"dtype": "i2", "scale_factor": 0.001, "_FillValue": -9999}, {"_FillValue": -9.0}])
def test_xarray_s_packed_numbers(tmp_path, voxels, version, coding):
    voxels[2, 3] = np.nan
    source = xarray.Dataset({"t": (("z", "y", "x"), voxels)})
    source.to_zarr(tmp_path / "a.zarr", zarr_format=version, consolidated=False, encoding={"t": coding})
    assert_allclose(whole(open_cube(tmp_path / "a.zarr")), voxels, atol=1e-3)


def test_what_cannot_be_read_is_named(tmp_path, voxels):
    group = zarr.create_group(tmp_path / "a.zarr")
    with pytest.raises(DaskfindError, match="no array"):
        open_cube(tmp_path / "a.zarr")
    for name in ("model", "residual"):
        group.create_array(name, data=voxels, chunks=(3, 7, 8))
    with pytest.raises(DaskfindError, match=r"model, residual.*zarr/model"):
        open_cube(tmp_path / "a.zarr")
    (tmp_path / "a.zarr/model/c/0/0/0").unlink()
    assert "1 of the Zarr array's 2 files" in " ".join(open_cube(tmp_path / "a.zarr/model").axes.warnings)
    (tmp_path / "a.zarr/model/c/1/0/0").write_bytes(b"purged")
    with pytest.raises(DaskfindError, match="damaged"):
        whole(open_cube(tmp_path / "a.zarr/model"))
    (tmp_path / "a.zarr/model/zarr.json").write_text("{")
    with pytest.raises(DaskfindError, match="metadata"):
        open_cube(tmp_path / "a.zarr/model")


def test_another_program_s_zarr_is_never_replaced(tmp_path, plain, voxels):
    zarr.create_group(tmp_path / "a.zarr").create_array("data", data=voxels)
    with pytest.raises(DaskfindError, match="not a store that daskfind wrote"):
        ingest(plain, tmp_path / "a.zarr", overwrite=True)


def test_one_plane_as_a_map(tmp_path, plain):
    plane = np.arange(56, dtype="f4").reshape(7, 8)
    zarr.create_array(tmp_path / "a.zarr", data=plane)
    fits.CompImageHDU(plane.astype("i4")).writeto(tmp_path / "a.fits.fz")
    for name in ("a.zarr", "a.fits.fz"):
        assert_array_equal(whole(open_map(tmp_path / name, open_cube(plain))), [plane] * 6)


@pytest.mark.parametrize(
    "options",
    [{}, {"compression_type": "GZIP_2", "quantize_level": 0}, {"tile_shape": (1, 2, 4, 4), "quantize_method": 1}],
)
def test_tile_compressed_fits(tmp_path, plain, voxels, make_header, options):
    voxels[2, 3, 4], path = np.nan, tmp_path / "a.fits.fz"
    fits.CompImageHDU(voxels[None], make_header(CTYPE4="STOKES"), **options).writeto(path)
    cube, expected = open_cube(path), fits.getdata(path)[0]
    assert (cube.name, cube.header) == ("a", open_cube(plain).header)
    assert_array_equal(cube.read(PART), expected[PART.slices])
    assert_array_equal(whole(ingest(path, tmp_path / "a.zarr")), expected)
    path.write_bytes(path.read_bytes()[:-2880])
    with pytest.raises(DaskfindError, match="truncated"):
        open_cube(path)


def test_tile_compressed_integers(tmp_path):
    stored = np.arange(6 * 7 * 8, dtype="i2").reshape(6, 7, 8)
    hdu = fits.CompImageHDU(stored)
    hdu.header.update(BSCALE=0.5, BZERO=3, BLANK=5)
    hdu.writeto(tmp_path / "a.fz")
    assert_array_equal(whole(open_cube(tmp_path / "a.fz")), np.where(stored == 5, np.nan, stored * 0.5 + 3))


@pytest.mark.parametrize("form", [lambda h: [card.image for card in h.cards], lambda h: json.dumps(dict(h))])
def test_a_header_as_cards_or_as_json(tmp_path, voxels, make_header, form):
    zarr.create_array(tmp_path / "a.zarr", data=voxels, attributes={"header": form(make_header())})
    assert open_cube(tmp_path / "a.zarr").header == open_cube(voxels, make_header()).header


@pytest.mark.parametrize("dims", [("freq", "dec", "ra"), ("z", "y", "x")])
@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0), (0, 2, 1)])
def test_a_transposed_xarray_keeps_the_meaning_of_its_header(voxels, make_header, dims, order):
    header = make_header(PC1_2=0.1, PV2_1=0.2, NAXIS=3, NAXIS1=8, NAXIS2=7, NAXIS3=6)
    array = xarray.DataArray(voxels, dims=dims, attrs={"header": header.tostring()})
    cube = open_cube(array.transpose(*(dims[n] for n in order)))
    assert_array_equal(whole(cube), voxels)
    assert cube.header == open_cube(voxels, header).header
    with pytest.raises(DaskfindError, match="transpose it"):
        open_cube(voxels.transpose(order), header)
