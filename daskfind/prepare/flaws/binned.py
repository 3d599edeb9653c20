"""A tile of the sky in the bins of the band, and the peaks in it that are continuum."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from daskfind.prepare.flaws import spectra
from daskfind.prepare.flaws.images import enlarged, pooled, relative_noise, sample_stride, scatter, smoothed, zeroed
from daskfind.prepare.flaws.layout import Layout
from daskfind.prepare.noise.statistics import correlated_noise, estimate, measure_rows

SCALES = 1, 3
"""Peaks are looked for under Gaussians of this many beams."""
GAP_LOSS = 1.3
"""With a line's width of the band left out, a peak may fall this far below the threshold."""
COMPACT = 0.3
"""Two beams from a compact source, less than this share of its peak is left."""
MOST_LINES = 1.5
"""The lines of one spectrum fill no more than this many times the widest line's bins, and two bins at their ends."""
LINE_SNR = 3.5
"""A bin holds a line where it stands out by this much."""
NARROW_BINS, NARROW_SNR = 2, 5.0
"""A line of up to two bins that stands this far out is set aside, so that it hides no continuum beneath it."""
MAX_EXCESS, EXCESS_ERROR = 2.5, 0.1
"""Levels that scatter by more than 2.5 times their noise are a flaw of every spectrum, as a single dish has. A tenth
may be chance."""


class Peak(NamedTuple):
    """Its total S/N, the FWHM in beams under which it was found, and its pixel in the binned tile."""

    snr: float
    scale: int
    y: int
    x: int


@dataclass(frozen=True)
class Smoothed:
    """A binned tile under a Gaussian of each of the `SCALES`, and its noise.

    Attributes
    ----------
    gain : ndarray
        The relative change of the noise across the sky, of shape (ny, nx).
    scores : dict
        For each scale, the bins over the gain, pooled by that many pixels and smoothed.
    errors : dict
        For each scale, the noise of each bin of those. It is raised where bins are correlated, so that sums over bins
        have their true noise.
    excess : dict
        For each scale, by how much the level and the slope of a typical spectrum exceed their noise. A continuum that
        was fitted to few channels leaves that everywhere, and a peak must stand out from it.
    beam : float
        The beam's FWHM in the tile's pixels.
    layout : Layout
        It tells how wide a line may be.
    flawed : bool
        Whether the tile is known to hold residuals, which makes another one likely.
    """

    gain: np.ndarray
    scores: dict[int, np.ndarray]
    errors: dict[int, np.ndarray]
    excess: dict[int, float]
    beam: float
    layout: Layout
    flawed: bool

    @classmethod
    def of(cls, bins: np.ndarray, layout: Layout, *, flawed: bool = True) -> Smoothed:
        """Smooth bins of shape (bins, ny, nx), and measure their noise from what differs between them."""
        stride, beam = sample_stride(bins.shape[1:]), layout.beam / layout.step
        gain = relative_noise(bins / scatter(_without_trend(bins[:, ::stride, ::stride])), beam, careful=flawed)
        tile, even = cls(gain, {}, {}, {}, beam, layout, flawed), bins / gain
        for scale in SCALES:
            tile.scores[scale] = smoothed(pooled(even, scale) if scale > 1 else even, beam)
            stride = sample_stride(tile.scores[scale].shape[1:])
            blank = np.isnan(bins[:, :: stride * scale, :: stride * scale])
            sample = np.where(blank, np.nan, tile.scores[scale][:, ::stride, ::stride])
            tile.errors[scale] = errors = _errors(_without_trend(sample))
            terms = spectra.straight_terms(sample.reshape(len(sample), -1).T, errors)
            excess = np.fmax.reduce(measure_rows(terms.T, "mad")[0]) - EXCESS_ERROR
            tile.excess[scale] = float(np.clip(excess, 1, MAX_EXCESS))
        return tile


def _errors(changes: np.ndarray) -> np.ndarray:
    """Each bin's noise, from spectra without their trend."""
    levels = scatter(changes).ravel()
    # Few beams give a bin's noise poorly, so none is taken for quieter than the usual.
    levels = np.fmax(levels, estimate(levels, "median", "full"))
    rms, correlations = correlated_noise(changes / levels[:, None, None])
    return levels * rms * math.sqrt(1 + 2 * sum(correlations))


def _median(bins: np.ndarray) -> np.ndarray:
    return measure_rows(bins.reshape(len(bins), -1).T, "median")[0].reshape(bins.shape[1:]).astype(np.float32)


def _without_trend(bins: np.ndarray) -> np.ndarray:
    """Each spectrum less the straight line through the medians of its two halves."""
    half = len(bins) // 2
    first, second = _median(bins[:half]), _median(bins[-half:])
    places = (np.arange(len(bins), dtype=np.float32) - (half - 1) / 2) / (len(bins) - half)
    return bins - np.where(np.isnan(first), second, first) - zeroed(second - first) * places[:, None, None]


def is_continuum(around: np.ndarray, tile: Smoothed, scale: int, threshold: float) -> np.ndarray:
    """Which peaks are continuum, from spectra of shape (peaks, 9, bins): at each, and at eight places on a ring."""
    errors, widest = tile.errors[scale], tile.layout.widest
    around = _without_narrow_lines(around, errors)
    centre = around[:, 0]
    raised, filled = errors * tile.excess[scale], np.sum(np.abs(centre) > 2 * errors, axis=1)
    significant = spectra.significance(centre, raised) > threshold
    found = significant & (spectra.significance(centre, raised, widest) > threshold - GAP_LOSS)
    if found.any():
        few = filled[found] <= MOST_LINES * widest * len(errors) + 2
        lines = few & (_is_cloud(around[found], errors) | spectra.are_lines(centre[found], errors))
        found[found] = ~(lines | spectra.is_hump(centre[found], errors, widest))
    # Close calls go to the better model: a pair of galaxies may leave no gap, and a residual may pass through zero.
    for n in np.flatnonzero(np.where(found, filled < len(errors) / 2, significant & tile.flawed)):
        found[n] = found[n] + spectra.preference(centre[n], errors, widest, tile.layout.usual) > 0
    return found


def _without_narrow_lines(rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
    level = ndimage.median_filter(rows, (1,) * (rows.ndim - 1) + (2 * NARROW_BINS + 1,), mode="mirror")
    return np.where(np.abs(rows - level) > NARROW_SNR * np.hypot(errors, level / 2), level, rows)


def _is_cloud(around: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A cloud may fill the band too, but it is positive, extended and has a spectrum of its own."""
    centre, ring = around[:, 0], around[:, 1:]
    weighted = centre / errors**2
    power = np.sum(centre * weighted, axis=1)
    extended = np.median(np.einsum("prb,pb->pr", ring, weighted), axis=1) > COMPACT * power
    positive = np.sum(np.minimum(centre / errors + 1, 0) ** 2, axis=1) < 0.02 * power
    return extended & positive & ~spectra.is_straight(centre, errors)


def spectra_around(scores: np.ndarray, y: np.ndarray, x: np.ndarray, beam: float) -> np.ndarray:
    """The spectra that `is_continuum` needs, for peaks at these pixels."""
    offsets = np.append(0, 2 * beam * np.exp(2j * np.pi * np.arange(8) / 8))
    rows, columns = (np.rint(np.add.outer(c, d)).astype(int) for c, d in ((y, offsets.imag), (x, offsets.real)))
    return np.moveaxis(scores[:, rows.clip(0, scores.shape[1] - 1), columns.clip(0, scores.shape[2] - 1)], 0, 2)


def find_peaks(tile: Smoothed, threshold: float) -> tuple[list[Peak], np.ndarray]:
    """The peaks that are continuum, strongest first, and the pixels that broad lines and clouds cover."""
    peaks, covered = [], np.zeros(tile.gain.shape, bool)
    for scale in SCALES:
        scores, errors = tile.scores[scale], tile.errors[scale]
        if not np.all(errors > 0):
            continue
        rows = scores.reshape(len(scores), -1).T
        sigmas = spectra.significance(rows, errors * tile.excess[scale]).reshape(scores.shape[1:])
        if not (significant := sigmas > threshold).any():
            continue
        snr = np.zeros(sigmas.shape)
        snr[significant] = np.linalg.norm(_without_narrow_lines(scores[:, significant].T, errors) / errors, axis=1)
        # Clipping flattens a strong peak, whose place the plain S/N then tells.
        height = sigmas + np.maximum(snr - spectra.CLIP * math.sqrt(len(errors)) / 1.5, 0)
        size = 2 * math.ceil(tile.beam / 2) + 1
        y, x = np.nonzero(significant & (height == ndimage.maximum_filter(height, size)))
        order = np.argsort(-snr[y, x], kind="stable")
        y, x = y[order], x[order]
        continuum = is_continuum(spectra_around(scores, y, x, tile.beam), tile, scale, threshold)
        mine, source = covered[::scale, ::scale].copy(), scores[:, y[continuum][:1], x[continuum][:1]].ravel()
        for j, i, accepted in zip(y.tolist(), x.tolist(), continuum, strict=True):
            if accepted and not mine[j, i]:
                peaks.append(Peak(float(snr[j, i]), scale, j * scale + scale // 2, i * scale + scale // 2))
            elif not accepted and not mine[j, i] and _is_broad(_without_sidelobe(scores[:, j, i], source), errors):
                mine |= _footprint(scores, errors, j, i)
        covered |= enlarged(mine, scale, covered.shape) if scale == 1 else False
    return sorted(peaks, reverse=True), covered


def _without_sidelobe(spectrum: np.ndarray, source: np.ndarray) -> np.ndarray:
    """A spectrum less its usual share of the strongest continuum's, if there is one and the share is a sidelobe's."""
    share = np.median(spectrum / source) if len(source) else np.nan
    return spectrum - share * source if abs(share) < COMPACT else spectrum


def _is_broad(spectrum: np.ndarray, errors: np.ndarray) -> bool:
    """Whether a line is clearly there in more bins than a median passes under."""
    filled = np.quantile(np.abs(spectrum) / errors, 1 - spectra.GAP) > 2
    return filled and not spectra.is_straight(spectrum[None], errors)[0]


def _footprint(scores: np.ndarray, errors: np.ndarray, y: int, x: int, reach: int = 48) -> np.ndarray:
    """The pixels around a peak that share its spectrum."""
    box = np.s_[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
    shape = scores[:, y, x] / errors
    shared = np.tensordot(shape / errors / np.linalg.norm(shape), scores[:, *box], 1) > 2
    labels, found = ndimage.label(shared)[0], np.zeros(scores.shape[1:], bool)
    found[box] = ndimage.binary_dilation(labels == labels[y - box[0].start, x - box[1].start])
    return found


def line_voxels(tile: Smoothed) -> np.ndarray:
    """The voxels that stand out from their own spectrum's scatter about its median, with a margin."""
    scores = tile.scores[1]
    scores = np.abs(scores - _median(scores)) / tile.errors[1].astype(np.float32)[:, None, None]
    return ndimage.maximum_filter(zeroed(scores) > LINE_SNR * np.maximum(1.48 * _median(scores), 1), 3)
