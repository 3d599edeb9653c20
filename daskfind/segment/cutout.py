"""The sources of one cut-out."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
lazy from scipy import ndimage

from daskfind.core.arrays import columns_of
from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.mask import Mask, boxes_of, find_runs
from daskfind.core.window import Window, triple
from daskfind.detect.steps import Search
from daskfind.merge import bright, echoes, line_boxes
from daskfind.merge.neighbours import BRIGHT_SNR
from daskfind.prepare.noise import estimate
from daskfind.reliability import PeakRating
from daskfind.segment.emission import FADED, Emission, Peak
from daskfind.segment.horns import join_horns
from daskfind.segment.tree import divide

SIDELOBE_BEAMS = 2.0
"""A source counts as beside a brighter one if their boxes, each grown by this, overlap."""
BRIDGE_SNR = 2.5
"""Emission crosses blank channels where both sides show this much. Noise copied across would add up to a source."""
ALIKE = 0.7
"""A peak is compared with the peaks and troughs around it that have this share of its S/N, or more."""
SOURCE = np.dtype(
    [(name, np.int64) for name in ("first", "peak_at", "kernel_z")]
    + [(name, np.float64) for name in ("peak_snr", "kernel_xy", "rel")]
)
"""A source's strongest peak, and the `first` voxel of the detection that it came from."""


@dataclass(frozen=True)
class Segmenter:
    """The kernels, the beam's FWHM in pixels, the reliability of peaks, and the mask of the selected detections."""

    search: Search
    beam: float
    rate: PeakRating
    detected: Mask

    def __call__(
        self, data: np.ndarray, window: Window, detections: np.ndarray, zones: np.ndarray, own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Divide a cut-out among sources.

        Parameters
        ----------
        data : ndarray
            The voxels of `window`.
        detections, zones : ndarray
            The rows and the zones of the selected detections nearby.
        own : ndarray of bool
            Those that this cut-out answers for. The others are only taken out.

        Returns
        -------
        runs : ndarray
            The voxels of the own detections' sources, whose labels count from 1.
        sources : ndarray of SOURCE
        holders : ndarray
            For each detection, the label at its peak.
        """
        known = self.peaks_of(detections, window)
        emission = Emission(data := _bridged(data, self.beam), self.search, window, self.beam)
        # A peak that counts is a detection itself, unless a bright neighbour has cast doubt on it.
        bounds = line_boxes(detections, self.search.cube.shape, self.beam)
        boxes = np.where(detections["peak_snr"][:, None, None] < BRIGHT_SNR, bounds, zones) - window.start
        searched = [Window(*corners) & emission.whole for corners in boxes.tolist()]
        emission.take_all(list(known), searched, np.delete(detections["peak_snr"], [*known.values()]).max(initial=0))
        local = Window.around(emission.changed or [Window.whole((1, 1, 1))])
        box, inner = local.shifted(window.start), local.slices
        divided = divide(emission.labels[inner].copy(), emission.brightness[inner].copy(), emission.parts, self.beam)
        owners, summits = join_horns(*divided, data[inner], partial(self.trough_noise, box), self.beam)

        def owner(peak: Peak) -> int:
            return owners[triple(np.subtract(peak.place, local.start))] if peak.place in local else 0

        # A source has the strongest peak that led to it or, if it was found within another's contour, its summit.
        led = {owner(part.peak): part.peak for part in sorted(emission.parts, key=lambda part: part.peak.snr)}
        tops = np.column_stack(np.unravel_index(summits["top"], owners.shape)) + local.start
        peaks = [
            Peak(summit["peak"] / summit["noise"], triple(top), emission.parts[summit["part"]].kernel)
            for summit, top in zip(summits, tops, strict=True)
        ]
        peaks = [led[n] if n in led and led[n].snr >= FADED * top.snr else top for n, top in enumerate(peaks, 1)]
        places = np.reshape([peak.place for peak in peaks], (-1, 3)).astype(int) + window.start
        parents = [self.parent(place, detections["id"], zones) for place in places]
        sources = self.described(peaks, places, boxes_of(runs := find_runs(owners, box)))
        sources["first"], detected = detections["first"][parents], np.array([peak in known for peak in peaks], bool)
        rel = sources["rel"] * _unmatched(sources["peak_snr"], emission.troughs)
        sources["rel"] = np.maximum(rel, detections["rel"][parents] * detected)
        kept = own[parents] & (sources["rel"] >= self.rate.least)
        holders = np.zeros(len(detections), int)
        holders[list(known.values())] = list(map(owner, known))
        kept[holders[own & (holders > 0)] - 1] = True
        numbers = np.append(0, np.cumsum(kept) * kept).astype(np.int32)
        runs["label"] = numbers[runs["label"]]
        return runs[runs["label"] > 0], sources[kept], numbers[holders]

    def parent(self, place: np.ndarray, ids: np.ndarray, zones: np.ndarray) -> int:
        """Which of the detections with these ids and zones holds a voxel, or else is nearest to it."""
        if len(ids) > 1 and (holds := ids == self.detected.read(Window.voxel(place)).item()).any():
            return int(holds.argmax())
        return int(np.maximum(zones[:, 0] - place, place - zones[:, 1]).max(axis=1).argmin())

    def described(self, peaks: list[Peak], places: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """The rows of sources with these peaks, at these places in the cube, and with these bounds."""
        sources, shape = np.zeros(len(peaks), SOURCE), self.search.cube.shape
        kernels = [self.search.steps[peak.kernel].kernel for peak in peaks]
        sources["kernel_xy"], sources["kernel_z"] = [k.fwhm for k in kernels], [k.width for k in kernels]
        sources["peak_snr"], sources["peak_at"] = [peak.snr for peak in peaks], np.ravel_multi_index(places.T, shape)
        margin = math.ceil(SIDELOBE_BEAMS * self.beam)
        boxes = line_boxes(columns_of(sources) | columns_of(boxes), shape, self.beam, margin=(0, margin, margin))
        sources["rel"] = self.rate(sources, echo=echoes(boxes, snr := sources["peak_snr"], bright(boxes, snr)))
        return sources

    def trough_noise(self, window: Window, channel: int, channels: int) -> float:
        """The noise of a mean over a beam and so many channels, from the nearest kernel."""
        step = min(
            self.search.steps, key=lambda s: (abs(s.kernel.fwhm - self.beam), abs(math.log(s.kernel.width / channels)))
        )
        noise = step.noise(Window.voxel(np.add(window.start, (channel, 0, 0)))).item()
        return noise * math.sqrt(step.kernel.width / channels)

    def peaks_of(self, detections: np.ndarray, window: Window) -> dict[Peak, int]:
        """The detections' peaks that lie in a window, and their rows."""
        numbers = {(step.kernel.fwhm, step.kernel.width): step.number for step in self.search.steps}
        places = np.column_stack(np.unravel_index(detections["peak_at"], self.search.cube.shape)) - window.start
        return {
            Peak(float(row["peak_snr"]), triple(place), numbers[row["kernel_xy"], row["kernel_z"]]): n
            for n, (row, place) in enumerate(zip(detections, places, strict=True))
            if (place >= 0).all() and (place < window.shape).all()
        }


def _unmatched(snr: np.ndarray, troughs: list[float]) -> np.ndarray:
    """For each peak, the share of those like it that no trough mirrors, as those of an artefact do.

    One trough may be an absorption line, and does not count.
    """
    peaks, mirrored = (np.sum(np.reshape(others, (-1, 1)) >= ALIKE * snr, axis=0) for others in (snr, troughs))
    return np.clip(1 - (mirrored - 1) / np.maximum(peaks, 1), 0, 1)


def _bridged(data: np.ndarray, beam: float) -> np.ndarray:
    """The data with zeros for blanks. In a blank channel, what the nearest channels on both sides agree on goes on."""
    if not np.isnan(data.min()):
        return data
    data = np.where(blank := np.isnan(data), np.float32(0), data)
    good = np.flatnonzero(~blank.all(axis=(1, 2)))
    for gap in np.flatnonzero(np.diff(good) > 1):
        before, after = good[gap], good[gap + 1]
        sides = ndimage.gaussian_filter(data[[before, after]], beam / FWHM_PER_SIGMA, axes=(1, 2))
        seen = sides.min(axis=0) > BRIDGE_SNR * np.nan_to_num(estimate(sides, "mad", "negative"))
        data[before + 1 : after] = np.median([data[before], data[after], 0 * data[after]], axis=0) * seen
    return data
