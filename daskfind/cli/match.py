"""`daskfind match`."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from daskfind.cli.options import cluster_of, declare_cluster
from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic
lazy from daskfind.core.scratch import keep_freed_pages
lazy from daskfind.crossmatch import match
lazy from daskfind.io.tables.write import check_outputs, write_table

PAIRS_OF_COLUMNS = {
    "source-columns": ("RA,DEC", "the sources' position"),
    "reference-columns": ("RA,DEC", "* the reference's position"),
    "detector-columns": ("X,Y", "instead of a roll: the sources' place on the detector"),
    "pointing-columns": ("ID|RA,DEC", "and their pointing's label or centre (default: all share one)"),
}
COLUMNS = {
    "roll-column": "position angle of the detector's +y axis at each source, in degrees east of north",
    "error-column": "the sources' position error, in any unit",
    "magnitude-column": "* the reference's magnitude",
    "velocity-column": "the sources' velocity, redshift or H I frequency",
    "reference-velocity-column": "* the reference's velocity or redshift",
}
FOR_EACH_REFERENCE = "radius", "pattern", "reference-columns", "magnitude-column", "reference-velocity-column"


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, metavar="SOURCES", help="a FITS, VOTable, ECSV, CSV, Parquet or SoFiA text table")
    add("references", type=Path, nargs="+", metavar="REFERENCE", help="tables to find counterparts in, of any size")
    parser.epilog = (
        "With several references, give an option marked * once for all, or once for each ('auto' skips one)."
    )
    declare_cluster(parser)

    add = parser.add_argument_group("outputs").add_argument
    add("-o", "--out", type=Path, required=True, metavar="TABLE", help=".ecsv, .fits, .xml, .csv or .parquet")
    add("--pairs", type=Path, metavar="TABLE", help="also write every candidate pair")
    add("--plot", type=Path, metavar="FILE.png", help="also draw the pattern and its checks (.png, .pdf or .svg)")
    add(
        "--save-pattern",
        type=Path,
        metavar="FILE.json",
        help="also save the pattern, for --pattern (once for each reference)",
        action="append",
        default=[],
    )
    add("--overwrite", action="store_true", help="replace existing outputs")

    add = parser.add_argument_group("method").add_argument
    add("--method", choices=["bayes", "pattern", "nearest"], default="bayes", help="default: bayes")
    add(
        "--radius",
        metavar="ANGLE",
        action="append",
        help="* such as 18arcsec or 2arcmin (default: chosen from the data)",
    )
    add(
        "--min-probability", type=float, default=0.5, metavar="P", help="for bayes: what a match exceeds (default: 0.5)"
    )
    add("--sigmas", type=float, default=1.0, metavar="N", help="for pattern: where it is cut (default: 1)")
    add("--one-to-one", action="store_true", help="let no counterpart serve two sources")
    add("--pattern", action="append", metavar="FILE.json", help="* apply a saved pattern instead of learning one")

    add = parser.add_argument_group("columns (usual names need no option; 'none' leaves a column unused)").add_argument
    for name, (metavar, meaning) in PAIRS_OF_COLUMNS.items():
        add(f"--{name}", type=lambda text: text.split(","), action=_action(name), metavar=metavar, help=meaning)
    for name, meaning in COLUMNS.items():
        add(f"--{name}", action=_action(name), metavar="NAME", help=meaning)


def _action(option: str) -> str:
    return "append" if option in FOR_EACH_REFERENCE else "store"


def run(args: argparse.Namespace) -> None:
    if len(args.save_pattern) not in (0, len(args.references)):
        raise DaskfindError("give --save-pattern once for each reference")
    inputs = [args.sources, *args.references, *map(Path, args.pattern or ())]
    check_outputs([args.out, args.pairs], args.plot, *args.save_pattern, inputs=inputs, overwrite=args.overwrite)
    options: dict[str, Any] = {}
    for option in "method", "radius", "min-probability", "sigmas", "one-to-one", "pattern", *PAIRS_OF_COLUMNS, *COLUMNS:
        if (value := getattr(args, name := option.replace("-", "_"))) is not None:
            each = option in FOR_EACH_REFERENCE
            options[name] = [None if one in ("auto", ["auto"]) else one for one in value] if each else value
    keep_freed_pages()
    with cluster_of(args), ThreadPoolExecutor(1) as pool:
        result = match(args.sources, *args.references, **options)
        summary = pool.submit(repr, result)
        result.write(args.out)
    if args.pairs:
        write_table(result.pairs, args.pairs)
    for path, one in zip(args.save_pattern, result.matches if args.references[1:] else [result], strict=False):
        one.pattern.save(path)
    if args.plot:
        with atomic(args.plot) as partial:
            result.plot().savefig(partial)
    print(summary.result())
