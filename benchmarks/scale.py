"""Memory and time as cubes, masks, tables and the number of workers grow."""

import math
import sys

from astropy.io import fits

from benchmarks.bench import DASKFIND, GIB, Bench, cached, cost
from benchmarks.speed import Rows
from daskfind import ingest
from daskfind.config.presets import PLAIN

RATING = """
import sys, numpy as np
from pathlib import Path
from types import SimpleNamespace
from daskfind import Config
from daskfind.core.arrays import structured
from daskfind.execution.workspace import Workspace
from daskfind.merge.candidates import PARTITION_ROWS, Candidates
from daskfind.reliability import rate
from daskfind.reliability.kernel import whitened

def partition(index):
    rng = np.random.default_rng(index)
    n_pix, sign = np.ceil(27 * rng.lognormal(1, 0.8, PARTITION_ROWS)), rng.choice([-1, 1], PARTITION_ROWS)
    peak, mean = 2.5 + 0.2 * np.log(n_pix) + rng.gumbel(0, 0.3, PARTITION_ROWS), rng.lognormal(0, 0.3, PARTITION_ROWS)
    columns = {"n_pix": n_pix, "f_sum": sign * n_pix * mean, "f_max": peak, "f_min": -peak, "snr": n_pix}
    return {"candidates": structured(columns)}

work, config = Workspace(Path(sys.argv[1]), threads=int(sys.argv[3])), Config.load("serra2012")
stored = work.declare("candidates", partition, int(sys.argv[2]) // PARTITION_ROWS)
candidates = Candidates(stored, [], config.detect.threshold)
rated = rate.declare(work, candidates, SimpleNamespace(searched=None), config.reliability)
work.compute()
if len(sys.argv) > 4:
    rows, rel = np.concatenate(list(candidates)), rated.stored.gather("rel")
    p, n = (whitened(rated.space.points(rows, sign), rated.fit.covariance) for sign in (1, -1))
    probes = np.argsort(-np.linalg.norm(p - p.mean(axis=0), axis=1))[np.arange(600) ** 2]
    total = lambda points, at: np.exp(-0.5 * ((points - at) ** 2).sum(axis=1)).sum()
    exact = [max(1 - total(n, p[i]) / total(p, p[i]), 0) for i in probes]
    Path(sys.argv[4]).write_text(f"{abs(rel[rows['f_sum'] > 0][probes] - exact).max():.4f}")
"""


def sizes(bench: Bench) -> Rows:
    for size, shape in GIB.items():
        spent = bench.run("find", bench.cube(shape))
        yield {"GiB": size, "`find`": spent, "CPU time per voxel": f"{spent.cpu / math.prod(shape) * 1e9:.0f} ns"}


def stress(bench: Bench) -> Rows:
    cube = bench.cube(GIB[4])
    yield {"Case": "`find`", "Cost": bench.run("find", cube)}
    retune = "find", cube, "-o", bench.folder / "out", "--overwrite", "--set", "select.reliability=0.8"
    yield {"Case": "… again with another reliability threshold", "Cost": cost(*DASKFIND, *retune)}
    plain = (
        "--set",
        "continuum.mode=none",
        *(f"--set={key}=false" for key in PLAIN if key.startswith(("flaws", "absorption"))),
    )
    yield {"Case": "`find` without flaws and absorption", "Cost": bench.run("find", cached(cube), *plain)}

    with fits.open(cube) as hdus, fits.StreamingHDU(giant := bench.folder / "giant.fits", hdus[0].header) as stream:
        for z in range(GIB[4][0]):
            plane = hdus[0].section[z]
            plane[: GIB[4][1] // 3] += 0.02
            stream.write(plane)
    spent = bench.run("find", giant, "--preset", "serra2012", "--memory", "2GB")
    giant.unlink()
    yield {"Case": "`serra2012`, one source filling a third, `--memory 2GB`", "Cost": spent}

    store = ingest(cube, bench.folder / "cube.zarr", overwrite=True).path
    spent = bench.run("find", store, "--preset", "serra2012", "--engine", "dask-image")
    yield {"Case": "`serra2012` from Zarr with the dask-image engine", "Cost": spent}


def workers(bench: Bench) -> Rows:
    cube = bench.cube(GIB[10])
    command = *DASKFIND, "find", cube, "--cluster", "local", "--threads", 1
    one, two = (cost(*command, "-o", bench.out(), "--workers", count).seconds for count in (1, 2))
    yield {"GiB": 10, "One worker": f"{one:.1f} s", "Two workers": f"{two:.1f} s (**{one / two:.2f}×**)"}


def tables(bench: Bench) -> Rows:
    error = bench.folder / "error.txt"
    cost(sys.executable, "-c", RATING, bench.out(), 10**6, bench.threads, error)
    for count in (10**6, 10**7):
        spent = cost(sys.executable, "-c", RATING, bench.out(), count, bench.threads)
        yield {"Case": f"making and rating {count:,} candidates", "Cost": spent}
    yield {"Case": "the million's largest error in R, of 600 exact sums", "Cost": error.read_text()}
