"""Taking a detection apart: fit an aperture to its highest peak, blank that, and search what is left."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from daskfind.core.gather import read_each
from daskfind.core.window import Triple, Window, triple
from daskfind.detect import Finder, fused
from daskfind.detect.steps import KERNEL_BITS, Search
from daskfind.mask import Mask, bounds, paint
from daskfind.refine.aperture import APERTURE, WIDEST_KMS, extent, fill, fit_aperture
from daskfind.refine.resolution import Resolution
from daskfind.refine.ripple import is_ripple

LEAST_SNR = 5.5
NARROW_KMS = 60
MOST_APERTURES = 40
MOST_VOXELS = 2**23


@dataclass(frozen=True)
class Peeler:
    finder: Finder
    search: Search
    mask: Mask
    scale: Resolution

    @cached_property
    def interference(self) -> np.ndarray:
        """How much noisier than usual each channel is under any narrow kernel. Fits would follow the stripes there."""
        narrow = [step.rms for step in self.search.steps if step.kernel.width <= self.scale.span(NARROW_KMS)]
        return np.max([rms / rms.min() for rms in narrow or [self.search.steps[0].rms]], axis=0)

    def peel(self, sources: np.ndarray) -> np.ndarray:
        """The apertures of some detections. One that is too large gets none."""
        windows = [self.surroundings(source) for source in sources]
        cutouts = zip(sources, windows, read_each(self.finder.cube.read, windows, largest=MOST_VOXELS), strict=True)
        found = [self.apertures(source, window, data) for source, window, data in cutouts if data is not None]
        return np.concatenate([np.empty(0, APERTURE), *found])

    def surroundings(self, source: np.void) -> Window:
        """Room for the widest line through the detection's peak, and a margin around its mask."""
        margin = round(8 * self.scale.beam)
        line = Window.voxel(self.peak(source)).grown((self.scale.span(WIDEST_KMS / 2), margin, margin))
        near = bounds(source).grown((self.scale.span(NARROW_KMS), margin // 3, margin // 3))
        return Window.around([line, near]) & Window.whole(self.finder.cube.shape)

    def peak(self, source: np.void) -> Triple:
        return triple(np.unravel_index(source["peak_at"], self.finder.cube.shape))

    def apertures(self, source: np.void, window: Window, data: np.ndarray) -> np.ndarray:
        """Those of one detection's positive peaks, brightest first; none if it is too intricate."""
        cube, box, peak = self.finder.cube, bounds(source), self.peak(source)
        blank, labels = np.isnan(data), self.mask.read(window)
        own = labels == source["id"]
        data[blank | ((labels > 0) & ~own)] = 0
        free = own[box.within(window)]
        found = []
        snr, fwhm, width = source["peak_snr"], source["kernel_xy"], source["kernel_z"]
        for _ in range(MOST_APERTURES):
            aperture = self.fit(data, window, peak, fwhm, width)
            aperture["parent"], aperture["peak_snr"] = source["id"], snr
            aperture["clear"] = extent(aperture) & window == extent(aperture) and not blank.any()
            if is_ripple(cube, aperture, self.interference, self.scale):
                aperture["peak_snr"] = 0  # so it never founds a source
            found += [aperture] * bool(aperture["snr"] > 0)
            fill(data, window, aperture, 0)
            fill(free, box, aperture, False)
            free[tuple(np.subtract(peak, box.start))] = False
            snr, peak, fwhm, width = self.highest(data, window, free, box)
            if snr < LEAST_SNR:
                return np.array(found, APERTURE)
        return np.empty(0, APERTURE)

    def fit(self, data: np.ndarray, window: Window, peak: tuple, fwhm: float, width: int) -> np.ndarray:
        """An aperture in the cube's coordinates, whose `snr` has the sign of the peak."""
        z, y, x = np.subtract(peak, window.start).tolist()
        near, reach = int(fwhm / 2), width // 2
        around = Window.voxel((z, y, x)).grown((reach, near, near)) & Window.whole(data.shape)
        negative = data[around.slices].sum() < 0
        weights = (-1 if negative else 1) / self.interference[window.slices[0], None, None]
        aperture = fit_aperture(data * weights, (z, y, x), fwhm, int(width), self.scale)
        for name, offset in zip(("z0", "z1", "y", "x"), (window.start[0], *window.start), strict=True):
            aperture[name] += offset
        aperture["snr"] *= -1 if negative else 1
        return aperture

    def highest(self, data: np.ndarray, window: Window, free: np.ndarray, box: Window) -> tuple:
        """S/N, place and kernel of the highest peak at the `free` voxels of `box`."""
        if not free.any():
            return 0, box.start, 0, 1
        left = self.finder.cube.with_reader(partial(_copy, data, window.shifted(self.finder.cube.origin)), token=None)
        found = fused.search_block(replace(self.search, cube=left, limits=window), box)
        held = Window.whole(found.peaks.shape).shifted(found.origin)
        found.runs["label"] = 1
        peaks = np.where(free & (paint(found.runs, box) > 0), found.peaks[box.within(held)], 0)
        best = peaks.max()
        kernel = self.finder.kernels[best & KERNEL_BITS]
        place = triple(np.add(np.unravel_index(peaks.argmax(), box.shape), box.start))
        return float(best.view(np.float32)), place, kernel.fwhm, kernel.width


def _copy(data: np.ndarray, held: Window, window: Window, out: np.ndarray) -> None:
    out[...] = data[window.within(held)]
