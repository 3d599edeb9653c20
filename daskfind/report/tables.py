"""The report's tables: the sources, the best of the rejected candidates, and the absorption lines."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from astropy.table import Column, Table

from daskfind.absorption import AbsorptionLines
from daskfind.core.arrays import Columns, columns_of
from daskfind.core.constants import LIGHT_KMS
from daskfind.core.mask import BOUNDS, Mask, boxes, extents, moved
from daskfind.core.window import Window
from daskfind.detect import Finder
from daskfind.edits.places import CandidateMask, edits_line, reach, to_icrs
from daskfind.measure import Calibration
from daskfind.measure.catalogue import pixel_origin
from daskfind.measure.line import Line
from daskfind.measure.names import source_names
from daskfind.merge import Merged
from daskfind.plots.contents import readable
from daskfind.report.footprints import Footprints, kernel_bounds
from daskfind.report.stamps import Stamps, Style
from daskfind.run import Run

MOST_ROWS, MOST_REJECTED = 50_000, 100
SHOWN = (
    *("id", "name", "snr", "rel", "cz", "depth", "tau_peak", "tau_int", "continuum", "chance"),
    *("f_sum_kms", "w50_kms", "m_hi", "peak_snr", "flag"),
    *("ra", "dec", "l", "b", "lon", "lat", "freq", "v_rad", "v_opt", "v_app", "wave", "redshift"),
    *("f_sum", "w50", "size_maj", "pa", "n_pix", "x", "y", "z"),
)
"""The columns of a table, as far as it has them. Those for judging a source come first, to fit a small screen."""


@dataclass(frozen=True)
class Listed:
    """A table in the page. Its rows at `pictured` have `stamps`, and `total` counts those that were left out too."""

    table: Table
    total: int
    pictured: np.ndarray
    stamps: Stamps | None
    style: Style


def list_sources(run: Run, style: Style) -> Listed:
    """The sources of highest S/N, in that order."""
    table = run.catalogue[np.argsort(-np.abs(run.catalogue["snr"]), kind="stable")[:MOST_ROWS]]
    most = run.config.output.report_pictures
    # The brightest are what people look for, and the faintest what they should check.
    pictured = np.roll(np.arange(len(table)), (most or 0) // 2)[:most]
    mask = replace(run.sources.mask, margin=0.0)  # pictures follow the mask, and need no apertures
    return _listed(run, style, "pictures", table, len(run.catalogue), pictured, mask, table["id"])


def list_rejected(run: Run, style: Style) -> Listed:
    """The most reliable candidates that are not in the catalogue. Their `id` is their row in `run.candidates`."""
    most = MOST_REJECTED + sum(edit["action"] == "reject" for edit in run.catalogue.meta.get("edits", ()))
    segmented = run.config.apertures.enable and run.plan[Finder].has_peaks
    parts, start, total = [], 1, 0
    for index, rows in enumerate(run.rated.candidates):
        columns = run.listing[index]
        left = np.flatnonzero((columns["id"] == 0) & ((rows["f_sum"] > 0) | run.config.select.negative))
        left = left[_most_reliable(columns["rel"][left], rows["snr"][left])]
        places = np.unravel_index(rows["peak_at"], run.shape) if segmented else [rows[axis] for axis in "zyx"]
        # A source may have grown over a candidate that was not selected itself.
        free = (n for n in left if not len(run.sources.mask.runs(Window.voxel(np.rint([at[n] for at in places])))))
        best = np.fromiter(islice(free, most), int)
        place = {axis: at[best].astype(float) for axis, at in zip("zyx", places, strict=True)}
        parts.append(columns_of(rows[best]) | place | {"id": start + best, "rel": columns["rel"][best]})
        start, total = start + len(rows), total + len(left)
    table = Table({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    table = table[_most_reliable(table["rel"], table["snr"])[:most]]

    mask: Mask
    if segmented:
        table.update(kernel_bounds(dict(table.columns), run.shape, run.cube.axes.beam_pixels))
        table.remove_columns(["snr", "n_pix"])  # those of the few detected voxels
        small_last = np.argsort(-np.prod(extents(table), axis=0), kind="stable")
        mask, labels = _footprints(run, table[small_last], hide=True), table["id"]
    else:
        firsts = np.sort(np.asarray(table["first"]))
        mask, labels = CandidateMask.of(run.plan[Merged], firsts), np.searchsorted(firsts, table["first"]) + 1

    _add_coordinates(table, run, "candidate")
    table.remove_column("f_sum")  # a sum in the searched cube, whose unit is the noise
    table["kin_pa"] = np.full(len(table), -1.0)
    pictured = np.arange(len(table))[: run.config.output.report_pictures]
    return _listed(run, style, "rejected", table, total, pictured, mask, labels)


def list_absorption(run: Run, style: Style) -> Listed | None:
    """The absorption lines, if there are any. Each is pictured as one pixel, in the cube's own unit."""
    lines = run.plan[AbsorptionLines].table
    if lines is None or not (table := lines[np.asarray(lines["detected"])]):
        return None
    origin = pixel_origin(run.cube, run.config.measure)
    for axis in "xy":
        table[f"{axis}_min"] = table[f"{axis}_max"] = np.rint(np.asarray(table[axis])).astype(int)
    table["z_min"], table["z_max"] = (np.asarray(table[name]).astype(int) for name in ("z_min", "z_max"))
    table["kin_pa"] = np.full(len(table), -1.0)
    table = Table(moved(dict(table.columns), (-start for start in origin)))
    mask = _footprints(run, table, hide=False)
    _add_coordinates(table, run, "absorption")
    scales, beams = style.scales, Calibration(run.cube.axes, run.cube.shape[0], run.config.measure).density
    style = replace(style, scales=replace(scales, density=replace(scales.voxel, values=scales.voxel.values / beams)))
    return _listed(run, style, "lines", table, len(table), np.arange(len(table)), mask, table["id"])


def _footprints(run: Run, table: Table, *, hide: bool) -> Footprints:
    return Footprints(run.sources.mask.grid, run.sources.mask.stored, boxes=boxes(table), hide=hide)


def describe(listed: Listed, run: Run, first_pack: int) -> dict[str, Any]:
    """What the page needs of a table, whose packs are numbered from `first_pack`."""
    table, cube, origin = listed.table.copy(copy_data=False), run.cube, pixel_origin(run.cube, run.config.measure)
    anchors = np.array([table[axis] - start for axis, start in zip("zyx", origin, strict=True)], float)
    addresses = np.full((2, len(table)), -1)
    if listed.stamps:
        anchors[:, listed.pictured] = listed.stamps.by_row("anchor").T
        addresses[:, listed.pictured] = listed.stamps.addresses + np.array([[first_pack], [0]])
    names = (*SHOWN, "comment") if "snr" in table.colnames else ("id", "name", "peak_snr", *SHOWN[2:], "comment")
    columns = [_described(table[name]) for name in dict.fromkeys(names) if name in table.colnames]
    if listed.stamps and not {"f_sum", "depth"} & set(table.colnames):
        flux, unit = np.full(len(table), np.nan), listed.style.scales.flux.unit
        flux[listed.pictured] = listed.stamps.by_row("flux")
        name = "f_sum_kms" if "km/s" in unit else "f_sum"
        columns.append(
            {"name": name, "unit": unit, "meaning": "Flux in the outline that the pictures show", "values": flux}
        )
    z, y, x = anchors
    ra, dec = to_icrs(cube.axes, *cube.axes.sky(x, y, z))
    places = {"ra": ra, "dec": dec, "freq": edits_line(Line.of(cube.axes, run.config.physical)).frequency(z)}
    places |= moved({"x": x, "y": y, "z": z}, cube.origin)
    places["pixels"], places["channels"] = reach(table.as_array(), cube.axes.beam_pixels)
    return {
        "total": listed.total,
        "columns": sorted(columns, key=lambda column: names.index(column["name"])),
        "places": places,
        "density": listed.style.scales.density.unit,
        "angles": table["kin_pa"],
        "packs": addresses[0],
        "slots": addresses[1],
    }


def _listed(
    run: Run, style: Style, name: str, table: Table, total: int, pictured: np.ndarray, mask: Mask, labels: Any
) -> Listed:
    rows: Columns = {key: np.asarray(table[key])[pictured] for key in (*BOUNDS, *"xyz", "kin_pa")}
    rows["id"] = np.asarray(labels)[pictured]
    sign = -table["depth"] if "depth" in table.colnames else table.columns.get("snr", np.ones(len(table)))
    rows["f_sum"] = np.asarray(sign)[pictured]
    stamps = Stamps.declare(run.plan.work, name, style, mask, rows) if len(pictured) else None
    return Listed(table, total, pictured, stamps, style)


def _most_reliable(rel: np.ndarray, snr: np.ndarray) -> np.ndarray:
    return np.lexsort((-np.abs(snr), -rel))


def _add_coordinates(table: Table, run: Run, prefix: str) -> None:
    """Give a table of the searched cube's pixels the catalogue's coordinates, names and origin."""
    axes, (x, y, z) = run.cube.axes, (np.asarray(table[axis]) for axis in "xyz")
    lon, lat = axes.sky(x, y, z)
    table["name"] = source_names(prefix, np.asarray(table["id"]), lon, lat, axes)
    world = dict(zip(axes.sky_names, (lon, lat), strict=True)) | {axes.spectral_name: axes.spectral(z).value}
    world["cz"] = LIGHT_KMS * Line.of(axes, run.config.physical).redshift(z)
    for name, values in (world | moved(dict(table.columns), pixel_origin(run.cube, run.config.measure))).items():
        like = run.catalogue.columns.get(name)
        if like is not None:
            table[name] = Column(values, unit=like.unit, description=like.description)


def _described(column: Column) -> dict[str, Any]:
    values, unit = readable(column, column.unit) if column.dtype.kind == "f" else (np.asarray(column), "")
    return {"name": column.name, "unit": unit, "meaning": column.description or "", "values": values}
