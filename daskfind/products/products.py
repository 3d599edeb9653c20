"""Which files a run writes, and in what order."""

import logging
from functools import partial
from pathlib import Path

from astropy.table import Table

from daskfind.config import Config
from daskfind.core.mask import Mask, Sources
from daskfind.execution.store import Workspace
from daskfind.measure import Imager
from daskfind.prepare import Prepared
from daskfind.products import images, logs
from daskfind.products.catalogue import unit_text, write_catalogue, write_lines
from daskfind.products.cubelets import write_cubelets
from daskfind.products.zarr_mask import write_zarr_mask

log = logging.getLogger(__name__)


def product_paths(out: Path, name: str, config: Config) -> dict[str, Path]:
    """The paths that these settings ask `write_products` for, by their endings."""
    wanted = config.output
    endings = {f"cat.{suffix}": True for suffix in wanted.formats} | {
        "mask.zarr": wanted.mask_zarr,
        "mask.fits": wanted.mask_fits,
        "mask-2d.fits": wanted.mask_2d,
        "mask-raw.fits": wanted.mask_raw,
        **{f"{kind}.fits": wanted.moments for kind in images.FIELD_MAPS},
        "cubelets": wanted.cubelets,
        "filtered.fits": wanted.filtered,
        "noise.txt": wanted.noise and config.scale.mode == "spectral",
        "noise.fits": wanted.noise and config.scale.mode in ("local", "auto"),
        "flags.log": wanted.flags,
    }
    return {ending: out / f"{name}_{ending}" for ending, asked in endings.items() if asked}


def write_products(
    work: Workspace,
    out: Path,
    name: str,
    *,
    prepared: Prepared,
    sources: Sources,
    raw_mask: Mask,
    catalogue: Table,
    config: Config,
) -> list[Path]:
    """Write what `config.output` asks for, the catalogue first, and list it. Each product appears whole."""
    paths, axes = product_paths(out.absolute(), name, config), prepared.measured.axes
    imager, noise = Imager(prepared.measured, sources.mask, config), prepared.noise

    for suffix in dict.fromkeys(config.output.formats):
        write_catalogue(paths[f"cat.{suffix}"], catalogue, axes, config)
    if path := paths.get("mask.zarr"):
        write_zarr_mask(work, path, sources.mask, axes)
    if path := paths.get("mask.fits"):
        images.write_cube(work, path, partial(images.labels, sources.mask), axes, dtype="i4")
    if path := paths.get("mask-2d.fits"):
        images.write_sky_mask(work, path, imager)
    if path := paths.get("mask-raw.fits"):
        images.write_cube(work, path, partial(images.detected, raw_mask), axes, dtype="u1")
    if "mom0.fits" in paths:
        images.write_maps(work, {kind: paths[f"{kind}.fits"] for kind in images.FIELD_MAPS}, imager, catalogue)
    if path := paths.get("cubelets"):
        write_cubelets(work, path, name, imager, catalogue)

    unit = unit_text(prepared.noise_unit)
    if path := paths.get("filtered.fits"):
        images.write_cube(work, path, prepared.searched.read, axes, unit="" if noise else unit)
    if config.output.noise and not noise:
        log.warning("output.noise writes nothing: the noise was not scaled")
    if noise and (path := paths.get("noise.txt")):
        write_lines(path, logs.noise_lines(noise, imager.cube.shape[0], imager.origin))
    if noise and (path := paths.get("noise.fits")):
        images.write_cube(work, path, partial(images.field_values, noise), axes, unit=unit)
    if path := paths.get("flags.log"):
        write_lines(path, logs.flag_lines(prepared, imager.origin))
    return list(paths.values())
