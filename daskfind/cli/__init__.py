"""The `daskfind` command.

Each module named in `COMMANDS` has `declare(parser)` and `run(args)`. They import the science inside `run`,
so that `--help` answers at once.
"""

import argparse
import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import cast

from daskfind import __version__
from daskfind.core.errors import DaskfindError

COMMANDS = {
    "find": "search cubes for sources",
    "demo": "simulate a small cube and search it",
    "info": "describe a cube and the plan for searching it",
    "settings": "print every setting as a TOML template",
    "sofia": "run SoFiA 2 parameter files",
    "tiles": "split one search over independent jobs",
    "inject": "measure completeness and flux bias with model galaxies",
    "match": "find each source's counterpart in another catalogue",
    "photometry": "measure fluxes and limits at known positions",
    "stack": "average the spectra of known positions",
    "combine": "join the catalogues of overlapping runs",
    "ingest": "copy a FITS cube into a chunked Zarr store",
    "simulate": "write a mock cube and its truth table",
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        # Collecting garbage among the libraries' objects would take a quarter of a small run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # for terminals without σ or ×
    parser = argparse.ArgumentParser(prog="daskfind", description="Find sources in radio spectral-line cubes.")
    parser.add_argument("--version", action="version", version=f"daskfind {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if name in argv[:1]:
            module = import_module(f"daskfind.cli.{name}")
            module.declare(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("daskfind").setLevel(logging.INFO)
    try:
        return args.run(args) or 0
    except (DaskfindError, OSError) as error:
        complain(error)
        return 1
    except KeyboardInterrupt:
        return 130


def complain(error: Exception, *, about: str | None = None) -> None:
    """Report bad input in one line."""
    subject = [f"{about}:"] if about and about not in str(error) else []
    print("daskfind: error:", *subject, *str(error).splitlines(), file=sys.stderr)
