"""Taking a detection apart: fit an aperture to its highest peak, blank that, and search what is left."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from daskfind.core.gather import read_each
from daskfind.core.mask import Mask, bounds, paint
from daskfind.core.window import Triple, Window, triple
from daskfind.detect import Finder, Kernel, fused
from daskfind.detect.steps import KERNEL_BITS, Search
from daskfind.refine.aperture import APERTURE, WIDEST_KMS, extent, fill, fit_aperture
from daskfind.refine.resolution import Resolution
from daskfind.refine.ripple import is_ripple

LEAST_SNR = 5.5
NARROW_KMS = 60
MOST_APERTURES = 40
MOST_VOXELS = 2**23


class Peak(NamedTuple):
    snr: float
    place: Triple
    kernel: Kernel


class Cutout(NamedTuple):
    """A window's `data`, with zeros for blanks and for whatever is explained; `clear` if it had no blank."""

    window: Window
    data: np.ndarray
    clear: bool

    @classmethod
    def of(cls, window: Window, data: np.ndarray, *, without: np.ndarray) -> Cutout:
        blank = np.isnan(data)
        data[blank | without] = 0
        return cls(window, data, not blank.any())


@dataclass(frozen=True)
class Peeler:
    finder: Finder
    mask: Mask

    @cached_property
    def scale(self) -> Resolution:
        return Resolution.of(self.finder)

    @cached_property
    def search(self) -> Search:
        count = len(self.finder.kernels)
        steps = self.finder.search(range(count)).steps[:count]
        return Search(self.finder.cube, tuple(replace(step, threshold=LEAST_SNR) for step in steps), peaks=True)

    @cached_property
    def interference(self) -> np.ndarray:
        """How much noisier than usual each channel is under any narrow kernel. Fits would follow the stripes there."""
        narrow = [step.rms for step in self.search.steps if step.kernel.width <= self.scale.span(NARROW_KMS)]
        return np.max([rms / rms.min() for rms in narrow or [self.search.steps[0].rms]], axis=0)

    @cached_property
    def room(self) -> Triple:
        """The margin around a peak that the widest line needs."""
        margin = round(8 * self.scale.beam)
        return self.scale.span(WIDEST_KMS / 2), margin, margin

    def peel(self, sources: np.ndarray) -> np.ndarray:
        """The apertures of some detections. One that is too large gets none."""
        windows = [self.surroundings(source) for source in sources]
        cutouts = zip(sources, windows, read_each(self.finder.cube.read, windows, largest=MOST_VOXELS), strict=True)
        found = [self.apertures(source, window, data) for source, window, data in cutouts if data is not None]
        return np.concatenate([np.empty(0, APERTURE), *found])

    def surroundings(self, source: np.void) -> Window:
        """Room around the detection's peak, and a margin around its mask."""
        line, margin = Window.voxel(self.peak(source).place).grown(self.room), self.room[1] // 3
        near = bounds(source).grown((self.scale.span(NARROW_KMS), margin, margin))
        return Window.around([line, near]) & Window.whole(self.finder.cube.shape)

    def peak(self, source: np.void) -> Peak:
        place = triple(np.unravel_index(source["peak_at"], self.finder.cube.shape))
        return Peak(source["peak_snr"], place, Kernel(source["kernel_xy"], int(source["kernel_z"])))

    def apertures(self, source: np.void, window: Window, data: np.ndarray) -> np.ndarray:
        """Those of one detection's positive peaks, brightest first; none if it is too intricate."""
        box, peak, labels = bounds(source), self.peak(source), self.mask.read(window)
        own = labels == source["id"]
        cutout, free, found = Cutout.of(window, data, without=(labels > 0) & ~own), own[box.within(window)], []
        peaks = np.zeros(box.shape, np.uint32)
        for count in range(MOST_APERTURES):
            found.append(aperture := self.take(cutout, peak, source["id"]))
            if is_ripple(self.finder.cube, aperture, self.interference, self.scale):
                aperture["peak_snr"] = 0  # so it never founds a source
            fill(free, box, aperture, False)
            voxel = Window.voxel(peak.place)
            free[voxel.within(box)] = False
            changed = Window.around([extent(aperture).grown(self.search.halo()), voxel]) & box if count else box
            peaks[changed.within(box)] = self.peaks(cutout, free[changed.within(box)], changed)
            peak = self.peak_at(peaks, box, int(peaks.argmax()))
            if peak.snr < LEAST_SNR:
                return np.array([aperture for aperture in found if aperture["snr"] > 0], APERTURE)
        return np.empty(0, APERTURE)

    def take(self, cutout: Cutout, peak: Peak, parent: int) -> np.ndarray:
        """Fit an aperture to a peak, and blank it. It is in the cube's coordinates, and `snr` has the peak's sign."""
        window, data, (fwhm, width) = cutout.window, cutout.data, (peak.kernel.fwhm, peak.kernel.width)
        around = Window.voxel(peak.place).grown((width // 2, int(fwhm / 2), int(fwhm / 2))) & window
        sign = -1 if data[around.within(window)].sum() < 0 else 1
        weighted = data * (sign / self.interference[window.slices[0], None, None])
        aperture = fit_aperture(weighted, triple(np.subtract(peak.place, window.start)), fwhm, width, self.scale)
        for name, offset in zip(("z0", "z1", "y", "x"), (window.start[0], *window.start), strict=True):
            aperture[name] += offset
        aperture["snr"] *= sign
        aperture["parent"], aperture["peak_snr"] = parent, peak.snr
        aperture["clear"] = cutout.clear and extent(aperture) & window == extent(aperture)
        fill(data, window, aperture, 0)
        return aperture

    def peaks(self, cutout: Cutout, free: np.ndarray, box: Window) -> np.ndarray:
        """The peaks, as the engine codes them, of the `free` voxels of `box` that reach `LEAST_SNR`; else 0."""
        if not free.any():
            return np.zeros(box.shape, np.uint32)
        cube = self.finder.cube
        left = cube.with_reader(partial(_copy, cutout.data, cutout.window.shifted(cube.origin)), token=None)
        found = fused.search_block(replace(self.search, cube=left, limits=cutout.window), box)
        held = Window.whole(found.peaks.shape).shifted(found.origin)
        found.runs["label"] = 1
        return np.where(free & (paint(found.runs, box) > 0), found.peaks[box.within(held)], 0)

    def peak_at(self, peaks: np.ndarray, box: Window, index: int) -> Peak:
        coded, place = peaks.flat[index], np.add(np.unravel_index(index, box.shape), box.start)
        return Peak(float(coded.view(np.float32)), triple(place), self.finder.kernels[coded & KERNEL_BITS])


def _copy(data: np.ndarray, held: Window, window: Window, out: np.ndarray) -> None:
    out[...] = data[window.within(held)]
