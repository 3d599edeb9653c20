"""`daskfind match`."""

import argparse
from pathlib import Path

from daskfind.cli.options import cluster_of, declare_cluster
from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, refuse_existing

PAIRS_OF_COLUMNS = {
    "source-columns": ("RA,DEC", "the sources' position"),
    "reference-columns": ("RA,DEC", "the reference's position"),
    "detector-columns": ("X,Y", "instead of a roll: the sources' place on the detector"),
    "pointing-columns": ("ID|RA,DEC", "and their pointing's label or centre (default: all share one)"),
}
COLUMNS = {
    "roll-column": "position angle of the detector's +y axis at each source, in degrees east of north",
    "error-column": "the sources' position error, in any unit",
    "magnitude-column": "the reference's magnitude",
    "velocity-column": "the sources' velocity, redshift or H I frequency",
    "reference-velocity-column": "the reference's velocity or redshift",
}


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, metavar="SOURCES", help="a FITS, VOTable, ECSV, CSV, Parquet or SoFiA text table")
    add("reference", type=Path, metavar="REFERENCE", help="the table to find counterparts in; may exceed the memory")
    declare_cluster(parser)

    add = parser.add_argument_group("outputs").add_argument
    add("-o", "--out", type=Path, required=True, metavar="TABLE", help=".ecsv, .fits, .xml, .csv or .parquet")
    add("--pairs", type=Path, metavar="TABLE", help="also write every candidate pair")
    add("--plot", type=Path, metavar="FILE.png", help="also draw the pattern and its checks (.png, .pdf or .svg)")
    add("--save-pattern", type=Path, metavar="FILE.json", help="also save the pattern, for --pattern")
    add("--overwrite", action="store_true", help="replace existing outputs")

    add = parser.add_argument_group("method").add_argument
    add("--method", choices=["bayes", "pattern", "nearest"], default="bayes", help="default: bayes")
    add("--radius", metavar="ANGLE", help="such as 18arcsec or 2arcmin (default: chosen from the data)")
    add(
        "--min-probability", type=float, default=0.5, metavar="P", help="for bayes: what a match exceeds (default: 0.5)"
    )
    add("--sigmas", type=float, default=1.0, metavar="N", help="for pattern: where it is cut (default: 1)")
    add("--pattern", type=Path, metavar="FILE.json", help="apply a saved pattern instead of learning one")

    add = parser.add_argument_group("columns (usual names need no option; 'none' leaves a column unused)").add_argument
    for name, (metavar, meaning) in PAIRS_OF_COLUMNS.items():
        add(f"--{name}", type=lambda text: text.split(","), default=(), metavar=metavar, help=meaning)
    for name, meaning in COLUMNS.items():
        add(f"--{name}", metavar="NAME", help=meaning)


def run(args: argparse.Namespace) -> None:
    from daskfind.crossmatch import match
    from daskfind.io.tables import write_table

    _check_outputs(args)
    names = ["method", "radius", "min-probability", "sigmas", "pattern", *PAIRS_OF_COLUMNS, *COLUMNS]
    options = {name: getattr(args, name) for name in (name.replace("-", "_") for name in names)}
    with cluster_of(args):
        result = match(args.sources, args.reference, **options)
        result.write(args.out)
    if args.pairs:
        write_table(result.pairs, args.pairs)
    if args.save_pattern:
        result.pattern.save(args.save_pattern)
    if args.plot:
        with atomic(args.plot) as partial:
            result.plot().savefig(partial)
    print(result)


def _check_outputs(args: argparse.Namespace) -> None:
    """Before the work, so that none is lost."""
    from daskfind.io.tables.write import output_format

    for table in filter(None, [args.out, args.pairs]):
        output_format(table)
    if args.plot and args.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise DaskfindError(f"cannot draw {args.plot}: its name must end in .png, .pdf or .svg")
    taken = [path.resolve() for path in (args.sources, args.reference, args.pattern) if path]
    for path in filter(None, [args.out, args.pairs, args.plot, args.save_pattern]):
        if any(path.resolve().is_relative_to(other) for other in taken):
            raise DaskfindError(f"{path} would change an input or another output: choose another name")
        refuse_existing(path, overwrite=args.overwrite)
        taken.append(path.resolve())
