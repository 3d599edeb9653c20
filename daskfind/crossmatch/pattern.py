"""Where counterparts lie around their sources: the smooth pattern, the paper's nσ pattern, and their file."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic

FORMAT = 1
BINS = 36  # across the search circle, as in the paper
NARROWEST = 1e-3  # arcsec; identical positions must not make a peak of no width
ROUNDING = 4  # pairs' worth of belief that a peak is round
ERROR_SHARES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])


@dataclass(frozen=True)
class SmoothPattern:
    """A sum of Gaussians. For a source with position error e, each variance is scaled by 1 − s + s (e / typical)²."""

    weights: np.ndarray  # (peaks,)
    centres: np.ndarray  # (peaks, 2), x then y
    covariances: np.ndarray  # (peaks, 2, 2)
    error_share: float = 0.5
    typical_error: float = 1.0

    @property
    def width(self) -> float:
        """The typical σ of the Gaussians, in arcseconds."""
        return float(np.exp(self.weights @ np.log(np.linalg.det(self.covariances)) / 4))

    def terms(self, pairs: dict[str, np.ndarray]) -> np.ndarray:
        """Each Gaussian's density per square arcsecond at the pairs' offsets: (peaks, pairs)."""
        stretch = self._stretch(pairs, self.error_share)
        heights = self.weights / (2 * np.pi * np.sqrt(np.linalg.det(self.covariances)))
        exponent = np.maximum(self._distances(pairs) * (-0.5 / stretch), -200)  # underflow is slow
        return np.exp(exponent) * (heights[:, None] / stretch)

    def density(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The pattern of a source with a typical error."""
        return self.terms({"x": x.ravel(), "y": y.ravel()}).sum(axis=0).reshape(x.shape)

    def refitted(self, pairs: dict[str, np.ndarray], shares: np.ndarray, *, centred: bool) -> SmoothPattern:
        """The pattern of pairs that belong to each Gaussian by `shares`. If `centred`, all stay round and at 0."""
        error_share = self._best_error_share(pairs, shares) if "error" in pairs else self.error_share
        counts, weights = shares.sum(axis=1) + 1e-12, shares / self._stretch(pairs, error_share) + 1e-300
        x, y, total = pairs["x"].astype(float), pairs["y"].astype(float), weights.sum(axis=1)
        # Not by `@`: waking the threads of BLAS takes longer than these sums.
        sums = np.einsum("gp,kp->gk", weights, [x, y, x * x, x * y, y * y])
        centres = sums[:, :2] / total[:, None] * (not centred)
        scatter = sums[:, [[2, 3], [3, 4]]] - total[:, None, None] * centres[:, :, None] * centres[:, None, :]
        scatter /= counts[:, None, None]
        circle = np.eye(2) * np.trace(scatter, axis1=1, axis2=2)[:, None, None] / 2
        roundness = 1 if centred else (ROUNDING / (ROUNDING + counts))[:, None, None]
        covariances = scatter + roundness * (circle - scatter) + NARROWEST**2 * np.eye(2)
        return SmoothPattern(counts / counts.sum(), centres, covariances, error_share, self.typical_error)

    def with_peak(self, weight: float, centre: np.ndarray, covariance: np.ndarray) -> SmoothPattern:
        weights = np.append(self.weights * (1 - weight), weight)
        centres, covariances = np.vstack([self.centres, centre]), np.vstack([self.covariances, [covariance]])
        return replace(self, weights=weights, centres=centres, covariances=covariances)

    def split(self, peak: int, shift: np.ndarray, covariances: tuple[np.ndarray, np.ndarray]) -> SmoothPattern:
        """One Gaussian replaced by two, `shift` to either side of it."""
        twice = np.append(np.arange(len(self.weights)), peak)
        new = replace(self, **{name: getattr(self, name)[twice] for name in ("weights", "centres", "covariances")})
        new.weights[[peak, -1]] /= 2
        new.centres[[peak, -1]] += [shift, -shift]
        new.covariances[[peak, -1]] = covariances
        return new

    def displacements(self) -> np.ndarray:
        """Each peak's squared distance from 0 in its own widths: about the number of other places where it could be."""
        return self._distances({"x": np.zeros(1), "y": np.zeros(1)})

    def _distances(self, pairs: dict[str, np.ndarray]) -> np.ndarray:
        """Squared distances from each centre, in units of its width: (peaks, pairs)."""
        x, y = pairs["x"] - self.centres[:, :1], pairs["y"] - self.centres[:, 1:]
        xx, xy, _, yy = np.linalg.inv(self.covariances).reshape(-1, 4, 1).transpose(1, 0, 2)
        return (xx * x + 2 * xy * y) * x + yy * y * y

    def _stretch(self, pairs: dict[str, np.ndarray], share: float | np.ndarray) -> np.ndarray:
        relative = np.clip(np.nan_to_num(pairs.get("error", np.nan) / self.typical_error, nan=1), 0.03, 30)
        return np.asarray(1 - share + share * relative**2)

    def _best_error_share(self, pairs: dict[str, np.ndarray], shares: np.ndarray) -> float:
        """How far the stated errors are borne out, whatever the overall width."""
        likely = np.flatnonzero(shares.sum(axis=0) > 1e-3)
        pairs, shares = {name: pairs[name][likely] for name in ("x", "y", "error")}, shares[:, likely]
        stretch, true = self._stretch(pairs, ERROR_SHARES[:, None]), shares.sum(axis=0)
        spread = (1 / stretch) @ (shares * self._distances(pairs)).sum(axis=0) + 1e-12
        prior = -4 * (ERROR_SHARES - 0.5) ** 2
        return float(ERROR_SHARES[np.argmax(prior - np.log(stretch) @ true - true.sum() * np.log(spread))])


def offset_map(x: np.ndarray, y: np.ndarray, radius: float) -> np.ndarray:
    """The paper's map M: pairs counted in (BINS, BINS) squares, indexed [y, x], from −radius to radius."""
    return np.bincount(map_bin(x, y, radius), minlength=BINS**2).reshape(BINS, BINS)


def map_bin(x: np.ndarray, y: np.ndarray, radius: float) -> np.ndarray:
    column, row = (np.clip((values + radius) * (BINS / 2 / radius), 0, BINS - 1).astype(int) for values in (x, y))
    return row * BINS + column


def sigma_pattern(counts: np.ndarray, sigmas: float) -> np.ndarray:
    """M − B where that exceeds nσ and zero elsewhere, summing to 1. B and σ come from the circle's border."""
    distance = np.hypot(*(np.indices(counts.shape) - (BINS - 1) / 2))
    border = counts[(distance > 0.4 * BINS) & (distance < BINS / 2 - 0.7)]
    excess = counts - border.mean()
    excess[excess <= sigmas * border.std()] = 0
    return excess / (excess.sum() or 1)


@dataclass(frozen=True)
class Pattern:
    """All that carries over from one catalogue to another of the same instrument."""

    smooth: SmoothPattern
    counts: np.ndarray  # the offset map
    radius: float
    rolled: bool  # whether offsets are in the instrument's frame, or east and north

    def save(self, path: str | Path) -> None:
        stored = {"format": FORMAT} | asdict(self)
        with atomic(Path(path)) as partial:
            partial.write_text(json.dumps(stored, default=lambda array: array.tolist()), encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> Pattern:
        try:
            stored = json.loads(Path(path).read_text(encoding="utf-8-sig"))
            if stored["format"] > FORMAT:
                raise DaskfindError(f"{path} was written by a newer daskfind")
            fields: dict[str, Any] = {k: np.asarray_chkfinite(v, float)[()] for k, v in stored["smooth"].items()}
            smooth = SmoothPattern(**fields)
            np.linalg.cholesky(smooth.covariances)
            smooth.density(np.zeros(1), np.zeros(1))
            counts = np.array(stored["counts"], int).reshape(BINS, BINS)
            return cls(smooth, counts, float(stored["radius"]), bool(stored["rolled"]))
        except DaskfindError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DaskfindError(f"{path} is not a pattern that daskfind saved") from error
