"""`daskfind find`."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from daskfind.cli import complain, options
from daskfind.core.errors import DaskfindError


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cubes", metavar="CUBE", nargs="+", help="FITS files, CASA images or Zarr arrays")
    parser.add_argument("--header", metavar="FILE", help="for Zarr without a header: a FITS or text (.hdr) file")
    options.declare_output(parser)
    options.declare_settings(parser)
    options.declare_resources(parser)
    options.declare_cluster(parser)


def run(args: argparse.Namespace) -> int:
    from daskfind.io.cube import open_cube
    from daskfind.search import find

    config, resources = options.config_of(args), options.resources_of(args)
    cubes: dict[str, Any] = {}
    failed = []

    @contextmanager
    def sparing_the_others(path: str) -> Iterator[None]:
        try:
            yield
        except (DaskfindError, OSError) as error:
            complain(error, about=path if len(args.cubes) > 1 else None)
            failed.append(path)

    for path in args.cubes:
        with sparing_the_others(path):
            cube = open_cube(path, args.header)
            other, _ = cubes.setdefault(config.output.name or cube.name, (path, cube))
            if other != path:
                raise DaskfindError(f"the results of {path} would have the same names as those of {other}")
    if cubes:  # no job is queued for nothing
        with options.cluster_of(args):
            for path, cube in cubes.values():
                with sparing_the_others(path):
                    print(find(cube, args.out, config=config, overwrite=args.overwrite, **resources).summary())
    return int(bool(failed))
