"""Where the emission is: the strongest peak is grown down to a low contour and taken out, then the next.

A peak is grown under the finest kernel at which it is clear, so bright emission keeps its shape, and it is gone before
wider kernels look again. A faint one is grown under the kernel that suits it best.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.mask import find_runs, grow, touching
from daskfind.core.scratch import scratch
from daskfind.core.simd import LANES, lowest_bit
from daskfind.core.window import Triple, Window, triple
from daskfind.detect.fused import Block
from daskfind.detect.kernels import Kernel
from daskfind.detect.smooth import padded, smoothed
from daskfind.detect.steps import KERNEL_BITS, NEGATIVE_BIT, TAG_BITS, Search, Step
from daskfind.merge.neighbours import ECHO_SHARE

ABSORPTION_SNR = 7.0
"""The least negative peak that is taken out. Taking out negative noise would raise fluxes."""
CLEAR_SNR = 15.0
"""At this S/N the contour lies at a sixth of the peak, which holds a galaxy's trough, so no wider kernel is needed."""
CONTOUR_SNR, CLEAR_CONTOUR = 3.2, 2.6
"""A lower contour takes in the noise peaks that touch it. That raises faint fluxes by a third, but not clear ones."""
FADED = 0.9
"""A detection's peak that has fallen below this share of its S/N owed it to a source that has since been taken out."""
RIM_BEAMS, RIM_CHANNELS = 0.5, 1
"""What lies this near the contour of an unsmoothed cube is the beam's own wing. A sky kernel spreads as far itself."""
CLEAR_BEAMS = 0.3
"""A clear source can afford this much more. The masks of real galaxies in fresh noise then hold 95% of their flux."""
EDGE_LEVEL = 0.3
"""A line ends where its spectrum falls below this share of its mean."""
_HALVINGS = 5
"""These settle a saddle to 2% of its peak."""
_SEARCH_VOXELS = 2**17
"""Starting a search costs as much as this many more voxels."""


class Peak(NamedTuple):
    """The S/N, negative for absorption, at a voxel of a cut-out under the kernel of this number."""

    snr: float
    place: Triple
    kernel: int


class Part(NamedTuple):
    """The peak that led to a part, the kernel that it was grown under, and its noise and saddle under that kernel."""

    peak: Peak
    kernel: int
    noise: float
    saddle: float


class Emission:
    """The parts of the emission in a cut-out.

    `labels` counts `parts` from 1, and is -1 in absorption. `brightness` is the smoothed cube that each was grown in.
    Both last until the thread makes the next `Emission`. `troughs` lists the S/N of the negative peaks.

    Parameters
    ----------
    data : ndarray
        The cut-out (z, y, x) of the searched cube, with zeros for blanks.
    search : Search
        The kernels, with their noise.
    window : Window
        Where the cut-out lies in the cube.
    beam : float
        The beam's FWHM in pixels.
    """

    def __init__(self, data: np.ndarray, search: Search, window: Window, beam: float) -> None:
        self.search, self.window, self.beam, self.whole = search, window, beam, Window.whole(data.shape)
        self.data, self.padded = data, scratch("residual", padded(window))
        self.residual = self.padded[:, :, : data.shape[2]]
        self.labels, self.brightness = scratch("parts", data.shape, np.int32), scratch("brightness", data.shape)
        self.residual[...], self.padded[:, :, data.shape[2] :], self.labels[...] = data, 0, 0
        self.parts: list[Part] = []
        self.troughs: list[float] = []
        self.changed: list[Window] = []

    def take_all(self, known: Sequence[Peak], zones: Sequence[Window], unseen: float) -> None:
        """Take the `known` peaks and those in the `zones`, the strongest first, until none is left.

        `unseen` is the highest S/N of the detections that reach into the cut-out with their peaks outside it.
        """
        # A peak that is clear or the strongest needs no search first, unless it may be an echo of those.
        sure = max(min(CLEAR_SNR, max((peak.snr for peak in known), default=0)), ECHO_SHARE * unseen)
        self.take_apart([peak for peak in known if peak.snr >= sure and self.stands(peak)])
        boxes: Sequence[Window] = [zone for zone in zones if zone.size]
        while boxes:
            found = {peak for box in _fewer(boxes) for peak in self.peaks(box)}
            known = [peak for peak in known if self.stands(peak)]
            boxes = self.take_apart([*known, *(peak for peak in found if any(peak.place in zone for zone in zones))])

    def take_apart(self, peaks: list[Peak]) -> list[Window]:
        """Take each peak whose kernel holds no stronger one. Returns the boxes in which to look again."""
        peaks.sort(key=lambda peak: (-abs(peak.snr), peak))
        places = np.array([peak.place for peak in peaks]).reshape(-1, 3)
        reach = np.array([self.search.steps[peak.kernel].kernel.reach for peak in peaks]).reshape(-1, 3)
        kernels, waiting, again = np.stack([places - reach, places + reach + 1], axis=1), np.zeros(len(peaks), bool), []
        for n, peak in enumerate(peaks):
            if self.labels[peak.place]:
                continue
            box = Window.voxel(peak.place) if waiting[n] else self.take(peak)
            # A peak that waits is still there, and a weaker one beside it would grow over it.
            waiting[n:] |= touching(kernels[n:], box.grown(reach[n]) if waiting[n] else box)
            again.append(box.grown(self.footprint(Kernel(self.beam, 7), 1)) & self.whole)
        return again

    def stands(self, peak: Peak) -> bool:
        """Whether a detection's peak is still free, and has not faded."""
        step, voxel = self.search.steps[peak.kernel], Window.voxel(peak.place)
        least = FADED * peak.snr * self.noise(step, voxel).item()
        return not self.labels[peak.place] and smoothed(self.residual, voxel, step.kernel).item() >= least

    def peaks(self, box: Window) -> list[Peak]:
        """The local maxima of the residual's highest S/N under any kernel, among the free voxels of a box."""
        free = _free(self.labels, box.start, box.stop)
        block = Block(self.search, box.shifted(self.window.start), self.window, self.padded, free)
        block.apply_all()
        if not block.mask.any():
            return []
        found = np.array(_maxima(block.peaks, block.mask), np.int64)
        coded = found[:, 0].astype(np.uint32)
        snr = (coded & ~np.uint32(TAG_BITS)).view(np.float32) * np.where(coded & NEGATIVE_BIT, -1, 1)
        places = map(tuple, found[:, 1:].tolist())
        rows = zip(snr.tolist(), places, (coded & KERNEL_BITS).tolist(), strict=True)
        return [peak for peak in map(Peak._make, rows) if not -ABSORPTION_SNR < peak.snr < 0]

    def take(self, peak: Peak) -> Window:
        """Grow a peak and take it out of the residual. Returns the box that this changed."""
        step, sign, clear = self.search.steps[peak.kernel], math.copysign(1, peak.snr), abs(peak.snr) > CLEAR_SNR
        step, place = self.finest(step, peak.place, sign) if clear else (step, peak.place)
        rim = self.beam * (RIM_BEAMS * (not step.kernel.fwhm) + CLEAR_BEAMS * clear)
        box, values, inside = self.flood(step, place, sign, CLEAR_CONTOUR if clear else CONTOUR_SNR, math.ceil(rim))
        if step.kernel.width > 3:
            _trim(inside, sign * self.residual[box.slices], step.kernel.width // 2, place[0] - box.start[0])
        near = grow(find_runs(inside, box), box, RIM_CHANNELS, rim) > 0
        near &= (self.labels[box.slices] == 0) & (values > -ABSORPTION_SNR / 2 * self.noise(step, box))
        inside = near | (inside > 0)
        if sign > 0:
            noise = self.noise(step, Window.voxel(place)).item()
            self.parts.append(Part(peak, step.number, noise, self.saddle(step.kernel, place, box)))
        else:
            self.troughs.append(-peak.snr)
        self.labels[box.slices][inside] = len(self.parts) if sign > 0 else -1
        self.brightness[box.slices][inside] = values[inside]
        self.residual[box.slices][inside] = 0
        self.changed.append(box)
        return box

    def saddle(self, kernel: Kernel, place: Triple, box: Window) -> float:
        """The highest level at which a new part in a box connects to the inside of an earlier one's contour.

        The dip between the two may lie in the earlier one's rim, so this looks at the cut-out as it was.
        """
        box = box.grown((RIM_CHANNELS + 1, *[math.ceil((RIM_BEAMS + CLEAR_BEAMS) * self.beam) + 1] * 2)) & self.whole
        if (labels := self.labels[box.slices]).max() <= 0:
            return 0.0
        contours = np.array([np.inf, *(CLEAR_CONTOUR * part.noise for part in self.parts), np.inf], np.float32)
        cores, values = self.brightness[box.slices] >= contours[labels], smoothed(self.data, box, kernel)
        place = triple(np.subtract(place, box.start))
        low, high = 0.0, float(values[place])
        for _ in range(_HALVINGS):
            level = (low + high) / 2
            low, high = (level, high) if cores[_connected(values > level, place)[0] > 0].any() else (low, level)
        return (low + high) / 2

    def finest(self, best: Step, place: Triple, sign: float) -> tuple[Step, Triple]:
        """The finest kernel under which a peak is clear, and where it is highest under that."""
        box = self.around(place, best.kernel, 0.5)
        free = self.labels[box.slices] == 0
        finer = [
            step
            for step in self.search.steps
            if step.kernel.fwhm <= best.kernel.fwhm
            and min(3, best.kernel.width) <= step.kernel.width <= best.kernel.width
        ]
        deep, skies = box.grown((best.kernel.reach[0], 0, 0)) & self.whole, {}
        for step in sorted(finer, key=lambda step: -step.rms[self.window.start[0] + place[0]]):
            if step.kernel.fwhm not in skies:
                skies[step.kernel.fwhm] = smoothed(self.residual, deep, step.kernel.sky)
            values = smoothed(
                skies[step.kernel.fwhm], box.shifted(-n for n in deep.start), Kernel(0, step.kernel.width)
            )
            snr = values * free * (np.float32(sign) / self.noise(step, box))
            if snr.max() >= CLEAR_SNR:
                return step, triple(np.add(np.unravel_index(snr.argmax(), snr.shape), box.start))
        return best, place

    def flood(
        self, step: Step, place: Triple, sign: float, contour: float, rim: int
    ) -> tuple[Window, np.ndarray, np.ndarray]:
        """A box, the smoothed residual in it, and the free voxels above the contour that connect to `place`."""
        box = self.around(place, step.kernel, 1.2)
        while True:
            box &= self.whole
            values = np.float32(sign) * smoothed(self.residual, box, step.kernel)
            above = (values > contour * self.noise(step, box)) & (self.labels[box.slices] == 0)
            inside, low, high = _connected(above, triple(np.subtract(place, box.start)))
            reached = Window(low, high).shifted(box.start).grown((RIM_CHANNELS, rim, rim)) & self.whole
            if reached & box == reached:
                return reached, values[reached.within(box)], inside[reached.within(box)]
            steps = np.array(box.shape) // 2 + 1
            start = box.start - steps * np.less(reached.start, box.start)
            box = Window(triple(start), triple(box.stop + steps * np.greater(reached.stop, box.stop)))

    def around(self, place: Triple, kernel: Kernel, widths: float) -> Window:
        return Window.voxel(place).grown(self.footprint(kernel, widths)) & self.whole

    def footprint(self, kernel: Kernel, widths: float) -> Triple:
        """How far so many widths of a kernel, seen through the beam, reach from its centre."""
        sky = math.ceil(widths * math.hypot(kernel.fwhm, self.beam))
        return math.ceil(widths * (kernel.width + 2)), sky, sky

    def noise(self, step: Step, box: Window) -> np.ndarray:
        return step.noise(box.shifted(self.window.start))


def _fewer(boxes: Sequence[Window]) -> Sequence[Window]:
    """The boxes, or one around them all where that is no more to search."""
    hull = Window.around(boxes)
    return [hull] if hull.size <= sum(box.size + _SEARCH_VOXELS for box in boxes) else boxes


@jit
def _free(labels: np.ndarray, start: Triple, stop: Triple) -> np.ndarray:
    """The bit mask of the voxels in a box that have no label."""
    nz, ny, nx = labels.shape
    free = np.zeros((nz, ny, -(-nx // LANES)), np.int64)
    for z in range(start[0], stop[0]):
        for y in range(start[1], stop[1]):
            for word in range(start[2] // LANES, -(-stop[2] // LANES)):
                bits, first = 0, word * LANES
                for x in range(max(start[2], first), min(stop[2], first + LANES)):
                    bits |= int(labels[z, y, np.uint64(x)] == 0) << (x - first)
                free[z, y, word] = bits
    return free


@jit
def _maxima(peaks: np.ndarray, mask: np.ndarray) -> list[tuple]:
    """The value and place of each voxel of a bit mask that none of its 26 neighbours exceeds or, before it, equals."""
    nz, ny, words = mask.shape
    found = []
    for z in range(nz):
        for y in range(ny):
            for word in range(words):
                left = mask[z, y, word]
                while left:
                    x = word * LANES + lowest_bit(left)
                    left &= left - 1
                    for n in range(27):
                        k, j, i = z + n // 9 - 1, y + n // 3 % 3 - 1, x + n % 3 - 1
                        held = 0 <= k < nz and 0 <= j < ny and 0 <= i < words * LANES
                        if (
                            held
                            and mask[k, j, i // LANES] >> i % LANES & 1
                            and peaks[k, j, i] + (n < 13) > peaks[z, y, x]
                        ):
                            break
                    else:
                        found.append((np.int64(peaks[z, y, x]), z, y, x))
    return found


@jit
def _connected(above: np.ndarray, seed: Triple) -> tuple[np.ndarray, Triple, Triple]:
    """The voxels that connect to `seed` by their faces, and the corners of their box."""
    nz, ny, nx = above.shape
    inside, stack = np.zeros(above.shape, np.int32), [seed]
    (z0, y0, x0), (z1, y1, x1) = seed, seed
    inside[seed] = 1
    while stack:
        z, y, x = stack.pop()
        z0, y0, x0, z1, y1, x1 = min(z0, z), min(y0, y), min(x0, x), max(z1, z), max(y1, y), max(x1, x)
        for k, j, i in ((z - 1, y, x), (z + 1, y, x), (z, y - 1, x), (z, y + 1, x), (z, y, x - 1), (z, y, x + 1)):
            if 0 <= k < nz and 0 <= j < ny and 0 <= i < nx and above[k, j, i] and not inside[k, j, i]:
                inside[k, j, i] = 1
                stack.append((k, j, i))
    return inside, (z0, y0, x0), (z1 + 1, y1 + 1, x1 + 1)


def _trim(inside: np.ndarray, data: np.ndarray, most: int, centre: int) -> None:
    """A boxcar smears a line's ends by up to `most` channels. Clear those that the spectrum shows to be empty."""
    flux, count = (data * inside).sum(axis=(1, 2)), inside.sum(axis=(1, 2))
    used = np.flatnonzero(count)
    loss = flux - EDGE_LEVEL * count * flux.sum() / count.sum()
    first, last = used[0], used[-1]
    inside[: first + np.argmin(np.cumsum([0, *loss[first : min(first + most, centre)]]))] = 0
    inside[last + 1 - np.argmin(np.cumsum([0, *loss[max(last - most, centre) + 1 : last + 1][::-1]])) :] = 0
