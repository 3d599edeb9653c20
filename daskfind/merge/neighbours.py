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


def bright(boxes: np.ndarray, snr: np.ndarray) -> dict[str, np.ndarray]:
    """The `boxes` and the `snr` of the peaks that can cause others."""
    return {"boxes": boxes[snr >= BRIGHT_SNR], "snr": snr[snr >= BRIGHT_SNR]}


def echoes(boxes: np.ndarray, snr: np.ndarray, causes: dict[str, np.ndarray]) -> np.ndarray:
    """Which boxes overlap that of a far brighter peak. They tell nothing of the noise, or of how common sources are."""
    echo, cause = overlapping(boxes, causes["boxes"]).T
    return np.bincount(echo, snr[echo] < ECHO_SHARE * causes["snr"][cause], len(boxes)) > 0
