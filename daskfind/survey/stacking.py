"""`stack`: the mean rest-frame spectrum of many targets, beside that of as many empty places."""

from collections.abc import Sequence
from itertools import product
from os import PathLike
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column, Table

from daskfind.config import Config
from daskfind.config.schema import Changes
from daskfind.core.errors import DaskfindError
from daskfind.core.uncertainty import with_error
from daskfind.io.tables import write_table
from daskfind.survey.spectra import TARGET_FLAGS, Extraction, TargetFlag, Targets, extracted
from daskfind.survey.spectra.averaging import Sample
from daskfind.survey.spectra.files import open_cubes, outputs, save_figure
from daskfind.survey.spectra.flags import SIGNIFICANT
from daskfind.survey.spectra.overlaps import sharing
from daskfind.survey.spectra.placing import empty_places
from daskfind.survey.spectra.targets import DEFAULT_WIDTH_KMS, Size
lazy from daskfind.plots.stacking import stacked as plot_stack

SPECTRUM_WIDTHS = 5.0
"""The spectrum reaches this many windows to either side."""
LEFT_OUT = (TargetFlag.OUTSIDE, TargetFlag.CONFUSED, TargetFlag.SPECTRAL_EDGE)
"""None of these depends on a target's own flux, so leaving them out does not bias the mean."""
_REASONS = frozendict({str(flag.name).lower(): flag for flag in (*LEFT_OUT, TargetFlag.BLANK)})


def stack(
    cubes: Any,
    targets: Any,
    out: str | PathLike[str] | None = None,
    *,
    width: Size = DEFAULT_WIDTH_KMS,
    aperture: Size | None = None,
    seed: int = 0,
    target_columns: Sequence[str] | None = None,
    velocity_column: str | None = None,
    plot: str | PathLike[str] | None = None,
    header: Any = None,
    preset: str | None = None,
    config: Config | str | PathLike[str] | None = None,
    settings: Changes | None = None,
    memory: str | int | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> Table:
    """Average the spectra of known positions in their rest frames, each weighted by the inverse of its variance.

    Targets that are confused with a bright neighbour are left out. The work runs on the active `distributed.Client`
    if there is one, and on local threads otherwise.

    Parameters
    ----------
    cubes, targets, width, aperture, target_columns, velocity_column
        As for `photometry`. The mean flux is that within `width` and `aperture`.
    out : path, optional
        A table to write, such as "stack.ecsv".
    seed : int
        For the bootstrap and the empty places.
    plot : path, optional
        A figure of the stack to write, as .png, .pdf or .svg.
    header, preset, config, settings, memory, threads
        As for `find`. The settings decide how the cubes are prepared.
    overwrite : bool
        Replace existing files.

    Returns
    -------
    astropy.table.Table
        A row for each `velocity` in km/s, with the mean `flux` density and, for H I, the mean `mass` per km/s. Each
        has an error and a control. `meta` holds the mean flux per target as `f_sum` and `err_f_sum`, in the unit of
        the catalogue's `f_sum`, and likewise `f_sum_kms` and `m_hi`, their controls, and the numbers of targets.
    """
    if seed < 0:
        raise DaskfindError(f"the seed must be at least 0, not {seed}")
    chosen = Config.choose(preset, config, settings)
    opened = open_cubes(cubes, header, chosen)
    files = outputs(out, plot, beside=[], inputs=[*opened, targets, *chosen.files()], overwrite=overwrite)
    listed = Targets.read(targets, width=width, aperture=aperture, columns=target_columns, velocity=velocity_column)
    rng = np.random.default_rng(seed)
    both = listed.followed_by(*empty_places(listed, opened, chosen.physical, rng))
    resources: dict[str, Any] = {"near": files[0].parent if files else None, "memory": memory, "threads": threads}
    with extracted(opened, both, chosen, widths=SPECTRUM_WIDTHS, alone=True, **resources) as found:
        table = _stacked(both, found, chosen, rng)
    table.meta["width"] = listed.usual_width
    if files:
        write_table(table, files[0])
    if plot is not None:
        save_figure(plot_stack(table), plot)
    return table


def summary(table: Table) -> str:
    """A few lines on a table from `stack`."""
    meta = table.meta
    lines = [f"{meta['stacked']} of {meta['targets']} targets stacked, {meta['detected']} of them detected singly"]
    lines += [f"  {meta[reason]} left out: {TARGET_FLAGS[flag]}" for reason, flag in _REASONS.items() if meta[reason]]
    means = {"f_sum": ("mean flux", meta["unit"]), "f_sum_kms": ("", "Jy km/s"), "m_hi": ("mean H I mass", "solMass")}
    means["control_f_sum"] = "control", f"{meta['unit']} at {meta['controls']} empty places"
    for name, (label, unit) in means.items():
        if name in meta:
            lines.append(f"  {label:14}{with_error(meta[name], meta[f'err_{name}'])} {unit}")
    return "\n".join(lines)


def _stacked(both: Targets, found: Extraction, config: Config, rng: np.random.Generator) -> Table:
    """`both` are the targets and then their empty places."""
    rows, real = found.rows, np.arange(len(both)) < len(both) // 2
    used, counts = _chosen(both, found, real)
    samples = {"": Sample.of(both, rows, used & real, rng), "control_": Sample.of(both, rows, used & ~real, rng)}
    in_jansky, masses = found.conversions(config.physical)
    if masses is not None and np.isnan(masses[used & real]).all():
        masses = None

    meta: dict[str, Any] = {"unit": str(found.flux_unit)}
    factors = {"f_sum": np.ones(len(rows)), "f_sum_kms": in_jansky, "m_hi": masses}
    for (name, factor), (prefix, sample) in product(factors.items(), samples.items()):
        if factor is not None:
            meta[f"{prefix}{name}"], meta[f"err_{prefix}{name}"] = sample.mean_flux(rows, factor)
    kinds = {"flux": (np.ones(len(rows)), found.density_unit)}
    if masses is not None:
        kinds["mass"] = masses * rows["per_kms"], u.solMass * u.s / u.km
    columns = [Column(found.velocity, "velocity", unit="km/s", description="From the target, in its rest frame")]
    for name, (factor, unit) in kinds.items():
        for (prefix, sample), whose in zip(samples.items(), ("the targets", "the empty places"), strict=True):
            mean, error = sample.mean_spectrum(found, factor)
            columns.append(Column(mean, f"{prefix}{name}", unit=unit, description=f"Weighted mean of {whose}"))
            columns.append(Column(error, f"err_{prefix}{name}", unit=unit, description="Its error, from a bootstrap"))
    covering = sum(np.isfinite(spectra[(used & real)[numbers]]).sum(0) for numbers, spectra in found.spectra())
    columns.append(Column(covering, "count", description="Targets with data in this channel"))
    meta |= {"targets": int(real.sum()), "stacked": int((used & real).sum()), "controls": int((used & ~real).sum())}
    return Table(columns, meta=meta | counts)


def _chosen(both: Targets, found: Extraction, real: np.ndarray) -> tuple[np.ndarray, dict[str, int]]:
    """Which targets and empty places are stacked, and how many targets are left out for each reason."""
    rows, used, left_out = found.rows, np.ones(len(both), bool), {}
    for reason, flag in _REASONS.items():
        applies = rows["flag"] & flag > 0 if flag in LEFT_OUT else ~(rows["err_f_sum"] > 0)
        left_out[reason] = int(np.count_nonzero(used & applies & real))
        used &= ~applies
    if not (used & real).any():
        why = "; ".join(f"for {n}, {TARGET_FLAGS[_REASONS[reason]]}" for reason, n in left_out.items() if n)
        raise DaskfindError(f"no target can be stacked: {why}")
    detected = abs(rows["f_sum"]) > SIGNIFICANT * rows["err_f_sum"]
    left_out["detected"] = int(np.count_nonzero(used & detected & real))
    return used & (real | ~(detected | sharing(both, rows, real))), left_out
