"""Names of sources."""

import math

import numpy as np

from daskfind.io.cube import Axes


def source_names(prefix: str, ids: np.ndarray, lon: np.ndarray, lat: np.ndarray, axes: Axes) -> np.ndarray:
    """Such as `prefix J120120.94+615351.3` or `prefix G357.8000+05.5000`; `prefix-0001` where `lon` is NaN."""
    system = {"ra": (axes.equinox or "J")[0], "l": "G"}.get(axes.sky_names[0], "")
    position = _sexagesimal if system in ("B", "J") else _decimal
    if position is _sexagesimal and prefix == "WALLABY":
        position = _whole_seconds
    names = [
        f"{prefix}-{label:04}" if math.isnan(a + b) else f"{prefix} {system}{position(a, b)}".lstrip()
        for label, a, b in zip(ids.tolist(), lon.tolist(), lat.tolist(), strict=True)
    ]
    return np.array(names, str)


def _decimal(lon: float, lat: float) -> str:
    return f"{round(lon, 4) % 360:08.4f}{lat:+08.4f}"


def _sexagesimal(ra: float, dec: float) -> str:
    time, hundredths = divmod(round(ra * 24_000) % 8_640_000, 100)
    arc, tenths = divmod(round(abs(dec) * 36_000), 10)
    return f"{_base_60(time)}.{hundredths:02}{'-' if dec < 0 else '+'}{_base_60(arc)}.{tenths}"


def _whole_seconds(ra: float, dec: float) -> str:
    """The WALLABY survey's own convention, which SoFiA follows for that prefix."""
    return f"{_base_60(int(ra * 240))}{'-' if dec < 0 else '+'}{_base_60(int(abs(dec) * 3600))}"


def _base_60(seconds: int) -> str:
    return f"{seconds // 3600:02}{seconds // 60 % 60:02}{seconds % 60:02}"
