"""`daskfind sofia`."""

import argparse

from daskfind.cli import options
from daskfind.core.errors import DaskfindError

NO_SOURCES = 8
"""SoFiA's exit code."""


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parameters", metavar="FILE.par|key=value", nargs="+", help="read in order; a later value replaces an earlier"
    )
    options.declare_resources(parser)
    options.declare_cluster(parser)


def run(args: argparse.Namespace) -> int:
    from daskfind.search import find
    from daskfind.sofia import read_parameters, translate

    search = translate(read_parameters(args.parameters))
    resources = options.resources_of(args)
    if args.threads is None and args.memory is None:  # under a memory budget, that decides how many threads fit
        resources["threads"] = search.threads
    try:
        with options.cluster_of(args):
            result = find(search.cube, search.out, config=search.config, overwrite=search.overwrite, **resources)
    except DaskfindError as error:
        raise DaskfindError(str(error).replace("--overwrite", "output.overwrite=true")) from None
    print(result.summary())
    return 0 if len(result.catalogue) else NO_SOURCES
