"""Detections that a far brighter one may have caused: through its sidelobes, or within a wide kernel."""

from typing import Any

import numpy as np

from daskfind.core.mask import overlapping
from daskfind.core.window import Triple

BRIGHT_SNR, ECHO_SHARE = 15.0, 0.5
"""A detection of this S/N can cause others of up to this share of it."""


def line_boxes(rows: Any, shape: Triple, beam: float, *, margin: Triple = (0, 0, 0)) -> np.ndarray:
    """The box around each detection and its peak's kernel with a `margin`, as (detection, start and stop, axis)."""
    peak, sky = np.column_stack(np.unravel_index(rows["peak_at"], shape)), np.hypot(rows["kernel_xy"], beam)
    reach = np.column_stack([rows["kernel_z"], sky, sky]).astype(int) // 2 + margin
    low, high = (np.column_stack([rows[f"{axis}_{end}"] for axis in "zyx"]) for end in ("min", "max"))
    return np.stack([np.minimum(low, peak - reach), np.maximum(high, peak + reach) + 1], axis=1)


def echoes(boxes: np.ndarray, snr: np.ndarray) -> np.ndarray:
    """Which boxes overlap that of a far brighter peak. They tell nothing of the noise, or of how common sources are."""
    bright = np.flatnonzero(snr >= BRIGHT_SNR)
    echo, cause = overlapping(boxes, boxes[bright]).T
    return np.bincount(echo, snr[echo] < ECHO_SHARE * snr[bright[cause]], len(boxes)) > 0
