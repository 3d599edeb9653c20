"""Pictures as signed bytes. `script/stamps.js` turns them back."""

import math

import numpy as np

from daskfind.core.jit import jit
from daskfind.plots.framing import peak_and_noise

BLANK, LEVELS = -128, 127
SOFT_SIGMAS, MOST_GAIN = 3.0, 24.0
"""Maps are coded as gain × asinh(value / 3σ). Steps of σ/8 look smooth, and finer ones would not compress."""


class Coder:
    """Collects pictures in `parts`. Each method returns [offset, shape, gain, soft], where a soft of 0 means linear."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self._size = 0

    def linear(self, values: np.ndarray, *, peak: float | None = None) -> list:
        """In equal steps up to `peak`, by default the largest."""
        gain = LEVELS / (peak or float(np.abs(values).max()) or 1.0)
        return self._added(values, gain, 0.0, 1.0)

    def stretched(self, values: np.ndarray, factor: float) -> list:
        """`values` times `factor`, in steps that show the noise and a bright peak at once."""
        peak, sigma = peak_and_noise(values.ravel())
        soft = max(SOFT_SIGMAS * sigma, peak / 1000) or 1.0
        return self._added(values, min(LEVELS / math.asinh(peak / soft or 1), MOST_GAIN), soft, float(factor))

    def _added(self, values: np.ndarray, gain: float, soft: float, factor: float) -> list:
        entry = [self._size, values.shape, float(f"{gain:.5g}"), float(f"{soft * factor:.5g}")]
        flat = np.asarray(values, np.float32).ravel()
        self.parts.append(_rounded(np.arcsinh(flat / np.float32(soft)) if soft else flat, gain).tobytes())
        self._size += values.size
        return entry


@jit
def _rounded(values: np.ndarray, gain: float) -> np.ndarray:
    codes = np.empty(len(values), np.int8)
    for n, value in enumerate(values):
        codes[n] = BLANK if np.isnan(value) else min(max(np.rint(value * gain), -LEVELS), LEVELS)
    return codes
