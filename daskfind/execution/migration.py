"""Reading the records of run folders that earlier releases wrote. The folders themselves are left as they are."""

from pathlib import Path
from typing import Any

import numpy as np

from daskfind.core.arrays import columns_of

_CUBELET_FILES = [
    "cube.fits",
    "mask.fits",
    "pv.fits",
    "mom0.fits",
    "mom1.fits",
    "mom2.fits",
    "chan.fits",
    "snr.fits",
    "spec.txt",
]


def from_format_1(record: dict[str, Any], work: Path) -> dict[str, Any]:
    """The record as format 2 has it.

    Format 1 kept no checksums, no version of the code and no identity of the cube, and its tiles cannot be resumed.
    """
    products = record.get("products", [])
    new = {"block": record.get("block"), "products": products, "search": [None, None], "finished": False}
    if not record.get("finished"):
        return new
    old = record["results"]
    stored = {role: [folder, count, False] for role, (folder, count) in old["stages"].items()}
    kernels: set[tuple[float, int]] = set()
    for path in (work / old["stages"]["candidates"][0]).glob("*/candidates.npy"):
        columns = columns_of(np.load(path, mmap_mode="r"))
        kernels.update(zip(*(map(float, columns.get(name, ())) for name in ("kernel_xy", "kernel_z")), strict=True))
    results = {name: old[name] for name in ("cube", "settings", "engine", "grid", "candidates", "meta", "columns")} | {
        "identity": None,
        "margins": [0.0, 0],
        "block": old["grid"][1],
        "kernels": sorted((fwhm, int(width)) for fwhm, width in kernels),
        "stored": stored,
        "tables": {"sources": "sources.npy", "catalogue": "catalogue.npy"},
    }
    return new | {"finished": True, "results": results}


def files_of_format_1(product: Path, work: Path) -> list[str]:
    """The files that a run of format 1 wrote into one of its folders, of which it kept no list."""
    if product.suffix == ".zarr":
        return ["zarr.json", *(str(path.relative_to(product)) for path in product.glob("c/*/*/[0-9]*"))]
    ids = np.load(work / "sources.npy")["id"] if (work / "sources.npy").exists() else ()
    return [f"{work.name}_{number}_{ending}" for number in ids for ending in _CUBELET_FILES]
