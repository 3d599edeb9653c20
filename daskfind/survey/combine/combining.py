"""`combine`: from run folders to one table."""

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import numpy as np
from astropy.table import Column, Table

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic
from daskfind.execution.folder import RunFolder
from daskfind.io.tables import as_table, write_table
from daskfind.io.tables.columns import named_column
from daskfind.io.tables.write import check_outputs
from daskfind.measure.columns import COLUMNS
from daskfind.measure.names import distinct
from daskfind.run import Run
from daskfind.survey.combine.conventions import Conventions, Quantities
from daskfind.survey.combine.fields import Field
from daskfind.survey.combine.grouping import galaxies, rejected
from daskfind.survey.combine.outlines import Cut, sorted_set
lazy from daskfind.plots.combining import combined

log = logging.getLogger(__name__)

PROVENANCE = frozendict(
    id="Row number, from 1",
    run="The run that this measurement comes from",
    run_id="The source's id in that run",
    n_runs="Number of runs that found the source",
    runs="Those runs, separated by semicolons",
)

type Place = str | PathLike[str]


def combine(
    runs: Place | Run | Iterable[Place | Run],
    out: Place | None = None,
    *,
    names: Any = None,
    plot: Place | None = None,
    overwrite: bool = False,
) -> Table:
    """Join the catalogues of runs that overlap on the sky or in frequency, with each galaxy once.

    Of a galaxy's measurements the best is kept: a whole one before one that an edge cuts, and then the one in the
    lower noise. What any run's `input.edits` rejects is left out. The order of the runs does not matter. They are read
    on the active `distributed.Client` if there is one.

    Parameters
    ----------
    runs : path or Run, or a list of them
        Folders that `find` wrote into. A folder with the searches of several cubes stands for all of them.
    out : path, optional
        Also write the table, as .ecsv, .fits, .xml, .csv or .parquet.
    names : path or table, optional
        An earlier result. Its sources keep their names, even where a run that is new since measures them better.
    plot : path, optional
        Also draw where the sources lie and where they come from, as .png, .pdf or .svg.
    overwrite : bool
        Replace those files if they exist.

    Returns
    -------
    astropy.table.Table
        The catalogue's columns without pixel positions, in order of name, and `run`, `run_id`, `n_runs` and `runs`.
        Where the runs' conventions differ, positions are ICRS, frequencies barycentric in Hz, and fluxes in Jy Hz.
    """
    folders = _folders([runs] if isinstance(runs, str | PathLike | Run) else list(runs))
    out, plot = (Path(path).expanduser() if path else None for path in (out, plot))
    check_outputs([out], plot, inputs=[folder.work for folder in folders.values()], overwrite=overwrite)
    earlier = as_table(names) if names is not None else Table({"name": [""]})
    earlier = np.asarray(earlier[named_column(earlier, "name")]).astype(str)
    tasks = [dask.delayed(Field.read)(label, folder.out, folder.name) for label, folder in folders.items()]
    # Reading is bound by the interpreter, so local threads would gain nothing.
    fields = dask.compute(*tasks, scheduler=None if "distributed" in sys.modules else "synchronous")

    outlines, best = galaxies([field.outlines for field in fields])
    places = np.concatenate([field.rejections for field in fields])
    places["run"] = np.repeat(np.arange(len(fields)), [len(field.rejections) for field in fields])
    gone = rejected(outlines, best, places) if len(places) else best[:0]
    kept = np.setdiff1d(sorted_set(best), gone, assume_unique=True)

    table = _table(fields, outlines, best, kept, earlier)
    table.meta |= {"NRUNS": len(fields), "NDETECT": len(outlines), "NREJECT": len(gone)}
    table.meta["NCUT"] = int(np.count_nonzero(outlines["cut"][kept] == Cut.AT_EDGE))
    if out:
        write_table(table, out)
    if plot:
        with atomic(plot) as partial:
            combined(table).savefig(partial)
    return table


def summary(table: Table) -> str:
    """What the command prints about a table that `combine` returned."""
    meta = table.meta
    lines = [f"{len(table):,} sources, from {meta['NDETECT']:,} in {meta['NRUNS']:,} run{'s' * (meta['NRUNS'] != 1)}"]
    lines.append(f"  seen in more than one run: {np.count_nonzero(table['n_runs'] > 1):,}")
    lines += [f"  kept as cut by an edge, for want of a whole measurement: {meta['NCUT']:,}"] * bool(meta["NCUT"])
    lines += [f"  left out, since another run's edits reject them: {meta['NREJECT']:,}"] * bool(meta["NREJECT"])
    return "\n".join(lines)


def _folders(runs: Sequence[Place | Run]) -> dict[str, RunFolder]:
    """Each run once, in order of its label: its folder's path from where they part, and its cube's name if needed."""
    found = set()
    for run in runs:
        if isinstance(run, Run):
            found.add((run.folder.out.resolve(), run.name))
        elif names := RunFolder.names(out := Path(run).expanduser()):
            found |= {(out.resolve(), name) for name in names}
        else:
            raise DaskfindError(f"{run} holds no run: give the folders that `daskfind find -o` wrote into")
    if not found:
        raise DaskfindError("there are no runs to combine")
    top = os.path.commonpath([out.parent for out, _ in found])
    shared = {out for out in {out for out, _ in found} if len(RunFolder.names(out)) > 1}
    labels = {(out.relative_to(top) / (name * (out in shared))).as_posix(): RunFolder(out, name) for out, name in found}
    return dict(sorted(labels.items()))


def _table(
    fields: Sequence[Field], outlines: np.ndarray, best: np.ndarray, kept: np.ndarray, earlier: np.ndarray
) -> Table:
    """The rows of the `kept` detections, which are in rising order."""
    conventions, run = Conventions.of(fields), outlines["run"]
    rows = np.split(outlines["row"][kept], np.searchsorted(run[kept], np.arange(1, len(fields))))
    parts = [conventions.columns(field) for field in fields]
    everything = [np.arange(len(field.catalogue)) for field in fields]
    names = np.asarray(_joined("name", parts, everything))
    published = np.isin(names, earlier)
    renamed = np.flatnonzero(published & ~published[best])
    names[best[renamed]] = names[renamed]
    order = np.lexsort((-outlines["frequency"][kept], names[kept]))
    unique = distinct(names[kept[order]].tolist())
    while len(set(unique)) < len(unique):  # a run's own names can end in a letter
        unique = distinct(unique)
    labels = [field.label for field in fields]
    seen, count = _listed(best, run, labels, kept, "; ")
    own = {
        "name": np.array(unique, str),
        "id": np.arange(len(kept)) + 1,
        "run": np.array(labels)[run[kept[order]]],
        "run_id": np.asarray(_joined("id", parts, rows))[order],
        "n_runs": count[order],
        "runs": seen[order],
    }
    if any("comment" in part for part in parts):
        texts, text = np.unique(np.asarray(_joined("comment", parts, everything)), return_inverse=True)
        said = texts[text] != ""
        own["comment"] = _listed(best[said], text[said], texts.tolist(), kept, "; ")[0][order]

    table = Table(meta=conventions.meta(fields))
    for name in [*(name for name in COLUMNS if any(name in part for part in parts)), *list(PROVENANCE)[1:]]:
        column = Column(own[name]) if name in own else _joined(name, parts, rows)
        if column is not None:
            column.description = PROVENANCE.get(name) or COLUMNS[name].description
            column.meta = {"ucd": COLUMNS[name].ucd} if name in COLUMNS else {}
            table.add_column(column if name in own else column[order], name=name, copy=False)
    return table


def _joined(name: str, parts: Sequence[Quantities], rows: Sequence[np.ndarray]) -> Any:
    """One column of all runs, empty for those that lack it; None if its units cannot be made one."""
    sample, unit = next(part[name] for part in parts if name in part)
    pieces = []
    for part, wanted in zip(parts, rows, strict=True):
        if name not in part:
            pieces.append(np.full(len(wanted), "" if sample.dtype.kind == "U" else np.nan))
            continue
        values, own = part[name]
        if own is unit or own == unit:
            pieces.append(values[wanted])
        elif own and unit and own.is_equivalent(unit):
            pieces.append(values[wanted] * own.to(unit))
        else:
            log.warning("The column %s is left out: it is in %s in one run and in %s in another", name, unit, own)
            return None
    return Column(np.concatenate(pieces), unit=unit, copy=False)


def _listed(
    best: np.ndarray, item: np.ndarray, texts: list[str], kept: np.ndarray, separator: str
) -> tuple[np.ndarray, np.ndarray]:
    """For each kept galaxy, the distinct texts that its detections have, joined, and their number."""
    galaxy, item = np.divmod(sorted_set(best * len(texts) + item), max(len(texts), 1))
    starts, stops = (np.searchsorted(galaxy, kept, side) for side in ("left", "right"))
    words = [texts[index] for index in item.tolist()]
    joined = [separator.join(words[start:stop]) for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
    return np.array(joined, str), stops - starts
