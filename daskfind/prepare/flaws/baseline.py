"""The continuum in one spectrum: the slopes, standing waves and steps that are significant, under any lines."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from daskfind.prepare.flaws.spectra import gaussians
from daskfind.prepare.noise.statistics import estimate

GAINS = frozendict(polynomial=7.0, wave=6.0, step=18.0, line=30.0)
"""By how much a term of each kind must lower χ². A wave (two terms), a step or a line is the best of many."""
CYCLES_COST = 4.0
"""A wave must gain this much more for each factor e in its number of cycles, as noise has many more short waves."""
MAX_DEGREE, MAX_TERMS, SMOOTH_WAVES = 6, 96, 2
SHORTEST_STEP = 1 / 64
"""As a share of the band. A pair of closer steps is a line."""
LINE_PEAK, LINE_EDGE = 3.7, 1.0
"""Lines are masked from the first S/N down to the second, against the scatter that the continuum leaves."""
LINE_WIDTHS = 0, 1 / 100, 1 / 30, 1 / 12
"""They are looked for under boxcars of these shares of the band."""
BROAD_GAIN = 30.0
"""By how much a broad line must lower χ²."""
ROUGHNESS, NOISE_ALONE = 5.0, 1.3
"""A variance above that of noise alone comes from a few steps, which tell its tails poorly, so it counts five times."""
FOREST_SHARE, FOREST_GAPS = 0.15, 3
"""In a forest of lines this share of the channels is bright, and as much is empty, in at least this many gaps."""
ROUGH_TERMS, SWINGS = 10, 3.0
"""A continuum of this many terms is rough, and a wide line on it must be this many times its rms."""
LINE_BINS, WIDEST_RIVAL = 128, 0.2
"""Gaussians that compete with the terms are drawn in this many bins, and fill no more than this share of the band."""
HOLD = 0.1
"""Channels with a line hold a straight line between their neighbours with this weight, so that no term runs away."""


def fit_baseline(spectrum: np.ndarray, weights: np.ndarray, widest: float) -> tuple[np.ndarray, np.ndarray]:
    """The continuum of a spectrum, and which channels hold a line.

    Parameters
    ----------
    spectrum : ndarray
        Of shape (channels,), without blanks.
    weights : ndarray
        Each channel's share of χ² for a residual of 1. It allows for correlated channels, and is 0 in blank ones.
    widest : float
        The FWHM of the widest line, as a share of the band.
    """
    channels, roots = np.flatnonzero(weights), np.sqrt(weights)
    broad = _broad_line(spectrum, weights, widest)
    spectrum = spectrum - broad
    filled = np.interp(np.arange(len(spectrum)), channels, spectrum[channels])
    model = ndimage.median_filter(filled, max(len(filled) // 3, 3) | 1, mode="reflect")
    # Steps can copy any line, so lines are those that stand out from the scatter about a smooth fit.
    for waves in (SMOOTH_WAVES, SMOOTH_WAVES, MAX_TERMS):
        lines = _lines((spectrum - model) * roots, weights > 0)
        model, terms, cost, _ = _fit_terms(spectrum, weights, lines, 0 if broad.any() else waves)
    if terms >= ROUGH_TERMS and (lines != (real := _beyond_swings(spectrum, model, lines))).any():
        lines, (model, _, cost, _) = real, _fit_terms(spectrum, weights, real, MAX_TERMS)
    if terms > 2:  # waves and steps may have copied a line, which one Gaussian then does at less cost
        other = _fit_terms(spectrum, weights, lines, MAX_TERMS, gaussians(LINE_BINS, min(widest, WIDEST_RIVAL), 0.03))
        if other.cost < cost and other.line.any():
            model, broad = other.model, np.abs(other.line)
    return model, lines | (broad > 0.1 * broad.max())


def is_forest(spectrum: np.ndarray, weights: np.ndarray) -> bool:
    """Whether a bright spectrum keeps falling back to zero and no further, as the many lines of a hot core do."""
    scores = ndimage.uniform_filter1d((spectrum * np.sqrt(weights))[weights > 0], 3) * math.sqrt(3)
    empty = np.abs(scores) < 2
    places = np.arange(len(scores))
    if np.std(scores - np.polynomial.Polynomial.fit(places, scores, 1)(places)) < 2.5:
        return False
    clear = np.mean(scores > 4) > FOREST_SHARE and np.mean(scores < -3) < 0.02
    return clear and empty.mean() > FOREST_SHARE and ndimage.label(ndimage.binary_closing(empty))[1] >= FOREST_GAPS


def _broad_line(spectrum: np.ndarray, weights: np.ndarray, widest: float) -> np.ndarray:
    """A broad Gaussian on a straight, positive continuum, if that is what the spectrum is; else zeros."""
    count, bins = len(spectrum), min(len(spectrum), 64)
    edges = np.arange(bins) * count // bins
    roots = np.sqrt(np.add.reduceat(weights, edges))
    scores = np.add.reduceat(weights * spectrum, edges) / np.maximum(roots, 1e-30)
    places = (np.arange(bins) + 0.5) / bins
    straight = np.linalg.qr(np.array([roots, roots * places]).T)[0]
    left = scores - straight @ (straight.T @ scores)
    shapes = gaussians(bins, widest) * roots
    shapes -= shapes @ straight @ straight.T
    norms = np.sum(shapes**2, axis=1) + 1e-30
    heights = shapes @ left / norms
    best = np.argmax(heights * np.abs(heights) * norms)
    gain, line = heights[best] ** 2 * norms[best], heights[best] * gaussians(bins, widest)[best]
    misfit = left @ left - gain
    if heights[best] <= 0 or gain < BROAD_GAIN or misfit > bins + 3 * math.sqrt(2 * bins) + 0.05 * gain:
        return np.zeros(count)
    phases = 2 * np.pi * np.arange(0.8, 4, 0.05)[:, None] * places
    waves = [np.linalg.qr(np.c_[straight, roots * np.cos(phase), roots * np.sin(phase)])[0][:, 2:] for phase in phases]
    if gain < 0.97 * max(np.sum((left @ wave) ** 2) for wave in waves) + 2 or roots @ (scores - roots * line) < 0:
        return np.zeros(count)
    return np.interp((np.arange(count) + 0.5) / count, places, line)


def _lines(scores: np.ndarray, valid: np.ndarray) -> np.ndarray:
    lines = np.zeros(len(scores), bool)
    for width in sorted({max(round(share * len(scores)), 1) for share in LINE_WIDTHS}):
        sums = ndimage.uniform_filter1d(scores, width, mode="constant") * math.sqrt(width)
        sums /= math.sqrt(1 + ROUGHNESS * max(estimate(sums[valid], "mad", "full") ** 2 - NOISE_ALONE, 0))
        for signed in (sums, -sums):
            lines |= ndimage.binary_propagation(signed > LINE_PEAK, mask=signed > LINE_EDGE)
    lines = ndimage.binary_dilation(lines)
    return lines if np.sum(valid & ~lines) > valid.sum() / 3 else np.zeros_like(lines)


def _beyond_swings(spectrum: np.ndarray, model: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Those of the lines on a rough continuum that are higher than its own swings, or narrower than its steps."""
    channels, lines = np.arange(len(model)), lines.copy()
    swing = np.std(model - np.polynomial.Polynomial.fit(channels, model, 1)(channels))
    heights = np.abs(ndimage.uniform_filter1d(spectrum - model, 3))
    for (run,) in ndimage.find_objects(ndimage.label(lines)[0]):
        wide = np.sum(heights[run] > heights[run].max() / 2) >= SHORTEST_STEP * len(model)
        lines[run] = not wide or np.quantile(heights[run], 0.8) > SWINGS * swing
    return lines


class _Baseline(NamedTuple):
    """A continuum, its number of terms, its χ² plus their `GAINS`, and the line that was fitted with it."""

    model: np.ndarray
    terms: int
    cost: float
    line: np.ndarray


def _fit_terms(
    spectrum: np.ndarray, weights: np.ndarray, lines: np.ndarray, waves: int, shapes: np.ndarray | None = None
) -> _Baseline:
    """Least squares outside the lines, with the term that gains most added in turn until none gains enough.

    With no `waves` the fit is a straight line, and only with more than `SMOOTH_WAVES` does it have steps.
    One of the `shapes`, which are rows of `LINE_BINS`, may be taken for a line.
    """
    count, free = len(spectrum), np.flatnonzero(weights * ~lines)
    slope = np.polynomial.Polynomial.fit(free, spectrum[free], 1)(np.arange(count))
    near = ndimage.uniform_filter1d((spectrum - slope)[free], max(count // 64, 1))
    held = slope + np.interp(np.arange(count), free, near)
    held[free] = spectrum[free]
    roots = np.sqrt(np.where(lines | (weights == 0), HOLD * np.median(weights[free]), weights))
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, count), MAX_DEGREE if waves else 1).T
    steps: list[int] = []
    smooth, stepped = [polynomials[:1]], waves > SMOOTH_WAVES

    def fitted(steps: list[int]) -> _Fit:
        return _Fit(held * roots, roots, np.vstack([*smooth, _steps(steps, count)]))

    fit, degree, cost = fitted(steps), 0, 0.0
    line: np.ndarray = np.zeros((1, count))
    for _ in range(2):
        while len(fit.basis) < min(MAX_TERMS, len(free) / 3):
            trials = [("polynomial", polynomials[degree + 1 : degree + 1 + more]) for more in (1, 2)]
            cycles = fit.best_cycles() if waves else 1
            trials += [("wave", _wave(cycles, count))] if waves else []
            trials += [("step", _steps(fit.best_step(steps), count))] if stepped else []
            trials += [("line", fit.best_shape(shapes))] if shapes is not None and not line.any() else []
            costs = [GAINS[k] * len(terms) + (k == "wave") * CYCLES_COST * math.log(cycles) for k, terms in trials]
            profits = np.subtract([fit.gain(terms) for _, terms in trials], costs)
            if max(profits) <= 0:
                break
            kind, terms = trials[np.argmax(profits)]
            fit.add(terms)
            cost, line = cost + costs[np.argmax(profits)], terms if kind == "line" else line
            if kind == "step":
                steps.append(int(terms.argmax()))
            else:
                smooth.append(terms)
                degree, waves = degree + len(terms) * (kind == "polynomial"), waves - (kind == "wave")
        for _ in range(len(steps)):  # the early steps were placed before the rest was known
            steps = steps[1:] + fitted(steps[1:]).best_step(steps[1:])
        fit = fitted(steps)
    if line.any():
        terms = np.vstack([*smooth, _steps(steps, count)])
        line = line * np.linalg.lstsq((terms * roots).T, held * roots)[0][(terms == line).all(1).argmax()]
    return _Baseline(held - fit.left / roots - line[0], len(fit.basis), cost + fit.left @ fit.left, line[0])


def _wave(cycles: float, count: int) -> np.ndarray:
    phase = 2 * np.pi * cycles * np.arange(count) / count
    return np.array([np.cos(phase), np.sin(phase)])


def _steps(channels: list[int], count: int) -> np.ndarray:
    """Spectra that rise from 0 to 1 at each of these channels."""
    return 1.0 * (np.arange(count) >= np.array(channels)[:, None])


class _Fit:
    """A growing orthonormal basis for weighted data, and what it leaves of them."""

    def __init__(self, scores: np.ndarray, roots: np.ndarray, terms: np.ndarray) -> None:
        self.left, self.roots, self.basis = scores, roots, np.empty((0, len(scores)))
        self.add(terms)

    def _new_part(self, terms: np.ndarray) -> np.ndarray:
        terms = terms * self.roots
        vectors, sizes, _ = np.linalg.svd((terms - terms @ self.basis.T @ self.basis).T, full_matrices=False)
        return vectors.T[sizes > 1e-4 * np.linalg.norm(terms)]

    def gain(self, terms: np.ndarray) -> float:
        return float(np.sum((self._new_part(terms) @ self.left) ** 2))

    def add(self, terms: np.ndarray) -> None:
        new = self._new_part(terms)
        self.basis, self.left = np.vstack([self.basis, new]), self.left - new @ self.left @ new

    def best_cycles(self) -> float:
        """The number of cycles in the band of the wave that gains most, for its cost."""
        padding = 16
        sums = np.fft.rfft(self.left * self.roots, padding * len(self.left))[padding:]
        cycles = 1 + np.arange(len(sums)) / padding
        return cycles[np.argmax(2 * np.abs(sums) ** 2 / (self.roots @ self.roots) - CYCLES_COST * np.log(cycles))]

    def best_shape(self, shapes: np.ndarray) -> np.ndarray:
        """Of some binned spectra, the one that gains most, in channels."""
        count, bins = len(self.left), shapes.shape[1]
        place = ((np.arange(count) + 0.5) * bins / count).astype(int)
        left, norms, *basis = (
            np.bincount(place, row * self.roots, bins) for row in (self.left, self.roots, *self.basis)
        )
        new = shapes**2 @ norms - np.sum((shapes @ np.transpose(basis)) ** 2, axis=1)
        return shapes[np.argmax((shapes @ left) ** 2 / np.maximum(new, 1e-6 * norms.sum()))][None, place]

    def best_step(self, others: list[int]) -> list[int]:
        """The channel at which a step gains most, if there is room for one between the others."""

        def above(values: np.ndarray) -> np.ndarray:
            return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]

        norms = above(self.roots**2) - np.sum(above(self.basis * self.roots) ** 2, axis=0)
        gains = above(self.left * self.roots) ** 2 / np.maximum(norms, 1e-9 * self.roots @ self.roots)
        distances = np.abs(np.arange(len(gains))[:, None] - [0, *others, len(gains)]).min(axis=1)
        allowed = np.flatnonzero(distances >= max(SHORTEST_STEP * len(gains), 3))
        return [int(allowed[gains[allowed].argmax()])] if len(allowed) else []
