"""Putting the data, the pictures, the style and the script into one page."""

import json
import logging
from base64 import b64encode
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, TextIO

import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.stored import Arrays
from daskfind.core.window import Window
from daskfind.plots.backdrop import Backdrop, backdrop_file
from daskfind.plots.contents import Curves, Plane
from daskfind.plots.scales import Scales
from daskfind.report import overview
from daskfind.report.stamps import Style
from daskfind.report.tables import describe, list_absorption, list_rejected, list_sources
from daskfind.run import Run

log = logging.getLogger(__name__)

MOST_BYTES = 48_000_000
"""Of the page. The pictures that would pass it go into a folder beside it."""
SOURCES, SIDES = (200, 1500), (128, 48)
"""The most pixels along a side of a map, which falls as the sources grow many: 5,000 then fit the page."""


def write_report(path: Path, run: Run) -> None:
    """Write the report of a run.

    Parameters
    ----------
    path : Path
        The page. Pictures that do not fit go into the folder of its name with `_pictures` in place of `.html`.
    run : Run
        A run that `find` has just computed.
    """
    backdrop, faults = _backdrop(run)
    scales, side = Scales.of(run.cube, run.config), int(np.interp(len(run.catalogue), SOURCES, SIDES))
    style = Style(run.cube, run.config, scales, side, backdrop)
    listed = {"sources": list_sources(run, style), "rejected": list_rejected(run, style)}
    if lines := list_absorption(run, style):
        listed["absorption"] = lines
    run.plan.work.compute()

    tables = {}
    packs: list[Arrays] = []
    for name, table in listed.items():
        tables[name] = describe(table, run, len(packs))
        packs += table.stamps.stored if table.stamps else []
    results: Iterable[Arrays] = stamps.stored if (stamps := listed["sources"].stamps) else []
    spectrum = sum((result["spectrum"] for result in results), np.zeros(run.cube.shape[0]))
    folder = path.with_name(f"{path.stem}_pictures")
    data = overview.facts(run) | overview.axes(run, scales) | overview.charts(run, scales, spectrum)
    data |= {"tables": tables, "folder": folder.name, "warnings": [*run.warnings, *faults]}
    data["image"] = backdrop and backdrop.path.name

    head, tail = _page(data).rsplit("<!-- pictures -->", 1)
    with path.open("w", encoding="utf-8") as page:
        page.write(head)
        _write_packs(page, (result["pack"] for result in packs), folder, data["search"], len(head) + len(tail))
        page.write(tail)


def _backdrop(run: Run) -> tuple[Backdrop | None, list[str]]:
    """The image to show under contours. A bad one costs a warning, and not the report of a finished search."""
    if not (path := backdrop_file(run.config)):
        return None, []
    try:
        (backdrop := Backdrop.open(path)).meshes(run.cube.axes, [Window.whole(run.cube.shape)])
    except DaskfindError as error:
        log.warning("%s: warning: %s", run.name, error)
        return None, [str(error)]
    return backdrop, []


def _page(data: dict[str, Any]) -> str:
    # With no "<" in the data, no text of the user's can end the element that holds them.
    text = json.dumps(data, default=_plain, separators=(",", ":")).replace("<", r"\u003c")
    home = files(__package__)
    # An import map lets the script's modules live inside the page, with no step that bundles them.
    modules = {
        f"#{file.name.removesuffix('.js')}": f"data:text/javascript;base64,{b64encode(file.read_bytes()).decode()}"
        for file in sorted((home / "script").iterdir(), key=lambda file: file.name)
        if file.name.endswith(".js")
    }
    html, style = ((home / name).read_text("utf-8") for name in ("page.html", "page.css"))
    return Template(html).substitute(style=style, modules=json.dumps({"imports": modules}), data=text)


def _write_packs(page: TextIO, packs: Iterable[np.ndarray], folder: Path, search: str, size: int) -> None:
    """Into the page while it has room, and then as scripts, the one kind of file that a local page may load."""
    for number, pack in enumerate(packs):
        text = b64encode(pack.tobytes()).decode()
        element = f'<script id="pack-{number}" type="text/plain">{text}</script>\n'
        size += len(element)
        if size <= MOST_BYTES:
            page.write(element)
        else:
            folder.mkdir(exist_ok=True)
            (folder / f"{search}-{number}.js").write_text(f'document.currentScript.dataset.pack = "{text}";\n')


def _plain(value: Any) -> Any:
    """What JSON cannot hold as it is. A plane lists its occupied cells, and floats keep ten digits of the largest."""
    if isinstance(value, Plane):
        cells = list(map(np.flatnonzero, value.counts))
        return vars(value) | {"counts": None, "size": value.counts.shape[1], "cells": cells}
    if isinstance(value, Curves):
        return vars(value)
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return array.tolist()
    finite = np.isfinite(array)
    digits = 9 - int(np.log10(np.abs(array[finite]).max(initial=0) or 1))
    return np.ma.masked_array(array.astype(float).round(digits), ~finite).tolist()
