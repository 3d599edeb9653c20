"""Detections that a far brighter one may have caused: through its sidelobes, or within a wide kernel."""

import numpy as np

from daskfind.core.mask import overlapping
from daskfind.core.window import Triple

BRIGHT_SNR, ECHO_SHARE = 15.0, 0.5
"""A detection of this S/N can cause others of up to this share of it."""
FURTHEST = (128, 64, 64)
"""How far from its peak it does so. The bounds of a whole crowd would otherwise hold every detection."""


def line_boxes(rows: np.ndarray, shape: Triple, beam: float, *, margin: Triple = (0, 0, 0)) -> np.ndarray:
    """The box around each detection and its peak's kernel with a `margin`, as (detection, start and stop, axis)."""
    peak, sky = _peaks(rows, shape), np.hypot(rows["kernel_xy"], beam)
    reach = np.column_stack([rows["kernel_z"], sky, sky]).astype(int) // 2 + margin
    low, high = (np.column_stack([rows[f"{axis}_{end}"] for axis in "zyx"]) for end in ("min", "max"))
    return np.stack([np.minimum(low, peak - reach), np.maximum(high, peak + reach) + 1], axis=1)


def echoes(rows: np.ndarray, shape: Triple, beam: float) -> np.ndarray:
    """Which detections overlap a far brighter one. They tell nothing of the noise, or of how common sources are."""
    boxes, bright = line_boxes(rows, shape, beam), np.flatnonzero(rows["peak_snr"] >= BRIGHT_SNR)
    peaks = _peaks(rows[bright], shape)[:, None]
    echo, cause = overlapping(boxes, boxes[bright].clip(peaks - FURTHEST, peaks + FURTHEST)).T
    return np.bincount(echo, rows["peak_snr"][echo] < ECHO_SHARE * rows["peak_snr"][bright[cause]], len(rows)) > 0


def _peaks(rows: np.ndarray, shape: Triple) -> np.ndarray:
    return np.column_stack(np.unravel_index(rows["peak_at"], shape))
