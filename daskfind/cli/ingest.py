"""`daskfind ingest`: copy a cube into a Zarr store."""

import argparse
from pathlib import Path


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cube", type=Path, help="a FITS file, a CASA image or a Zarr array")
    parser.add_argument("store", type=Path, help="the Zarr store to write")
    parser.add_argument("--header", type=Path, help="for a Zarr array: a FITS or text (.hdr) file with its header")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing store")


def run(args: argparse.Namespace) -> None:
    from daskfind.io.cube import ingest

    cube = ingest(args.cube, args.store, header=args.header, overwrite=args.overwrite)
    print(f"Wrote {args.store}: {' × '.join(map(str, cube.shape))} voxels (z, y, x)")
