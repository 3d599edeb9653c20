"""`photometry`: the flux, its error and the spectrum at each of a list of positions, detected or not."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column, Table

from daskfind.config import Config
from daskfind.config.schema import Changes
from daskfind.io.tables import write_table
from daskfind.survey.spectra import TARGET_FLAGS, Extraction, TargetFlag, Targets, extracted
from daskfind.survey.spectra.files import open_cubes, outputs, save_figure
from daskfind.survey.spectra.overlaps import sharing
from daskfind.survey.spectra.targets import DEFAULT_WIDTH_KMS, Size
lazy from daskfind.plots.photometry import spectra as plot_spectra

LIMIT_SIGMAS = 3
SPECTRUM_WIDTHS = 2.0
"""A spectrum reaches this many windows to either side."""


def photometry(
    cubes: Any,
    targets: Any,
    out: str | PathLike[str] | None = None,
    *,
    width: Size = DEFAULT_WIDTH_KMS,
    aperture: Size | None = None,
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
    """Measure the flux, its error, a 3σ limit and the spectrum at known positions and redshifts.

    The work runs on the active `distributed.Client` if there is one, and on local threads otherwise.

    Parameters
    ----------
    cubes : path, array, SpectralCube or Cube, or a list of them
        Whatever `open_cube` takes. A target that lies in several gets its best measurement.
    targets : path, astropy.table.Table or DataFrame
        Positions, and redshifts, velocities or frequencies, under the names that `match` knows.
    out : path, optional
        A table to write, such as "fluxes.ecsv". The spectra go beside it, into "fluxes_spectra.fits".
    width : float, str or Quantity
        The full width of the window in the rest frame, in km/s unless it has a unit, or the name of a column.
    aperture : float, str or Quantity, optional
        The aperture's radius, in arcsec unless it has a unit such as "20kpc", or the name of a column. By default,
        that which measures a point source best.
    target_columns : pair of str, optional
        The columns of the position, if their names are unusual.
    velocity_column : str, optional
        The column of the redshift, velocity or frequency, likewise.
    plot : path, optional
        A figure of the spectra to write, as .png, .pdf or .svg.
    header, preset, config, settings, memory, threads
        As for `find`. The settings decide how the cubes are prepared.
    overwrite : bool
        Replace existing files.

    Returns
    -------
    astropy.table.Table
        The targets in their order, with `f_sum`, `err_f_sum`, `limit`, `flag`, `spectrum` and more. Fluxes have the
        unit of the catalogue's `f_sum`. `meta["velocity"]` holds the spectra's channels, in km/s from each target.
    """
    chosen = Config.choose(preset, config, settings)
    opened = open_cubes(cubes, header, chosen)
    files = outputs(
        out, plot, beside=["_spectra.fits"], inputs=[*opened, targets, *chosen.files()], overwrite=overwrite
    )
    listed = Targets.read(targets, width=width, aperture=aperture, columns=target_columns, velocity=velocity_column)
    resources: dict[str, Any] = {"near": files[0].parent if files else None, "memory": memory, "threads": threads}
    with extracted(opened, listed, chosen, widths=SPECTRUM_WIDTHS, alone=False, **resources) as found:
        table = _table(listed, found, [cube.name for cube in opened], chosen)
    if files:
        _write(table, *files)
    if plot is not None:
        save_figure(plot_spectra(table), plot)
    return table


def summary(table: Table) -> str:
    """A few lines on a table from `photometry`."""
    measured, above = np.isfinite(table["f_sum"]).sum(), np.sum(table["f_sum"] > table["limit"])
    lines = [f"{measured} of {len(table)} targets measured, {above} of them above {LIMIT_SIGMAS}σ"]
    counts = {bit: np.count_nonzero(table["flag"] & int(bit)) for bit in TARGET_FLAGS}
    return "\n".join(lines + [f"  {n} with flag {bit:d}: {TARGET_FLAGS[bit]}" for bit, n in counts.items() if n])


def _table(targets: Targets, found: Extraction, names: list[str], config: Config) -> Table:
    rows, flux = found.rows, found.flux_unit
    spectra = np.full((len(rows), len(found.velocity)), np.nan, np.float32)
    for numbers, values in found.spectra():
        spectra[numbers] = values
    flags = rows["flag"] | sharing(targets, rows, np.ones(len(rows), bool)) * int(TargetFlag.SHARED)
    with np.errstate(divide="ignore", invalid="ignore"):
        snr = rows["f_sum"] / rows["err_f_sum"]
    meanings = "; ".join(f"{bit:d} {text}" for bit, text in TARGET_FLAGS.items())
    columns = [
        *_fluxes(found, "f_sum", "limit", 1, flux, "Flux in the aperture and the window"),
        Column(snr, "snr", description="f_sum over err_f_sum"),
        Column(flags, "flag", description=f"Sum of: {meanings}"),
    ]
    in_jansky, masses = found.conversions(config.physical)
    if in_jansky is not None:
        columns += _fluxes(found, "f_sum_kms", "limit_kms", in_jansky, "Jy km/s", "The same in the rest frame")
    if masses is not None:
        columns += _fluxes(found, "m_hi", "limit_m_hi", masses, "solMass", "Mass of H I")
    columns += [
        Column(rows["rms"], "rms", unit=found.density_unit, description="Noise of one of the cube's channels"),
        Column(rows["width"], "window", unit="km/s", description="Width of the channels that were summed"),
        Column(rows["radius"], "aperture", unit="arcsec", description="Radius; 0 for a point source's aperture"),
        Column(np.array([*names, ""])[rows["cube"]], "cube", description="The cube that was measured"),
        *(Column(rows[axis], f"{axis}_pix", unit="pix", description=f"Position in {axis}") for axis in "xyz"),
        Column(spectra, "spectrum", unit=found.density_unit, description="Flux density", copy=False),
    ]
    table = Table(targets.table, copy=False)
    table.meta = {key: value for key, value in table.meta.items() if key in ("RADESYS", "EQUINOX")}
    ours = {column.name.lower() for column in columns}
    for name in [name for name in table.colnames if name.lower() in ours]:
        renamed = f"target_{name}"
        while renamed in table.colnames:
            renamed = f"target_{renamed}"
        table.rename_column(name, renamed)
    table.add_columns(columns, copy=False)
    table.meta["velocity"] = found.velocity * u.km / u.s
    return table


def _fluxes(found: Extraction, name: str, limit: str, factor: Any, unit: Any, description: str) -> list[Column]:
    error = found.rows["err_f_sum"] * factor
    return [
        Column(found.rows["f_sum"] * factor, name, unit=unit, description=description),
        Column(error, f"err_{name}", unit=unit, description="Its error, from the noise around the target"),
        Column(LIMIT_SIGMAS * error, limit, unit=unit, description=f"{LIMIT_SIGMAS} times that error"),
    ]


def _write(table: Table, path: Path, spectra_path: Path) -> None:
    """The spectra go into a binary file of their own, since text would take minutes to print and to read."""
    rest = Table(table, copy=False)
    spectra, velocity = rest.columns.pop("spectrum"), table.meta["velocity"].value
    rest.meta = {key: value for key, value in table.meta.items() if key != "velocity"}
    write_table(rest, path)
    axis = {
        "1CTYP1": "VELO",
        "1CUNI1": "km/s",
        "1CRPX1": 1.0,
        "1CRVL1": velocity[0],
        "1CDLT1": velocity[1] - velocity[0],
    }
    write_table(Table([spectra], meta=axis, copy=False), spectra_path)
