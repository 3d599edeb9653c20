"""What the default preset finds, beside SoFiA's survey settings and SoFiA tuned for depth."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from benchmarks.bench import GIB, LONG_SURVEY, Bench
from benchmarks.scoring import Score, matches, score
from benchmarks.speed import Rows
from daskfind import find, open_run, simulate
from daskfind.core.mask import bounds
from daskfind.core.window import Window
from daskfind.simulation import draw_galaxies
from daskfind.survey.injection.galaxies import placed, recovered, with_galaxies

TUNED = LONG_SURVEY | {"scfind.kernelsZ": "0,3,7,15,31,63", "scfind.threshold": 5, "reliability.scaleKernel": 0.5}
TUNED |= {"linker.minSizeXY": 1, "linker.minSizeZ": 1, "reliability.minSNR": 0}
PEERS = {"SoFiA, survey": LONG_SURVEY, "SoFiA, tuned": TUNED}
LOCAL_NOISE = {"scaleNoise.enable": True, "scaleNoise.mode": "local", "scaleNoise.interpolate": True}
LOCAL_NOISE |= {"scaleNoise.windowXY": 101, "scaleNoise.windowZ": 1}
QUIET = {"output.report": False, "output.mask_zarr": False}
MOCKS = {
    "beam 2.5 px, 8 km/s, uneven noise": {"beam": 2.5, "channel_kms": 8.0, "uneven": 1.5},
    "stripes 1σ, continuum 1σ": {"stripes": 1.0, "continuum": 1.0},
}


def truth_of(cube: Path) -> Table:
    return Table.read(cube.with_name(f"{cube.stem}_truth.ecsv"))


def sofia_catalogue(bench: Bench, cube: Path, parameters: dict) -> Table | None:
    """Empty where SoFiA stops for want of sources or of negative detections."""
    if not (binary := bench.sofia_avx2 or bench.sofia):
        return None
    try:
        bench.peer(binary, cube, parameters)
        return Table.read(bench.folder / "out" / "run_cat.xml")
    except RuntimeError, FileNotFoundError:
        return Table(names=("x", "y", "z", "f_sum", "err_f_sum"))


def _counts(result: Score) -> str:
    return f"{result.true}, {result.false}, {result.duplicates}"


def mocks(bench: Bench) -> Rows:
    cubes = {name: bench.cube(GIB[1], seed=11, **options) for name, options in MOCKS.items()}
    for name, cube in ({path.stem: path for path in bench.mocks} | cubes).items():
        truth, run = truth_of(cube), find(cube, bench.out(), settings=QUIET)
        ours, noise = score(truth, run.catalogue), np.percentile(run.catalogue["rms"], [10, 90])
        row = {"Cube": name, "True, false, duplicates": _counts(ours), "Flux": ours.flux, "Coverage": ours.coverage}
        for peer, parameters in PEERS.items():
            theirs = sofia_catalogue(bench, cube, parameters | (LOCAL_NOISE if noise[1] > 1.4 * noise[0] else {}))
            row[peer] = "" if theirs is None else _counts(score(truth, theirs))
        yield row


def _alone(truth: Table) -> Table:
    """The galaxies within whose extent no other has its centre, and that have theirs within no other's."""
    near = matches(truth, truth)
    return truth[(near | near.T).sum(axis=0) == 1]


def crowds(bench: Bench) -> Rows:
    for count in (600, 10_000):
        cube = bench.cube(GIB[1], sources=count)
        truth, spent = truth_of(cube), bench.run("find", cube)
        found = {"`deep`": open_run(bench.folder / "out").catalogue}
        found["SoFiA, survey"] = sofia_catalogue(bench, cube, LONG_SURVEY)
        row = {"Galaxies": count, "Above S/N 6": sum(truth["snr"] > 6), "Cost": spent}
        row["Flux"], row["Flux if alone"] = (score(some, found["`deep`"]).flux for some in (truth, _alone(truth)))
        yield row | {name: f"{len(rows)}, {score(truth, rows).false}" for name, rows in found.items() if rows}


def calibration(bench: Bench) -> Rows:
    """The true share of the sources and of the candidates near each R, and how often pure noise gives a source."""
    cube, rated = bench.folder / "calibration.fits", {"sources": [], "candidates": []}
    for seed in range(20, 26):
        truth = simulate(cube, GIB[1], sources=1200, snr=(2.5, 12), seed=seed, overwrite=True)
        run = find(cube, bench.out(), settings=QUIET | {"select.reliability": 0.4})
        for kind, rows in (("sources", run.catalogue), ("candidates", run.candidates.query("rel > 0.4").compute())):
            rated[kind].append([np.asarray(rows["rel"]), matches(truth, rows).any(axis=1)])
    for kind, parts in rated.items():
        rel, true = np.hstack(parts)
        for value, width in ((0.5, 0.1), (0.7, 0.1), (0.9, 0.05)):
            near = abs(rel - value) < width
            yield {"Case": f"{kind}, R = {value} ± {width}", "Result": f"{true[near].mean():.2f} of {near.sum()}"}
    for shape, runs in (((64, 64, 64), 60), ((200, 200, 200), 40), ((1024, 384, 384), 10)):
        spoilt = 0
        for seed in range(runs):
            simulate(cube, shape, sources=0, seed=seed, overwrite=True)
            spoilt += len(find(cube, bench.out(), settings=QUIET).catalogue) > 0
        yield {"Case": f"noise of {' × '.join(map(str, shape))}", "Result": f"{spoilt} of {runs} runs give a source"}


def real_noise(bench: Bench, rounds: int = 12) -> Rows:
    """Model galaxies in a real cube. Rows within the bounds of its own sources count as neither."""
    if bench.real_cube is None:
        return
    baseline, path = find(bench.real_cube, settings=QUIET), bench.folder / "injected.fits"
    own = [bounds(row) for row in baseline.sources.table]
    cube, totals = baseline.cube, {name: np.zeros(3, int) for name in ("daskfind", *PEERS)}
    misses = []
    for seed in range(rounds):
        drawn = draw_galaxies(cube.shape, 25, beam=cube.axes.beam.pixels, channel_kms=cube.axes.channel_kms, seed=seed)
        galaxies = placed(drawn, baseline)
        fits.writeto(
            path, with_galaxies(galaxies, baseline).read(Window.whole(cube.shape)), cube.header, overwrite=True
        )
        run = find(path, settings=QUIET)
        measured, _ = recovered(galaxies, run, baseline)
        misses += list(abs((measured["f_sum"] - measured["flux"]) / measured["err_f_sum"])[measured["found"]].value)
        found = {"daskfind": run.catalogue}
        found |= {peer: sofia_catalogue(bench, path, parameters) for peer, parameters in PEERS.items()}
        for name, rows in found.items():
            if rows is not None:
                near = matches(galaxies.truth(), rows)
                places = [Window.voxel(round(row[axis]) for axis in "zyx") for row in rows]
                known = np.array([any((place & box).size for box in own) for place in places], bool)
                totals[name] += len(galaxies), near.any(axis=0).sum(), (~near.any(axis=1) & ~known).sum()
    errors = f"{np.mean(np.less_equal(misses, 1)):.0%}, {np.mean(np.greater(misses, 3)):.1%}"
    for name, (injected, true, false) in totals.items():
        row = {"Finder": name, "Injected": injected, "Found": true, "False rows": false}
        yield row | {"Fluxes within 1σ, beyond 3σ": errors * (name == "daskfind")}
