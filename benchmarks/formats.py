"""A search of the same cube in each format, beside plain FITS."""

import gzip
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from astropy.io import fits
from astropy.table import Table

from benchmarks.bench import DASKFIND, Bench, cached, cost
from daskfind import ingest, open_cube
from daskfind.core.files import atomic, remove
from daskfind.core.window import Triple, Window

CASACORE = ["/usr/bin/python3", "-I", "-c"]
CHUNKS = 32, 128, 128


def _zarr(source: Path, target: Path, **options: Any) -> None:
    cube = open_cube(source)
    attributes = {"header": cube.header.tostring()}
    array = zarr.create_array(target, shape=cube.shape, dtype="f4", chunks=CHUNKS, attributes=attributes, **options)
    for slab in Window.whole(cube.shape).slabs(CHUNKS[0] * cube.shape[1] * cube.shape[2]):
        array[slab.slices] = cube.read(slab)


def _casa(source: Path, target: Path) -> None:
    code = "import sys; from casacore.images import image; image(sys.argv[1]).saveas(sys.argv[2])"
    subprocess.run([*CASACORE, code, source, target], check=True, capture_output=True)


def _tile_compressed(source: Path, target: Path) -> None:
    """Without loss, so that the catalogue must be the same."""
    with fits.open(source) as file:
        fits.CompImageHDU(file[0].data, file[0].header, compression_type="GZIP_2", quantize_level=0).writeto(target)


def _gzip(source: Path, target: Path) -> None:
    with source.open("rb") as plain, gzip.open(target, "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)


type Writers = dict[str, tuple[str, Callable[[Path, Path], object]]]
IN_PLACE: Writers = {
    "Zarr from `ingest`": ("store.zarr", ingest),
    "Zarr, uncompressed": ("raw.zarr", lambda source, target: _zarr(source, target, compressors=None)),
    "CASA image": ("casa.image", _casa),
}
COMPRESSED: Writers = {
    "Zarr, zstd": ("zstd.zarr", _zarr),
    "Tile-compressed FITS": ("tiles.fits.fz", _tile_compressed),
    "Gzipped FITS": ("gzip.fits.gz", _gzip),
}


def in_place(bench: Bench) -> Iterator[dict[str, object]]:
    """`find` with its defaults on 512 MiB: the better of two runs."""
    return _beside_fits(bench, IN_PLACE, (512, 512, 512), repeats=2)


def compressed(bench: Bench) -> Iterator[dict[str, object]]:
    """Likewise on 256 MiB, once. The cube is unpacked into a copy first, and `ingest` tells what that costs."""
    return _beside_fits(bench, COMPRESSED, (256, 512, 512), repeats=1)


def _beside_fits(bench: Bench, writers: Writers, shape: Triple, repeats: int) -> Iterator[dict[str, object]]:
    plain = bench.cube(shape)
    has_casacore = not subprocess.run(["env", *CASACORE, "import casacore"], capture_output=True).returncode

    def search(path: Path) -> tuple[Any, Table]:
        best = min(bench.run("find", cached(path), "--set", "output.name=run") for _ in range(repeats))
        return best, Table.read(bench.folder / "out" / "run_cat.xml")

    def copying(path: Path) -> float:
        return cost(*DASKFIND, "ingest", cached(path), bench.out() / "copy.zarr").seconds

    usual, expected = search(plain)
    for name, (ending, write) in writers.items():
        if write is _casa and not has_casacore:
            continue
        with atomic(path := bench.folder / ending) as partial:
            write(plain, partial)
        ours, found = search(path)
        unpacking = 0.0
        if not open_cube(path).random_access:  # less start-up and writing, which are no decompression
            unpacking = copying(path) - copying(plain)
        same = len(found) == len(expected) and all(
            np.allclose(found[column], expected[column], rtol=1e-6, atol=0) for column in ("ra", "dec", "freq", "f_sum")
        )
        remove(path)
        yield {
            "Format": name,
            "Search": ours,
            "Plain FITS": usual,
            "Over FITS": f"{ours.seconds / usual.seconds:.2f}×",
            "Decompression aside": f"{(ours.seconds - unpacking) / usual.seconds:.2f}×" if unpacking else "",
            "CPU over FITS": f"{ours.cpu / usual.cpu:.2f}×",
            "Same catalogue": "yes" if same else "**no**",
        }
