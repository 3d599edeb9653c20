"""Scan lines: an offset for each channel along each of a family of parallel lines, as a single dish leaves them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from daskfind.core.jit import jit
from daskfind.prepare.flaws import fourier
from daskfind.prepare.flaws.images import inverse_variance, zeroed
from daskfind.prepare.flaws.scene import Scene
from daskfind.prepare.noise.statistics import estimate

MAX_DIRECTIONS = 2
"""A field may be scanned one way and then across it."""
LEAST_BEAMS = 1.5
"""The length of line, free of sources, that it takes to measure an offset."""
LEAST_AGREEMENT = 0.5
"""Unlike emission, an offset is the same all along: the lines' ends share this much of the offsets' variance."""
SIGNIFICANCE = 6.0


class Scans(NamedTuple):
    """The direction across the lines, from the x axis in radians, and the offsets, of shape (channels, lines)."""

    angle: float
    offsets: np.ndarray

    def subtract(self, data: np.ndarray, shape: tuple[int, ...], part: tuple[slice, ...]) -> None:
        """Take them out of an array that holds the (z, y, x) slices `part` of a block whose tile has `shape`."""
        lines = _lines(self.angle, shape, part[1:])
        for plane, offsets in zip(data, self.offsets[part[0]], strict=True):
            plane -= offsets[lines]


def most_lines(shape: tuple[int, ...]) -> int:
    """A bound on the number of lines through an image, whatever their direction."""
    return sum(shape) + 1


def _lines(angle: float, shape: tuple[int, ...], part: tuple[slice, ...] = np.s_[:, :]) -> np.ndarray:
    """The number of each pixel's line. Lines are a pixel apart, and pixels lie on them if they follow an axis."""
    y, x = (np.arange(n)[cut] for n, cut in zip(shape, part, strict=True))
    sin, cos = math.sin(angle), math.cos(angle)
    return np.rint((y[:, None] - (shape[0] - 1) * (sin < 0)) * sin + x * cos).astype(np.int32)


def subtract_scans(scene: Scene) -> Iterator[Scans]:
    """Fit the scan lines of a block, one direction after the other, and take each out of its data."""
    shape, everything = scene.data.shape[1:], np.s_[:, :, :]
    for _ in range(MAX_DIRECTIONS):
        if (angle := scan_angle(scene)) is None:
            return
        thirds = _means_of_thirds(scene, angle)
        # The median of the thirds is hardly touched by sources, and once it is gone they can be told from the lines.
        first = Scans(angle, zeroed(np.median(thirds, axis=2)))
        first.subtract(scene.data, shape, everything)
        scene = scene.renewed()
        Scans(angle, -first.offsets).subtract(scene.data, shape, everything)
        scans = Scans(angle, _offsets(scene, angle, _best_width(thirds / scene.noise[:, None, None])))
        scans.subtract(scene.data, shape, everything)
        yield scans


def scan_angle(scene: Scene) -> float | None:
    """The direction across the scan lines of a block; None if it has none."""
    # The sources stay in, clipped, since a strong scan line is masked as one.
    transforms = fourier.transformed(scene.scores(masked=False))
    power, summed = fourier.whitened(transforms), fourier.whitened(transforms.sum(0)[None])
    if (angle := direction(power, summed, scene.beam / scene.step)) is None:
        return None
    angle = _refined(scene, angle)
    return angle if _ends_agree(_means_of_thirds(scene, angle) / scene.noise[:, None, None], scene.beam) else None


def direction(power: np.ndarray, summed: np.ndarray, beam: float) -> float | None:
    """The direction across any scan lines, from the whitened power of some planes and of their sum."""
    angles = (fourier.strongest_ray(np.minimum(stack, fourier.RAY_CLIP).mean(0), beam) for stack in (power, summed))
    return next((angle for angle in angles if angle is not None), None)


def _refined(scene: Scene, angle: float) -> float:
    """The nearby angle along which the offsets are greatest. An axis is preferred, since most scans follow one."""
    shape, width = scene.data.shape[1:], 2 * scene.beam / max(scene.data.shape[1:])
    axis = -math.pi / 2 if abs(angle) > math.pi / 4 else 0.0
    if abs(math.sin(angle - axis)) < width:
        return axis
    scores = scene.scores(masked=False)
    free, flat = np.isfinite(scores), np.ones(scores.shape[1:], np.float32)

    def power(angle: float) -> float:
        sums, norms, _ = _line_sums(scores, free, flat, _lines(angle, flat.shape), most_lines(shape))
        return np.sum(sums**2 / np.maximum(norms, 1))

    for reach in (width, width / 3, width / 9):
        angle = max(np.clip(angle + np.linspace(-reach, reach, 7), -math.pi / 2, math.pi / 2), key=power)
    return angle


def _means_of_thirds(scene: Scene, angle: float) -> np.ndarray:
    """The mean of each third of each line, sources and all, as shape (channels, lines, 3); NaN if too short."""
    shape, count = scene.data.shape[1:], most_lines(scene.data.shape[1:])
    lines, valid = _lines(angle, shape), np.isfinite(scene.data) & np.isfinite(scene.noise)[:, None, None]
    along = np.arange(shape[0])[:, None] * math.cos(angle) - np.arange(shape[1]) * math.sin(angle)
    seen = valid.any(0)
    low, high = np.full(count, along.max()), np.full(count, along.min())
    np.minimum.at(low, lines[seen], along[seen])
    np.maximum.at(high, lines[seen], along[seen])
    third = np.clip(3 * (along - low[lines]) / (np.abs(high - low)[lines] + 1), 0, 2).astype(np.int32)
    sums, norms, counts = _line_sums(scene.data, valid, scene.gain**-2, 3 * lines + third, 3 * count)
    means = np.divide(sums, norms, np.full_like(sums, np.nan), where=counts >= LEAST_BEAMS * scene.beam / 3)
    return means.reshape(len(means), count, 3)


def _ends_agree(thirds: np.ndarray, beam: float) -> bool:
    """Whether the first and the last third of the lines show the same offsets, by channel or in the sum of all."""
    # Differences between lines a beam apart hold none of the large clouds that fill a field.
    changes = zeroed(thirds[:, math.ceil(beam) :] - thirds[:, : -math.ceil(beam)])
    for trial in (changes, changes.sum(0)):
        first, middle, last = trial[(trial != 0).all(-1)].T
        noise = np.sum((first - last) ** 2) / 2
        excess = max(np.sum(part**2) for part in (first, middle, last)) - noise
        if first @ last > max(SIGNIFICANCE * noise * math.sqrt(beam / max(len(first), 1)), LEAST_AGREEMENT * excess):
            return True
    return False


def _best_width(thirds: np.ndarray) -> int:
    """Over how many channels to average the offsets: the number with which a line's ends best predict its middle."""
    first, middle, last = np.moveaxis(zeroed(thirds), 2, 0)

    def misfit(width: int) -> float:
        return np.sum((ndimage.uniform_filter1d(first + last, width, axis=0) / 2 - middle) ** 2)

    return min((1, 3, 7, 15, 2 * len(thirds)), key=misfit)


def _offsets(scene: Scene, angle: float, width: int) -> np.ndarray:
    """The mean along each line, outside the sources and over `width` channels, unless one channel's is far off."""
    shape, weights = scene.data.shape[1:], inverse_variance(np.where(np.isinf(scene.noise), 0, scene.noise))
    sums = _line_sums(scene.data, scene.free, scene.gain**-2, _lines(angle, shape), most_lines(shape))
    means = []
    for channels in (1, width):
        totals, norms, counts = ndimage.uniform_filter1d(sums * weights[:, None], channels, axis=1)
        enough = (counts * min(channels, len(weights)) >= LEAST_BEAMS * scene.beam) & (weights > 0)[:, None]
        means.append(np.where(enough, totals / norms, np.nan))
    change = np.abs(means[0] - means[1]) * np.sqrt(sums[1] * weights[:, None])
    return zeroed(np.where(change > SIGNIFICANCE * estimate(change, "mad", "full"), *means)).astype(np.float32)


@jit
def _line_sums(data: np.ndarray, free: np.ndarray, weights: np.ndarray, lines: np.ndarray, count: int) -> np.ndarray:
    """The weighted sum, the sum of weights and the number of free voxels on each line, as (3, channels, count)."""
    sums = np.zeros((3, len(data), count), np.float32)
    for z, y, x in np.ndindex(data.shape):
        if free[z, y, x]:
            sums[0, z, lines[y, x]] += weights[y, x] * data[z, y, x]
            sums[1, z, lines[y, x]] += weights[y, x]
            sums[2, z, lines[y, x]] += 1
    return sums
