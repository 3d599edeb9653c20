"""`daskfind photometry`, and the options that it shares with `stack`."""

import argparse
from typing import Any

from daskfind.cli import options


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cubes", nargs="+", metavar="CUBE", help="a target that lies in several is measured in the best")
    add("--targets", required=True, metavar="TABLE", help="positions, and redshifts, velocities or frequencies")
    add("--width", default="200km/s", help="the window's full width in the rest frame, or a column (default: 200km/s)")
    add("--aperture", metavar="RADIUS", help="such as 30arcsec or 20kpc, or a column (default: a point source's)")

    add = parser.add_argument_group("outputs").add_argument
    add("-o", "--out", required=True, metavar="TABLE", help=".ecsv, .fits, .xml, .csv or .parquet")
    add("--plot", metavar="FILE.png", help="also draw a figure (.png, .pdf or .svg)")
    add("--overwrite", action="store_true", help="replace existing outputs")

    add = parser.add_argument_group("the targets' columns (usual names need no option)").add_argument
    add("--target-columns", type=lambda text: text.split(","), metavar="RA,DEC", help="the position")
    add("--velocity-column", metavar="NAME", help="the redshift, velocity or frequency")
    options.declare_settings(parser)
    options.declare_budget(parser.add_argument_group("resources"))
    options.declare_cluster(parser)


def keywords_of(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `photometry` that `declare`'s options stand for."""
    names = "cubes", "targets", "out", "width", "aperture", "target_columns", "velocity_column", "plot", "overwrite"
    return {name: getattr(args, name) for name in (*names, "memory", "threads")} | {"config": options.config_of(args)}


def run(args: argparse.Namespace) -> None:
    from daskfind.survey.photometry import photometry, summary

    keywords = keywords_of(args)
    with options.cluster_of(args):
        print(summary(photometry(**keywords)), f"  {args.out}, with the spectra beside it", sep="\n")
