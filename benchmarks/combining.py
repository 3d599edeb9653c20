"""`daskfind combine`: its speed on a survey of many runs, and its result on the pieces of one cube."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from astropy.io import fits

from benchmarks.bench import DASKFIND, Bench, cost
from benchmarks.survey import QUIET, Rows
from daskfind import combine, find, open_cube, simulate
from daskfind.core.stored import Stored
from daskfind.execution.folder import RunFolder
from daskfind.io.cube import Axes
from daskfind.measure.columns import Flag
from daskfind.measure.names import source_names

SIDE, STEP, CHANNELS = 1024, 920, 2000
PIXEL = 2 / 3600


def write_survey(folder: Path, runs: int, rows: int) -> int:
    """Write the run folders, and return the number of galaxies that they hold."""
    simulate(folder / "cube.fits", (200, 96, 96), sources=10, snr=(10, 40))
    real = find(folder / "cube.fits", folder / "real", settings=QUIET)
    record, header, random = real.folder.record(), fits.Header.fromstring(real.axes.cards), np.random.default_rng(0)
    across = int(np.ceil(np.sqrt(runs)))
    extent, beams = (across - 1) * STEP + SIDE, [[3 * 3600 * PIXEL] * 2 + [0]]
    sky = random.uniform(
        [-0.5, -0.5, 50], [extent - 0.5, extent - 0.5, CHANNELS - 50], (rows * extent**2 // SIDE**2, 3)
    )
    half, seen = random.integers([3, 3, 5], [12, 12, 40], sky.shape), np.zeros(len(sky), bool)
    for tile in range(runs):
        corner = np.array([*divmod(tile, across), 0]) * STEP
        inside = np.flatnonzero(np.all(np.abs(sky[:, :2] - corner[:2] - (SIDE - 1) / 2) < SIDE / 2, axis=1))
        seen[inside] = True
        header.update(NAXIS1=SIDE, NAXIS2=SIDE, NAXIS3=CHANNELS, CDELT1=-PIXEL, CDELT2=PIXEL)
        header.update(CRPIX1=extent / 2 - corner[0], CRPIX2=extent / 2 - corner[1])
        axes, table = (
            Axes(header.tostring(), np.array(beams)),
            real.catalogue[np.arange(len(inside)) % len(real.catalogue)],
        )
        place = sky[inside] - corner
        low, high = np.rint(place).astype(int) - half[inside], np.rint(place).astype(int) + half[inside]
        table["flag"] = np.any((low[:, :2] <= 0) | (high[:, :2] >= SIDE - 1), axis=1) * int(Flag.SKY_EDGE)
        for k, (axis, last) in enumerate(zip("xyz", (SIDE - 1, SIDE - 1, CHANNELS - 1), strict=True)):
            table[axis] = place[:, k] + random.normal(0, 0.3, len(table))
            table[f"{axis}_min"], table[f"{axis}_max"] = low[:, k].clip(0), high[:, k].clip(max=last)
        table["id"], (table["ra"], table["dec"]) = (
            np.arange(len(table)) + 1,
            axes.sky(table["x"], table["y"], table["z"]),
        )
        table["name"] = source_names("daskfind", table["id"].data, table["ra"].data, table["dec"].data, axes)
        run = RunFolder(folder / "runs" / f"tile{tile:04}", real.name)
        Stored(run.work / record["results"]["stored"]["catalogue"][0], 1).save(0, {"catalogue": table.as_array()})
        run.update(
            **record
            | {"results": record["results"] | {"header": [axes.cards, beams, *record["results"]["header"][2:]]}}
        )
    return int(seen.sum())


def speed(bench: Bench, runs: int = 1000, rows: int = 1000) -> Rows:
    """Tiles that overlap by a tenth. Their folders copy one real search, and their catalogues are drawn."""
    with tempfile.TemporaryDirectory(dir=bench.out()) as scratch:
        folder = Path(scratch)
        galaxies = write_survey(folder, runs, rows)
        spent = cost(*DASKFIND, "combine", *sorted((folder / "runs").iterdir()), "-o", folder / "all.fits")
        header = fits.getheader(folder / "all.fits", 1)
        counts = {"runs": runs, "rows": header["NDETECT"], "galaxies": galaxies, "combined": header["NAXIS2"]}
        yield {key: f"{n:,}" for key, n in counts.items()} | {"time, memory": spent}


def pieces(bench: Bench, shape: tuple[int, int, int] = (512, 320, 320), overlap: int = 48) -> Rows:
    """Four pieces that overlap on the sky, against a search of the whole cube. Bright is above S/N 20."""
    for seed in range(3):
        cube, options = bench.cube(shape, sources=150, seed=seed), {"threads": bench.threads}
        whole = find(cube, settings=QUIET, **options).catalogue
        halves = [((0, (n + overlap) // 2 - 1), ((n - overlap) // 2, n - 1)) for n in shape[1:]]
        regions = ({"input.region": (0, shape[0] - 1, *y, *x)} for y, x in product(*halves))
        out = bench.out()
        runs = [find(cube, out / str(n), settings=QUIET | region, **options) for n, region in enumerate(regions)]
        joined, axes = combine(runs), open_cube(cube).axes
        x, y = axes.pixel(joined["ra"], joined["dec"])
        z = (joined["freq"].quantity - axes.spectral(0)) / axes.channel_width(0)
        inside = np.ones((len(whole), len(joined)), bool)
        for axis, at in zip("xyz", (x, y, z.value), strict=True):
            inside &= (whole[f"{axis}_min"][:, None] <= at) & (at <= whole[f"{axis}_max"][:, None])
        ratio = joined["f_sum"][inside.argmax(1)] / whole["f_sum"]
        off = abs(ratio - 1)[inside.any(1) & (whole["snr"] > 20)]
        yield {
            "galaxies in the whole": len(whole),
            "combined": f"{inside.any(1).mean():.1%}",
            "twice": np.sum(inside.sum(1) > 1),
            "others": np.sum(~inside.any(0)),
            "bright fluxes within 5%": f"{np.sum(off < 0.05)} of {len(off)}",
        }
