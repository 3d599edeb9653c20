"""Reliability from each detection's highest S/N and the kernel that gave it.

Detections are counted by kernel and by peak S/N. The negative ones are explained as Gaussian noise, whose peaks
fall off as exp(−S/N²/2), plus artefacts, and the positive ones as the same two plus sources. Artefacts and sources are
smooth densities, learnt by expectation-maximisation. Unlike a plain count, the noise term reaches beyond the last
negative detection, so that a lone positive peak is not taken for certain.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from daskfind.detect import Kernel
from daskfind.reliability.space import Rows, Space

BIN = 0.005
"""Width of a bin of peak S/N, in dex; the last of `BINS` lies at 10³ times the threshold."""
BINS = 600
SMOOTHING = 0.07, 0.3, 0.2
"""σ of the densities' smoothing along log S/N, log (1 + sky kernel) and log spectral kernel."""
PRIOR_SOURCES, PRIOR_ARTEFACTS = 1.0, 0.1
"""How many of each a cube is expected to hold before any is seen, spread as S/N⁻²."""
COMPANY, FLOOR = 1.0, 0.7
"""Chance peaks would vouch for each other, so this many neighbours do not count. Each sure source adds `FLOOR` to
the prior of its kernels instead: where there are bright sources there are faint ones."""
PRIOR_DECAY, PRIOR_PEAKS = 1.07, 30
"""Noise peaks thin out by e for this much in S/N²/2; that counts as this many negative detections."""
ECHO_SNR, LEAST_ECHO = 1.2, 6.0
"""The wings and sidelobes of a bright source raise the peaks around it by about the first, and so carry noise up to
the second."""
STRONGEST_ECHO = 10.0
"""Of thousands of detections beside the bright galaxies of our mocks, those above this S/N were galaxies too."""
ROUNDS = 6
"""Enough where sources stand out. Further rounds would take chance excesses of faint peaks for sources."""


def fit_odds(partitions: Iterable[Rows], space: Space, kernels: Sequence[Kernel], threshold: float) -> np.ndarray:
    """The log of the odds that a positive detection is a source, for each kernel and bin."""
    positive, negative = counts = np.zeros((2, len(kernels), BINS))
    for rows in partitions:
        if "echo" in rows.dtype.names:  # weak negative ones are still noise, and strong positive ones sources
            snr = rows["peak_snr"]
            rows = rows[~rows["echo"] | np.where(rows["f_sum"] < 0, snr < LEAST_ECHO - ECHO_SNR, snr > STRONGEST_ECHO)]
        for table, sign in zip(counts, (1, -1), strict=True):
            kernel, place = _locate(rows[space.counted(rows, sign)], kernels, threshold)
            np.add.at(table, (kernel, place.astype(int)), 1)

    edges = threshold * 10 ** (BIN * np.arange(BINS + 1))
    snr, rise = np.sqrt(edges[1:] * edges[:-1]), (edges**2 - threshold**2) / 2
    prior = -np.diff(threshold / edges) / len(kernels)
    smoother = _Smoother(kernels)
    sources, artefacts, share = PRIOR_SOURCES * prior, PRIOR_ARTEFACTS * prior, np.ones_like(negative)
    for _ in range(ROUNDS):
        peaks = negative * share
        decay = (np.sum(peaks * (snr**2 - threshold**2) / 2) + PRIOR_DECAY * PRIOR_PEAKS) / (peaks.sum() + PRIOR_PEAKS)
        noise = (peaks.sum(axis=1, keepdims=True) + 0.5) * -np.diff(np.exp(-rise / max(decay, 1)))
        share = noise / (noise + artefacts)
        artefacts = np.maximum(
            smoother.of_others(negative, 1 - share) - COMPANY * smoother.own, PRIOR_ARTEFACTS * prior
        )
        real = sources / (sources + noise + artefacts)
        sure = smoother.across.T @ np.sum(positive * (real > 0.95), axis=1, keepdims=True)
        floor = (PRIOR_SOURCES + FLOOR * len(kernels) * sure) * prior
        sources = np.maximum(smoother.of_others(positive, real) - COMPANY * smoother.own, floor)

    # Absorption and the bowls around bright galaxies are real, so it takes several strong negatives to cast doubt.
    excused = np.maximum(np.log2(snr / 7), 0) * smoother.own
    return np.log(sources / (noise + np.maximum(artefacts - excused, 1e-3 * prior)))


def rate(rows: Rows, odds: np.ndarray, kernels: Sequence[Kernel], threshold: float, *, echo: Any) -> np.ndarray:
    """The reliability of positive detections. `echo` says which of them lie beside a brighter source."""
    kernel, place = _locate(rows, kernels, threshold, ECHO_SNR * np.asarray(echo))
    place = np.clip(place - 0.5, 0, BINS - 2)
    low, part = place.astype(int), place % 1
    possible = ~np.asarray(echo) | (np.asarray(rows["peak_snr"]) >= LEAST_ECHO)
    return possible / (1 + np.exp(-(1 - part) * odds[kernel, low] - part * odds[kernel, low + 1]))


def _locate(rows: Rows, kernels: Sequence[Kernel], threshold: float, less: Any = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's kernel, and its fractional bin."""
    names = np.array([complex(kernel.fwhm, kernel.width) for kernel in kernels])
    order, named = np.argsort(names), np.asarray(rows["kernel_xy"] + 1j * rows["kernel_z"])
    number = order[np.minimum(np.searchsorted(names[order], named), len(names) - 1)]
    return number, np.minimum(
        np.log10(np.maximum((np.asarray(rows["peak_snr"]) - less) / threshold, 1)) / BIN, BINS - 1
    )


class _Smoother:
    """Spreads each count over its neighbours in S/N and kernel."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        places = np.log10([(1 + kernel.fwhm, kernel.width) for kernel in kernels]) / SMOOTHING[1:]
        self.across = self.spread(places)
        self.along = self.spread(np.arange(BINS)[:, None] * BIN / SMOOTHING[0])
        self.own = np.outer(self.across.diagonal(), self.along.diagonal())

    @staticmethod
    def spread(places: np.ndarray) -> np.ndarray:
        weights = np.exp(-0.5 * np.minimum(((places[:, None] - places) ** 2).sum(axis=2), 100))
        return weights / weights.sum(axis=1, keepdims=True)

    def of_others(self, counts: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The density of weighted counts, without that of one detection where there is one: none vouches for itself."""
        density = self.across.T @ (counts * weight) @ self.along
        return np.maximum(density - self.own * weight * (counts > 0), 0)
