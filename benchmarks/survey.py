"""Photometry and stacking: their speed beside a search, and their accuracy. Also that of widths and sizes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from benchmarks.bench import DASKFIND, GIB, Bench, cost
from daskfind import find, open_cube, photometry, stack
from daskfind.core.constants import HI_HZ
from daskfind.core.window import Window
from daskfind.measure.line import Line
from daskfind.measure.parameters import line_widths
from daskfind.simulation import draw_galaxies
from daskfind.simulation.galaxies import extent, render
from daskfind.survey.spectra import TargetFlag

type Rows = Iterator[dict[str, Any]]
LINE_CHANNELS = 20
QUIET = {"output.report": False, "output.plots": False, "output.mask_zarr": False}


def targets_at(cube: Path, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> Table:
    axes = open_cube(cube).axes
    position = SkyCoord(*axes.sky(x, y, z), unit="deg", frame=axes.frame).icrs
    return Table({"ra": position.ra, "dec": position.dec, "redshift": Line(axes, HI_HZ).redshift(z)})


def anywhere(cube: Path, count: int, seed: int = 0) -> Table:
    return targets_at(
        cube, *np.random.default_rng(seed).uniform(0, np.subtract(open_cube(cube).shape, 1), (count, 3)).T
    )


def speed(bench: Bench, shape: tuple[int, int, int] = GIB[4], many: int = 100_000) -> Rows:
    """Whole commands, from a CSV file of targets to an ECSV file of results."""
    cube = bench.cube(shape)
    search = bench.run("find", cube)
    yield {"command": "`find`", "targets": "", "time, memory": search, "over `find`": 1}
    wide = ["--aperture", "30arcsec"]
    cases = ("photometry", 100, []), ("photometry", many, []), ("photometry", many, wide), ("stack", many // 10, [])
    for command, count, options in cases:
        anywhere(cube, count).write(targets := bench.folder / "targets.csv", overwrite=True)
        files = "--targets", targets, "-o", bench.out() / "result.ecsv"
        took = cost(*DASKFIND, command, cube, *files, "--threads", bench.threads, *options)
        name, ratio = f"`{' '.join([command, *options])}`", f"{took.seconds / search.seconds:.2f}"
        yield {"command": name, "targets": f"{count:,}", "time, memory": took, "over `find`": ratio}


def empty_places(bench: Bench, trials: int = 10) -> Rows:
    """Sets of 300 random places: the share within their error, and the significance of their stacks."""
    cubes = {
        "Gaussian noise": bench.cube((512, 256, 256), sources=0),
        "galaxies, uneven noise, continuum": bench.cube((512, 256, 256), sources=80, uneven=1, continuum=2),
    }
    for name, cube in (cubes | ({bench.real_cube.name: bench.real_cube} if bench.real_cube else {})).items():
        table = photometry(cube, anywhere(cube, 300 * trials), threads=bench.threads)
        empty = table[table["flag"] & TargetFlag.CONFUSED == 0]
        means = [stack(cube, anywhere(cube, 300, seed), threads=bench.threads).meta for seed in range(trials)]
        scores = np.array([meta["f_sum"] / meta["err_f_sum"] for meta in means])
        yield {
            "cube": name,
            "confused": f"{1 - len(empty) / len(table):.1%}",
            "others within 1σ": f"{np.mean(abs(empty['snr']) < 1):.1%}",
            "stacks (σ)": f"{scores.mean():.2f} ± {scores.std():.2f}",
            "worst": f"{abs(scores).max():.1f}σ",
        }


def with_points(data: np.ndarray, places: np.ndarray, peak: float) -> np.ndarray:
    """A copy with Gaussian lines in a beam of 3 pixels. The simulator's smallest discs are 5% wider than its beam."""
    voxels = data.astype(np.float32)
    for place in places:
        box = Window.voxel(map(round, place)).grown((2 * LINE_CHANNELS, 6, 6)) & Window.whole(data.shape)
        offsets = zip(np.ogrid[box.slices], place, (LINE_CHANNELS, 3, 3), strict=True)
        voxels[box.slices] += peak * 16.0 ** -sum(((at - centre) / width) ** 2 for at, centre, width in offsets)
    return voxels


def faint_stacks(bench: Bench, trials: int = 10) -> Rows:
    """300 point sources of S/N 1 in the default window of 51 channels, in cubes with other sources and flaws."""
    peak = 1.6e-3 * np.sqrt(51) / (LINE_CHANNELS * np.sqrt(np.pi / np.log(16)))
    shape, bright = (512, 256, 256), {"sources": 60, "snr": (20, 300), "size": (1, 8)}
    fields = {"noise": {"sources": 0}, "bright galaxies": bright, "those and continuum": bright | {"continuum": 2}}
    for name, options in fields.items():
        data, header = fits.getdata(bench.cube(shape, **options), header=True)
        results = []
        for seed in range(trials):
            places = np.random.default_rng(seed).uniform([40, 4, 4], np.subtract(shape, [40, 5, 5]), (300, 3))
            fits.writeto(cube := bench.out() / "faint.fits", with_points(data, places, peak), header)
            meta = stack(cube, targets_at(cube, *places.T), threads=bench.threads).meta
            true = peak * LINE_CHANNELS * np.sqrt(np.pi / np.log(16)) * header["CDELT3"]
            results.append((meta["f_sum"] / true, meta["err_f_sum"] / true, meta["stacked"]))
        ratio, error, stacked = np.transpose(results)
        yield {
            "field": name,
            "stacked / true": f"{ratio.mean():.3f} ± {ratio.std(ddof=1) / np.sqrt(trials):.3f}",
            "scatter": f"{ratio.std(ddof=1):.3f}",
            "stated error": f"{error.mean():.3f}",
            "targets kept": f"{stacked.mean():.0f}",
        }


def shapes(bench: Bench, shape: tuple[int, int, int] = (600, 400, 400), count: int = 400) -> Rows:
    """Widths of all discs, and the shapes of those above three beams: medians, and half of the central 68%."""
    for kind in ("smooth", "lifelike"):
        options: dict[str, Any] = {"snr": (6, 100), "size": (1, 8), "galaxies": kind}
        cube = bench.cube(shape, sources=count, **options)
        galaxies = draw_galaxies(shape, count, beam=3, channel_kms=3.9, **options)
        truth, catalogue = galaxies.truth(), find(cube, settings=QUIET, threads=bench.threads).catalogue
        apart = sum(
            ((truth[axis][:, None] - catalogue[axis]) / reach) ** 2
            for axis, reach in zip("zyx", (20, 4, 4), strict=True)
        )
        rows = catalogue[apart.argmin(1)]
        lines = [render(g, 3, np.arange(extent(g).start[0], extent(g).stop[0])).sum((1, 2)) for g in galaxies.rows]
        w50 = 3.9 * np.array([line_widths(line[None], np.array([len(line)]))["w50"][0] for line in lines])
        turned = (rows["pa"] - np.degrees(galaxies.rows["angle"])) % 180 - 90
        for low, high in (6, 10), (10, 20), (20, 40), (40, 100):
            found = (apart.min(1) < 1) & (truth["snr"] > low) & (truth["snr"] <= high)
            large = found & (truth["size"] > 3)
            yield {
                "discs": kind,
                "S/N": f"{low} to {high}",
                "found (large)": f"{found.sum()} ({large.sum()})",
                "`w50_kms` / true": _spread(rows["w50_kms"] / w50, found, 2),
                "within its error": f"{np.mean((abs(rows['w50_kms'] - w50) < rows['err_w50_kms'])[found]):.0%}",
                "`size_maj` / diameter": _spread(rows["size_maj"] / (30 * truth["size"]), large, 2),
                "`pa` − true, above 40° inclination": _spread(turned, large & (truth["inclination"] > 40), 1),
                "`inclination` − true": _spread(rows["inclination"] - truth["inclination"], large, 1),
            }


def _spread(values: np.ndarray, chosen: np.ndarray, digits: int) -> str:
    values = np.asarray(values)[chosen]
    if not np.isfinite(values).any():
        return ""
    low, median, high = np.nanpercentile(values, [16, 50, 84])
    return f"{median:.{digits}f} ± {(high - low) / 2:.{digits}f}"
