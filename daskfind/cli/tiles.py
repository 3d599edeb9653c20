"""`daskfind tiles`."""

import argparse

from daskfind.cli import options


def declare(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", metavar="STEP", required=True)
    plan = steps.add_parser("plan", help="store the settings, and list the phases")
    plan.add_argument("cube", metavar="CUBE", help="a FITS file or a Zarr store")
    plan.add_argument("--count", metavar="N", type=int, required=True, help="the number of tiles")
    options.declare_output(plan)
    options.declare_settings(plan)
    options.declare_resources(plan)

    tile = steps.add_parser("run", help="do one tile: in any order, on any machine that sees OUT, as often as you like")
    merge = steps.add_parser("merge", help="finish the search, or name the missing tiles")
    for step in (tile, merge):
        step.add_argument("out", metavar="OUT", help="the folder of the plan")
        step.add_argument("--name", help="the cube's, where OUT holds several")
        options.declare_budget(step.add_argument_group("resources, if not those of the plan"))
    tile.add_argument("tile", metavar="K", type=int, help="from 0")
    tile.add_argument("--phase", metavar="P", default="detect", help="a name or a number (default: detect)")
    tile.add_argument("--every", metavar="N", type=int, help="also do the tiles K + N, K + 2N and so on")
    merge.add_argument("--overwrite", action="store_true", help="replace finished results")


def run(args: argparse.Namespace) -> None:
    from daskfind.tiles import Tiles

    if args.step == "plan":
        config, resources = options.config_of(args), options.resources_of(args)
        tiles = Tiles.create(args.cube, args.out, config, count=args.count, overwrite=args.overwrite, **resources)
        phases = {f"phase {number}": name for number, name in enumerate(tiles.phases)}
        split = {"name": tiles.folder.name, "tiles": f"0 to {tiles.count - 1}"}
        for label, value in (tiles.plan.describe() | split | phases).items():
            print(f"{label:<14}{value}")
        return
    tiles = Tiles.open(args.out, args.name, memory=args.memory, threads=args.threads)
    if args.step == "run":
        tiles.run(args.tile, args.phase, every=args.every)
    else:
        print(tiles.merge(overwrite=args.overwrite).summary())
