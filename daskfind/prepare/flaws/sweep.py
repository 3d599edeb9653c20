"""The one sweep of the cube that all the steps for flaws share.

Each task takes the flaws out of its block that one block can show, and stores their models. It also stores what is
needed to find the others: statistics of each channel, and the block in coarse bins.
"""

from typing import TypedDict

import numpy as np

from daskfind.config.prepare import Flaws
from daskfind.core.jit import jit
from daskfind.core.scratch import scratch
from daskfind.io.cube import Cube
from daskfind.prepare.flaws import fourier, scans, spikes
from daskfind.prepare.flaws.constants import find_constants
from daskfind.prepare.flaws.images import (
    averaged,
    blanks_allowed,
    inverse_variance,
    pooled,
    relative_noise,
    sample_stride,
    scatter,
    zeroed,
)
from daskfind.prepare.flaws.layout import Layout, edges_of
from daskfind.prepare.flaws.levels import fit_levels
from daskfind.prepare.flaws.scene import Scene
from daskfind.prepare.flaws.stripes import Stripe, are_parallel, subtract_stripes
from daskfind.prepare.noise.statistics import measure_rows

CHANNEL = np.dtype([(name, "f4") for name in ("valid", "negative", "noise", "sharp", "level", "max", "min", "spread")])
"""Of a sample of a channel's pixels: how many are valid and how many negative, the noise from the negative ones and
from their sharpness, and their median. `max` and `min` are the extremes of a noisy channel. `spread` is the typical
size of means over `SPREAD_BEAMS`, relative to the sharpness."""
SPREAD_BEAMS = 2
LEAST_BEAMS = 6
"""In a field of fewer beams across, a pattern cannot be told from a source."""
SMOOTH_NOISE = 0.8
"""Noise whose sharpness is under this share of it has a beam of two pixels or more."""


class Swept(TypedDict):
    """What one block leaves. Places count from the block's corner."""

    runs: np.ndarray
    """Voxels to replace, as rows of z, y, and the first and the end of x, and their new `values`."""
    values: np.ndarray
    levels: np.ndarray
    """One for each channel, or none."""
    wavenumbers: np.ndarray
    """With `amplitudes` and `envelopes`, a row for each `Stripe`."""
    amplitudes: np.ndarray
    envelopes: np.ndarray
    angles: np.ndarray
    """With `offsets`, a row for each `Scans`."""
    offsets: np.ndarray
    channels: np.ndarray
    bins: np.ndarray
    """The block's part of each bin of the band that it meets, pooled on the sky, and the `weights` of these parts."""
    weights: np.ndarray


@blanks_allowed
def sweep_block(cube: Cube, layout: Layout, flaws: Flaws, index: int) -> Swept:
    """Read a block, and fit and take out its flaws in turn."""
    window = layout.blocks[index]
    data = cube.read(window, scratch("block", window.shape))
    runs = find_constants(data) if flaws.constants else np.empty((0, 4), np.int32)
    values = np.full(len(runs), np.nan, np.float32)
    replace_runs(data, runs, values, (0, 0, 0))

    sharp = spikes.sharpness_noise(data)
    noise, weights = _noise(data, sharp), inverse_variance(sharp)
    if flaws.spikes and (beam := _least_beam(cube, sharp, noise)) >= spikes.LEAST_BEAM:
        voxels = spikes.mend_spikes(data, sharp, weights, beam)
        runs = np.concatenate([runs, np.column_stack([voxels, voxels[:, 2] + 1])])
        values = np.concatenate([values, data[tuple(voxels.T)]])

    edges = edges_of(len(data), layout.group)
    groups = averaged(data, weights, edges, layout.step)
    levels = np.zeros(len(data), np.float32)
    if flaws.levels and fit_levels(groups, layout.beam / layout.step).any():
        levels = fit_levels(pooled(data, layout.step), layout.beam / layout.step)
        data -= levels[:, None, None]
        groups = averaged(data, weights, edges, layout.step)
    stripes: list[Stripe] = []
    lines: list[scans.Scans] = []
    if (flaws.stripes or flaws.scans) and _may_hold_patterns(groups, layout):
        stripes, lines = _subtract_patterns(data, noise, layout, flaws)
        groups = averaged(data, weights, edges, layout.step)

    absolute = np.add.reduceat(zeroed(sharp.astype(float) ** -2), edges[:-1])
    starts = np.unique(np.searchsorted(edges + window.start[0], layout.bin_edges).clip(max=len(groups)))
    return {
        "runs": runs,
        "values": values,
        "levels": levels if levels.any() else levels[:0],
        "wavenumbers": np.array([stripe.wavenumber for stripe in stripes]),
        "amplitudes": np.array([stripe.amplitudes for stripe in stripes]),
        "envelopes": np.array([stripe.envelope for stripe in stripes]),
        "angles": np.array([family.angle for family in lines]),
        "offsets": np.array([family.offsets for family in lines]),
        "channels": _describe(data, sharp, _spread(groups, absolute, layout).repeat(np.diff(edges))),
        "bins": averaged(groups, absolute / (absolute.max() or 1), starts, 1),
        "weights": np.add.reduceat(absolute, starts[:-1]),
    }


@jit
def replace_runs(data: np.ndarray, runs: np.ndarray, values: np.ndarray, corner: tuple) -> None:
    """Give runs of voxels their values, in an array whose first voxel lies at `corner` of their block."""
    nz, ny, nx = data.shape
    for i in range(len(runs)):
        z, y = runs[i, 0] - corner[0], runs[i, 1] - corner[1]
        if 0 <= z < nz and 0 <= y < ny:
            for x in range(max(runs[i, 2] - corner[2], 0), min(runs[i, 3] - corner[2], nx)):
                data[z, y, x] = values[i]


def _sample(data: np.ndarray) -> np.ndarray:
    stride = sample_stride(data.shape[1:])
    return np.ascontiguousarray(data[:, ::stride, ::stride])


def _noise(data: np.ndarray, sharp: np.ndarray) -> np.ndarray:
    """Each channel's noise: its sharpness, which flaws hardly touch, scaled by the differences between channels."""
    scores = _sample(data) / sharp.astype(np.float32)[:, None, None]
    ratios = scatter(scores[2:] - scores[:-2]).ravel() / np.sqrt(2) if len(data) > 2 else scatter(scores).ravel()
    ratios = ratios[ratios > 0]
    return sharp * (np.quantile(ratios, 0.25) if len(ratios) else np.nan)


def _least_beam(cube: Cube, sharp: np.ndarray, noise: np.ndarray) -> float:
    """The beam's minor axis in pixels. An unknown beam is taken as the smallest that the noise allows."""
    if beam := cube.axes.beam:
        return beam.pixels * (beam.minor / beam.major) ** 0.5
    return 2.0 if np.any(sharp < SMOOTH_NOISE * noise) else 1.0


def _may_hold_patterns(groups: np.ndarray, layout: Layout) -> bool:
    """A quick look for stripes and scan lines, without masking the sources."""
    beam = layout.beam / layout.step
    if min(groups.shape[1:]) < LEAST_BEAMS * beam:
        return False
    scores = groups / scatter(groups)
    transforms = fourier.transformed(scores / relative_noise(scores, beam, careful=False))
    power, summed = fourier.whitened(transforms), fourier.whitened(transforms.sum(0)[None])
    return max(power.max(), summed.max()) > fourier.POINT_POWER or scans.direction(power, summed, beam) is not None


def _subtract_patterns(
    data: np.ndarray, noise: np.ndarray, layout: Layout, flaws: Flaws
) -> tuple[list[Stripe], list[scans.Scans]]:
    scene = Scene.of(data, noise, layout.beam, layout.step)
    stripes = list(subtract_stripes(scene)) if flaws.stripes else []
    scanned = flaws.scans and (are_parallel(stripes) or scans.scan_angle(scene) is not None)
    if stripes:  # they hid the fainter sources, and may be a part of the scan lines, so they are fitted again
        scene = scene.renewed()
        for stripe in stripes:
            stripe._replace(amplitudes=-stripe.amplitudes).subtract(data, data.shape[1:], layout.beam, np.s_[:, :, :])
    lines = list(scans.subtract_scans(scene)) if scanned else []
    if stripes:
        stripes = list(subtract_stripes(scene.renewed() if lines else scene))
    return stripes, lines


def _spread(groups: np.ndarray, weights: np.ndarray, layout: Layout) -> np.ndarray:
    cells = pooled(groups, round(SPREAD_BEAMS * layout.beam / layout.step))
    return scatter(cells).ravel() * np.sqrt(weights)


def _describe(data: np.ndarray, sharp: np.ndarray, spread: np.ndarray) -> np.ndarray:
    sample, channels = _sample(data), np.zeros(len(data), CHANNEL)
    channels["level"], channels["valid"] = measure_rows(sample, "median")
    channels["noise"], channels["negative"] = measure_rows(sample, "mad", "negative")
    channels["sharp"], channels["spread"] = sharp, spread
    for z in np.flatnonzero(np.any([channels[k] > 1.5 * np.fmin.reduce(channels[k]) for k in ("noise", "sharp")], 0)):
        channels["max"][z], channels["min"][z] = np.fmax.reduce(data[z], None), np.fmin.reduce(data[z], None)
    return channels
