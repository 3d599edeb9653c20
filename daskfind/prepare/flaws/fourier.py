"""The Fourier plane of runs of channels, in which a stripe is a point and scan lines are a ray."""

import math
from functools import lru_cache

import numpy as np
lazy from scipy import fft, ndimage

from daskfind.prepare.flaws.images import enlarged, pooled, scatter, zeroed
from daskfind.prepare.noise.statistics import estimate, measure

CLIP = 3.0
"""Planes are clipped at this many times their scatter, so that no bright source rules them."""
TAPER = 0.35
"""The share of a side over which an image is tapered."""
RING_CELLS, RING_GROWTH, RINGS = 64, 0.3, 24
"""A ring of like wavenumber holds at least this many cells. It grows with those inside it, up to 1/`RINGS` of all."""
FLOOR, PATCH = 0.15, 12
"""No ring counts as quieter than this share of a loud one, since the field's edges leak into it. The power around a
cell is that in its square of `PATCH` cells."""
POINT_POWER = 24.0
"""A stripe's power over that of its ring. Noise reaches it once in 10¹⁰ cells."""
LEAST_UNEVEN, MOST_UNEVEN, LEAST_PLANES = 1.15, 6.0, 6
"""The power of noise in a cell is taken to lie between these multiples of its ring's, which is itself uncertain.
It takes six planes to measure."""
FINE_BEAMS, FINE_FLOOR = 3.0, 0.05
"""A wave shorter than three beams harms a search little, and an array's noise is uneven there. Its power counts for
less, down to a twentieth."""
RAY_SIGMAS, RAY_CLIP = 6.0, 10.0
"""A ray stands out by this much from those at nearby angles, with no cell counting for more than `RAY_CLIP`."""
LEAST_CYCLES = 1.2
"""A longer wave than this many across the field is a gradient, which emission has too."""


def transformed(scores: np.ndarray) -> np.ndarray:
    """The Fourier transform of each plane of even noise, clipped and padded to a size that is quick."""
    limit = zeroed(CLIP * scatter(scores))
    return fft.rfft2(np.clip(zeroed(scores), -limit, limit), padded_shape(scores.shape[1:]))


def taper(shape: tuple[int, ...], step: int = 1) -> np.ndarray:
    """An image, pooled by `step`, that falls to zero at the edges, so that one wave leaks little into the next."""
    sides = (np.minimum(np.arange(n) + 0.5, n - 0.5 - np.arange(n)) / n for n in (-(-size // step) for size in shape))
    return np.outer(*(np.sin(np.pi / 2 * np.minimum(side / TAPER, 1)) for side in sides)).astype(np.float32)


def padded_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Even sides, so that a transform's shape tells them."""
    ny, nx = (2 * fft.next_fast_len(-(-n // 2), real=True) for n in shape)
    return ny, nx


def wavenumbers(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The cycles per pixel along y, as a column, and along x in a transform of this shape."""
    return fft.fftfreq(shape[0])[:, None], fft.rfftfreq(2 * shape[1] - 2)


def whitened(transforms: np.ndarray) -> np.ndarray:
    """The power of each cell over the usual power, both of its ring and around it, in each of a stack of transforms."""
    order, edges, ring = _rings(transforms.shape[1:])
    power = np.square(np.abs(transforms)).reshape(len(transforms), -1)
    offsets = np.arange(len(power))[:, None] * len(order)
    starts, stops = (offsets + edges[:-1]).ravel(), (offsets + edges[1:]).ravel()
    medians = measure(power.take(order, axis=1), starts, stops, "median", "full")[0].reshape(len(power), -1)
    medians = np.maximum(medians, FLOOR * np.quantile(medians, 0.75, axis=1, keepdims=True))
    factors = np.divide(math.log(2), medians, np.zeros(medians.shape), where=medians > 0).astype(np.float32)
    power *= np.pad(factors, ((0, 0), (0, 1))).take(ring, axis=1)
    power = np.reshape(power, transforms.shape)

    # An elliptical beam, or an array's tracks, make a ring uneven. No single cell moves a mean of logarithms.
    some = power[:: -(-len(power) // 3)]
    logs = pooled(np.log(np.where(some > 0, some, np.nan)).mean(0, keepdims=True), PATCH)[0]
    power /= enlarged(np.fmax(np.exp(logs + np.float32(np.euler_gamma)), 1), PATCH, power.shape[1:])
    return power


def fours(transforms: np.ndarray) -> np.ndarray:
    """The sums of each four in a stack."""
    return np.array([transforms[first : first + 4].sum(0) for first in range(0, len(transforms), 4)])


def has_point(transforms: np.ndarray, power: np.ndarray, summed: np.ndarray, beam: float) -> bool:
    """Whether a cell stands out in the whitened `power` of some transforms, or in that of sums of them.

    An array makes some cells noisier than their rings in every channel, which the differences between planes show
    once any steady drift of phase is allowed for.
    """
    peaks = np.maximum(power.max(0), summed.max(0)) * harm(power.shape[1:], beam)
    loud = peaks > POINT_POWER
    if len(power) < LEAST_PLANES or not loud.any():
        return bool(loud.any())
    scores = np.sqrt(power[:, loud]) * np.exp(1j * np.angle(transforms[:, loud]))
    drift = np.exp(1j * np.angle(np.sum(scores[2:] * np.conj(scores[:-2]), axis=0)))
    noise = np.median(np.abs(scores[2:] - drift * scores[:-2]) ** 2, axis=0) / math.log(4)
    noise *= 1 + 5 / len(power)  # among so many cells, the loud ones are those whose noise came out low
    return bool(np.any(peaks[loud] > POINT_POWER * np.clip(noise, LEAST_UNEVEN, MOST_UNEVEN)))


@lru_cache(maxsize=8)
def harm(shape: tuple[int, int], beam: float) -> np.ndarray:
    """How much the power in each cell of a transform counts towards a stripe, from `FINE_FLOOR` to 1."""
    return np.clip((FINE_BEAMS * beam * np.hypot(*wavenumbers(shape)) + 1e-9) ** -3, FINE_FLOOR, 1, dtype=np.float32)


@lru_cache(maxsize=8)
def _rings(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample of the cells in the order of their rings, the rings' edges among them, and each cell's ring.

    Cells of too few cycles are in a last ring of their own.
    """
    ky, kx = wavenumbers(shape)
    used = np.hypot(ky * shape[0], np.arange(shape[1])) >= LEAST_CYCLES
    order = np.flatnonzero(used)[np.argsort(np.hypot(ky, kx)[used], kind="stable")]
    edges = [0]
    while len(order) - edges[-1] >= 2 * (
        size := max(RING_CELLS, int(min(edges[-1] * RING_GROWTH, len(order) / RINGS)))
    ):
        edges.append(edges[-1] + size)
    rings = np.split(order, edges[1:])
    ring = np.full(used.size, len(rings))
    for number, cells in enumerate(rings):
        ring[cells] = number
    samples = [cells[:: len(cells) // 400 + 1] for cells in rings]  # they give a median to 10%
    return np.concatenate(samples), np.cumsum([0, *map(len, samples)]), ring


def strongest_ray(power: np.ndarray, beam: float) -> float | None:
    """The direction of the wavenumbers, from the x axis in radians, along which a whitened power has a narrow ridge.

    `beam` is in the pixels that were transformed. The result is None if there is no ridge.
    """
    angles, cells = _rays(power.shape, beam)
    if cells.shape[1] < 4:
        return None
    means = np.minimum(power, RAY_CLIP).ravel()[cells].mean(1)
    excess = means - ndimage.median_filter(means, max(len(means) // 8, 3), mode="wrap")
    return angles[excess.argmax()] if excess.max() > RAY_SIGMAS * estimate(excess, "mad", "full") else None


@lru_cache(maxsize=8)
def _rays(shape: tuple[int, int], beam: float) -> tuple[np.ndarray, np.ndarray]:
    """Angles that include both axes, and the cells along each out to a wavelength of one and a half beams."""
    ny, nx = shape[0], 2 * shape[1] - 2
    reach, side = min(1 / (1.5 * beam), 0.49), max(ny, nx)
    count = 2 * math.ceil(math.pi * reach * side / 2)
    angles = (np.arange(count) / count - 0.5) * math.pi
    radii = np.arange(2 / min(ny, nx), reach, 1 / side)
    rows, columns = (np.rint(np.outer(part(angles), radii) * n).astype(int) for part, n in ((np.sin, ny), (np.cos, nx)))
    return angles, rows % ny * shape[1] + columns
