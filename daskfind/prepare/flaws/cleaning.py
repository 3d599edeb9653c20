"""Taking the sources of residual continuum out of one tile in turn, strongest first, as CLEAN does."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from daskfind.core.jit import jit
from daskfind.core.scratch import scratch
from daskfind.core.window import Window
from daskfind.io.cube import Cube
from daskfind.prepare.flaws.baseline import fit_baseline, is_forest
from daskfind.prepare.flaws.binned import Peak, Smoothed, find_peaks, is_continuum, line_voxels, spectra_around
from daskfind.prepare.flaws.images import averaged, enlarged, pooled, smoothed, zeroed
from daskfind.prepare.flaws.layout import Layout
from daskfind.prepare.flaws.spectra import GAP
from daskfind.prepare.noise.statistics import estimate
from daskfind.prepare.steps import subtract_product

LEAST_BINS = 12
"""With fewer bins or channels, nothing tells a continuum from a line."""
LOW_THRESHOLD = 4.0
"""Where there is one residual there are fainter ones, and this many σ will do."""
ROUNDS, MAX_SOURCES = 3, 1000
WIDE_SOURCES = 12
"""The images of a tile's strongest sources may cover all of it."""
NEAR_BEAMS = 4
"""The others reach this many times their scale, in beams."""
SIDELOBE_BEAMS = 6, 16
"""Sidelobes are subtracted where their power is significant in a square of either side."""
SLAB_VOXELS = 2**22


class Residual(NamedTuple):
    """`spectrum` times `image`, which covers `box`. The spectrum peaks at 1; `noise` is a channel's at the `peak`."""

    box: Window
    spectrum: np.ndarray
    image: np.ndarray
    peak: tuple[int, int]
    noise: float

    def subtract(self, data: np.ndarray, window: Window) -> None:
        if (shared := self.box & window).size:
            z, y, x = shared.within(self.box)
            subtract_product(data[shared.within(window)], self.spectrum[z], self.image[y, x])


class Tile:
    """A tile in the bins of the band, at full resolution and pooled, which loses each residual as it is fitted."""

    def __init__(self, cube: Cube, layout: Layout, window: Window, weights: np.ndarray) -> None:
        self.cube, self.window, self.weights, self.step, self.beam = cube, window, weights, layout.step, layout.beam
        self.layout, self.edges = layout, layout.bin_edges
        self.bins = np.empty((len(self.edges) - 1, *window.shape[1:]), np.float32)
        for n in range(len(self.bins)):
            self.bins[n] = self._read_bin(n)
        self.used = np.isfinite(self.bins).any(axis=(1, 2))
        self.bins = self.bins if self.used.all() else self.bins[self.used]
        self.coarse = pooled(self.bins, self.step)
        self.smooth = Smoothed.of(self.coarse, layout)
        self.found: list[Residual] = []

    def _read_bin(self, n: int) -> np.ndarray:
        sums, norms = np.zeros((2, *self.window.shape[1:]), np.float32)
        for slab in (self.window & Window((self.edges[n], 0, 0), (self.edges[n + 1], *self.window.stop[1:]))).slabs(
            SLAB_VOXELS
        ):
            weights = self.weights[slab.slices[0]]
            data = self.cube.read(slab, scratch("slab", slab.shape))
            (mean,) = averaged(data, weights, np.array([0, len(data)]), 1)
            sums += zeroed(mean) * np.float32(weights.sum())
            norms += np.isfinite(mean) * np.float32(weights.sum())
        with np.errstate(invalid="ignore"):
            return sums / norms

    def _binned(self, spectrum: np.ndarray) -> np.ndarray:
        sums, norms = (np.add.reduceat(values, self.edges[:-1]) for values in (spectrum * self.weights, self.weights))
        return sums[self.used] / norms[self.used]

    def clean(self) -> list[Residual]:
        for _ in range(ROUNDS if len(self.bins) >= LEAST_BINS else 0):
            peaks, covered = find_peaks(self.smooth, LOW_THRESHOLD)
            lines, before = line_voxels(self.smooth) if peaks else covered, len(self.found)
            for peak in peaks:
                if len(self.found) < MAX_SOURCES and not covered[self._place(peak)] and self._remains(peak):
                    self._take_out(peak, lines, covered)
            if len(self.found) == before:
                break
            self.smooth = Smoothed.of(self.coarse, self.layout)
        return self.found

    def _place(self, peak: Peak) -> tuple[int, int]:
        return min(peak.y, self.coarse.shape[1] - 1), min(peak.x, self.coarse.shape[2] - 1)

    def _around(self, peak: Peak, beams: float) -> tuple[slice, slice]:
        """A square of the pooled tile, in whole pixels of the peak's scale."""
        reach = math.ceil(beams * self.smooth.beam)
        y, x = (
            slice(max(c // peak.scale - reach, 0) * peak.scale, (c // peak.scale + reach + 1) * peak.scale)
            for c in peak[2:]
        )
        return y, x

    def _remains(self, peak: Peak) -> bool:
        """Whether a peak is still there, or was a sidelobe or a part of a stronger one."""
        y, x = self._around(peak, NEAR_BEAMS)
        scores = smoothed(pooled(self.coarse[:, y, x] / self.smooth.gain[y, x], peak.scale), self.smooth.beam)
        row, column = np.array([[peak.y - y.start], [peak.x - x.start]]) // peak.scale
        around = spectra_around(scores, row, column, self.smooth.beam)
        return is_continuum(around, self.smooth, peak.scale, LOW_THRESHOLD)[0]

    def _box(self, y: slice, x: slice) -> Window:
        box = Window(
            (0, y.start * self.step, x.start * self.step), (len(self.weights), y.stop * self.step, x.stop * self.step)
        )
        return box.shifted(self.window.start) & self.window

    def _spectrum(self, peak: Peak) -> tuple[np.ndarray, np.ndarray, float]:
        """The spectrum at a peak, channel by channel; its weights for `fit_baseline`; and a voxel's noise there."""
        box = self._box(*self._around(peak, 1))
        centre = (np.array(peak[2:]) + 0.5) * self.step - 0.5 + self.window.start[1:]
        y, x = (
            0.5 ** (2 * (np.arange(cut.start, cut.stop) - c) / (peak.scale * self.beam)) ** 2
            for cut, c in zip(box.slices[1:], centre, strict=True)
        )
        spectrum, norms, noise = np.zeros((3, box.shape[0]))
        for slab in box.slabs(SLAB_VOXELS):
            data, z = self.cube.read(slab), slab.slices[0]
            for residual in self.found:
                residual.subtract(data, slab)
            spectrum[z], norms[z] = zeroed(data) @ x @ y, np.isfinite(data) @ x @ y
            noise[z] = data[:, y.argmax(), x.argmax()]
        weights = self.weights * (norms > 0.5 * norms.max())
        spectrum = np.divide(spectrum, norms, np.zeros_like(spectrum), where=weights > 0)
        errors = self.smooth.errors[peak.scale] * self.smooth.gain[self._place(peak)]
        # The noise of a bin allows for correlated channels, so the channels' weights are scaled to add up to it.
        weights = weights / np.median(errors**2 * np.add.reduceat(self.weights, self.edges[:-1])[self.used])
        return spectrum, weights, estimate(noise[3:] - noise[:-3], "mad", "full") / math.sqrt(2)

    def _take_out(self, peak: Peak, lines: np.ndarray, covered: np.ndarray) -> None:
        seen, weights, noise = self._spectrum(peak)
        if np.count_nonzero(weights) < LEAST_BINS or not noise > 0:
            return
        if self.layout.widest > GAP and is_forest(seen, weights):
            covered[self._around(peak, 2)] = True
            return
        spectrum, masked = fit_baseline(seen, weights, self.layout.widest)
        if np.sum(weights * ~masked * spectrum**2) < LOW_THRESHOLD**2:
            return
        spectrum /= np.abs(spectrum).max()
        whole = np.s_[0 : self.coarse.shape[1], 0 : self.coarse.shape[2]]
        y, x = whole if len(self.found) < WIDE_SOURCES else self._around(peak, NEAR_BEAMS)
        box, shape = self._box(y, x), self._binned(spectrum)
        place = (peak.y - y.start, peak.x - x.start)
        clear = np.maximum(1 - self._binned(masked), 1e-3) ** 4
        image = self._image(box, shape, clear, lines[:, y, x], covered[y, x], self.smooth.gain[y, x], place)
        rows, columns = (np.flatnonzero(image.any(axis)) for axis in (1, 0))
        if not len(rows):
            return
        image = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        box = Window(
            (0, int(rows[0]), int(columns[0])), (len(spectrum), int(rows[-1]) + 1, int(columns[-1]) + 1)
        ).shifted(box.start)
        top = np.add(np.unravel_index(np.abs(smoothed(image, self.beam)).argmax(), image.shape), box.start[1:])
        self.found.append(Residual(box, spectrum.astype(np.float32), image, tuple(top.tolist()), noise))
        subtract_product(self.bins[:, *box.within(self.window)[1:]], shape, image)
        self.coarse[:, y, x] = pooled(self.bins[:, *self._box(y, x).within(self.window)[1:]], self.step)

    def _image(
        self,
        box: Window,
        shape: np.ndarray,
        clear: np.ndarray,
        lines: np.ndarray,
        covered: np.ndarray,
        gain: np.ndarray,
        place: tuple[int, int],
    ) -> np.ndarray:
        """Each pixel's multiple of a binned spectrum: whole near the peak, elsewhere as far as it is significant."""
        weights = clear / self.smooth.errors[1] ** 2
        sums, norms = _project(self.bins[:, *box.within(self.window)[1:]], lines, self.step, shape * weights, shape)
        total = np.sum(weights * shape**2)
        image = sums / np.maximum(norms, 0.2 * total)
        beam = self.smooth.beam
        scores = smoothed(pooled(image[None], self.step)[0] / gain, beam) * math.sqrt(total)
        labels = ndimage.label((np.abs(scores) > 2) & ~covered)[0]
        label = labels[min(place[0], len(labels) - 1), min(place[1], labels.shape[1] - 1)]
        if not label:
            return np.zeros(image.shape, np.float32)
        near = ndimage.binary_dilation(labels == label, iterations=math.ceil(beam / 2))
        far = ~near & ~covered & (pooled(norms[None], self.step)[0] > 0)
        share = near.astype(np.float32)
        for beams in SIDELOBE_BEAMS if len(self.found) < WIDE_SOURCES else ():
            size = round(beams * beam)
            cover = ndimage.uniform_filter(far.astype(np.float32), size, mode="constant") + 1e-3
            power = ndimage.uniform_filter(np.minimum(scores**2, 4) * far, size, mode="constant") / cover
            significant = power > 1 + 6 / (beams * np.sqrt(cover))
            share = np.maximum(share, far * significant * (1 - np.maximum(power, 1) ** -2))
        return (image * enlarged(share, self.step, image.shape)).astype(np.float32)


@jit
def _project(bins: np.ndarray, lines: np.ndarray, step: int, factors: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Over the bins that are neither blank nor in the pooled mask `lines`: the sums of factor × value and × shape."""
    out = np.zeros((2, bins.shape[1], bins.shape[2]), np.float32)
    for n in range(len(bins)):
        for y in range(bins.shape[1]):
            for i in range(lines.shape[2]):
                for x in range(i * step, 0 if lines[n, y // step, i] else min((i + 1) * step, bins.shape[2])):
                    if bins[n, y, x] == bins[n, y, x]:
                        out[0, y, x] += factors[n] * bins[n, y, x]
                        out[1, y, x] += factors[n] * shape[n]
    return out
