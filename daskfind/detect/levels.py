"""The noise of each smoothed cube, settled before detection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np

from daskfind.config.prepare import Scale
from daskfind.config.search import Detect, Threshold
from daskfind.config.section import FluxRange, Statistic
from daskfind.core.errors import DaskfindError
from daskfind.core.jit import jit
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window
from daskfind.detect.interference import channel_noise, excess_noise
from daskfind.detect.kernels import Kernel
from daskfind.detect.sample import choose_patches, smoothed_cubes, stride_for
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare.noise import Field, declare_field, estimate

Method = tuple[Statistic, FluxRange]

DROPPED_BITS = 14
"""Values are counted by the leading bits of their float32, in bins 0.2% wide that add up exactly across patches."""
BINS, QUANTILES, PATCHES_AT_ONCE = 2 ** (32 - DROPPED_BITS), 2**15, 8
WIDE_WINDOW = 100


@dataclass(frozen=True)
class Levels:
    """The noise of the searched cube and of each smoothed cube. With a `field`, the latter are relative to it."""

    stored: Stored
    field: Field | None

    @property
    def rms(self) -> float:
        return float(self.stored[0]["unsmoothed"][0])

    @property
    def plain_rms(self) -> float:
        """The noise by the plain threshold finder's statistic."""
        return float(self.stored[0]["unsmoothed"][1])

    def smoothed_rms(self, kernel: int) -> float:
        return float(self.stored[0]["smoothed"][kernel])

    @property
    def by_number(self) -> np.ndarray:
        """The noise under each kernel, and last that of the plain threshold."""
        return np.append(self.stored[0]["smoothed"], self.plain_rms)

    def spectrum(self, kernel: int) -> np.ndarray:
        """`smoothed_rms` for each channel, raised where there is interference."""
        excess = self.stored[0]["excess"]
        return np.float32(self.smoothed_rms(kernel)) * excess[kernel % len(excess)]

    @property
    def warnings(self) -> list[str]:
        one_sided = "The cube has no voxels of the sign that the noise is measured from, so all voxels were used."
        return [one_sided] if self.stored[0]["one_sided"] else []


def declare_levels(
    work: Workspace,
    cube: Cube,
    kernels: Sequence[Kernel],
    detect: Detect,
    threshold: Threshold,
    scale: Scale,
    *,
    floored: bool,
) -> Levels:
    field = None
    rescaled = detect.rescale and kernels
    # A narrow window at the edge would be all damped, and set too low a threshold for the voxels that are clipped.
    damped = not (rescaled and scale.mode == "local" and scale.window_xy < WIDE_WINDOW)
    if rescaled:
        layers = partial(smoothed_cubes, cube, kernels, damped=damped)
        field = declare_field(work, "noise-field", layers, cube.shape, scale)
    patches, by_channel = choose_patches(cube.shape, cube.axes.beam_pixels), detect.interference
    task = partial(_count_patch, cube, [Kernel(), *kernels], patches, field, damped, by_channel)
    counts = work.declare("noise", task, len(patches))
    methods = [(section.statistic, section.flux_range) for section in (detect, threshold)]
    task = partial(_settle, cube, counts, kernels, methods, by_channel, floored and not field)
    return Levels(work.declare("noise-levels", task, 1), field)


def _count_patch(
    cube: Cube,
    kernels: Sequence[Kernel],
    patches: Sequence[Window],
    field: Field | None,
    damped: bool,
    by_channel: bool,
    index: int,
) -> Arrays:
    rows, channels, patch = [], [], patches[index]
    stride = stride_for(cube.shape)
    for number, values in enumerate(smoothed_cubes(cube, kernels, patch, stride, damped=damped)):
        if field and number:
            values /= field.evaluate(patch, number - 1)[:, ::stride, ::stride]
        counts, step = np.zeros(BINS, np.int32), max(kernels[number].width // 5, 1)
        _count(values.reshape(len(values), -1).view(np.uint32), step if stride == 4 else 1, counts)
        bins = np.flatnonzero(counts != 0).astype(np.int32)
        rows.append(np.column_stack([np.full_like(bins, number), bins, counts[bins]]))
        if by_channel:
            channels.append(channel_noise(values, step))
    return {"counts": np.concatenate(rows), "channels": channels, "first": patch.start[0]}


@jit
def _count(bits: np.ndarray, step: int, counts: np.ndarray) -> None:
    for z in range(0, len(bits), step):
        for p in range(bits.shape[1]):
            counts[bits[z, p] >> DROPPED_BITS] += 1


def _settle(
    cube: Cube,
    stored: Stored,
    kernels: Sequence[Kernel],
    methods: Sequence[Method],
    by_channel: bool,
    floored: bool,
    _: int,
) -> Arrays:
    keys, counts = np.empty(0, np.int64), np.empty(0)
    for some in batched(stored, PATCHES_AT_ONCE, strict=False):
        kernel, bins, count = np.concatenate([patch["counts"] for patch in some]).T
        keys, which = np.unique(np.append(keys, kernel * BINS + bins), return_inverse=True)
        counts = np.bincount(which, np.append(counts, count))
    ends = np.searchsorted(keys, BINS * np.arange(1, len(kernels) + 1))
    samples = list(map(_quantiles, np.split(keys % BINS, ends), np.split(counts, ends), strict=True))
    smoothed = np.array([_noise(sample, *methods[0]) for sample in samples[1:]])
    smoothed = _no_less_than_white(smoothed, kernels) if floored else smoothed
    return {
        "unsmoothed": [_noise(samples[0], *method) for method in methods],
        "smoothed": smoothed,
        "excess": excess_noise(cube, stored, kernels, smoothed)
        if by_channel and kernels
        else np.ones((1, cube.shape[0]), "f4"),
        "one_sided": np.isnan(estimate(samples[0], *methods[0])),
    }


def _no_less_than_white(noise: np.ndarray, kernels: Sequence[Kernel]) -> np.ndarray:
    """Noise falls no faster than the root of a boxcar's width.

    In a small cube it seems to, since wide boxcars reach beyond the band, and a large galaxy hides the negative peaks.
    """
    fwhm, width = np.array([(kernel.fwhm, kernel.width) for kernel in kernels]).reshape(-1, 2).T
    narrower = (fwhm[:, None] == fwhm) & (width[:, None] >= width)
    return np.max(narrower * noise * np.sqrt(width / width[:, None]), axis=1, initial=0)


def _quantiles(bins: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Evenly spaced quantiles of a histogram, which stand in for its values."""
    edges = ((bins := bins.astype(np.uint32)) << DROPPED_BITS).view(np.float32)
    finite = np.isfinite(edges)
    bins, edges, counts = bins[finite], edges[finite], counts[finite]
    if not edges.any():
        raise DaskfindError("the cube is all blank, or blank wherever its noise is sampled")
    centres = np.where(edges == 0, edges, (bins << DROPPED_BITS | 1 << DROPPED_BITS - 1).view(np.float32))
    below = np.rint(np.cumsum(counts) * (QUANTILES / counts.sum())).astype(int)
    return np.repeat(centres, np.diff(below, prepend=0))


def _noise(sample: np.ndarray, statistic: Statistic, flux_range: FluxRange) -> float:
    noise = estimate(sample, statistic, flux_range)
    if np.isnan(noise):
        noise = estimate(sample, "mad", "full")
    return noise or 1e-6 * float(np.abs(sample).max()) or 1e-30  # a model cube has no noise but its rounding
