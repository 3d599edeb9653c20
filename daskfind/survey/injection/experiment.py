"""`inject`: search the cube as it is, then again with each round of model galaxies."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from astropy.table import Table, vstack

from daskfind.config import Config
from daskfind.config.schema import Changes
from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, refuse_existing
from daskfind.core.summary import html_summary
from daskfind.io.cube import open_cube
from daskfind.io.tables import write_table
from daskfind.plots.figure import Figure
from daskfind.run import Run
from daskfind.search import find
from daskfind.simulation import draw_galaxies
from daskfind.simulation.population import ROTATION, SIZE, SNR, Range
from daskfind.survey.injection.completeness import completeness, plot
from daskfind.survey.injection.galaxies import placed, recovered, with_galaxies

VOXELS_PER_GALAXY = 250_000
"""No denser than this in one round, so that the galaxies change neither the noise nor each other's chances."""
MOST_ROUNDS = 30
ENDINGS = "injected.ecsv", "completeness.ecsv", "completeness.png"


@dataclass(frozen=True)
class Injection:
    """`galaxies` has the truth and the measurement of each model galaxy, and `completeness` their statistics.

    `false` counts the rows, over all `rounds`, that are neither a model galaxy nor in the cube's own catalogue.
    """

    galaxies: Table
    completeness: Table
    rounds: int
    false: int
    files: list[Path]

    def plot(self) -> Figure:
        """Completeness and flux bias against S/N, line width and size."""
        return plot(self.galaxies, self.completeness)

    def summary(self) -> str:
        bins = self.completeness[self.completeness["against"] == "snr"]
        lines = [self._headline(), "  S/N           found   flux ratio"]
        lines += [
            f"  {row['low']:4.1f} to {row['high']:4.1f}  {row['completeness']:4.0%}    {row['flux_ratio']:.2f}"
            for row in bins
        ]
        return "\n".join([*lines, *(f"  {path}" for path in self.files)])

    def _headline(self) -> str:
        found = f"{self.galaxies['found'].sum()} of {len(self.galaxies)} model galaxies found"
        return f"{found} in {self.rounds} round(s), with {self.false} new false source(s)"

    def _repr_html_(self) -> str:
        return html_summary([("Injection", self._headline()), *(("File", path) for path in self.files)])


def inject(
    cube: Any,
    out: str | PathLike[str] | None = None,
    *,
    sources: int = 400,
    seed: int = 0,
    snr: Range = SNR,
    size: Range = SIZE,
    rotation: Range = ROTATION,
    header: Any = None,
    preset: str | None = None,
    config: Config | str | PathLike[str] | None = None,
    settings: Changes | None = None,
    overwrite: bool = False,
    **resources: Any,
) -> Injection:
    """Measure what a search finds of about `sources` model galaxies. The cube is neither copied nor changed.

    `snr`, `size` (diameter in beams) and `rotation` (km/s) are the ranges that they are drawn from. A small cube is
    searched several times with a few each. Tables and a figure go into `out`. The other keywords are those of `find`.
    """
    chosen = Config.choose(preset, config, settings)
    source = open_cube(cube, header, beam=chosen.input.beam or None)
    if source.axes.beam is None or source.axes.channel_kms is None:
        raise DaskfindError("model galaxies need the cube's spectral axis and its beam, which input.beam can give")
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
        ranges = {"snr": snr, "size": size, "rotation": rotation}
        tables, false = _rounds(baseline, Path(scratch, "round"), sources, seed, ranges, resources)
    galaxies = vstack(tables)
    result = Injection(galaxies, completeness(galaxies), len(tables), false, files)
    if files:
        write_table(result.galaxies, files[0])
        write_table(result.completeness, files[1])
        with atomic(files[2]) as path:
            result.plot().savefig(path, format="png")
    return result


def _rounds(
    baseline: Run, folder: Path, sources: int, seed: int, ranges: dict[str, Any], resources: dict[str, Any]
) -> tuple[list[Table], int]:
    shape, axes = baseline.cube.shape, baseline.cube.axes
    assert axes.beam and axes.channel_kms
    room = max(math.prod(shape) // VOXELS_PER_GALAXY, 2)
    rounds, tables, false = min(-(-sources // room), MOST_ROUNDS), [], 0
    for n in range(rounds):
        count, own_seed = min(-(-sources // rounds), room), seed * MOST_ROUNDS + n
        drawn = draw_galaxies(
            shape, count, beam=axes.beam.pixels, channel_kms=axes.channel_kms, seed=own_seed, **ranges
        )
        if len(galaxies := placed(drawn, baseline)):
            run = find(with_galaxies(galaxies, baseline), folder, config=baseline.config, overwrite=True, **resources)
            table, unexplained = recovered(galaxies, run, baseline)
            table["round"] = n
            tables.append(table)
            false += unexplained
    if not tables:
        raise DaskfindError("the cube has no room for model galaxies beside its blanks and its own sources")
    return tables, false
