"""`daskfind info`."""

import argparse

from daskfind.cli import options


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cube", metavar="CUBE", help="a FITS file, a CASA image or a Zarr array")
    options.declare_settings(parser)
    options.declare_resources(parser)


def run(args: argparse.Namespace) -> None:
    from daskfind.search import plan_search

    plan, _ = plan_search(args.cube, ".", options.config_of(args), **options.resources_of(args))
    for label, value in (plan.cube.describe() | plan.describe()).items():
        print(f"{label:<17}{value}")
    for warning in plan.cube.axes.warnings:
        print(f"{'warning':<17}{warning}")
