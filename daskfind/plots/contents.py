"""What a chart shows, whether matplotlib or the report's page draws it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import astropy.units as u
import numpy as np

RED, PALE, BLUE, INK = "#d6453d", "#8fb4d9", "#0b4f9e", "#1d2733"
KINDS = {"negative": RED, "positive": PALE, "accepted": BLUE}


@dataclass(frozen=True)
class Curves:
    """Named lines of (colour, values) over `x`, drawn as steps."""

    title: str
    xlabel: str
    ylabel: str
    x: np.ndarray
    lines: dict[str, tuple[str, np.ndarray]]
    log: bool = False
    mark: float | None = None
    """An x to draw a line at."""


@dataclass(frozen=True)
class Plane:
    """Detections counted in fine cells, so that any number of them takes the same room and no outlier is lost."""

    title: str
    xlabel: str
    ylabel: str
    limits: np.ndarray
    """(x, y) by (low, high)."""
    counts: np.ndarray
    """Shape (KINDS, y, x)."""
    kernel: np.ndarray | None = None
    """The covariance in (x, y) of the kernel that gave the reliabilities."""
    rows: Sequence[str] = ()
    """If given, y is no quantity but a band for each of these names."""


_KMS = u.km / u.s
_USUAL = {"MHz": u.MHz, "km/s": _KMS, "mJy": u.mJy, "mJy/beam": u.mJy / u.beam, "Jy Hz": u.Jy * u.Hz}
_USUAL |= {"Jy km/s": u.Jy * _KMS, "Jy/beam km/s": u.Jy / u.beam * _KMS, "Jy/beam Hz": u.Jy / u.beam * u.Hz}
_USUAL |= {"K km/s": u.K * _KMS, "K km/s arcsec²": u.K * _KMS * u.arcsec**2}


def readable(values: Any, unit: u.UnitBase | None) -> tuple[np.ndarray, str]:
    """Values in the unit that astronomers would quote, and its name."""
    unit = unit or u.one
    name, shown = next((entry for entry in _USUAL.items() if unit.is_equivalent(entry[1])), (str(unit), unit))
    return np.asarray(values, float) * unit.to(shown), name


def centres(limits: np.ndarray, count: int) -> np.ndarray:
    """The middles of equal bins between two limits."""
    return np.linspace(limits[0], limits[1], 2 * count + 1)[1::2]


def labelled(name: str, unit: str) -> str:
    """The label of an axis."""
    return f"{name} ({unit})" if unit else name
