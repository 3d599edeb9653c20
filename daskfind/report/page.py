"""Gathering what the report shows, and putting it into the page."""

import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from astropy.table import Table

import daskfind
from daskfind.config import Config
from daskfind.core.arrays import structured
from daskfind.core.files import atomic
from daskfind.core.mask import BOUNDS, Mask, moved
from daskfind.detect import Finder
from daskfind.explore.tuning import SHOWN, some_candidates
from daskfind.measure import FLAGS, Calibration
from daskfind.measure.catalogue import pixel_origin
from daskfind.merge import Merged
from daskfind.plots.contents import KINDS, Curves, Plane, readable
from daskfind.plots.noise_survey import survey_noise
from daskfind.plots.reliability_charts import reliability_charts
from daskfind.reliability import selector
from daskfind.report.stamps import make_stamps
from daskfind.run import Run

MOST_ROWS = 20_000
MOST_REJECTED = 50
_PARTS = "page.html", "page.css", "draw.js", "page.js"


def write_report(path: Path, run: Run) -> None:
    # With no "<" in the data, no text of the user's can end the element that holds them.
    data = json.dumps(_contents(run), default=_plain, separators=(",", ":")).replace("<", r"\u003c")
    html, style, *scripts = ((files(__package__) / name).read_text("utf-8") for name in _PARTS)
    page = Template(html).substitute(style=style, script="".join(scripts), data=data)
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _contents(run: Run) -> dict[str, Any]:
    cube, config, noise = run.cube, run.config, survey_noise(run.plan)
    calibration = Calibration(cube.axes, cube.shape[0], config.measure)
    spectral, spectral_unit = readable(calibration.spectral, calibration.units["spectral"])
    density, density_unit = readable(calibration.density * calibration.scale, calibration.units["density"])
    negative, positive = run.detections
    return {
        "name": run.name,
        "version": daskfind.__version__,
        "object": str(cube.header.get("OBJECT", "")),
        "facts": run.plan.cube.describe() | {"cube": run.name, "kernels": run.plan.describe()["kernels"]},
        "counts": {
            "sources": len(run.catalogue),
            "false": run.expected_false,
            "positive": positive,
            "negative": negative,
        },
        "warnings": run.warnings,
        "settings": config.flat(),
        "changed": list(config.differences(Config.load())),
        "shape": cube.shape,
        "origin": pixel_origin(cube, config.measure),
        "spectral": {"name": calibration.spectral_name, "unit": spectral_unit, "values": spectral},
        "density": {"unit": density_unit, "values": density},
        "noise": noise._asdict(),
        "kinds": KINDS,
        "flags": {int(bit): text for bit, text in FLAGS.items()},
        "reliability": reliability_charts(run.rated, config, run.plan[Finder].kernels),
        "sources": _sources(run),
        "rejected": _rejected(run),
    }


def _sources(run: Run) -> dict[str, Any]:
    catalogue, axes, most = run.catalogue, run.cube.axes, run.config.output.report_pictures
    listed = catalogue[np.argsort(-np.abs(catalogue["snr"]), kind="stable")[:MOST_ROWS]]
    # The brightest are what people look for, and the faintest what they should check.
    most = len(listed) if most is None else most
    pictured = np.roll(np.arange(len(listed)), most // 2)[:most]
    names = "id", "name", *axes.sky_names, axes.spectral_name, "f_sum", "w50", "snr", "peak_snr", "rel", *"xyz", "flag"
    return {
        "columns": _columns(listed, names),
        "hidden": _columns(listed, ("kin_pa",)),
        "stamps": dict(
            zip(pictured.tolist(), _stamps(run, "pictures", run.sources.mask, listed[pictured]), strict=True)
        ),
    }


def _rejected(run: Run) -> dict[str, Any]:
    """The most reliable of the positive candidates that were not selected."""
    selected = selector(run.rated, run.config.select)

    def best(rows: np.ndarray, rel: np.ndarray) -> np.ndarray:
        left = np.flatnonzero((rows["f_sum"] > 0) & ~selected(rows, rel))
        return left[np.argsort(-rel[left], kind="stable")[:MOST_REJECTED]]

    listed = some_candidates(run.plan, run.rated, best)
    listed = listed[best(listed.as_array(), listed["rel"])]
    listed["id"], listed["kin_pa"] = np.zeros(len(listed), int), np.full(len(listed), 90.0)
    stamps = _stamps(run, "rejected", run.plan[Merged].mask, listed[: run.config.output.report_pictures])
    return {
        "columns": _columns(listed, SHOWN),
        "hidden": _columns(listed, ("kin_pa",)),
        "stamps": dict(enumerate(stamps)),
    }


def _stamps(run: Run, name: str, mask: Mask, table: Table) -> list[dict]:
    columns = {key: np.asarray(table[key]) for key in ("id", *BOUNDS, "x", "y", "kin_pa")}
    columns = moved(columns, (-start for start in pixel_origin(run.cube, run.config.measure)))
    return make_stamps(run.plan.work, name, run.cube, mask, structured(columns))


def _columns(table: Table, names: tuple[str, ...]) -> list[dict[str, Any]]:
    columns = []
    for column in (table[name] for name in names if name in table.colnames):
        values, unit = readable(column, column.unit) if column.dtype.kind == "f" else (np.asarray(column), "")
        columns.append({"name": column.name, "unit": unit, "meaning": column.description, "values": values})
    return columns


def _plain(value: Any) -> Any:
    """What JSON cannot hold as it is. A plane lists its occupied cells, and floats keep eight digits of the largest."""
    if isinstance(value, Plane):
        return vars(value) | {
            "counts": None,
            "size": value.counts.shape[1],
            "cells": list(map(np.flatnonzero, value.counts)),
        }
    if isinstance(value, Curves):
        return vars(value)
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return array.tolist()
    finite = np.isfinite(array)
    digits = 8 - int(np.log10(np.abs(array[finite]).max(initial=0) or 1))
    return np.ma.masked_array(array.astype(float).round(digits), ~finite).tolist()
