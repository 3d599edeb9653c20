"""How sharp the searched cube is, and how its noise is correlated."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.detect import Finder
from daskfind.detect.kernels import channel_kms


@dataclass(frozen=True)
class Resolution:
    """The noise is taken as white noise smoothed by a Gaussian of σ = `grain` pixels, and alike over `channels`.

    `beam` is the beam's σ in pixels, and `kms` the channel width.
    """

    rms: float
    grain: float
    channels: float
    beam: float
    kms: float

    @classmethod
    def of(cls, finder: Finder) -> Resolution:
        """Read from how the noise falls with smoothing. The beam does not tell: it depends on the imaging too."""
        levels, beam = finder.levels, finder.cube.axes.beam
        left = {kernel: (levels.smoothed_rms(n) / levels.rms) ** 2 for n, kernel in enumerate(finder.kernels)}
        grain, channels, sharp = beam.pixels / FWHM_PER_SIGMA if beam else 1.5, 1.0, {}
        for kernel in sorted(left if levels.field is None else (), key=lambda k: (k.fwhm, -k.width)):
            if not kernel.fwhm:
                sharp[kernel.width] = left[kernel]
                channels = max(channels, kernel.width * left[kernel]) if kernel.width <= 9 else channels
            elif kernel.width in sharp:
                share = min(left[kernel] / sharp[kernel.width], 0.9)
                grain = max(kernel.fwhm / FWHM_PER_SIGMA * math.sqrt(share / (1 - share)), 0.3)
        return cls(
            levels.rms, grain, channels, beam.pixels / FWHM_PER_SIGMA if beam else grain, channel_kms(finder.cube)
        )

    def span(self, kms: float) -> int:
        """A velocity interval in channels."""
        return max(round(kms / self.kms), 1)

    def weighted_noise(self, yy: float, xy: float, xx: float) -> float:
        """Of a plane's mean under Gaussian weights of this covariance, raised so that n channels add up as √n."""
        grain = self.grain**2
        return self.rms * math.sqrt(self.channels * grain / math.sqrt((yy + grain) * (xx + grain) - xy**2))

    def correlated_voxels(self, pixels: Any) -> Any:
        """The variance of a sum over discs of so many pixels, over that of as many independent voxels."""
        size = np.sqrt(pixels / (2 * np.pi)) / self.grain
        return self.channels * 4 * np.pi * self.grain**2 / (1 + 0.8 / size + 0.9 / size**2)
