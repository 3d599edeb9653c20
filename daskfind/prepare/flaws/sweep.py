"""The one sweep of the cube that all the steps for flaws share.

Each task takes the flaws out of its block that one block can show, and stores their models. It also stores what is
needed to find the others: statistics of each channel, and the block in coarse bins.
"""

from typing import TypedDict, cast

import numpy as np

from daskfind.config.prepare import Flaws
from daskfind.core.jit import jit
from daskfind.core.scratch import scratch
from daskfind.io.cube import Cube
from daskfind.prepare.flaws import fourier, scans, spikes
from daskfind.prepare.flaws.constants import find_constants
from daskfind.prepare.flaws.divergence import find_divergence
from daskfind.prepare.flaws.images import (
    averaged,
    blanks_allowed,
    inverse_variance,
    pooled,
    relative_noise,
    sampled,
    scatter,
    zeroed,
)
from daskfind.prepare.flaws.layout import Layout, edges_of
from daskfind.prepare.flaws.levels import fit_levels
from daskfind.prepare.flaws.scene import Scene, channel_noise
from daskfind.prepare.flaws.stripes import Stripe, are_parallel, subtract_stripes
from daskfind.prepare.noise.statistics import measure_rows

CHANNEL = np.dtype([(name, "f4") for name in ("valid", "negative", "noise", "sharp", "level", "max", "min", "spread")])
"""Of a sample of a channel's pixels: how many are valid and how many negative, the noise from the negative ones and
from their sharpness, and their median. `max` and `min` are the extremes of a noisy channel. `spread` is the typical
size of means over `SPREAD_BEAMS`, relative to the sharpness."""
SPREAD_BEAMS = 2
LEAST_BEAMS = 6
"""In a field of fewer beams across, a pattern cannot be told from a source."""
BEAMS_PER_SCREENED_CHANNEL, MOST_SCREENED = 1800, 16
"""In a wide field, patterns show in the mean of several channels: one for each 1800 beams, up to 16."""
SMOOTH_NOISE = 0.8
"""Noise whose sharpness is under this share of it has a beam of two pixels or more."""
STRIPE, SCANS = ("wavenumbers", "amplitudes", "envelopes"), ("angles", "offsets")
MODELS = ("constants",), ("diverged",), ("spikes", "values"), ("levels",), STRIPE, SCANS
"""The arrays of `Swept` that make the model of each kind of flaw."""


class Swept(TypedDict, total=False):
    """What one block leaves. Places count from the block's corner. Empty arrays are not stored."""

    models: np.ndarray
    """Whether there is each of the `MODELS`."""
    constants: np.ndarray
    """With `diverged`, voxels to blank, as rows of z, y, and the first and the end of x."""
    diverged: np.ndarray
    spikes: np.ndarray
    """Voxels, as rows of z, y and x, to replace by `values`."""
    values: np.ndarray
    levels: np.ndarray
    """One for each channel."""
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
    constants = diverged = voxels = np.empty((0, 3), np.int32)
    if flaws.constants and len(constants := find_constants(data)):
        blank_runs(data, constants, (0, 0, 0))
    sharp, noise = channel_noise(data)
    if flaws.channels and len(diverged := find_divergence(data, noise, layout.beam)):
        blank_runs(data, diverged, (0, 0, 0))
        sharp, noise = channel_noise(data)
    if flaws.spikes and (beam := _least_beam(cube, sharp, noise)) >= spikes.LEAST_BEAM:
        voxels = spikes.mend_spikes(data, sharp, beam)
    values = data[*voxels.T]

    edges, weights = edges_of(len(data), layout.group), inverse_variance(sharp)
    groups = averaged(data, weights, edges, layout.step)
    levels = np.zeros(len(data), np.float32)
    if flaws.levels and fit_levels(groups, layout.beam / layout.step).any():
        levels = fit_levels(pooled(data, layout.step), layout.beam / layout.step)
        data -= levels[:, None, None]
        groups = averaged(data, weights, edges, layout.step)
    stripes: list[Stripe] = []
    lines: list[scans.Scans] = []
    if (flaws.stripes or flaws.scans) and _may_hold_patterns(groups, layout):
        stripes, lines = _subtract_patterns(data, layout, flaws)
        sharp = spikes.sharpness_noise(data)
        groups = averaged(data, inverse_variance(sharp), edges, layout.step)

    absolute = np.add.reduceat(zeroed(sharp.astype(float) ** -2), edges[:-1])
    starts = np.unique(np.searchsorted(edges + window.start[0], layout.bin_edges).clip(max=len(groups)))
    found = {
        "constants": constants,
        "diverged": diverged,
        "spikes": voxels,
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
    found["models"] = np.array([len(found[names[0]]) > 0 for names in MODELS])
    return cast(Swept, {name: array for name, array in found.items() if len(array)})


@jit
def blank_runs(data: np.ndarray, runs: np.ndarray, corner: tuple) -> None:
    """Blank runs of voxels in an array whose first voxel lies at `corner` of their block."""
    nz, ny, nx = data.shape
    for i in range(len(runs)):
        z, y = runs[i, 0] - corner[0], runs[i, 1] - corner[1]
        if 0 <= z < nz and 0 <= y < ny:
            for x in range(max(runs[i, 2] - corner[2], 0), min(runs[i, 3] - corner[2], nx)):
                data[z, y, x] = np.nan


def _least_beam(cube: Cube, sharp: np.ndarray, noise: np.ndarray) -> float:
    """The beam's minor axis in pixels. An unknown beam is taken as the smallest that the noise allows."""
    if beam := cube.axes.beam:
        return beam.pixels * (beam.minor / beam.major) ** 0.5
    return 2.0 if np.any(sharp < SMOOTH_NOISE * noise) else 1.0


def _may_hold_patterns(groups: np.ndarray, layout: Layout) -> bool:
    """A quick look for stripes and scan lines, without masking the sources, and a closer one if it shows any."""
    beam = layout.beam / layout.step
    if min(groups.shape[1:]) < LEAST_BEAMS * beam:
        return False
    size = round(min(groups[0].size / beam**2 / BEAMS_PER_SCREENED_CHANNEL, MOST_SCREENED) / layout.group)
    sizes = max(size, 1), max(min(size, len(groups) // fourier.LEAST_PLANES), 1)
    return all(_shows_patterns(groups, n, beam) for n in dict.fromkeys(sizes))


def _shows_patterns(groups: np.ndarray, size: int, beam: float) -> bool:
    scores = averaged(groups, inverse_variance(scatter(groups).ravel()), edges_of(len(groups), size), 1)
    scores /= scatter(scores)
    transforms = fourier.transformed(scores / relative_noise(scores, beam, careful=False))
    runs = fourier.fours(transforms)
    power, summed = (fourier.whitened(stack) for stack in (transforms, np.concatenate([runs.sum(0)[None], runs])))
    return fourier.has_point(transforms, power, summed, beam) or scans.direction(power, summed[:1], beam) is not None


def _subtract_patterns(data: np.ndarray, layout: Layout, flaws: Flaws) -> tuple[list[Stripe], list[scans.Scans]]:
    scene = Scene.of(data, layout.beam, layout.step)
    stripes = list(subtract_stripes(scene)) if flaws.stripes else []
    scanned = flaws.scans and (are_parallel(stripes) or scans.scan_angle(scene) is not None)
    if scanned:  # the stripes may be a part of the scan lines
        scene = scene.renewed() if stripes else scene
        for stripe in stripes:
            stripe.shift(scene, 1)
        lines = list(scans.subtract_scans(scene))
        return list(subtract_stripes(scene.renewed())) if stripes else [], lines
    # Stripes hide the fainter sources, so they are fitted again with those masked.
    return list(subtract_stripes(scene.renewed(), stripes)) if stripes else [], []


def _spread(groups: np.ndarray, weights: np.ndarray, layout: Layout) -> np.ndarray:
    cells = pooled(groups, round(SPREAD_BEAMS * layout.beam / layout.step))
    return scatter(cells).ravel() * np.sqrt(weights)


def _describe(data: np.ndarray, sharp: np.ndarray, spread: np.ndarray) -> np.ndarray:
    sample, channels = sampled(data), np.zeros(len(data), CHANNEL)
    channels["level"], channels["valid"] = measure_rows(sample, "median")
    channels["noise"], channels["negative"] = measure_rows(sample, "mad", "negative")
    channels["sharp"], channels["spread"] = sharp, spread
    for z in np.flatnonzero(np.any([channels[k] > 1.5 * np.fmin.reduce(channels[k]) for k in ("noise", "sharp")], 0)):
        channels["max"][z], channels["min"][z] = np.fmax.reduce(data[z], None), np.fmin.reduce(data[z], None)
    return channels
