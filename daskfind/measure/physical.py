"""The catalogue's columns for a paper, by the relations of Meyer et al. 2017. What cannot be known is left out."""

import astropy.units as u
import numpy as np
from astropy.table import Column, Table

from daskfind.config.output import Measure
from daskfind.config.physical import Physical
from daskfind.core.arrays import Columns
from daskfind.core.constants import LIGHT_KMS
from daskfind.execution.stage import stage
from daskfind.io.cube import Axes
from daskfind.measure.calibration import Calibration
from daskfind.measure.catalogue import pixel_origin
from daskfind.measure.columns import COLUMNS
from daskfind.measure.distances import distances, jansky, mass_per_flux
from daskfind.measure.line import Line
from daskfind.measure.shapes import Shapes
from daskfind.measure.sizes import deconvolved
from daskfind.prepare import Prepared


@stage(version=1, reads_results=True)
def add_physical(catalogue: Table, shapes: Shapes, prepared: Prepared, measure: Measure, settings: Physical) -> Table:
    """The catalogue with velocities, rest-frame widths and fluxes, distances, masses and sizes."""
    if shapes.stored is None:
        return catalogue
    cube, fits = prepared.measured, shapes.gather()
    axes, line = cube.axes, Line.of(cube.axes, settings)
    z, y, x = (np.asarray(catalogue[axis]) - n for axis, n in zip("zyx", pixel_origin(cube, measure), strict=True))
    columns: Columns = {}
    if axes.has_spectral:
        columns |= {f"{name}_kms": fits[name] for name in ("w50", "err_w50", "w20", "err_w20")}
        columns |= _fluxes_and_masses(catalogue, line, Calibration(axes, 1, measure).units["density"], z, settings)
    if axes.has_sky and axes.beam:
        columns |= _sizes(catalogue, fits, axes, x, y, z)
    table = Table(catalogue, copy=False)
    for name in (name for name in COLUMNS if name in columns):
        unit, ucd, description = COLUMNS[name]
        table[name] = Column(columns[name], unit=unit or None, description=description, meta={"ucd": ucd})
    return table[[name for name in COLUMNS if name in table.colnames]]


def _fluxes_and_masses(catalogue: Table, line: Line, density: u.UnitBase, z: np.ndarray, settings: Physical) -> Columns:
    z = np.append(z, 0)  # tells what can be known, even of a cube without sources
    redshift, to_jansky = line.redshift(z), jansky(density, line.frequency(z))
    columns: Columns = {}
    if np.isfinite(redshift[-1]):
        columns["cz"] = LIGHT_KMS * redshift[:-1]
    if "cz" in columns or settings.distance:
        columns["distance"] = distances(redshift[:-1], settings)
    if np.isfinite(to_jansky[-1]):
        per_flux = (to_jansky * line.channel_kms(z) / line.axes.channel_width(z).value)[:-1]
        columns |= {f"{name}_kms": np.asarray(catalogue[name]) * per_flux for name in ("f_sum", "err_f_sum")}
        if line.is_hi:
            per_flux = np.where(columns["f_sum_kms"] > 0, mass_per_flux(redshift[:-1], columns["distance"]), np.nan)
            columns |= {"m_hi": columns["f_sum_kms"] * per_flux, "err_m_hi": columns["err_f_sum_kms"] * per_flux}
    return columns


def _sizes(catalogue: Table, fits: np.ndarray, axes: Axes, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Columns:
    if not len(catalogue):
        return dict.fromkeys(("size_maj", "size_min", "pa", "inclination"), x)
    moments = np.moveaxis(np.array([[fits["xx"], fits["xy"]], [fits["xy"], fits["yy"]]]), 2, 0)
    return deconvolved(axes, moments, x, y, z, abs(np.asarray(catalogue["snr"])))
