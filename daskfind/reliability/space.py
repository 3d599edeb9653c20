"""The space in which positive and negative detections are counted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Rows = Any
"""Candidates by column name: a structured array, a data frame or a table."""


class Axis(NamedTuple):
    label: str
    width: float
    """The kernel's σ where none can be fitted. The first three are those of Serra, Jurek & Flöer 2012."""
    of: Callable[[Rows], np.ndarray]


AXES = {
    "sum": Axis("log total flux", 0.075, lambda c: np.log10(abs(c["f_sum"]))),
    "peak": Axis("log peak flux", 0.035, lambda c: np.log10(np.where(c["f_sum"] > 0, c["f_max"], -c["f_min"]))),
    "pix": Axis("log voxels", 0.25, lambda c: np.log10(c["n_pix"])),
    "mean": Axis("log mean flux", 0.05, lambda c: np.log10(abs(c["f_sum"]) / c["n_pix"])),
    "chan": Axis("channels", 4.0, lambda c: c["n_chan"]),
    "fill": Axis("log filling factor", 0.1, lambda c: np.log10(c["fill"])),
    "std": Axis("scatter", 0.1, lambda c: c["std"]),
    "skew": Axis("skewness", 0.2, lambda c: c["skew"]),
    "kurt": Axis("kurtosis", 0.3, lambda c: c["kurt"]),
    "axis_ratio": Axis("log axis ratio", 0.1, lambda c: np.log10(c["axis_ratio"])),
    "peak_snr": Axis("log peak S/N", 0.02, lambda c: np.log10(np.maximum(c["peak_snr"], 1))),
    "kernel_xy": Axis("log (1 + sky kernel)", 0.2, lambda c: np.log10(1 + c["kernel_xy"])),
    "kernel_z": Axis("log spectral kernel", 0.2, lambda c: np.log10(c["kernel_z"])),
}


@dataclass(frozen=True)
class Space:
    """Named axes, and the sky pixels (x, y) at which negative detections do not count."""

    axes: Sequence[str]
    excluded: np.ndarray | None = None

    def counted(self, rows: Rows, sign: int) -> np.ndarray:
        """Which rows count as positive (+1) or as negative (−1) detections."""
        chosen = np.sign(np.asarray(rows["f_sum"])) == sign
        if sign < 0 and "absorption" in (rows.dtype.names if isinstance(rows, np.ndarray) else rows.columns):
            chosen &= ~np.asarray(rows["absorption"])
        if sign < 0 and self.excluded is not None:
            x0, x1, y0, y1 = (np.asarray(rows[name]) for name in ("x_min", "x_max", "y_min", "y_max"))
            for x, y in self.excluded.round():
                chosen &= (x < x0) | (x > x1) | (y < y0) | (y > y1)
        return chosen

    def points(self, rows: Rows, sign: int) -> np.ndarray:
        """The places of the detections of one sign, negative ones mirrored."""
        chosen = self.counted(rows, sign)
        with np.errstate(divide="ignore", invalid="ignore"):  # a total flux of zero is of neither sign
            return np.column_stack([np.asarray(AXES[name].of(rows), float)[chosen] for name in self.axes])

    def parts(self, partitions: Iterable[Rows], sign: int) -> Iterator[np.ndarray]:
        return (self.points(rows, sign) for rows in partitions)
