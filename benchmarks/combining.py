"""`daskfind combine` on a survey of many runs.

python -m benchmarks.combining [--runs 1000] [--rows 1000]

The runs are tiles that overlap by a tenth. Their folders copy one real search, and their catalogues are drawn.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from benchmarks.bench import DASKFIND, cost
from daskfind import find, simulate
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
    real = find(folder / "cube.fits", folder / "real", settings={"output.report": False, "output.plots": False})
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1000, help="in each run")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        galaxies = write_survey(folder, args.runs, args.rows)
        for name in "all.fits", "all.ecsv":
            spent = cost(*DASKFIND, "combine", *sorted((folder / "runs").iterdir()), "-o", folder / name)
            print(f"to {name}: {spent}, {spent.cpu:.1f} s of CPU")
        table = Table.read(folder / "all.fits", memmap=True)
        print(f"{table.meta['NDETECT']:,} rows in {args.runs:,} runs, of {galaxies:,} galaxies, became {len(table):,}")


if __name__ == "__main__":
    main()
