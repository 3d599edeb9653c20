"""The noise of a sum over the window, from the same sum at empty places and in other parts of the band.

The variance of a bin is modelled as a factor for its place, times one for its channels, times one for the way in which
channels add up. The first two come from the steps between channels, which lines and baselines hardly touch. The third
comes from the scatter of the sums themselves, so it holds spectral smoothing and slow wiggles alike.
"""

from typing import NamedTuple

import numpy as np

from daskfind.prepare.noise.statistics import measure_rows
from daskfind.survey.spectra.kernels import BESIDE, CENTRE, COUNT, ROUGHNESS, SIDE, SUM

CLIP = 3.5
"""A bin that is this many σ from its level holds a source. It cuts 0.3% from the σ of Gaussian noise."""
BRIGHT = 10.0
"""The places next to a bin of this many σ hold the wings of its source."""
WHITE = 0.5
"""The variance of independent channels over that of their steps."""
_WHITE_BINS, _GUESS_BINS = 2, 20
"""A first guess of the third factor counts as this many bins, which matters only where a cube has few."""


class Noise(NamedTuple):
    """`excess` and `variance` have shape (targets, places, bins), and `adding` has shape (targets, 1, 1)."""

    excess: np.ndarray
    """Each bin's mean above its place's level."""
    variance: np.ndarray
    """The variance of a sum over channels in that bin, divided by their number."""
    adding: np.ndarray
    """The third factor."""


def model_noise(bins: np.ndarray, levelled: np.ndarray, guess: np.ndarray | None = None) -> Noise:
    """The noise of a grid's `bins`, about each place's own level for the targets that are `levelled`, else about 0.

    `guess` is the third factor of another grid.
    """
    count, line = bins[..., COUNT], bins.shape[2] // 2
    mean, rough = bins[..., SUM] / count, bins[..., ROUGHNESS] / count
    rough[rough == 0] = np.nan
    levelled = levelled[:, None, None]

    by_place = _median(rough, 2)
    by_channel = _median(rough / by_place, 1)
    scores = (mean - np.where(levelled, _median(mean, 2), 0)) * np.sqrt(count / (by_place * by_channel))
    # Emission does not reach the negative side.
    spread = np.fmax(measure_rows(scores, "mad", "negative")[0, :, None, None], np.sqrt(WHITE)).astype(np.float32)
    clear = ~_around(abs(scores) > BRIGHT * spread)
    for _ in range(2):
        empty = clear & (abs(scores) < CLIP * spread)
        empty[:, CENTRE, line] = False
        spread = np.sqrt(_mean(scores**2, empty, (1, 2), spread**2))

    weights = count * empty
    weights[..., 1:][abs(scores[..., :-1]) > CLIP * spread] = 0  # the step down from a source falls in the next bin
    by_channel = _mean(rough / by_place, weights, 1, np.nan)
    by_channel = np.nan_to_num(by_channel / _median(by_channel, 2), nan=1)
    relative = rough / by_channel
    by_place = _mean(relative, weights, 2, _mean(relative, weights, (1, 2), by_place))
    excess = mean - np.where(levelled, _mean(mean, weights / by_channel, 2, _median(mean, 2)), 0)
    squares = excess**2 * count / (by_place * by_channel)
    free = empty.sum((1, 2), keepdims=True) - levelled * empty.any(2, keepdims=True).sum(1, keepdims=True)
    first, weight = (WHITE, _WHITE_BINS) if guess is None else (guess, _GUESS_BINS)
    adding = (np.where(empty, squares, 0).sum((1, 2), keepdims=True) + weight * first) / (free + weight)
    adding = adding.astype(np.float32)
    by_channel[:, 0, line] *= _interference(squares[..., line] / adding[..., 0], excess[..., line])
    # A gradient cancels among the places beside the target, so they steady its own factor where they agree with it.
    own, beside = by_place[:, CENTRE], by_place[:, BESIDE].mean(1)
    by_place[:, CENTRE] = np.where(abs(np.log(own / beside)) < np.log(2), (own + 2 * beside) / 3, own)
    return Noise(excess, adding * by_place * by_channel, adding)


def _around(chosen: np.ndarray) -> np.ndarray:
    """The chosen places of each bin, and the eight around each."""
    grown = chosen.reshape(len(chosen), SIDE, SIDE, -1)
    for _ in range(2):
        source, grown = grown, grown.copy()
        grown[:, 1:] |= source[:, :-1]
        grown[:, :-1] |= source[:, 1:]
        grown = grown.swapaxes(1, 2)
    return grown.reshape(chosen.shape)


def _interference(squares: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """How far the window's variance exceeds the model's, as it does where stripes last through its channels; else 1."""
    others = np.isfinite(squares)
    others[:, CENTRE] = False
    count = others.sum(1)
    ratio = 2 * np.where(others & (excess < 0), squares, 0).sum(1) / count
    return np.where(ratio > 1 + 15 / np.sqrt(count), ratio, 1)  # noise alone passes this once in a thousand times


def _median(values: np.ndarray, axis: int) -> np.ndarray:
    """Without the NaNs, which sort last. `np.nanmedian` is twenty times slower."""
    ordered, count = np.sort(values, axis), np.isfinite(values).sum(axis, keepdims=True)
    return (np.take_along_axis(ordered, (count - 1) // 2, axis) + np.take_along_axis(ordered, count // 2, axis)) / 2


def _mean(
    values: np.ndarray, weights: np.ndarray, axis: int | tuple[int, int], otherwise: np.ndarray | float
) -> np.ndarray:
    total = weights.sum(axis, keepdims=True, dtype=np.float32)
    return np.where(total > 0, np.where(weights > 0, values * weights, 0).sum(axis, keepdims=True) / total, otherwise)
