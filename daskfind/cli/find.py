"""`daskfind find`."""

import argparse
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from daskfind.cli import complain, options
from daskfind.core.errors import DaskfindError

MANY_CUBES, SMALL_CUBE = 8, 2**24
"""From so many cubes of at most so many voxels on, processes repay the time that they take to start."""


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cubes", metavar="CUBE", nargs="+", help="FITS files, CASA images or Zarr arrays")
    parser.add_argument("--header", metavar="FILE", help="for Zarr without a header: a FITS or text (.hdr) file")
    options.declare_output(parser)
    options.declare_settings(parser)
    options.declare_resources(parser)
    options.declare_cluster(parser)


def run(args: argparse.Namespace) -> int:
    from daskfind.io.cube import open_cube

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
    if not cubes:  # no job is queued for nothing
        return 1
    paths, opened = zip(*cubes.values(), strict=True)
    search = partial(_summary, out=args.out, config=config, overwrite=args.overwrite, **resources)
    with options.cluster_of(args), _searches(search, opened, args) as searches:
        for path, summary in zip(paths, searches, strict=True):
            with sparing_the_others(path):
                print(summary())
    return int(bool(failed))


def _summary(cube: Any, **keywords: Any) -> str:
    from daskfind.search import find

    return find(cube, **keywords).summary()


@contextmanager
def _searches(search: Callable[..., str], cubes: Sequence[Any], args: argparse.Namespace) -> Iterator[list[Callable]]:
    """For each cube, a call that gives its summary. Many small cubes are searched side by side, a process to each."""
    from daskfind.execution.budget import Budget
    from daskfind.execution.processes import process_pool

    voxels, count = max(math.prod(cube.shape) for cube in cubes), 1
    if len(cubes) >= MANY_CUBES and voxels <= SMALL_CUBE and not (args.cluster or args.scheduler):
        count, memory = Budget.settle(args.memory, args.threads, voxels).shared(voxels)
    if count < 2:
        yield [partial(search, cube) for cube in cubes]
        return
    with process_pool(count) as pool:
        yield [pool.submit(search, cube, threads=1, memory=memory).result for cube in cubes]
