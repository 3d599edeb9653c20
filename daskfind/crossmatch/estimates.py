"""The paper's estimates without truth (its section 4), from the distance ρ of each offset to the pattern's peaks."""

from dataclasses import dataclass

import numpy as np

from daskfind.crossmatch.candidates import Candidates
from daskfind.crossmatch.pattern import SmoothPattern

GRID = 401
RHO_BINS = 12  # out to where the pattern ends: the paper's bins of 0.5″, out to 6″
ENCLOSED = 0.995  # the share of counterparts at which the pattern is taken to end


@dataclass(frozen=True)
class Validation:
    """Pairs against ρ, in arcseconds. Beyond the first RHO_BINS bins all are taken to be chance."""

    peaks: np.ndarray  # (n, 2); empty where ρ is the radius of a circle as large as the pattern's contour
    edges: np.ndarray
    observed: np.ndarray
    chance: np.ndarray
    p: np.ndarray  # the probability in each bin that a pair is proper: 1 − chance / observed
    fraction: float  # f, from the sources with no neighbour where the pattern lies
    bin: np.ndarray  # of each pair

    def probability(self, candidates: Candidates) -> np.ndarray:
        """q = L / (ΣL + 1 − f), with L = p / (1 − p): p corrected for the source's other candidates."""
        odds = np.append(self.p / np.maximum(1 - self.p, 1e-9), 0)[self.bin]
        return odds / (candidates.total(odds) + max(1 - self.fraction, 1e-3))[candidates.source]

    def uncorrected(self, pairs: np.ndarray) -> np.ndarray:
        return np.append(self.p, 0)[self.bin[pairs]]


def validate(candidates: Candidates, pattern: SmoothPattern, density: np.ndarray, posterior: np.ndarray) -> Validation:
    """`density` is that of chance neighbours at each source. The `posterior` only tells where the pattern ends."""
    reach = _quantile(candidates.separation, posterior, ENCLOSED) or candidates.radius / 2
    extent = min(candidates.radius, 3 * reach)
    axis, step = np.linspace(-extent, extent, GRID, retstep=True)
    x, y = np.meshgrid(axis, axis)
    peaks, rho_map = _rho_map(pattern, x, y)
    rho_map[x**2 + y**2 > extent**2] = np.inf
    column, row = (
        np.rint((candidates.pairs[name] + extent) / step).clip(0, GRID - 1).astype(np.int32) for name in "xy"
    )
    rho = rho_map.astype(np.float32).ravel()[row * GRID + column]
    rho[candidates.separation > extent] = np.inf

    width = max(_quantile(rho, posterior * np.isfinite(rho), ENCLOSED) or reach, step) / RHO_BINS
    bins = 2 * RHO_BINS
    pair_bin, map_bin = (np.minimum(values / width, bins).astype(np.uint8) for values in (rho, rho_map.ravel()))
    observed = np.bincount(pair_bin, minlength=bins)[:bins]
    areas = np.bincount(map_bin, minlength=bins)[:bins] * step**2
    chance = areas * density.sum()
    p = np.clip(1 - chance / np.maximum(observed, 1), 0, 1) * (np.arange(bins) < RHO_BINS) * (observed > 0)

    # Only sources without a counterpart have their nearest neighbour beyond the pattern: a share exp(−λA) of them.
    alone = candidates.covered - np.count_nonzero(candidates.total(pair_bin < RHO_BINS))
    expected = np.exp(-density[density > 0] * areas[:RHO_BINS].sum()).sum()
    fraction = float(np.clip((1 - alone / expected) / ENCLOSED, 0, 1)) if expected else 0.0
    return Validation(peaks, np.arange(bins + 1) * width, observed, chance, p, fraction, pair_bin)


def _rho_map(pattern: SmoothPattern, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The peaks and the distance to the nearest; for a ring or a ridge, no peaks and the size of the contour."""
    height = pattern.density(x, y)
    around = np.max([np.roll(height, (j, i), (0, 1)) for j in (-1, 0, 1) for i in (-1, 0, 1)], axis=0)
    tops = np.flatnonzero((height == around) & (height >= 0.1 * height.max()))[:16]
    peaks = np.column_stack([x.flat[tops], y.flat[tops]])
    distance = np.sqrt(np.min([(x - px) ** 2 + (y - py) ** 2 for px, py in peaks], axis=0))
    contour = np.empty(x.size)
    contour[np.argsort(-height, axis=None)] = np.sqrt(np.arange(x.size) / np.pi) * (x[0, 1] - x[0, 0])
    (a, both), (_, b) = np.cov(distance.ravel(), contour, aweights=height.ravel(), ddof=0)
    return (peaks, distance) if both >= 0.98 * np.sqrt(a * b) else (peaks[:0], contour.reshape(x.shape))


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    every = slice(None, None, len(values) // 200_000 + 1)
    if not weights[every].sum() > 0:
        return 0.0
    return float(np.quantile(values[every], share, weights=weights[every], method="inverted_cdf"))
