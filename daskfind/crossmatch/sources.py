"""The sources to identify, as arrays with one value for each row of their table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.table import Table

from daskfind.core.errors import DaskfindError
from daskfind.crossmatch.search import offsets
from daskfind.io.tables.columns import named_column, numbers, unit_of
from daskfind.io.tables.positions import position_columns

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    """A row without a position has NaN in `ra` and `dec`. `roll` is the position angle of +y, in radians."""

    ra: np.ndarray
    dec: np.ndarray
    roll: np.ndarray | None = None
    error: np.ndarray | None = None
    velocity: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.roll is not None and (lost := np.isnan(self.roll) & np.isfinite(self.dec)).any():
            log.warning("%d sources have no roll angle, and stay unmatched", lost.sum())
            self.ra[lost] = self.dec[lost] = np.nan


def roll_angles(table: Table, name: str) -> np.ndarray:
    name = named_column(table, name)
    return numbers(table, name) if unit_of(table, name) == "rad" else np.radians(numbers(table, name))


def detector_roll(
    table: Table, ra: np.ndarray, dec: np.ndarray, detector: Sequence[str], pointing: Sequence[str]
) -> np.ndarray:
    """Each source's roll angle, from the direction of its pointing's centre on the sky and on the detector.

    `pointing` names the two columns of the centre's position, or one that labels the pointings, or none if there
    is only one pointing.
    """
    if len(detector) != 2:
        raise DaskfindError(f"detector coordinates need two columns, such as X,Y, not {','.join(detector)}")
    x, y = (numbers(table, named_column(table, name)) for name in detector)
    if len(pointing) > 1:
        east, north = offsets(ra, dec, *position_columns(table, pointing).icrs(table))
        x0, y0 = _optical_axis(x, y, east**2 + north**2)
        return np.arctan2(east, north) - np.arctan2(x0 - x, y0 - y)

    labels = np.asarray(table[named_column(table, pointing[0])]) if pointing else np.zeros(len(table))
    group, known = np.unique(labels, return_inverse=True)[1], np.isfinite(x + y + dec)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, np.where(known, values, 0))[group]

    lon, lat, count = np.radians(ra), np.radians(dec), np.maximum(total(known), 1)
    a, b, c = total(np.cos(lat) * np.cos(lon)), total(np.cos(lat) * np.sin(lon)), total(np.sin(lat))
    east, north = offsets(ra, dec, np.degrees(np.arctan2(b, a)), np.degrees(np.arctan2(c, np.hypot(a, b))))
    on_detector = np.arctan2(total(x) / count - x, total(y) / count - y)
    # Most images have +x to the west. Only the true handedness gives the sources of a pointing the same roll.
    rolls = [np.arctan2(east, north) - hand * on_detector for hand in (1, -1)]
    agreement = [np.hypot(total(np.cos(roll)), total(np.sin(roll))).sum() for roll in rolls]
    return np.where(count > 1, rolls[int(agreement[1] > 1.01 * agreement[0])], np.nan)


def _optical_axis(x: np.ndarray, y: np.ndarray, distance2: np.ndarray) -> tuple[float, float]:
    """The pixel (x0, y0) for which the squared distances on the sky go as (x − x0)² + (y − y0)²."""
    known = np.isfinite(x + y + distance2)
    terms = np.column_stack([x**2 + y**2, x, y, np.ones_like(x)])[known]
    (scale, along_x, along_y, _), _, rank, _ = np.linalg.lstsq(terms, distance2[known])
    if rank < 4:
        raise DaskfindError("too few sources to find the pointing's centre on the detector: give a roll column")
    return -along_x / (2 * scale), -along_y / (2 * scale)
