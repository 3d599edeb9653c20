"""Which files a run writes, and in what order."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from daskfind import plots
from daskfind.absorption import AbsorptionLines
from daskfind.config import Config
from daskfind.execution.folder import RunFolder
from daskfind.measure import Imager
from daskfind.merge import Merged
from daskfind.prepare import Prepared
from daskfind.products import images, logs
from daskfind.products.candidates import write_candidates
from daskfind.products.catalogue import write_catalogue
from daskfind.products.cubelets import write_cubelets
from daskfind.products.text import unit_text, write_lines
from daskfind.products.zarr_mask import write_zarr_mask
from daskfind.run import Run
lazy from daskfind.report import write_report

log = logging.getLogger(__name__)


class Product(NamedTuple):
    """Files that are made together: whether the settings ask for them, the ends of their names, and their writer."""

    wanted: bool
    endings: tuple[str, ...]
    write: Callable[..., None]
    """Takes the run, and a path for each ending."""
    in_parts: bool = False
    """Whether it is a folder in which each task of `work.map` writes files of its own, so that tiles can share it."""


def products(config: Config) -> list[Product]:
    """What these settings ask for, in the order of writing: the catalogue first."""
    output, scaling = config.output, config.scale.mode
    by_density = config.reliability.enable and config.reliability.method == "density"
    known = [
        *(Product(True, (f"cat.{suffix}",), _catalogue) for suffix in dict.fromkeys(output.formats)),
        Product(config.absorption.enable and not config.input.invert, ("absorption.xml",), _absorption),
        Product(output.mask_zarr, ("mask.zarr",), _zarr_mask, in_parts=True),
        Product(output.mask_fits, ("mask.fits",), _fits_mask),
        Product(output.mask_grown, ("mask-grown.fits",), _grown_mask),
        Product(output.mask_2d, ("mask-2d.fits",), _sky_mask),
        Product(output.mask_raw, ("mask-raw.fits",), _raw_mask),
        Product(output.moments, tuple(f"{kind}.fits" for kind in images.FIELD_MAPS), _moments),
        Product(output.cubelets, ("cubelets",), _cubelets, in_parts=True),
        Product(output.filtered, ("filtered.fits",), _filtered),
        Product(output.noise and scaling == "spectral", ("noise.txt",), _noise_spectrum),
        Product(output.noise and scaling in ("local", "auto"), ("noise.fits",), _noise_cube),
        Product(output.flags, ("flags.log",), _flags),
        Product(True, ("candidates.parquet",), _candidates),
        Product(output.plots and by_density, ("reliability.png",), _reliability_plot),
        Product(output.report, ("report.html",), _report),
    ]
    return [product for product in known if product.wanted]


def product_paths(folder: RunFolder, config: Config) -> list[Path]:
    """The files and folders that a search writes.

    Parameters
    ----------
    folder : RunFolder
        Where they go, and the name that they start with.
    config : Config
        The settings of the search.
    """
    return [folder.product(ending) for product in products(config) for ending in product.endings]


def write_products(run: Run, *, replace: bool) -> None:
    """Write the products that are missing. Each appears whole or not at all.

    Parameters
    ----------
    run : Run
        A run that `find` has just computed.
    replace : bool
        Whether a product may take the place of a file that exists.
    """
    if run.config.output.noise and run.config.scale.mode == "none":
        log.warning("output.noise writes nothing: the noise was not scaled")
    for product in products(run.config):
        names = [run.folder.product(ending).name for ending in product.endings]
        if not all(map(run.folder.has, names)):
            with run.folder.publishing(replace=replace) as hidden:
                product.write(run, *(hidden / name for name in names))


def _catalogue(run: Run, path: Path) -> None:
    write_catalogue(path, run.catalogue, run.cube.axes, run.config)


def _absorption(run: Run, path: Path) -> None:
    table = run.plan[AbsorptionLines].table
    assert table is not None
    write_catalogue(path, table, run.cube.axes, run.config)


def _zarr_mask(run: Run, path: Path) -> None:
    write_zarr_mask(run.plan.work, path, run.sources.mask, run.cube.axes)


def _fits_mask(run: Run, path: Path) -> None:
    images.write_cube(run.plan.work, path, partial(images.labels, run.sources.mask), run.cube.axes, dtype="i4")


def _grown_mask(run: Run, path: Path) -> None:
    output, axes = run.config.output, run.cube.axes
    labels = partial(images.grown_labels, run.sources.mask, output.grow_channels, output.grow_beams * axes.beam_pixels)
    images.write_cube(run.plan.work, path, labels, axes, dtype="i4")


def _sky_mask(run: Run, path: Path) -> None:
    images.write_sky_mask(run.plan.work, path, Imager.of(run))


def _raw_mask(run: Run, path: Path) -> None:
    images.write_cube(run.plan.work, path, partial(images.detected, run.plan[Merged].mask), run.cube.axes, dtype="u1")


def _moments(run: Run, *paths: Path) -> None:
    images.write_maps(run.plan.work, dict(zip(images.FIELD_MAPS, paths, strict=True)), Imager.of(run), run.catalogue)


def _cubelets(run: Run, path: Path) -> None:
    write_cubelets(run.plan.work, path, run.name, Imager.of(run), run.catalogue)


def _filtered(run: Run, path: Path) -> None:
    prepared = run.plan[Prepared]
    unit = "" if prepared.noise else unit_text(prepared.noise_unit)
    images.write_cube(run.plan.work, path, prepared.searched.read, run.cube.axes, unit=unit)


def _noise_spectrum(run: Run, path: Path) -> None:
    noise = run.plan[Prepared].noise
    assert noise
    write_lines(path, logs.noise_lines(noise, run.cube.shape[0], Imager.of(run).origin))


def _noise_cube(run: Run, path: Path) -> None:
    prepared = run.plan[Prepared]
    assert prepared.noise
    values = partial(images.field_values, prepared.noise)
    images.write_cube(run.plan.work, path, values, run.cube.axes, unit=unit_text(prepared.noise_unit))


def _flags(run: Run, path: Path) -> None:
    write_lines(path, logs.flag_lines(run.plan[Prepared], Imager.of(run).origin))


def _candidates(run: Run, path: Path) -> None:
    write_candidates(path, run.listing)


def _reliability_plot(run: Run, path: Path) -> None:
    plots.reliability(run).savefig(path, format="png", pil_kwargs={"compress_level": 1})


def _report(run: Run, path: Path) -> None:
    write_report(path, run)
