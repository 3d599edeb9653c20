"""`daskfind demo`."""

import argparse
from pathlib import Path

from daskfind.cli import options


def declare(parser: argparse.ArgumentParser) -> None:
    options.declare_output(parser, default="daskfind-demo")


def run(args: argparse.Namespace) -> None:
    from daskfind.search import find
    from daskfind.simulation import simulate

    cube = Path(args.out, "demo.fits")
    if args.overwrite or not cube.exists():
        truth = simulate(cube, (400, 200, 200), sources=40, overwrite=args.overwrite)
        print(f"Simulated {len(truth)} galaxies, some too faint to find, in {cube}")
    print(find(cube, args.out, overwrite=args.overwrite).summary())
