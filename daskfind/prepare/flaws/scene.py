"""A block of the cube as the fits of stripes and scan lines see it: with its noise, and its sources masked."""

from dataclasses import dataclass

import numpy as np

from daskfind.core.jit import jit
from daskfind.prepare.flaws.images import enlarged, mask_sources, pooled, relative_noise, sampled, scatter
from daskfind.prepare.flaws.spikes import sharpness_noise

LEAST_NEGATIVE = 0.3
"""Where a smaller share of a channel is negative, emission fills it, and no pattern is fitted there."""
CLOUD_BEAMS, CLOUDY, MOST_CLOUDY = 4, 1.5, 10.0
"""Clouds, such as the Milky Way's, are noise to a pattern: they count where means over four beams scatter this many
times more than in the block's quiet channels. The excess is squared, as clouds are stronger on a stripe's longer
scale, and is limited, as a strong stripe has one too."""


def channel_noise(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The noise of each channel's sharpness, which flaws hardly touch, and from that the channel's own.

    The differences between channels give the ratio of the two. Both are NaN in a blank channel.
    """
    sharp = sharpness_noise(data)
    scores = sampled(data) / sharp.astype(np.float32)[:, None, None]
    ratios = scatter(scores[2:] - scores[:-2]).ravel() / np.sqrt(2) if len(data) > 2 else scatter(scores).ravel()
    ratios = ratios[ratios > 0]
    return sharp, sharp * (np.quantile(ratios, 0.25) if len(ratios) else np.nan)


@dataclass(frozen=True)
class Scene:
    """The noise of a voxel is `noise[z] * gain[y, x]`.

    Attributes
    ----------
    data : ndarray
        Of shape (nz, ny, nx). The fits change it in place.
    noise : ndarray
        Of shape (nz,), infinite in channels that are blank or filled with emission.
    gain : ndarray
        Of shape (ny, nx).
    free : ndarray
        Of shape (nz, ny, nx): the voxels that are neither blank nor in a source.
    beam : float
        The beam's FWHM in pixels.
    step : int
        The side of the squares of pixels that `scores` averages.
    """

    data: np.ndarray
    noise: np.ndarray
    gain: np.ndarray
    free: np.ndarray
    beam: float
    step: int

    @classmethod
    def of(cls, data: np.ndarray, beam: float, step: int) -> Scene:
        """Find the sources in a block, and how its noise changes across the sky."""
        scores = pooled(data, step)
        filled = np.sum(scores < 0, axis=(1, 2)) < LEAST_NEGATIVE * np.isfinite(scores).sum(axis=(1, 2))
        noise = np.where(filled, np.nan, channel_noise(data)[1])
        scores /= noise.astype(np.float32)[:, None, None]
        sources = mask_sources(scores / relative_noise(scores, beam / step, careful=False), beam / step)
        scores[sources] = np.nan
        spread = scatter(pooled(scores, round(CLOUD_BEAMS * beam / step))).ravel()
        excess = np.fmax(spread / np.quantile(np.nan_to_num(spread, nan=np.nanmax(spread, initial=1)), 0.2) / CLOUDY, 1)
        gain = np.ascontiguousarray(enlarged(relative_noise(scores, beam / step), step, data.shape[1:]))
        free = ~enlarged(sources, step, data.shape[1:]) & (data == data)
        free[~(noise > 0)] = False
        return cls(
            data,
            np.where(noise > 0, noise * np.minimum(excess**2, MOST_CLOUDY), np.inf),
            gain,
            np.ascontiguousarray(free),
            beam,
            step,
        )

    def renewed(self) -> Scene:
        """The scene with the noise and the sources that its data show now, after a pattern has been taken out."""
        return Scene.of(self.data, self.beam, self.step)

    def scores(self, *, masked: bool = True) -> np.ndarray:
        """The data over their noise, averaged over squares of `step` pixels; if `masked`, blank in the sources."""
        scores = pooled(self.data, self.step) / self.gain[:: self.step, :: self.step]
        scores /= self.noise.astype(np.float32)[:, None, None]
        if masked:
            scores[~self.free[:, :: self.step, :: self.step]] = np.nan
        return scores

    def combined(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the channels times complex `factors`, over the gain and without the sources.

        The second image is the share of the channels' weight that went into each pixel.
        """
        shares = np.abs(np.where(factors == 0, 0, self.noise) * factors) ** 2
        terms = np.array([factors.real, factors.imag, shares / (shares.sum() or 1)], np.float32)
        real, imaginary, weights = sums = np.zeros((3, *self.data.shape[1:]), np.float32)
        _combine(self.data, self.free, terms, sums)
        return (real + 1j * imaginary) / self.gain, weights


@jit
def _combine(data: np.ndarray, free: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    for z in range(len(data)):
        a, b, share = terms[0, z], terms[1, z], terms[2, z]
        for y in range(data.shape[1] if share else 0):
            real, imaginary, weights, row, used = out[0, y], out[1, y], out[2, y], data[z, y], free[z, y]
            for x in range(len(row)):
                value = row[x] if used[x] else np.float32(0)
                real[x] += a * value
                imaginary[x] += b * value
                weights[x] += share if used[x] else np.float32(0)
