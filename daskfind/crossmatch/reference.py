"""The reference catalogue, which is only ever seen a piece at a time: on threads, or on the active Dask cluster."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import dask.threaded
import numpy as np
from astropy.table import Table, vstack

from daskfind.core.arrays import Columns
from daskfind.crossmatch.columns import magnitudes, velocities
from daskfind.crossmatch.density import Curve
from daskfind.crossmatch.search import SourceIndex, check_pairs
from daskfind.io.tables import VelocityColumn, as_table
from daskfind.io.tables.pieces import file_pieces, table_pieces
from daskfind.io.tables.positions import PositionColumns

ROWS_IN_CACHE = 2**16


@dataclass(frozen=True)
class Wanted:
    """The reference's columns that a match uses."""

    position: PositionColumns
    magnitude: str | None
    velocity: VelocityColumn | None


@dataclass(frozen=True)
class Scan:
    """What a pass over the reference found. Both sets have `magnitude` and `velocity` where those are wanted."""

    pairs: Columns  # source, row, x (east), y (north)
    field: Columns  # the objects on the curve, and their `place` on it


class Reference:
    def __init__(self, catalogue: Any) -> None:
        self.frame = catalogue if hasattr(catalogue, "npartitions") else None
        if self.frame is not None:
            self.head = as_table(self.frame.head(0, compute=True))
        else:
            is_path = isinstance(catalogue, str | Path)
            self.pieces = file_pieces(Path(catalogue)) if is_path else table_pieces(as_table(catalogue))
            self.head = as_table(self.pieces[0](None))[:0].copy()
        self.first_rows = np.zeros(1, int)  # of each piece, and the end; known after a scan

    def scan(self, wanted: Wanted, *, index: SourceIndex | None = None, curve: Curve | None = None) -> Scan:
        """Find the pairs with the sources of an index, and the objects on a curve, in one pass."""
        names = [wanted.position.lon, wanted.position.lat, *filter(None, [wanted.magnitude])]
        names += [wanted.velocity.name] if wanted.velocity else []
        shared = [dask.delayed(thing, traverse=False) for thing in (wanted, index, curve)]
        if index and index.crowded:
            expected = (dask.delayed(_expected_pairs)(piece, *shared[:2]) for piece in self._pieces(names))
            check_pairs(sum(_compute(*expected)), index.radius)
        parts = [dask.delayed(_scan)(piece, *shared) for piece in self._pieces(names)]
        total = 0
        for part in parts if index else ():  # a running count stops the pass before the pairs fill the memory
            total = dask.delayed(_count)(total, part[1], index.radius if index else 0)
        *results, _ = _compute(*parts, total)
        self.first_rows = np.cumsum([0] + [rows for rows, *_ in results])
        for first, (_, _, pairs, _) in zip(self.first_rows, results, strict=False):
            if pairs:
                pairs["row"] += first
        return Scan(_joined([result[2] for result in results]), _joined([result[3] for result in results]))

    def rows(self, rows: np.ndarray) -> Table:
        """Whole rows, given in rising order. Needs a scan first."""
        runs = np.split(rows, np.searchsorted(rows, self.first_rows[1:-1]))
        pieces = zip(self._pieces(None), runs, self.first_rows, strict=False)
        parts = _compute(*(dask.delayed(_take)(piece, run - first) for piece, run, first in pieces if len(run)))
        return _stacked(parts or [self.head])

    def _pieces(self, names: Sequence[str] | None) -> list[Any]:
        if self.frame is not None:
            return list((self.frame if names is None else self.frame[list(dict.fromkeys(names))]).to_delayed())
        return [dask.delayed(_read)(dask.delayed(piece, traverse=False), names) for piece in self.pieces]


def _compute(*tasks: Any) -> tuple[Any, ...]:
    # Left to choose, dask imports distributed to look for a client, which takes longer than a small match.
    return dask.compute(*tasks, scheduler=None if "distributed" in sys.modules else dask.threaded.get)


def _read(piece: Callable[[Sequence[str] | None], Table], names: Sequence[str] | None) -> Table:
    return piece(names)


def _take(piece: Any, rows: np.ndarray) -> Table:
    return as_table(piece)[rows]


def _expected_pairs(piece: Any, wanted: Wanted, index: SourceIndex) -> float:
    ra, dec = wanted.position.icrs(as_table(piece))
    return index.expected_pairs(ra[np.isfinite(dec)], dec[np.isfinite(dec)])


def _count(total: int, pairs: int, radius: float) -> int:
    check_pairs(total + pairs, radius)
    return total + pairs


def _scan(
    piece: Any, wanted: Wanted, index: SourceIndex | None, curve: Curve | None
) -> tuple[int, int, Columns, Columns]:
    """One piece's numbers of rows and of pairs, its pairs, and its objects on the curve."""
    table = as_table(piece)
    all_ra, all_dec = wanted.position.icrs(table)
    clues = {"magnitude": magnitudes(table, wanted.magnitude)} if wanted.magnitude else {}
    clues |= {"velocity": velocities(table, wanted.velocity).astype(np.float32)} if wanted.velocity else {}
    pairs, field, count = [], [], 0
    for start in range(0, max(len(table), 1), ROWS_IN_CACHE):
        rows = start + np.flatnonzero(np.isfinite(all_dec[start : start + ROWS_IN_CACHE]))
        ra, dec = all_ra[rows], all_dec[rows]
        if curve:
            on, place = curve.place(ra, dec)
            field.append({"place": place} | {name: values[rows[on]] for name, values in clues.items()})
        if index:
            for source, position, east, north in index.pairs(ra, dec):
                found = {"source": source, "row": rows[position], "x": east, "y": north}
                pairs.append(found | {name: values[found["row"]] for name, values in clues.items()})
                count = _count(count, len(source), index.radius)
    return len(table), count, _joined(pairs), _joined(field)


def _joined(parts: list[Columns]) -> Columns:
    """Empties the parts as it goes, to spare memory."""
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0] if parts else ())}


def _stacked(parts: Sequence[Table]) -> Table:
    """A column of a text file can look like numbers in one piece and be text in another."""
    for name in parts[0].colnames:
        if len({part[name].dtype.kind == "U" for part in parts}) > 1:
            for part in parts:
                part[name] = part[name].astype(str)
    return vstack(list(parts), metadata_conflicts="silent")
