"""`daskfind inject`."""

import argparse

from daskfind.cli import options

_RANGES = {
    "snr": "S/N (default: 3,40)",
    "size": "diameter in beams (0.7,4; else 1.5,10)",
    "rotation": "speed in km/s (25,220)",
}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cube", metavar="CUBE", help="a FITS file or a Zarr store")
    options.declare_output(parser)
    group = parser.add_argument_group("model galaxies")
    group.add_argument("--sources", metavar="N", type=int, default=400, help="about how many (default: 400)")
    group.add_argument("--seed", metavar="S", type=int, default=0)
    kinds = group.add_mutually_exclusive_group()
    kinds.add_argument(
        "--galaxies", metavar="KIND", help="smooth discs (the default), or lifelike: lopsided and clumpy"
    )
    kinds.add_argument(
        "--template", metavar="CUBE", help="inject scaled copies of the brightest galaxy in a small cube"
    )
    for name, meaning in _RANGES.items():
        group.add_argument(f"--{name}", metavar="LOW,HIGH", type=options.interval, help=f"the range of {meaning}")
    options.declare_settings(parser)
    options.declare_resources(parser)
    options.declare_cluster(parser)


def run(args: argparse.Namespace) -> None:
    from daskfind.survey.injection import inject

    keywords = {
        name: value
        for name in ("sources", "seed", "galaxies", "template", *_RANGES)
        if (value := getattr(args, name)) is not None
    }
    keywords |= options.resources_of(args) | {"config": options.config_of(args), "overwrite": args.overwrite}
    with options.cluster_of(args):
        print(inject(args.cube, args.out, **keywords).summary())
