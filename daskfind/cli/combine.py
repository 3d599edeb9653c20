"""`daskfind combine`."""

import argparse

from daskfind.cli.options import cluster_of, declare_cluster
lazy from daskfind.survey.combine import combine, summary


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUNFOLDER", help="a folder that find wrote into, for one cube or several")
    add("-o", "--out", required=True, metavar="TABLE", help=".ecsv, .fits, .xml, .csv or .parquet")
    add("--names", metavar="TABLE", help="an earlier result, whose sources keep their names")
    add("--plot", metavar="FILE.png", help="also draw the sources and their runs (.png, .pdf or .svg)")
    add("--overwrite", action="store_true", help="replace existing outputs")
    declare_cluster(parser)


def run(args: argparse.Namespace) -> None:
    with cluster_of(args):
        table = combine(args.runs, args.out, names=args.names, plot=args.plot, overwrite=args.overwrite)
    print(summary(table), f"  {args.out}", sep="\n")
