"""Names of sources."""

import math
import string
from collections import Counter
from functools import partial

import numpy as np

from daskfind.io.cube import Axes

_STEPS_PER_BEAM = 10  # a faint source's position is good to about a tenth of the beam


def source_names(prefix: str, ids: np.ndarray, lon: np.ndarray, lat: np.ndarray, axes: Axes) -> np.ndarray:
    """A unique name for each source, such as `prefix J120120.94+615351.3` or `prefix G357.8000+05.5000`.

    A small beam adds digits. Sources that still share a name, as on one line of sight, end in a, b, c, ...

    Parameters
    ----------
    prefix : str
        The start of each name.
    ids, lon, lat : numpy.ndarray
        Each source's id, and its position in degrees. Where that is NaN, the name is like `prefix-0001`.
    axes : Axes
        The frame and the beam.
    """
    system = {"ra": (axes.equinox or "J")[0], "l": "G"}.get(axes.sky_names[0], "")
    beam = 1 if axes.pixel_size is None else axes.beam_pixels * axes.pixel_size.to_value("deg")
    step = beam / _STEPS_PER_BEAM
    if system not in ("B", "J"):
        position = partial(_decimal, _decimals(step, at_least=4))
    elif prefix == "WALLABY":
        position = partial(_whole_seconds)
    else:
        position = partial(_sexagesimal, _decimals(3600 * step, at_least=1))
    names = [
        f"{prefix}-{label:04}" if math.isnan(a + b) else f"{prefix} {system}{position(a, b)}".lstrip()
        for label, a, b in zip(ids.tolist(), lon.tolist(), lat.tolist(), strict=True)
    ]
    return np.array(distinct(names), str)


def distinct(names: list[str]) -> list[str]:
    """The names, with letters in alphabetical order after those that occur more than once."""
    counts, seen, result = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        result.append(name + _letters(seen[name]) if counts[name] > 1 else name)
    return result


def _letters(number: int) -> str:
    """a, b, ..., z, aa, ab, ... for 1, 2, ..."""
    return _letters((number - 1) // 26) + string.ascii_lowercase[(number - 1) % 26] if number else ""


def _decimals(step: float, *, at_least: int) -> int:
    return max(math.ceil(-math.log10(step) - 1e-6), at_least)


def _decimal(decimals: int, lon: float, lat: float) -> str:
    return f"{round(lon, decimals) % 360:0{decimals + 4}.{decimals}f}{lat:+0{decimals + 4}.{decimals}f}"


def _sexagesimal(decimals: int, ra: float, dec: float) -> str:
    """With `decimals` in the seconds of arc, and one more in the seconds of time."""
    scale = 10**decimals
    time, time_rest = divmod(round(ra * 2400 * scale) % (864_000 * scale), 10 * scale)
    arc, arc_rest = divmod(round(abs(dec) * 3600 * scale), scale)
    return (
        f"{_base_60(time)}.{time_rest:0{decimals + 1}}{'-' if dec < 0 else '+'}{_base_60(arc)}.{arc_rest:0{decimals}}"
    )


def _whole_seconds(ra: float, dec: float) -> str:
    """The WALLABY survey's own convention, which SoFiA follows for that prefix."""
    return f"{_base_60(int(ra * 240))}{'-' if dec < 0 else '+'}{_base_60(int(abs(dec) * 3600))}"


def _base_60(seconds: int) -> str:
    return f"{seconds // 3600:02}{seconds // 60 % 60:02}{seconds % 60:02}"
