"""The measuring stage, and the table made from its results."""

from dataclasses import dataclass
from functools import partial

import astropy.units as u
import numpy as np
from astropy.table import Column, Table

from daskfind.config.output import Measure
from daskfind.core.arrays import Columns, columns_of, structured
from daskfind.core.mask import Mask, Sources, bounds, extents, moved
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Triple
from daskfind.detect import Finder
from daskfind.execution.batches import Batches
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Axes, Cube
from daskfind.measure import parameters
from daskfind.measure.calibration import Calibration
from daskfind.measure.columns import COLUMNS, Flag
from daskfind.measure.errors import correlated_voxels
from daskfind.measure.names import source_names
from daskfind.measure.patch import patches
from daskfind.measure.sums import CHANNEL, SOURCE, add_source
from daskfind.prepare import Prepared
from daskfind.reliability import Rated

_FRAME_KEYS = ("RADESYS", "EQUINOX", "SPECSYS", "RESTFRQ")


@dataclass(frozen=True)
class Measured:
    """The parameters of the sources, batch by batch."""

    batches: Batches
    stored: Stored


@stage(version=4, reads_results=True)
def measure(work: Workspace, prepared: Prepared, sources: Sources, settings: Measure) -> Measured:
    """Measure each source in its mask."""
    batches = Batches.declare(work, "boxes", sources.table)
    task = partial(_measure_batch, prepared, sources.mask, batches, settings)
    return Measured(batches, work.declare("measure", task, len(batches)))


@stage(version=2, reads_results=True)
def tabulate(
    results: Measured, sources: Sources, prepared: Prepared, finder: Finder, rated: Rated, settings: Measure
) -> Table:
    """The catalogue. Its `meta` holds the frame, as FITS keywords, and `warnings`."""
    cube, axes = prepared.measured, prepared.measured.axes
    measured = results.stored.gather("sources")[results.batches.places]
    columns = columns_of(sources.table) | columns_of(measured)
    columns["fill"] = columns["n_pix"] / extents(sources.table).prod(axis=0)
    calibration = Calibration(axes, cube.shape[0], settings)
    if finder.seeding:  # the noise's measured correlation, in place of the beam's area
        assumed = calibration.correlated[columns["z_peak"]]
        correlated = correlated_voxels(finder, columns["pixels"], columns["voxels"] / columns["pixels"])
        columns["err_f_sum"] = columns["err_f_sum"] * np.sqrt(correlated / assumed)
    columns["flag"] = columns["flag"] | _edge_flags(sources.table, cube.shape)
    columns |= _coordinates(columns, axes) if settings.wcs else {}
    lon, lat = (columns.get(name, np.full(len(measured), np.nan)) for name in axes.sky_names)
    columns["name"] = source_names(settings.prefix, columns["id"], lon, lat, axes)
    columns = moved(columns, pixel_origin(cube, settings))

    units, header = calibration.units, axes.header
    meta = {key: header[key] for key in _FRAME_KEYS if key in header}
    meta["warnings"] = [*axes.warnings, *finder.levels.warnings, *rated.warnings]
    catalogue = Table([_described(name, columns[name], units) for name in COLUMNS if name in columns], meta=meta)
    catalogue["rel"].description = "; ".join([catalogue["rel"].description, *rated.warnings])
    return catalogue


def pixel_origin(cube: Cube, settings: Measure) -> Triple:
    """The position that the outputs give to the cube's first voxel."""
    return cube.origin if settings.offset else (0, 0, 0)


def _measure_batch(prepared: Prepared, mask: Mask, batches: Batches, settings: Measure, index: int) -> Arrays:
    boxes, cube = batches[index], prepared.measured
    own = [bounds(box) for box in boxes]
    boxes["z_min"] = np.maximum(boxes["z_min"] - mask.margin_z, 0)
    boxes["z_max"] = np.minimum(boxes["z_max"] + mask.margin_z, cube.shape[0] - 1)
    calibration = Calibration(cube.axes, cube.shape[0], settings)
    sums = np.zeros(len(boxes), SOURCE)
    channels = np.zeros((len(boxes), extents(boxes)[0].max(initial=1)), CHANNEL)
    windows = [box.grown((mask.margin_z + 1, *[int(mask.margin_of(box)) + 1] * 2)) for box in own]
    surroundings = patches(cube, mask, windows, calibration.scale, boxes=own)
    for n, (box, patch) in enumerate(zip(boxes, surroundings, strict=True)):
        add_source(patch, bounds(box), int(box["id"]), sums[n : n + 1], channels[n])
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = _finalised(boxes, sums, channels, calibration, prepared.error_factors, steady=bool(mask.margin))
    columns["flag"] = columns["flag"] | np.array([prepared.touched(box) for box in own], int)
    return {"sources": structured({name: _finite(values) for name, values in columns.items()})}


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(values), np.nan, values) if values.dtype == float else values


def _finalised(
    boxes: np.ndarray,
    sums: np.ndarray,
    channels: np.ndarray,
    calibration: Calibration,
    noisier: np.ndarray,
    *,
    steady: bool,
) -> Columns:
    sizes = extents(boxes)
    z = np.minimum(boxes["z_min"][:, None] + np.arange(channels.shape[1]), boxes["z_max"][:, None])
    sign, rms, count = sums["sign"], sums["rms"], channels["count"]
    spectra = channels["flux"] * calibration.density[z]

    beam_area = (count * calibration.beam_area[z]).sum(axis=1) / count.sum(axis=1)
    correlated = (count * calibration.correlated[z]).sum(axis=1) / count.sum(axis=1)
    columns = parameters.voxel_statistics(sums) | parameters.centroids(sums, sizes, rms * np.sqrt(correlated))
    columns |= parameters.ellipses(sums, columns["y"], columns["x"])
    flux_variance = count * (calibration.correlated * (calibration.density * calibration.width * noisier) ** 2)[z]
    columns |= {name: sums[name] for name in ("flag", "x_peak", "y_peak")} | {
        "voxels": count.sum(axis=1),
        "pixels": (count**2).sum(axis=1) / count.sum(axis=1),
        "z_peak": np.where(count > 0, spectra, -np.inf).argmax(axis=1),
        "kin_pa": parameters.kinematic_angle(channels, sizes[0]),
        "f_sum": sign * (spectra * calibration.width[z]).sum(axis=1),
        "err_f_sum": rms * np.sqrt(flux_variance.sum(axis=1)),
        "snr": sign * sums["powers"][:, 1] / (rms * np.sqrt(sums["powers"][:, 0] * beam_area)),
    }
    snr = columns["f_sum"] / columns["err_f_sum"]
    columns |= parameters.line_widths(parameters.steadied(spectra, sizes[0], snr) if steady else spectra, sizes[0])
    columns = moved(columns, (boxes[f"{axis}_min"] for axis in "zyx"))
    channel_width = np.interp(columns["z_w50"], np.arange(len(calibration.width)), calibration.width)
    return columns | {name: columns[name] * channel_width for name in ("w20", "w50", "wm50")}


def _edge_flags(table: np.ndarray, shape: Triple) -> np.ndarray:
    z, y, x = ((table[f"{a}_min"] == 0) | (table[f"{a}_max"] == n - 1) for a, n in zip("zyx", shape, strict=True))
    return (x | y) * int(Flag.SKY_EDGE) | z * int(Flag.SPECTRAL_EDGE)


def _coordinates(columns: Columns, axes: Axes) -> Columns:
    """Sky and spectral coordinates of the centroids and the peaks, as far as the header gives them."""
    world: Columns = {}
    for suffix in ("", "_peak"):
        x, y, z = (columns[axis + suffix] for axis in "xyz")
        if axes.has_sky:
            world |= {name + suffix: value for name, value in zip(axes.sky_names, axes.sky(x, y, z), strict=True)}
        if axes.has_spectral:
            world[axes.spectral_name + suffix] = axes.spectral(z).value
    return world


def _described(name: str, values: np.ndarray, units: dict[str, u.UnitBase]) -> Column:
    kind, ucd, description = COLUMNS[name]
    unit = units[kind] if kind in units else u.Unit(kind)
    dtype = {"f": np.float64, "U": str}.get(values.dtype.kind, np.int64)
    return Column(values, name, dtype, unit=None if unit == u.one else unit, description=description, meta={"ucd": ucd})
