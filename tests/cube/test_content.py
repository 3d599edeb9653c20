import os
import shutil
import time

import dask.array as da
import pytest
import zarr
from astropy.io import fits

from daskfind import ingest, open_cube
from daskfind.io.cube import content


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """As "large", a file has one sampled byte, so only its times can tell of a change."""
    if request.param == "large":
        for name in ("_HASHED_WHOLE", "_SAMPLES", "_SAMPLE_BYTES"):
            monkeypatch.setattr(content, name, 1)
    return request.param


def keeping_dates(path, change):
    files = {file: file.stat() for file in (path, *path.rglob("*")) if file.is_file()}
    time.sleep(0.02)  # the kernel's clock ticks every few milliseconds
    change()
    for file, status in files.items():
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_one_voxel_of_a_fits_file(plain, size):
    def change():
        with fits.open(plain, mode="update") as file:
            file[0].data[3, 3, 3] += 1

    before = open_cube(plain).identity
    assert open_cube(plain).identity == before
    keeping_dates(plain, change)
    assert open_cube(plain).identity != before


def test_one_voxel_of_a_store(tmp_path, plain, size):
    path = ingest(plain, tmp_path / "a.zarr").path
    array = zarr.open_array(path / "data", mode="r+")
    array[3, 3, 3] = 1
    opened = [lambda: open_cube(path), lambda: open_cube(da.from_zarr(path / "data")[1:] * 2)]
    before = [cube().identity for cube in opened]
    assert [cube().identity for cube in opened] == before
    keeping_dates(path, lambda: array.set_basic_selection((3, 3, 3), 2))
    assert all(cube().identity != old for cube, old in zip(opened, before, strict=True))


def test_zarr_behind_a_dask_array_is_not_read(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(8000,) * 3, chunks=(1000,) * 3, dtype="f4")
    assert content._zarr_folders(da.from_zarr(tmp_path / "a.zarr") + 1) == [tmp_path / "a.zarr"]


def test_a_dask_array_with_a_fixed_name(voxels):
    same = [open_cube(da.from_array(v, 4, name="cube")).identity for v in (voxels, voxels.copy(), -voxels)]
    assert same[0] == same[1] != same[2]


def test_a_small_file_may_be_copied(plain):
    assert open_cube(shutil.copy(plain, plain.with_name("copy.fits"))).identity == open_cube(plain).identity
