import gzip
import json

import numpy as np
import pytest
import zarr
from astropy.io import fits
from numpy.testing import assert_array_equal

from daskfind import DaskfindError, ingest, open_cube
from daskfind.cli import main
from daskfind.core.window import Window
from daskfind.io.cube import ingestion, store


@pytest.fixture
def voxels():
    return np.random.default_rng(0).normal(size=(5, 71, 131)).astype(np.float32)


@pytest.fixture
def stored(tmp_path, plain, monkeypatch):
    """Three shards, the last one half full, written in bands."""
    monkeypatch.setattr(store, "SHARD_VOXELS", 20_000)
    monkeypatch.setattr(ingestion, "_PIECE_VOXELS", 1000)
    return ingest(plain, tmp_path / "a.zarr").path


def whole(path):
    cube = open_cube(path)
    return cube.read(Window.whole(cube.shape))


def test_store_is_plain_zarr_and_keeps_the_header(stored, plain, voxels):
    assert_array_equal(zarr.open_group(stored, mode="r")["data"][:], voxels)
    assert open_cube(stored).original_header == open_cube(plain).original_header
    assert open_cube(f"{stored}/").name == "a"


def test_xarray_opens_the_store(stored, voxels):
    array = pytest.importorskip("xarray").open_zarr(stored, consolidated=False, chunks=None)["data"]
    assert array.dims == ("z", "y", "x")
    assert_array_equal(array, voxels)


def test_shards_that_zarr_rewrote_are_noticed_and_read(stored, voxels):
    before = open_cube(stored).fingerprint
    zarr.open_array(stored / "data", mode="r+")[2] = voxels[2] = 7
    assert open_cube(stored).fingerprint != before
    assert_array_equal(whole(stored), voxels)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda raw: b"",
        lambda raw: raw[:-1],
        lambda raw: raw[100:],
        lambda raw: bytes(len(raw)),
        lambda raw: raw[:9000] + bytes([raw[9000] ^ 1]) + raw[9001:],
        lambda raw: bytes(len(raw) // 2) + raw[len(raw) // 2 :],
    ],
)
def test_damage_is_an_error(stored, spoil):
    shard = store.shard_path(stored, 1)
    shard.write_bytes(spoil(shard.read_bytes()))
    with pytest.raises(DaskfindError, match="damaged"):
        whole(stored)


@pytest.mark.parametrize("name", ["zarr.json", "data/zarr.json", "data/c.2.0.0"])
def test_missing_file_is_an_error(stored, name):
    (stored / name).unlink()
    with pytest.raises(DaskfindError, match="complete"):
        open_cube(stored)


def test_shard_purged_during_a_run_is_an_error(stored):
    cube = open_cube(stored)
    store.shard_path(stored, 2).unlink()
    with pytest.raises(DaskfindError, match=r"c\.2\.0\.0 is missing"):
        cube.read(Window.whole(cube.shape))


@pytest.mark.parametrize(("change", "cause"), [({"format": 99}, "format 99"), ({"complete": False}, "incomplete")])
def test_marks(stored, change, cause):
    metadata = json.loads((stored / "zarr.json").read_text())
    metadata["attributes"]["daskfind"] |= change
    (stored / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(DaskfindError, match=cause):
        open_cube(stored)


def test_only_a_store_is_replaced_and_only_on_request(stored, plain, voxels, capsys):
    assert main(["ingest", str(plain), str(stored)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    (plain.parent / "thesis").mkdir()
    for source, target in ((plain, plain), (plain, plain.parent), (plain, plain.parent / "thesis"), (stored, stored)):
        assert main(["ingest", str(source), str(target), "--overwrite"]) == 1
    assert main(["ingest", str(plain), str(stored), "--overwrite"]) == 0
    assert_array_equal(whole(stored), voxels)


def test_failed_ingest_keeps_the_old_store(stored, plain, voxels):
    plain.write_bytes(gzip.compress(plain.read_bytes())[:-5000])
    with pytest.raises(DaskfindError, match="truncated"):
        ingest(plain, stored, overwrite=True)
    assert_array_equal(whole(stored), voxels)
    assert {path.name for path in stored.parent.iterdir()} == {plain.name, stored.name}


def test_gzip_is_unpacked_once(tmp_path, voxels, make_header, monkeypatch):
    fits.writeto(tmp_path / "a.fits.gz", voxels, make_header())
    monkeypatch.setattr(store, "SHARD_VOXELS", 20_000)
    targets, seek = [], gzip.GzipFile.seek
    cube = open_cube(tmp_path / "a.fits.gz")
    monkeypatch.setattr(gzip.GzipFile, "seek", lambda *args: targets.append(seek(*args)))
    assert_array_equal(whole(ingest(cube, tmp_path / "a.zarr")), voxels)
    assert len(targets) > 2 and targets == sorted(targets)


def test_ingest_on_a_client(tmp_path, plain, voxels):
    from distributed import Client, get_task_stream

    cluster = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(n_workers=1, threads_per_worker=2, **cluster), get_task_stream() as tasks:
        cube = ingest(plain, tmp_path / "a.zarr")
    assert tasks.data
    assert_array_equal(whole(cube), voxels)
