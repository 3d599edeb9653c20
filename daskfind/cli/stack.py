"""`daskfind stack`."""

import argparse

from daskfind.cli import options, photometry


def declare(parser: argparse.ArgumentParser) -> None:
    photometry.declare(parser)
    parser.add_argument("--seed", metavar="S", type=int, default=0, help="for the bootstrap and the control stack")


def run(args: argparse.Namespace) -> None:
    from daskfind.survey.stacking import stack, summary

    keywords = photometry.keywords_of(args)
    with options.cluster_of(args):
        print(summary(stack(**keywords, seed=args.seed)), f"  {args.out}", sep="\n")
