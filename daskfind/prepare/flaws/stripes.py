"""Stripes: plane waves across the field, as interference on one baseline leaves them.

A stripe is Re[a(z) E(y, x) exp(2πi (ky y + kx x))]. Its amplitude `a` is free in each channel of a run, and its
envelope `E` follows the noise of a mosaic and whatever else is significant.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy import fft

from daskfind.core.jit import jit
from daskfind.prepare.flaws import fourier
from daskfind.prepare.flaws.images import cell_size, interpolated, pooled, zeroed
from daskfind.prepare.flaws.scene import Scene
from daskfind.prepare.noise.shrink import shrink
from daskfind.prepare.noise.statistics import estimate
from daskfind.prepare.steps import subtract_product

MAX_STRIPES, MAX_REFUSED = 24, 4
"""In one block."""
LEAST_EFFECT = 0.1
"""A stripe is left alone if its amplitude, added in quadrature over its channels, is under this much of the noise."""
LEAST_AREA, LEAST_TROUGH = 0.3, 0.4
"""Unlike emission, a stripe shows in this share of the field, and its troughs go below zero by this share of it."""
ENVELOPE_SIGMAS = 3.0
"""An envelope is fitted if what a plane wave leaves in neighbouring cells is this significantly alike."""


class Stripe(NamedTuple):
    """Cycles per pixel along y and x, a complex amplitude for each channel, and a complex envelope in cells."""

    wavenumber: np.ndarray
    amplitudes: np.ndarray
    envelope: np.ndarray

    def pattern(self, shape: tuple[int, ...], beam: float, part: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The real and the imaginary part of the wave and its envelope, in a part of a tile of `shape`."""
        y, x = (np.arange(n)[cut] for n, cut in zip(shape, part, strict=True))
        down, across = (_phasors(k, n)[cut] for k, n, cut in zip(self.wavenumber, shape, part, strict=True))
        cos = np.outer(down.real, across.real) - np.outer(down.imag, across.imag)
        sin = np.outer(down.imag, across.real) + np.outer(down.real, across.imag)
        a, b = (interpolated(cells, cell_size(shape, beam), y, x) for cells in (self.envelope.real, self.envelope.imag))
        return a * cos - b * sin, a * sin + b * cos

    def subtract(self, data: np.ndarray, shape: tuple[int, ...], beam: float, part: tuple[slice, ...]) -> None:
        """Take it out of an array that holds the (z, y, x) slices `part` of a block whose tile has `shape`."""
        if (amplitudes := self.amplitudes[part[0]]).any():
            real, imaginary = self.pattern(shape, beam, part[1:])
            subtract_product(data, amplitudes.real, real)
            subtract_product(data, -amplitudes.imag, imaginary)

    def shift(self, scene: Scene, sign: int) -> None:
        """Add it to the data of a whole block, with this sign."""
        signed = self._replace(amplitudes=-sign * self.amplitudes)
        signed.subtract(scene.data, scene.data.shape[1:], scene.beam, np.s_[:, :, :])


def _phasors(wavenumber: np.ndarray, size: int) -> np.ndarray:
    return np.exp(2j * np.pi * np.multiply.outer(wavenumber, np.arange(size))).astype(np.complex64)


def subtract_stripes(scene: Scene, earlier: Sequence[Stripe] = ()) -> Iterator[Stripe]:
    """Fit the stripes of a block, strongest first, and take each out of its data.

    The `earlier` ones are already out. Each is put back and fitted again, without the others in the way.
    """
    for old in earlier:
        old.shift(scene, 1)
        first, last = np.flatnonzero(old.amplitudes)[[0, -1]]
        if new := _fit(scene, slice(first, last + 1), old.wavenumber, old.amplitudes):
            new.shift(scene, -1)
            yield new
    refused: list[tuple[int, int]] = []
    for _ in range(MAX_STRIPES - len(earlier)):
        transforms = fourier.transformed(scene.scores() * fourier.taper(scene.data.shape[1:], scene.step))
        while True:
            power, channels, cell = _strongest(transforms, scene.beam / scene.step, refused)
            if power < fourier.POINT_POWER or len(refused) == MAX_REFUSED:
                return
            ky, kx = fourier.wavenumbers(transforms.shape[1:])
            if stripe := _fit(scene, channels, np.array([ky[cell[0], 0], kx[cell[1]]]) / scene.step):
                break
            refused.append(cell)
        stripe.shift(scene, -1)
        yield stripe


def are_parallel(stripes: list[Stripe]) -> bool:
    """Whether three or more stripes of different wavelengths share a direction, as the parts of scan lines do."""
    waves = np.array([complex(*stripe.wavenumber) for stripe in stripes])
    ratios = np.divide.outer(waves, waves)
    return bool(np.any(np.sum((np.abs(np.sin(np.angle(ratios))) < 0.05) & (np.abs(ratios) < 0.8), axis=1) >= 2))


def _strongest(
    transforms: np.ndarray, beam: float, refused: list[tuple[int, int]]
) -> tuple[float, slice, tuple[int, int]]:
    """The highest whitened power in any run of 1, 4, 16 or all channels; that run; and the cell."""
    best, width = (0.0, slice(0), (0, 0)), 1
    while True:
        power = fourier.whitened(transforms) * fourier.harm(transforms.shape[1:], beam)
        for row, column in refused:
            power[:, np.arange(row - 1, row + 2) % power.shape[1], max(column - 1, 0) : column + 2] = 0
        run, row, column = map(int, np.unravel_index(power.argmax(), power.shape))
        if power[run, row, column] > best[0]:
            best = power[run, row, column], slice(run * width, (run + 1) * width), (row, column)
        if len(transforms) == 1:
            return best
        transforms, width = fourier.fours(transforms), 4 * width


def _fit(scene: Scene, channels: slice, guess: np.ndarray, known: np.ndarray | None = None) -> Stripe | None:
    """The stripe near a wavenumber, which these channels show; None if the power there is not a stripe's.

    Amplitudes that are `known` from an earlier fit give the phases with which the channels add up.
    """
    shape, (ny, nx) = scene.data.shape[1:], scene.data.shape[1:]
    cell, everywhere = cell_size(shape, scene.beam), np.s_[:, :]
    trust = np.zeros(len(scene.data), complex)
    trust[channels] = (1 if known is None else np.conj(known[channels]) / np.abs(known).max()) / scene.noise[channels]
    image, _ = scene.combined(trust)
    gain = pooled(scene.gain[None], cell)[0].astype(np.complex64)
    stripe = Stripe(_peak(image, guess, scene.step), trust, gain)
    amplitudes, errors = _amplitudes(scene, stripe)
    chosen = _run(amplitudes, errors, channels)
    for _ in range(2):
        # Along its own amplitudes, the channels add up to one complex image of the stripe.
        trust = chosen * np.conj(amplitudes) / scene.noise**2
        image, weights = scene.combined(trust)
        strength = np.sum(trust * amplitudes).real
        if not strength > 0:
            return None
        image *= 2 / strength
        stripe = stripe._replace(wavenumber=_peak(image, stripe.wavenumber, 1), amplitudes=amplitudes * chosen)
        amplitudes = _amplitudes(scene, stripe)[0]
    stripe = stripe._replace(amplitudes=(amplitudes * chosen).astype(np.complex64))

    # In the phase of the strongest channel, the stripe and the data are real images that can be compared.
    unit = amplitudes[np.argmax(chosen * np.abs(amplitudes) / scene.noise)]
    trust = chosen * (amplitudes / unit).real / scene.noise**2
    seen, weights = scene.combined(trust / np.sum(trust * (amplitudes / unit).real))
    real, imaginary = stripe.pattern(shape, scene.beam, everywhere)
    expected = (unit.real * real - unit.imag * imaginary) / scene.gain * weights
    effect = math.sqrt(np.sum(np.abs(stripe.amplitudes / scene.noise) ** 2))
    if effect < LEAST_EFFECT or not _is_stripe(seen.real, expected, stripe.wavenumber):
        return None

    carrier = np.conj(np.outer(_phasors(stripe.wavenumber[0], ny), _phasors(stripe.wavenumber[1], nx)))
    trust = np.conj(stripe.amplitudes) / scene.noise**2
    strength, mirror = np.sum(trust * stripe.amplitudes).real, np.sum(trust * np.conj(stripe.amplitudes))
    image, weights = scene.combined(2 * trust / strength)
    cover = pooled(weights[None], cell)[0]
    for _ in range(2):
        real, imaginary = stripe.pattern(shape, scene.beam, everywhere)
        wave = (real + 1j * imaginary) * weights / scene.gain
        left = (image - wave - np.conj(wave) * mirror / strength) * carrier
        change = [_significant(pooled(part[None], cell)[0], cover) for part in (left.real, left.imag)]
        stripe = stripe._replace(envelope=(stripe.envelope + gain * (change[0] + 1j * change[1])).astype(np.complex64))
    amplitudes = (_amplitudes(scene, stripe)[0] * chosen).astype(np.complex64)
    return stripe._replace(amplitudes=amplitudes) if amplitudes.any() else None


def _significant(sums: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """A map of cells, of which the share `cover` was measured, as a plane and what else is significant in it.

    The plane makes up for any error in the wavenumber.
    """
    known, roots = cover > 0.1, np.sqrt(np.maximum(cover, 0.1))
    terms = np.array([np.ones(cover.shape), *np.indices(cover.shape)])
    plane = np.tensordot(np.linalg.lstsq((terms * roots)[:, known].T, (sums / roots)[known])[0], terms, 1)
    scores = zeroed(sums / roots - plane * roots) * known
    noise = estimate(scores[known], "mad", "full") if known.any() else 0
    shared = np.sum(scores[1:] * scores[:-1]) + np.sum(scores[:, 1:] * scores[:, :-1])
    if not noise > 0 or shared < ENVELOPE_SIGMAS * math.sqrt(2 * known.sum()) * noise**2:
        return plane
    return plane + shrink(scores / roots, known * cover / noise**2)


def _peak(image: np.ndarray, guess: np.ndarray, step: int) -> np.ndarray:
    """The wavenumber near `guess`, or near one that pooling by `step` pixels folds onto it, with the most power."""
    offsets = [np.arange(step) / step - step // 2 / step] * 2
    for reach in (0.75, 0.2, 0.05, 0.0125, 0):
        trials = [k + offset for k, offset in zip(guess, offsets, strict=True)]
        down, across = (np.conj(_phasors(k, n)) for k, n in zip(trials, image.shape, strict=True))
        power = np.abs(down @ image @ across.T)
        guess = np.array([k[i] for k, i in zip(trials, np.unravel_index(power.argmax(), power.shape), strict=True)])
        offsets = [np.linspace(-reach, reach, 7) / n for n in image.shape]
    return guess


def _amplitudes(scene: Scene, stripe: Stripe) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares amplitude in each channel, apart from the sources, and its error."""
    real, imaginary = stripe.pattern(scene.data.shape[1:], scene.beam, np.s_[:, :])
    sums = np.zeros((5, len(scene.data), scene.data.shape[2]), np.float32)
    _normal_sums(scene.data, scene.free, real, -imaginary, scene.gain**-2, sums)
    uu, uv, vv, ud, vd = sums.sum(axis=2, dtype=float)
    with np.errstate(all="ignore"):
        amplitudes = zeroed((vv * ud - uv * vd + 1j * (uu * vd - uv * ud)) / (uu * vv - uv**2))
    # An array's noise is uneven in the Fourier plane, so it is measured at this very wavenumber.
    scores = np.where(amplitudes == 0, np.nan, amplitudes / scene.noise)
    changes = scores[2:] - scores[:-2]
    error = estimate(np.concatenate([changes.real, changes.imag, [np.nan]]), "mad", "full")
    # A stripe whose phase jumps in every channel would pass for noise: no array's is this far above a Gaussian beam's.
    limit = 4 * scene.beam / math.sqrt(np.median(uu + vv) + 1)
    return amplitudes, np.fmin(error, limit) * scene.noise


@jit
def _normal_sums(
    data: np.ndarray, free: np.ndarray, u: np.ndarray, v: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    for z in range(len(data)):
        uu, uv, vv, ud, vd = sums[0, z], sums[1, z], sums[2, z], sums[3, z], sums[4, z]
        for y in range(data.shape[1]):
            for x in range(data.shape[2]):
                weight = weights[y, x] if free[z, y, x] else np.float32(0)
                value, a, b = data[z, y, x] if free[z, y, x] else np.float32(0), u[y, x], v[y, x]
                uu[x] += weight * a * a
                uv[x] += weight * a * b
                vv[x] += weight * b * b
                ud[x] += weight * a * value
                vd[x] += weight * b * value


def _run(amplitudes: np.ndarray, errors: np.ndarray, seen: slice) -> np.ndarray:
    """Which channels hold the stripe: the run that adds up best among those that meet `seen`, and any strong one."""
    scores = np.divide(amplitudes, errors, np.zeros_like(amplitudes), where=errors > 0)
    totals, (first, stop) = np.cumsum([0, *scores]), np.triu_indices(len(scores) + 1, 1)
    power = np.abs(totals[stop] - totals[first]) ** 2 / (stop - first) * ((first < seen.stop) & (stop > seen.start))
    chosen = np.abs(scores) > 3
    chosen[first[power.argmax()] : stop[power.argmax()]] = power.max() > fourier.POINT_POWER
    return chosen if power.max() > fourier.POINT_POWER else np.zeros_like(chosen)


def _is_stripe(seen: np.ndarray, expected: np.ndarray, wavenumber: np.ndarray) -> bool:
    """Whether an image holds the wave expected of it as a stripe would, and no emission could."""
    troughs = np.minimum(expected, 0)
    if np.sum(seen * troughs) <= LEAST_TROUGH * np.sum(troughs**2):
        return False
    shared, own = pooled(np.array([seen * expected, expected**2]), -(-max(seen.shape) // 4))
    if own[shared > 0.5 * own].sum() < LEAST_AREA * own.sum():
        return False

    # What is left at like and longer wavelengths tells how much power emission may have at this one.
    shape = fourier.padded_shape(seen.shape)
    wave, left = np.abs(fft.rfft2(np.array([expected, seen - expected]) * fourier.taper(seen.shape), shape)) ** 2
    radii, radius = np.hypot(*fourier.wavenumbers(left.shape)), np.hypot(*wavenumber)
    ring = left[(radii > 0.5 * radius) & (radii < 1.2 * radius + 1 / min(shape))]
    count = max(len(ring) / 2, 1)  # the F distribution, for a quantile that is worth half its cells
    needed = count * math.expm1(fourier.POINT_POWER / count) / math.log(5)
    return len(ring) > 0 and wave.sum() > needed * np.quantile(ring, 0.8)  # an array leaves holes in a ring
