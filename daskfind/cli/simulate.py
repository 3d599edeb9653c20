"""`daskfind simulate`: write a mock cube and its truth table."""

import argparse
from collections.abc import Callable
from pathlib import Path

from daskfind.cli.options import interval, shape

_OPTIONS: dict[str, tuple[Callable, str, str]] = {
    "sources": (int, "N", "number of galaxies (one per million voxels)"),
    "seed": (int, "S", "seed of all random numbers (0)"),
    "beam": (float, "PIXELS", "FWHM of the beam (3)"),
    "channel_kms": (float, "KMS", "channel width (3.9)"),
    "rms": (float, "JY", "noise in Jy/beam (0.0016)"),
    "snr": (interval, "LOW,HIGH", "S/N of galaxies in a filter of their own shape (3,40)"),
    "size": (interval, "LOW,HIGH", "diameter of galaxies in beams (0.7,4)"),
    "rotation": (interval, "LOW,HIGH", "rotation speed in km/s (25,220)"),
    "galaxies": (str, "KIND", "smooth discs (the default), or lifelike ones: lopsided, clumpy and warped"),
    "uneven": (float, "FRACTION", "rise of the noise towards the corners; also adds noisy channels (0)"),
    "stripes": (float, "SIGMA", "amplitude of interference, in units of the rms (0)"),
    "continuum": (float, "SIGMA", "amplitude of continuum residuals, in units of the rms (0)"),
    "threads": (int, "N", "threads to use (one per core, up to 16)"),
}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cube", type=Path, help="the FITS file to write")
    parser.add_argument("--shape", type=shape, required=True, metavar="Z,Y,X", help="channels, rows and columns")
    for name, (kind, metavar, purpose) in _OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=purpose)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing cube and truth table")


def run(args: argparse.Namespace) -> None:
    from daskfind.simulation import simulate

    given = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}
    truth = simulate(args.cube, args.shape, overwrite=args.overwrite, **given)
    print(f"Wrote {args.cube} with {len(truth)} galaxies, listed beside it in {args.cube.stem}_truth.ecsv")
