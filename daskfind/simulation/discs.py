"""Galaxies as clouds. Each function gives rows of shape (4, clouds): the offsets along the major and the minor axis and
the velocity, all from -1 to 1, and a share of the flux whose mean is 1."""

import math
from functools import cache, lru_cache

import numpy as np

_WAVES = 24


@cache
def smooth_disc(count: int) -> np.ndarray:
    """Equal clouds on a sunflower spiral, face-on, with the velocity that they have edge-on.

    Surface density falls as 1 - r², and the rotation curve is flat beyond a third of the radius.
    """
    radius, azimuth = _sunflower(count)
    speed = 1 - np.exp(-6 * radius)
    return np.array([radius * np.cos(azimuth), radius * np.sin(azimuth), speed * np.cos(azimuth), np.ones(count)])


@lru_cache(maxsize=16)
def lifelike_disc(count: int, pattern: int) -> tuple[np.ndarray, np.ndarray]:
    """A disc with a central hole, spiral arms, clumps and a heavier side, and how far its warp turns each cloud.

    `pattern` seeds all of these. The turn is about the line of sight, in radians.
    """
    rng, (radius, azimuth) = np.random.default_rng(pattern), _sunflower(count)
    x, y = radius * np.cos(azimuth), radius * np.sin(azimuth)
    heavy, arm, slow = rng.uniform(0, 2 * math.pi, 3)
    density = 1 - rng.uniform(0, 0.9) * np.exp(-((radius / rng.uniform(0.1, 0.35)) ** 2))
    density *= np.exp(rng.uniform(0.1, 0.6) * radius * np.cos(azimuth - heavy))
    density *= 1 + rng.uniform(0.2, 0.7) * np.cos(2 * azimuth + arm + rng.uniform(3, 8) * np.log(radius))
    # Clumps are a log-normal field, from a quarter of the disc down to a twentieth.
    waves = np.geomspace(6, 30, _WAVES) * np.exp(1j * rng.uniform(0, 2 * math.pi, _WAVES))
    phases = np.outer(waves.real, x) + np.outer(waves.imag, y) + rng.uniform(0, 2 * math.pi, (_WAVES, 1))
    density *= np.exp(rng.uniform(0.25, 0.55) * math.sqrt(2 / _WAVES) * np.cos(phases).sum(0))

    # The rotation curve rises more slowly on one side.
    speed = 1 - np.exp(-radius * rng.uniform(2.5, 12) * (1 + rng.uniform(0, 0.3) * np.cos(azimuth - slow)))
    turn = rng.normal(0, 0.25) * np.maximum(2 * radius - 1, 0) ** 2
    return np.array([x, y, speed * np.cos(azimuth), density / density.mean()]), turn


def _sunflower(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.sqrt(1 - np.sqrt(1 - (np.arange(count) + 0.5) / count)), np.arange(count) * math.pi * (3 - math.sqrt(5))
