"""What can be wrong with a target, and telling its own emission from a neighbour's."""

from enum import IntFlag

import numpy as np

from daskfind.survey.spectra.kernels import BESIDE, CENTRE, SIDE


class TargetFlag(IntFlag):
    """The first four have the values of their like in the catalogue's `flag`."""

    SKY_EDGE = 1
    SPECTRAL_EDGE = 2
    BLANK = 4
    CONFUSED = 8
    OUTSIDE = 16
    EXTENDED = 32
    BASELINE = 64
    SHARED = 128


TARGET_FLAGS = frozendict(
    {
        TargetFlag.SKY_EDGE: "the aperture crosses the edge of the field",
        TargetFlag.SPECTRAL_EDGE: "the window crosses the end of the band",
        TargetFlag.BLANK: "there are blank or flagged voxels in the aperture",
        TargetFlag.CONFUSED: "there is emission nearby that is not centred on the target",
        TargetFlag.OUTSIDE: "the target is in no cube, or lacks a position, redshift, width or aperture",
        TargetFlag.EXTENDED: "emission goes on beyond the aperture or the window",
        TargetFlag.BASELINE: "the baseline is curved, or no polynomial fits it",
        TargetFlag.SHARED: "another target lies in the same aperture and window",
    }
)

SIGNIFICANT = 4.5
"""In σ. Noise passes it around one target in ten thousand, so that no flag selects targets by their noise."""
LOPSIDED = 1 / 3
"""A point source a quarter of a beam from the target gives opposite probes this difference, over the central one."""
SKY_SPILL, SPECTRAL_SPILL = 0.7, 0.1
"""The most flux in the four apertures beside a point source, and in the bins beside a line that fits, over its own."""
_CORNERS = [0, SIDE - 1, -SIDE, -1]


def confused(probes: np.ndarray, probe_errors: np.ndarray, own: np.ndarray, own_errors: np.ndarray) -> np.ndarray:
    """Whether significant emission lies to one side of each target, on the sky or along the spectrum.

    `probes` holds the mean over the window at each place of the grid, and `own` that of the bin before the window, the
    window and the bin after it at the target.
    """
    probes, own = np.nan_to_num(probes), np.nan_to_num(own)
    limit = np.maximum(LOPSIDED * abs(probes[:, CENTRE, None]), abs(probes) / 2)
    aside = (abs(probes) > SIGNIFICANT * probe_errors) & (abs(probes - probes[:, ::-1]) > limit)
    aside[:, _CORNERS] = False  # too far to matter
    along = (abs(own) > SIGNIFICANT * own_errors) & (abs(own - own[:, ::-1]) > abs(own[:, 1:2]) / 2)
    return aside.any(1) | along.any(1)


def extended(apertures: np.ndarray, errors: np.ndarray, own: np.ndarray, own_errors: np.ndarray) -> np.ndarray:
    """Whether the apertures or the bins next to each target's hold a significant share of its flux."""

    def spills(values: np.ndarray, sigmas: np.ndarray, share: float) -> np.ndarray:
        return np.nansum(values, 1) > np.maximum(SIGNIFICANT * np.sqrt(np.nansum(sigmas**2, 1)), share * own[:, 1])

    on_sky = spills(apertures[:, BESIDE], errors[:, BESIDE], SKY_SPILL)
    return on_sky | spills(own[:, ::2], own_errors[:, ::2], SPECTRAL_SPILL)
