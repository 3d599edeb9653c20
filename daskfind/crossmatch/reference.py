"""The reference catalogue, which is only ever seen a piece at a time: on threads, or on the active Dask cluster."""

import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import dask.threaded
import numpy as np
from astropy.table import Table, vstack

from daskfind.core.arrays import Columns
from daskfind.crossmatch.columns import magnitudes, velocities
from daskfind.crossmatch.density import ZOrderCurve
from daskfind.crossmatch.search import ROWS_IN_CACHE, SourceIndex, check_pairs
from daskfind.io.tables import as_table
from daskfind.io.tables.pieces import file_pieces, table_pieces
from daskfind.io.tables.positions import PositionColumns
from daskfind.io.tables.velocities import VelocityColumn

# What a pass finds: the pairs (source, row, x east, y north), and the objects on the curve (their `place` on it).
# Both also have `magnitude` and `velocity` where those are used.
type Found = tuple[Columns, Columns]


@dataclass(frozen=True)
class ReferenceColumns:
    """The reference's columns that a match uses."""

    position: PositionColumns
    magnitude: str | None
    velocity: VelocityColumn | None

    @property
    def names(self) -> list[str]:
        names = self.position.lon, self.position.lat, self.magnitude, self.velocity.name if self.velocity else None
        return list(dict.fromkeys(filter(None, names)))


class Reference:
    """A path, a table or a dask dataframe. `head` is a table with its columns and no rows."""

    def __init__(self, catalogue: Any) -> None:
        self.name = str(catalogue) if isinstance(catalogue, str | Path) else "table"
        self.frame = catalogue if hasattr(catalogue, "npartitions") else None
        if self.frame is not None:
            self.head = as_table(self.frame.head(0, compute=True))
        else:
            is_path = isinstance(catalogue, str | Path)
            self.pieces = file_pieces(Path(catalogue)) if is_path else table_pieces(as_table(catalogue))
            self.head = as_table(self.pieces[0](None))[:0].copy()
        self.first_rows = np.zeros(1, int)  # of each piece, and the end; known after a scan

    def scan(self, columns: ReferenceColumns, index: SourceIndex | None, curve: ZOrderCurve | None = None) -> Found:
        """Find the pairs with the sources of an index, and the objects on a curve, in one pass."""
        shared = [dask.delayed(thing, traverse=False) for thing in (columns, index, curve)]
        parts = [dask.delayed(_scan)(piece, *shared) for piece in self._pieces(columns.names)]
        total = 0
        for part in parts if index else ():  # a running count stops the pass before the pairs fill the memory
            total = dask.delayed(check_pairs)(total + part[1], index.radius if index else 0)
        rows, _, pairs, objects = zip(*_compute(*parts, total)[:-1], strict=True)
        self.first_rows = np.cumsum([0, *rows])
        for first, part in zip(self.first_rows, pairs if index else (), strict=False):
            part["row"] += first
        return _joined(pairs), _joined(objects)

    def rows(self, rows: np.ndarray) -> Table:
        """Whole rows, given in rising order. Needs a scan first."""
        runs = np.split(rows, np.searchsorted(rows, self.first_rows[1:-1]))
        pieces = zip(self._pieces(None), runs, self.first_rows, strict=False)
        parts = _compute(*(dask.delayed(_take)(piece, run - first) for piece, run, first in pieces if len(run)))
        return _stacked(parts or [self.head])

    def _pieces(self, names: list[str] | None) -> list[Any]:
        if self.frame is not None:
            return list((self.frame if names is None else self.frame[names]).to_delayed())
        return [dask.delayed(operator.call)(dask.delayed(piece, traverse=False), names) for piece in self.pieces]


def _compute(*tasks: Any) -> tuple[Any, ...]:
    # Left to choose, dask imports distributed to look for a client, which takes longer than a small match.
    return dask.compute(*tasks, scheduler=None if "distributed" in sys.modules else dask.threaded.get)


def _take(piece: Any, rows: np.ndarray) -> Table:
    return as_table(piece)[rows]


def _scan(piece: Any, columns: ReferenceColumns, index: SourceIndex | None, curve: ZOrderCurve | None) -> tuple:
    """One piece's numbers of rows and of pairs, its pairs, and its objects on the curve."""
    table = as_table(piece)
    all_ra, all_dec = columns.position.icrs(table)
    optional = {"magnitude": magnitudes(table, columns.magnitude)} if columns.magnitude else {}
    optional |= {"velocity": velocities(table, columns.velocity).astype(np.float32)} if columns.velocity else {}
    pairs, field, count = [], [], 0
    for start in range(0, max(len(table), 1), ROWS_IN_CACHE):
        ra, dec = all_ra[start : start + ROWS_IN_CACHE], all_dec[start : start + ROWS_IN_CACHE]
        rows = np.arange(start, start + len(dec))
        if not (placed := np.isfinite(dec)).all():
            rows, ra, dec = rows[placed], ra[placed], dec[placed]
        if curve:
            on, place = curve.place(ra, dec)
            field.append({"place": place} | {name: values[rows[on]] for name, values in optional.items()})
        if index:
            for source, position, east, north in index.pairs(ra, dec):
                found = {"source": source, "row": rows[position], "x": east, "y": north}
                pairs.append(found | {name: values[found["row"]] for name, values in optional.items()})
                count = check_pairs(count + len(source), index.radius)
    return len(table), count, _joined(pairs), _joined(field)


def _joined(parts: Sequence[Columns]) -> Columns:
    """Empties the parts as it goes, to spare memory."""
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0] if parts else ())}


def _stacked(parts: Sequence[Table]) -> Table:
    """A column of a text file can look like numbers in one piece and be text in another."""
    for name in parts[0].colnames:
        if len({part[name].dtype.kind == "U" for part in parts}) > 1:
            for part in parts:
                part[name] = part[name].astype(str)
    return vstack(list(parts), metadata_conflicts="silent")
