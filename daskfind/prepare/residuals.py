"""Continuum residuals: found without settings, and subtracted only at the pixels that have one."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.core.arrays import flattened
from daskfind.core.jit import jit
from daskfind.core.scratch import scratch
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid, Window
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare.continuum import legendre
from daskfind.prepare.noise.statistics import measure_rows
from daskfind.prepare.significance import BINS, SCALES, TERMS, count_terms, fit_robustly, noise_of

GALAXY_KMS = 600
MIN_BAND_KMS = 1500
"""In a narrower band a galaxy cannot be told from a continuum."""
SLAB_VOXELS = 2**19


@dataclass(frozen=True)
class SubtractResiduals:
    """A step. Each tile stores its "pixels" and their Legendre "coefficients".

    The pixels are rows of y, x and the number of terms, in falling order of that: most need only one.
    """

    tiles: Grid
    stored: Stored

    def __call__(self, data: np.ndarray, window: Window) -> None:
        for index in self.tiles.touching(window):
            if (pixels := self.stored[index]["pixels"]).size:
                coefficients = self.stored[index]["coefficients"]
                basis = legendre(self.tiles.shape[0], max(TERMS))
                with flattened(data) as (flat, strides):
                    _subtract(flat, strides, window.start, window.stop, pixels, coefficients, basis)


@jit
def _subtract(
    data: np.ndarray,
    strides: tuple,
    start: tuple,
    stop: tuple,
    pixels: np.ndarray,
    coefficients: np.ndarray,
    basis: np.ndarray,
) -> None:
    places, chosen, count = np.empty(pixels.shape[1], np.uint64), np.empty(coefficients.shape, np.float32), 0
    having = np.zeros(len(chosen), np.int64)
    for i in range(pixels.shape[1]):
        y, x = pixels[0, i], pixels[1, i]
        if start[1] <= y < stop[1] and start[2] <= x < stop[2]:
            places[count] = (y - start[1]) * strides[1] + x - start[2]
            for term in range(pixels[2, i]):
                chosen[term, count], having[term] = coefficients[term, i], count + 1
            count += 1
    for z in range(start[0], stop[0] if count else 0):
        levels, plane = np.zeros(count, np.float32), data[(z - start[0]) * strides[0] :]
        for term in range(len(chosen)):
            factor, row = basis[term, z], chosen[term]
            for i in range(having[term]):
                levels[i] += factor * row[i]
        for i in range(count):
            plane[places[i]] -= levels[i]


def declare_residuals(work: Workspace, cube: Cube) -> SubtractResiduals | None:
    """None if the band is too narrow, or of unknown width."""
    channels, band = cube.shape[0], cube.shape[0] * (cube.axes.channel_kms or 0)
    if band < MIN_BAND_KMS or channels < 2 * BINS:
        return None
    block = min(max(round(cube.axes.beam.pixels / 1.5), 1), 16) if cube.axes.beam else 2
    gap = math.ceil(BINS * GALAXY_KMS / band)
    widest = block * max(SCALES)
    tiles = Grid(cube.shape, (channels, widest * -(-128 // widest), widest * -(-1024 // widest)))
    task = partial(_fit_tile, cube, tiles, block, gap)
    return SubtractResiduals(tiles, work.declare("continuum", task, len(tiles)))


def _fit_tile(cube: Cube, tiles: Grid, block: int, gap: int, index: int) -> Arrays:
    channels, window = cube.shape[0], tiles[index]
    bins = np.arange(channels) * BINS // channels
    sums, weights = _binned(cube, window, bins)
    terms = count_terms(sums, weights, block, gap)
    y, x = np.unravel_index(np.argsort(~terms, axis=None, kind="stable")[: np.count_nonzero(terms)], terms.shape)
    noise = noise_of(sums / np.sqrt(np.where(weights > 0, weights, np.nan))) if len(y) else 0
    basis = np.array([legendre(channels, max(TERMS))[:, bins == i].mean(1) for i in range(BINS)], float)
    coefficients = np.zeros((terms.max(), len(y)), np.float32)
    for count in set(terms[y, x].tolist()):
        some = terms[y, x] == count
        at = slice(None), y[some], x[some]
        coefficients[:count, some] = fit_robustly(sums[at].T, weights[at].T, basis[:, :count], noise).T
    pixels = np.array([y + window.start[1], x + window.start[2], terms[y, x]], np.int32)
    return {"pixels": pixels, "coefficients": coefficients}


def _binned(cube: Cube, window: Window, bins: np.ndarray) -> np.ndarray:
    """Weighted sums, and sums of weights, as shape (2, bins, ny, nx). Noisy channels and pixels count for less."""
    totals = np.zeros((3, BINS, *window.shape[1:]), np.float32)
    step = max(math.isqrt(totals[0, 0].size // 1024), 1)
    unit = np.nan
    for slab in window.slabs(SLAB_VOXELS):
        data = cube.read(slab, scratch("slab", slab.shape))
        # Differences on the sky are free of the level that an extended residual adds.
        noise = measure_rows(np.diff(data[:, ::step, ::step].reshape(len(data), -1)), "mad")[0]
        unit = unit if unit > 0 else np.fmax.reduce(noise)  # keeps weights near 1, whatever the cube's unit
        weights = np.divide(unit, noise, out=np.zeros(len(data), np.float32), where=noise > 0) ** 2
        _accumulate(data.reshape(len(data), -1), weights, bins[slab.slices[0]], totals.reshape(3, BINS, -1))
    sums, norms, squares = totals
    with np.errstate(all="ignore"):  # the scatter within bins gives a pixel's noise, whatever its continuum
        variance = np.nansum(squares - sums**2 / norms, axis=0) / norms.sum(0)
        return totals[:2] * np.where(variance > 0, np.nanmax(variance, initial=0) / variance, 0)


@jit
def _accumulate(planes: np.ndarray, weights: np.ndarray, bins: np.ndarray, totals: np.ndarray) -> None:
    for z in range(len(planes)):
        plane, weight = planes[z], weights[z]
        sums, norms, squares = totals[0, bins[z]], totals[1, bins[z]], totals[2, bins[z]]
        for i in range(len(plane)):
            valid = plane[i] == plane[i]
            value = plane[i] if valid else np.float32(0)
            sums[i] += weight * value
            norms[i] += weight if valid else np.float32(0)
            squares[i] += weight * value * value
