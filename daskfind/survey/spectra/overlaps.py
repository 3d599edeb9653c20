"""Targets that lie so close together that they share flux and noise."""

import numpy as np
lazy from scipy.spatial import KDTree

from daskfind.core.constants import FWHM_PER_SIGMA, LIGHT_KMS
from daskfind.survey.spectra.targets import Targets

NOISE_BEAMS = 1.5
"""The area over which noise is correlated: one beam in an interferometer's image, and two in a smoothed one."""
_NEIGHBOURS, _AT_ONCE = 32, 2**15


def sharing(targets: Targets, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Whether each measured target has another of those in `among` within an aperture and a beam, and a window."""
    found, inside = np.zeros(len(rows), bool), rows["cube"] >= 0
    if (among & inside).any():
        points = _points(targets, inside, np.median((rows["radius"] + rows["beam"])[inside]))
        tree = KDTree(points[among[inside]], balanced_tree=False)
        found[inside] = np.isfinite(tree.query(points, k=2, distance_upper_bound=1)[0]).sum(1) > among[inside]
    return found


def shared_variance(targets: Targets, rows: np.ndarray, weights: np.ndarray) -> float:
    """The variance of a weighted sum of fluxes, over what it would be if their apertures shared no noise."""
    used = weights > 0
    if not used.any():
        return 1.0
    sigmas, rows = np.append((weights * rows["err_f_sum"])[used], 0), rows[used]
    scale = np.sqrt(np.median(NOISE_BEAMS * (rows["beam"] / FWHM_PER_SIGMA) ** 2 + rows["radius"] ** 2 / 2))
    points = _points(targets, used, 3 * scale)
    tree, total = KDTree(points, balanced_tree=False), 0.0
    for start in range(0, len(points), _AT_ONCE):
        own = slice(start, min(start + _AT_ONCE, len(points)))
        others = tree.query(points[own], k=_NEIGHBOURS, distance_upper_bound=1.1)[1]
        apart = points[others.clip(max=len(points) - 1)] - points[own, None]
        correlation = np.exp(-4.5 * (apart[..., :3] ** 2).sum(2)) * (1 - abs(apart[..., 3])).clip(0)
        total += sigmas[own] @ (correlation * sigmas[others]).sum(1)
    return float(total / (sigmas**2).sum())


def _points(targets: Targets, chosen: np.ndarray, arcseconds: float) -> np.ndarray:
    """Three coordinates on the sky in units of `arcseconds`, and one along the spectrum in windows."""
    ra, dec = np.radians(targets.ra[chosen]), np.radians(targets.dec[chosen])
    sky = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    along = LIGHT_KMS * np.log(targets.spectral[chosen] + (not targets.by_frequency))
    return np.vstack([sky / np.radians(arcseconds / 3600), along / targets.usual_width]).T
