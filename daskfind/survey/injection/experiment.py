"""`inject`: search the cube as it is, then again with each round of model galaxies."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from astropy.table import Column, Table, vstack

from daskfind.config import Config
from daskfind.config.schema import Changes
from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, refuse_existing
from daskfind.core.summary import html_summary
from daskfind.core.uncertainty import with_error
from daskfind.io.cube import open_cube
from daskfind.io.tables import write_table
from daskfind.measure import Calibration
from daskfind.run import Run
from daskfind.search import find
from daskfind.simulation import draw_galaxies
from daskfind.simulation.population import ROTATION, SIZE, SNR, Range
from daskfind.survey.injection.completeness import completeness
from daskfind.survey.injection.function import FEWEST, PIVOT_KMS, CompletenessFunction, fit_completeness
from daskfind.survey.injection.galaxies import placed, recovered, with_galaxies
lazy from daskfind.plots import completeness as figures
lazy from daskfind.plots.figure import Figure

VOXELS_PER_GALAXY = 250_000
"""No denser than this in one round, so that the galaxies change neither the noise nor each other's chances.
Galaxies above the default size get more room in proportion."""
MOST_ROUNDS = 30
ENDINGS = "injected.ecsv", "completeness.ecsv", "completeness.png", "completeness_grid.ecsv", "completeness_cat.ecsv"
RESOLVED: Range = (1.5, 10.0)
"""The diameters of lifelike galaxies and copies of a template, in beams: large enough to show their structure."""


@dataclass(frozen=True)
class Injection:
    """What a search found of the model galaxies.

    Attributes
    ----------
    galaxies : astropy.table.Table
        The truth and the measurement of each.
    completeness : astropy.table.Table
        Completeness and flux bias in bins of S/N, of line width and of size.
    rounds : int
        The number of searches with model galaxies.
    false : int
        The rows, over all rounds, that are neither a model galaxy nor in the cube's own catalogue.
    files : list of Path
        What was written.
    grid : astropy.table.Table
        Completeness in cells of flux and line width.
    function : CompletenessFunction or None
        The fitted completeness at any flux and line width. None if too few galaxies were found, or too few missed.
    catalogue : astropy.table.Table
        The cube's own catalogue, with each row's `completeness` and `err_completeness`.
    """

    galaxies: Table
    completeness: Table
    rounds: int
    false: int
    files: list[Path]
    grid: Table
    function: CompletenessFunction | None
    catalogue: Table

    def plot(self) -> Figure:
        """Completeness and flux bias against S/N, line width and size, and completeness against flux and line width."""
        return figures.completeness(self.galaxies, self.completeness, self.grid)

    def summary(self) -> str:
        bins = self.completeness[self.completeness["against"] == "snr"]
        lines = [self._headline(), "  S/N           found   flux ratio"]
        lines += [
            f"  {row['low']:4.1f} to {row['high']:4.1f}  {row['completeness']:4.0%}    {row['flux_ratio']:.2f}"
            for row in bins
        ]
        lines = [line.removesuffix("nan").rstrip() for line in lines]
        return "\n".join([*lines, f"  {self._limit()}", *(f"  {path}" for path in self.files)])

    def _headline(self) -> str:
        found = f"{self.galaxies['found'].sum()} of {len(self.galaxies)} model galaxies found"
        return f"{found} in {self.rounds} round(s), with {self.false} new false source(s)"

    def _limit(self) -> str:
        if not (fit := self.function):
            return f"no function was fitted: that takes {FEWEST} galaxies found and {FEWEST} missed"
        flux = f"{with_error(fit.flux_50, float(fit.parameters()['err_flux_50']))} {fit.unit}"
        return f"half complete at {flux} × (w50 / {PIVOT_KMS:g} km/s)^{fit.slope:.2f}"

    def _repr_html_(self) -> str:
        return html_summary(
            [("Injection", self._headline()), ("Limit", self._limit()), *(("File", path) for path in self.files)]
        )


def inject(
    cube: Any,
    out: str | PathLike[str] | None = None,
    *,
    sources: int = 400,
    seed: int = 0,
    snr: Range = SNR,
    size: Range | None = None,
    rotation: Range = ROTATION,
    galaxies: str = "smooth",
    template: Any = None,
    header: Any = None,
    preset: str | None = None,
    config: Config | str | PathLike[str] | None = None,
    settings: Changes | None = None,
    overwrite: bool = False,
    **resources: Any,
) -> Injection:
    """Measure what a search finds of model galaxies that are added to a cube as it is read.

    The cube is neither copied nor changed. A small one is searched several times, with a few galaxies each.

    Parameters
    ----------
    cube : path, array, SpectralCube or Cube
        Whatever `open_cube` takes.
    out : path, optional
        The folder for the tables and the figure.
    sources : int
        About how many galaxies to inject.
    seed : int
        The seed of all random numbers.
    snr : (float, float)
        The range of their S/N in a filter of their own shape, in the noise around each.
    size : (float, float), optional
        The range of their diameter in beams: by default 0.7 to 4 for smooth discs, and otherwise 1.5 to 10.
    rotation : (float, float)
        The range of their rotation speed, in km/s.
    galaxies : {"smooth", "lifelike"}
        Smooth discs, or discs with holes, arms, clumps, a heavier side and a warp.
    template : path or Cube, optional
        A small cube. Its brightest galaxy is injected in place of discs, scaled to those ranges and turned at random.
    header, preset, config, settings, overwrite, **resources
        As for `find`.

    Returns
    -------
    Injection
        The galaxies, their completeness in bins, on a grid and as a function, and the catalogue with its completeness.
    """
    chosen = Config.choose(preset, config, settings)
    source = open_cube(cube, header, beam=chosen.input.beam or None)
    if source.axes.beam is None or source.axes.channel_kms is None:
        raise DaskfindError("model galaxies need the cube's spectral axis and its beam, which input.beam can give")
    kind = galaxies if template is None else open_cube(template)
    size = size or (SIZE if kind == "smooth" else RESOLVED)
    ranges: dict[str, Any] = {"snr": snr, "size": size, "rotation": rotation, "galaxies": kind}
    draw_galaxies((2, 2, 2), 0, beam=1, channel_kms=1, **ranges)  # refuses bad ranges before the first search
    if sources < 1 or seed < 0:
        raise DaskfindError(f"sources must be at least 1 and the seed at least 0, not {sources} and {seed}")
    folder = None if out is None else Path(out).expanduser().absolute()
    files = [folder / f"{chosen.output.name or source.name}_{ending}" for ending in ENDINGS] if folder else []
    for path in files:
        refuse_existing(path, overwrite=overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)

    quiet = {"output.formats": (), "output.mask_zarr": False, "output.report": False, "output.plots": False}
    chosen = chosen.model_copy(update={"output": Config().updated(quiet).output})
    with TemporaryDirectory(prefix=".partial-inject-", dir=folder) as scratch:
        baseline = find(source, Path(scratch, "baseline"), config=chosen, **resources)
        tables, false = _rounds(baseline, Path(scratch, "round"), sources, seed, ranges, resources)
        injected = vstack(tables)
        function, grid = fit_completeness(injected)
        catalogue = _with_completeness(baseline, function)
    result = Injection(injected, completeness(injected), len(tables), false, files, grid, function, catalogue)
    if files:
        for table, path in zip((injected, result.completeness, grid, catalogue), files[:2] + files[3:], strict=True):
            write_table(table, path)
        with atomic(files[2]) as path:
            result.plot().savefig(path, format="png")
    return result


def _with_completeness(run: Run, function: CompletenessFunction | None) -> Table:
    """The catalogue, with the function's value at each row's flux and width."""
    table, cube = run.catalogue.copy(), run.cube
    if "w50_kms" in table.colnames:
        width = np.asarray(table["w50_kms"])
    else:
        channel = np.median(Calibration(cube.axes, cube.shape[0], run.config.measure).width)
        width = np.asarray(table["w50"]) / channel * cube.axes.channel_kms
    flux = np.asarray(table["f_sum"])
    value, error = (function(flux, width), function.error(flux, width)) if function else (flux * np.nan,) * 2
    table["completeness"] = Column(value, description="Share of such galaxies that the search finds in this cube")
    table["err_completeness"] = Column(error, description="Its error, from the number of model galaxies")
    return table


def _rounds(
    baseline: Run, folder: Path, sources: int, seed: int, ranges: dict[str, Any], resources: dict[str, Any]
) -> tuple[list[Table], int]:
    shape, axes = baseline.cube.shape, baseline.cube.axes
    assert axes.beam and axes.channel_kms
    config = baseline.config.updated({"physical.enable": False})
    room = max(int(math.prod(shape) / VOXELS_PER_GALAXY / max(ranges["size"][1] / SIZE[1], 1)), 2)
    rounds, tables, false = min(-(-sources // room), MOST_ROUNDS), [], 0
    for n in range(rounds):
        count, own_seed = min(-(-sources // rounds), room), seed * MOST_ROUNDS + n
        drawn = draw_galaxies(
            shape, count, beam=axes.beam.pixels, channel_kms=axes.channel_kms, seed=own_seed, **ranges
        )
        if len(galaxies := placed(drawn, baseline)):
            run = find(with_galaxies(galaxies, baseline), folder, config=config, overwrite=True, **resources)
            table, unexplained = recovered(galaxies, run, baseline)
            table["round"] = n
            tables.append(table)
            false += unexplained
    if not tables:
        raise DaskfindError("the cube has no room for model galaxies beside its blanks and its own sources")
    return tables, false
