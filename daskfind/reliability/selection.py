"""From rated candidates to sources: ids in raster order, and a mask that holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.config.search import Select
from daskfind.core.arrays import columns_of, look_up, structured
from daskfind.core.errors import DaskfindError
from daskfind.core.mask import BOUNDS, Mask, Sources
from daskfind.core.stored import Arrays, Stored
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.merge import Merged
from daskfind.reliability.stage import Rated

MAX_SOURCES = 2_000_000
RELIABLE, DOUBTFUL = 0.9, 0.7
FALSE_SOURCES, FALSE_SHARES = 0.5, (0.007, 0.02)
"""Rows between those reliabilities are taken while fewer than this number of all are likely false. The number is kept
between these shares of the catalogue."""
KEPT = ("first", *BOUNDS, "n_pix", "f_sum", "peak_snr", "peak_at", "kernel_xy", "kernel_z")


@dataclass(frozen=True)
class Accepted:
    """The candidates that the user's edits select whatever the settings, by their `first` voxels."""

    firsts: tuple[int, ...] = ()


@stage(version=3)
def select(work: Workspace, merged: Merged, rated: Rated, accepted: Accepted, settings: Select) -> Sources:
    """Number the candidates that pass, and keep only their voxels in the mask."""
    return declare_selection(work, merged, rated, accepted, settings)


def declare_selection(work: Workspace, merged: Merged, rated: Rated, accepted: Accepted, settings: Select) -> Sources:
    chosen, grid = work.declare("select", partial(_select, rated, accepted, settings), 1), merged.mask.grid
    return Sources(chosen, Mask(grid, work.declare("label", partial(_relabel, merged, chosen), len(grid))))


def selector(rated: Rated, settings: Select) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The function of candidates and their reliabilities that says which become sources."""
    least = least_reliability(rated, settings)
    return lambda rows, rel: eligible(rows, settings) & (rel >= least)


def eligible(rows: np.ndarray, settings: Select) -> np.ndarray:
    """Which candidates pass every cut but that on reliability."""
    signed = (rows["f_sum"] > 0) | settings.negative
    return signed & (np.abs(rows["snr"]) >= settings.min_snr) & (rows["n_pix"] >= settings.min_pixels)


def least_reliability(rated: Rated, settings: Select) -> float:
    """The setting or, where it is unset, as low as the catalogue's share of false rows can afford."""
    if settings.reliability is not None:
        return settings.reliability
    parts = (rated.rel(index)[eligible(rows, settings)] for index, rows in enumerate(rated.candidates))
    rel = -np.sort(-np.concatenate([part[part >= DOUBTFUL] for part in parts]))
    afforded = np.clip(FALSE_SOURCES, *np.multiply(FALSE_SHARES, len(rel)))
    return float(rel[np.cumsum(1 - rel) < afforded].min(initial=RELIABLE))


def _select(rated: Rated, accepted: Accepted, settings: Select, _: int) -> Arrays:
    parts, count, selected = [], 0, selector(rated, settings)
    for index, rows in enumerate(rated.candidates):
        keep = selected(rows, rated.rel(index)) | np.isin(rows["first"], accepted.firsts)
        ids = count + 1 + np.arange(np.count_nonzero(keep))
        count += len(ids)
        if count > MAX_SOURCES:
            raise DaskfindError(f"more than {MAX_SOURCES:,} sources: raise a threshold, or turn reliability on")
        columns = {name: column[keep] for name, column in columns_of(rows).items() if name in KEPT}
        parts.append(structured({"id": ids, **columns, "rel": rated.rel(index)[keep]}))
    return {"sources": np.concatenate(parts)}


def _relabel(merged: Merged, chosen: Stored, block: int) -> Arrays:
    sources = chosen[0]["sources"]
    ids = look_up(sources["first"], sources["id"], merged.owners(block))
    runs = merged.mask.stored[block]["runs"]
    labels = ids[runs["label"] - 1]
    runs = runs[labels > 0]
    runs["label"] = labels[labels > 0]
    return {"runs": runs}
