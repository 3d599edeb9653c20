"""Measuring targets in any number of cubes, and keeping the best measurement of each."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import astropy.units as u
import numpy as np

from daskfind.config import Config
from daskfind.config.physical import Physical
from daskfind.core.constants import LIGHT_KMS
from daskfind.core.errors import DaskfindError
from daskfind.core.identity import fingerprint
from daskfind.core.stored import Stored
from daskfind.core.window import Window
from daskfind.detect import Split
from daskfind.execution.budget import Budget
from daskfind.execution.scheduler import active_client
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.measure import Calibration
from daskfind.measure.distances import distances, jansky, mass_per_flux
from daskfind.measure.line import Line
from daskfind.pipeline import Plan
from daskfind.prepare import Prepared
from daskfind.prepare.steps import then
from daskfind.survey.spectra.batch import Recipe, measure_batch
from daskfind.survey.spectra.flags import TargetFlag
from daskfind.survey.spectra.placing import in_batches, naming, place
from daskfind.survey.spectra.targets import Targets

SPAN_KMS = 1200.0
"""The noise and the baseline come from about this far on each side of the window."""
SIDE_BINS = (6, 24)
"""But from no fewer bins than these, whose level adds 5% to the error, and from no more."""
MOST_CHANNELS = 2001
_BATCH_BYTES = 120_000_000
_CUT = TargetFlag.SKY_EDGE | TargetFlag.SPECTRAL_EDGE | TargetFlag.BLANK

# `per_kms` is `f_sum` over the same flux in km/s of the rest frame. `radius` and `beam` are in arcsec.
RESULT = np.dtype(
    [(name, float) for name in ("x", "y", "z", "f_sum", "err_f_sum", "rms", "width", "per_kms", "redshift", "freq")]
    + [("radius", float), ("beam", float), ("flag", int), ("cube", int)]
)


@dataclass(frozen=True)
class Extraction:
    """The best measurement of each target.

    Attributes
    ----------
    rows : ndarray of `RESULT`
        One for each target. `cube` is -1 for those outside all cubes.
    velocity : ndarray
        The channels of the spectra, in km/s from the target in its rest frame.
    flux_unit, density_unit : Unit
        The units of `f_sum` and of the spectra.
    is_hi : bool
        Whether all cubes are of the 21 cm line.
    """

    rows: np.ndarray
    velocity: np.ndarray
    flux_unit: u.UnitBase
    density_unit: u.UnitBase
    is_hi: bool
    stored: dict[int, Stored]

    def spectra(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batch by batch, the numbers of some targets and their spectra."""
        for cube, stored in self.stored.items():
            for batch in stored:
                numbers = batch["targets"]["row"]
                best = self.rows["cube"][numbers] == cube
                yield numbers[best], batch["spectra"][best]

    def conversions(self, settings: Physical) -> tuple[np.ndarray | None, np.ndarray | None]:
        """What turns each `f_sum` into Jy km/s in the rest frame, and into solar masses of H I; or None."""
        rows = self.rows
        if not np.isfinite(jansky(self.density_unit, np.ones(1))).all():
            return None, None
        in_jansky = jansky(self.density_unit, rows["freq"]) / rows["per_kms"]
        per_flux = mass_per_flux(rows["redshift"], distances(rows["redshift"], settings))
        return in_jansky, in_jansky * per_flux if self.is_hi else None


@contextmanager
def extracted(
    cubes: Sequence[Cube],
    targets: Targets,
    config: Config,
    *,
    widths: float,
    alone: bool,
    near: Path | None,
    memory: str | int | None,
    threads: int | None,
) -> Iterator[Extraction]:
    """Measure the targets. Their spectra, which reach `widths` windows either way, last until the block ends.

    With `alone`, other lines are blanked in them. Scratch files go into the folder `near`, if there is one.
    """
    budget = Budget.settle(memory, threads, max(math.prod(cube.shape) for cube in cubes))
    if near is None and active_client() is not None:
        near = Path.cwd()  # workers on other machines cannot see this one's temporary folder
    flux_unit, density_unit = _common_units(cubes, config)
    step = max(cube.axes.channel_kms or 1 for cube in cubes)
    half = math.ceil(max(widths * targets.usual_width, np.nanmax(targets.width)) / step)
    half, bins = min(half, MOST_CHANNELS // 2), 2 * int(np.clip(SPAN_KMS // targets.usual_width, *SIDE_BINS)) + 1
    recipe = Recipe(bins, config.continuum.mode != "none", 2 * half + 1, step, alone, config.measure)
    if config.continuum.mode == "auto":  # that fit would take in a line too faint to be clipped
        config = config.updated({"continuum.mode": "none"})

    rows = np.zeros(len(targets), RESULT)
    for name in (name for name in RESULT.names or () if RESULT[name].kind == "f"):
        rows[name] = np.nan
    rows["flag"], rows["cube"], stored = TargetFlag.OUTSIDE, -1, {}
    with TemporaryDirectory(prefix=".partial-targets-", dir=near) as scratch:
        for n, cube in enumerate(cubes):
            work = Workspace(Path(scratch, str(n)), threads=budget.threads)
            with naming(cube):
                found = _measure_cube(Plan(cube, config, work, Split(budget, "fused", None)), targets, recipe)
            if found:
                stored[n], prepared = found
                _keep_best(rows, stored[n].gather("targets"), n, prepared, config, flux_unit / density_unit)
        is_hi = all(Line.of(cube.axes, config.physical).is_hi for cube in cubes)
        yield Extraction(rows, np.arange(-half, half + 1) * step, flux_unit, density_unit, is_hi, stored)


@dataclass(frozen=True)
class _KeepBlank:
    """A step that blanks interpolated channels again. They have no noise of their own, so errors would be too small."""

    judged: Stored

    def __call__(self, data: np.ndarray, window: Window) -> None:
        data[self.judged[0]["weight"][window.slices[0]] == 0] = np.nan


def _measure_cube(plan: Plan, targets: Targets, recipe: Recipe) -> tuple[Stored, Cube] | None:
    """The results of the targets that lie in a cube, if any do, and the prepared cube."""
    settings = plan.config.physical
    if not len(place(targets, Line.of(plan.cube.axes, settings), plan.cube.shape, settings)):
        return None
    plan = plan.ready()
    cube, work, mended = plan[Prepared].measured, plan.work, plan[Prepared].mended
    if mended and mended.weighing:
        cube = then(cube, _KeepBlank(mended.weighing.judged))
    line = Line.of(cube.axes, settings)
    if not len(places := place(targets, line, cube.shape, settings)):  # `input.region` has cut them off
        return None
    places, edges = in_batches(places, max(_BATCH_BYTES // recipe.bytes_per_target(int(places["length"].max())), 1))
    rest = line.rest_frequency
    task = partial(measure_batch, cube, rest, recipe, work.keep("places", {"places": places}), edges)
    stored = work.declare("spectra", task, len(edges) - 1)

    # Only the preparation that the measured cube depends on is run. The search's noise model takes passes of its own.
    needed: list[object] = [stored]
    for job in reversed(work.jobs):
        if job.stored in needed:
            fingerprint(job.task, met=needed)
    work.compute(lambda job, indices: indices if job.stored in needed else [])
    return stored, cube


def _common_units(cubes: Sequence[Cube], config: Config) -> tuple[u.UnitBase, u.UnitBase]:
    """The units of the cubes' catalogues. Fluxes are summed over frequency where the cubes' spectral axes differ."""
    units = [Calibration(cube.axes, 1, config.measure).units for cube in cubes]
    density = units[0]["density"]
    for cube, own in zip(cubes, units, strict=True):
        if own["density"] != density:
            raise DaskfindError(f"{cubes[0].name} gives spectra in '{density}', but {cube.name} in '{own['density']}'")
    alike = len({cube.axes.spectral_name for cube in cubes}) == 1
    return units[0]["flux"] if alike else density * u.Hz, density


def _keep_best(rows: np.ndarray, new: np.ndarray, n: int, cube: Cube, config: Config, along: u.UnitBase) -> None:
    """Replace measurements by better ones from cube `n`: whole before cut, then the lower noise."""
    assert cube.axes.beam and cube.axes.pixel_size is not None
    found = np.zeros(len(new), RESULT)
    for name in set(RESULT.names or ()) & set(new.dtype.names or ()):
        found[name] = new[name]
    found["cube"], found["beam"] = n, cube.axes.beam.major
    found["radius"] *= cube.axes.pixel_size.to_value("arcsec")
    for axis, offset in zip("zyx", cube.origin, strict=True):
        found[axis] += offset * config.measure.offset
    if along == u.Hz:
        if np.isnan(found["freq"]).any():
            raise DaskfindError(f"{cube.name} needs physical.rest_frequency, to be compared with the other cubes")
        for name in ("f_sum", "err_f_sum", "per_kms"):
            found[name] *= found["freq"] / LIGHT_KMS / new["per_kms"]

    old = rows[new["row"]]
    rank, old_rank = (4 * (r["cube"] < 0) + 2 * np.isnan(r["f_sum"]) + (r["flag"] & _CUT > 0) for r in (found, old))
    fuller = np.where(
        (found["flag"] | old["flag"]) & TargetFlag.SPECTRAL_EDGE,
        found["width"] > old["width"],
        found["err_f_sum"] < old["err_f_sum"],
    )
    better = (rank < old_rank) | ((rank == old_rank) & fuller)
    rows[new["row"][better]] = found[better]
