"""Whole runs beside SoFiA's with the same parameters. Ours is the better of two, after one that compiles."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from benchmarks.bench import DASKFIND, GIB, SURVEY, Bench, Cost, beside, cached, cost
from daskfind import find, ingest, inject, simulate
from daskfind.sofia import read_parameters, translate

Rows = Iterator[dict[str, Any]]
SMALL = (100, 200, 200)
PRODUCTS = {f"output.write{name}": True for name in ("Mask", "Mask2d", "RawMask", "Moments", "Cubelets")}
WALLABY = SURVEY | PRODUCTS | {"scfind.kernelsXY": "0,5,10", "scfind.kernelsZ": "0,3,7,15,31", "linker.minSizeXY": 8}
WALLABY |= {"scaleNoise.enable": True, "scaleNoise.mode": "local", "scaleNoise.interpolate": True, "flag.auto": True}
WALLABY |= {"scaleNoise.windowXY": 51, "scaleNoise.windowZ": 51, "reliability.threshold": 0.8, "reliability.plot": True}
WALLABY |= {"output.writeNoise": True, "output.writeFiltered": True}
QUICK = {"scfind.kernelsXY": 0, "scfind.kernelsZ": 15, "linker.minSizeXY": 2}
"""One kernel, so that the feature beside it shows."""


def best(measure: Callable[[], Cost]) -> Cost:
    return min(measure(), measure())


def in_python(call: Callable[[], object]) -> str:
    start = time.perf_counter()
    call()
    return f"{time.perf_counter() - start:.1f} s"


def translated(bench: Bench, cube: Path, parameters: dict[str, Any]) -> Cost:
    return best(lambda: cost(*DASKFIND, "sofia", *bench.parameters(cube, parameters)))


def compared(bench: Bench, case: str, cube: Path, parameters: dict[str, Any], *, fits_file: Path | None = None) -> dict:
    """One parameter file through our command, through Python and through SoFiA's fastest build."""
    ours = translated(bench, cube, parameters)
    search = translate(read_parameters(bench.parameters(cube, parameters)))
    python = in_python(lambda: find(search.cube, search.out, config=search.config, threads=bench.threads))
    peer = bench.peer(bench.sofia_avx2, fits_file or cube, parameters)
    return {"Case": case, "Command": ours, "Python": python, "SoFiA AVX2": beside(ours, peer)}


def headline(bench: Bench) -> Rows:
    cube = bench.cube(GIB[4])
    survey = {
        "SoFiA 2.5.1": bench.peer(bench.sofia, cube, SURVEY),
        "SoFiA AVX2": bench.peer(bench.sofia_avx2, cube, SURVEY),
    }
    cases = {"`sofia`, survey settings": translated(bench, cube, SURVEY)}
    for preset in ("serra2012", "deep"):
        cases[f"`find`, `{preset}`"] = best(lambda preset=preset: bench.run("find", cached(cube), "--preset", preset))
    for case, ours in cases.items():
        yield {"Case": case, "daskfind": ours} | {name: beside(ours, peer) for name, peer in survey.items()}


def wallaby(bench: Bench) -> Rows:
    cube = bench.cube(GIB[1])
    ours, peer = translated(bench, cube, WALLABY), bench.peer(bench.sofia, cube, WALLABY)
    yield {"Case": "`sofia`, WALLABY's settings", "daskfind": ours, "SoFiA 2.5.1": beside(ours, peer)}


def many_cubes(bench: Bench, count: int = 40) -> Rows:
    cubes = [bench.cube(SMALL, seed=seed) for seed in range(count)]
    ours = best(lambda: cost(*DASKFIND, "find", *cubes, "-o", bench.out(), "--threads", bench.threads))
    costs = [peer for cube in cubes if (peer := bench.peer(bench.sofia, cube, SURVEY))]
    peer = Cost(sum(cost.seconds for cost in costs), 0, max(cost.gigabytes for cost in costs)) if costs else None
    yield {"Case": f"{count} cubes of 16 MB", "daskfind": f"{ours.seconds:.1f} s", "SoFiA 2.5.1": beside(ours, peer)}


def shapes(bench: Bench) -> Rows:
    cube = bench.cube(GIB[1])
    yield compared(bench, "16 MB", bench.cube(SMALL), SURVEY)
    yield compared(bench, "1 GiB", cube, SURVEY)
    yield compared(bench, "64 × 2048 × 2048", bench.cube((64, 2048, 2048)), SURVEY)
    yield compared(bench, "16384 × 128 × 128", bench.cube((16384, 128, 128)), SURVEY)
    yield compared(bench, "10,000 galaxies", bench.cube(GIB[1], sources=10_000), SURVEY)
    store = ingest(cube, bench.folder / "cube.zarr", overwrite=True).path
    yield compared(bench, "Zarr", store, SURVEY, fits_file=cube)
    with fits.open(blanked := shutil.copy(cube, bench.folder / "blanked.fits"), mode="update") as hdus:
        hdus[0].data[:, :, : GIB[1][2] // 3] = np.nan
    yield compared(bench, "a third blank", Path(blanked), SURVEY)


def features(bench: Bench) -> Rows:
    cube = bench.cube(GIB[1])
    fits.writeto(ones := bench.folder / "ones.fits", np.ones(GIB[1], np.float32), overwrite=True)
    scaled = {"scaleNoise.enable": True}
    cases = {
        "one kernel alone": {},
        "noise cube": {"input.noise": ones},
        "noise per channel": scaled,
        "local noise": scaled | {"scaleNoise.mode": "local", "scaleNoise.interpolate": True},
        "local noise after smoothing": scaled | {"scaleNoise.mode": "local", "scaleNoise.scfind": True},
        "automatic flags": {"flag.auto": True},
        "continuum": {"contsub.enable": True, "contsub.order": 1},
        "ripple filter": {"rippleFilter.enable": True},
        "dilation": {"dilation.enable": True},
        "masks": {"output.writeMask": True, "output.writeMask2d": True, "output.writeRawMask": True},
        "moment maps": {"output.writeMoments": True},
        "cubelets": {"output.writeCubelets": True},
        "filtered cube": scaled | {"output.writeFiltered": True},
    }
    for case, parameters in cases.items():
        yield compared(bench, case, cube, QUICK | parameters)


def commands(bench: Bench) -> Rows:
    """Those without a peer."""
    threads, out = {"threads": bench.threads}, bench.out
    for size, cube in {"16 MB": bench.cube(SMALL), "1 GiB": bench.cube(GIB[1])}.items():
        cases = {
            "`find`": (lambda c=cube: bench.run("find", c), lambda c=cube: find(c, out(), **threads)),
            "`inject`": (lambda c=cube: bench.run("inject", c), lambda c=cube: inject(c, out(), **threads)),
            "`ingest`": (
                lambda c=cube: cost(*DASKFIND, "ingest", c, out() / "c.zarr"),
                lambda c=cube: ingest(c, out() / "c.zarr"),
            ),
        }
        for case, (command, call) in cases.items():
            yield {"Case": f"{case}, {size}", "Command": best(command), "Python": in_python(call)}
    ours = best(lambda: cost(*DASKFIND, "simulate", out() / "c.fits", "--shape", "1024,512,512"))
    yield {
        "Case": "`simulate`, 1 GiB",
        "Command": ours,
        "Python": in_python(lambda: simulate(out() / "c.fits", GIB[1])),
    }
    first = cost("env", f"NUMBA_CACHE_DIR={out()}", *DASKFIND, "find", bench.cube(SMALL), "-o", bench.folder / "out")
    yield {"Case": "`find`, 16 MB, the very first run", "Command": first, "Python": ""}
    yield {"Case": "`--help`", "Command": f"{cost(*DASKFIND, '--help').seconds:.2f} s", "Python": ""}
