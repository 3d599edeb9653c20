"""Laying apertures on a slab of channels. No sum depends on how the band is cut into slabs."""

import math

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.window import Triple

REACH = 2
"""A grid has this many places on each side of the target."""
SIDE = 2 * REACH + 1
CENTRE = SIDE**2 // 2
"""The target's own place in a grid. Places `k` and `2 * CENTRE - k` are opposite each other."""
BESIDE = [CENTRE - SIDE, CENTRE - 1, CENTRE + 1, CENTRE + SIDE]
APERTURES, PROBES = 0, 1
"""The two grids: copies of the target's aperture, to measure its noise, and small ones, to look for neighbours."""
SUM, ROUGHNESS, COUNT = range(3)
"""What a bin holds: the sum of its values, the sum of their squared steps from channel to channel, and their number."""
LEAST_COVER = 0.5
"""A channel is blank if less than this share of a point source would fall on the aperture's valid pixels."""

# In pixels and channels. The window has `length` channels from `first`, and `beam` is the inverse of the beam's
# covariance along x and y. Each grid has its own `radius` and `pitch`, and `reach` places on each side.
PLACE = np.dtype(
    [(name, float) for name in "xyz"]
    + [(name, int) for name in ("row", "first", "length", "flag")]
    + [("radius", float, 2), ("pitch", int, 2), ("reach", int, 2), ("beam", float, (2, 2))]
)
_RUN = 16  # pixels in a cache line


@jit
def turn(slab: np.ndarray, boxes: np.ndarray, out: np.ndarray) -> None:
    """Copy the pixels of a (z, y, x) slab that lie in `boxes` (y0, y1, x0, x1) into `out`, of shape (y, x, z)."""
    nz, ny, nx = slab.shape
    needed = np.zeros((ny, -(-nx // _RUN)), np.bool_)
    for i in range(len(boxes)):
        needed[boxes[i, 0] : boxes[i, 1], boxes[i, 2] // _RUN : -(-boxes[i, 3] // _RUN)] = True
    source, target = slab.reshape(-1), out.reshape(-1)
    for y in range(ny):
        for run in range(needed.shape[1]):
            start = y * nx + run * _RUN
            for z in range(nz if needed[y, run] else 0):
                for x in range(min(_RUN, nx - run * _RUN)):
                    target[np.uint64((start + x) * nz + z)] = source[np.uint64(z * ny * nx + start + x)]


@jit
def add_slab(
    slab: np.ndarray, corner: Triple, places: np.ndarray, grid: int, bins: np.ndarray, last: np.ndarray, own: np.ndarray
) -> None:
    """Add a (y, x, z) slab, whose first voxel is `corner` (z, y, x), to the bins of one grid around each target.

    `bins` has shape (targets, places, bins, 3), with the window in the middle bin, and `last` carries each place's
    latest value from slab to slab. `own` receives the target's spectrum over those bins, and its cover of a point
    source, as shape (targets, 2, channels). A value is the peak of the point source that would give the aperture's sum.
    """
    ny, nx, nz = slab.shape
    voxels, total, cover = slab.reshape(-1), np.empty(nz, np.float32), np.empty(nz, np.float32)
    for i in range(len(places)):
        place = places[i]
        start = place.first - bins.shape[2] // 2 * place.length
        low, high = max(start, corner[0]), min(start + bins.shape[2] * place.length, corner[0] + nz)
        if low >= high:
            continue
        pixels, weights = _aperture(place.x, place.y, place.radius[grid], place.beam)
        whole, count = weights[1].sum(), np.uint64(high - low)
        for k in range(SIDE**2):
            if max(abs(k // SIDE - REACH), abs(k % SIDE - REACH)) > place.reach[grid]:
                continue
            dy, dx = (k // SIDE - REACH) * place.pitch[grid], (k % SIDE - REACH) * place.pitch[grid]
            for z in range(count):
                total[z] = cover[z] = 0
            for p in range(pixels.shape[1]):
                y, x = pixels[0, p] + dy - corner[1], pixels[1, p] + dx - corner[2]
                if 0 <= y < ny and 0 <= x < nx:
                    at, weight, response = np.uint64((y * nx + x) * nz + low - corner[0]), weights[0, p], weights[1, p]
                    for z in range(count):
                        value = voxels[at + z]
                        total[z] += weight * value if value == value else np.float32(0)
                        cover[z] += response if value == value else np.float32(0)
            least = np.float32(LEAST_COVER * whole)
            for z in range(count):
                total[z] = total[z] / cover[z] if cover[z] >= least else np.float32(np.nan)
            if k == CENTRE and grid == APERTURES:
                for z in range(high - low):
                    own[i, 0, low - start + z], own[i, 1, low - start + z] = total[z], cover[z] / whole
            before = last[i, k]
            for b in range((low - start) // place.length, (high - 1 - start) // place.length + 1):
                edge = start + b * place.length - low
                summed, rough, valid = bins[i, k, b, SUM], bins[i, k, b, ROUGHNESS], bins[i, k, b, COUNT]
                for z in range(np.uint64(max(edge, 0)), np.uint64(min(edge + place.length, high - low))):
                    value = total[z]
                    if value == value:
                        step = value - before if before == before else np.float32(0)
                        summed, rough, valid, before = summed + value, rough + step * step, valid + np.float32(1), value
                bins[i, k, b, SUM], bins[i, k, b, ROUGHNESS], bins[i, k, b, COUNT] = summed, rough, valid
            last[i, k] = before


@jit
def _aperture(x: float, y: float, radius: float, beam: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A circle with a soft edge: its pixels' y and x, and their weights alone and times the beam; both of shape (2, n).

    A radius of zero interpolates between the nearest pixels. Where the beam correlates the noise, no sum over more
    pixels measures a point source better.
    """
    edge = max(radius, 0.5) + 0.5
    most = (2 * math.ceil(edge)) ** 2
    pixels, weights, n = np.empty((2, most), np.int64), np.empty((2, most), np.float32), 0
    for row in range(math.floor(y - edge) + 1, math.ceil(y + edge)):
        for column in range(math.floor(x - edge) + 1, math.ceil(x + edge)):
            dx, dy = column - x, row - y
            weight = min(edge - math.hypot(dx, dy), 1.0)
            if weight > 0:
                response = math.exp(-0.5 * (beam[0, 0] * dx * dx + 2 * beam[0, 1] * dx * dy + beam[1, 1] * dy * dy))
                pixels[0, n], pixels[1, n], weights[0, n], weights[1, n] = row, column, weight, weight * response
                n += 1
    return pixels[:, :n], weights[:, :n]


@jit
def resample(spectra: np.ndarray, centres: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    """Average each spectrum over the channels of `out`, which lie `steps` apart about `centres` and keep its flux.

    A channel that is less than half valid is NaN.
    """
    for i in range(len(out)):
        half = abs(steps[i]) / 2
        for j in range(out.shape[1]):
            middle = centres[i] + (j - out.shape[1] // 2) * steps[i] + 0.5
            total = valid = 0.0
            for z in range(max(math.floor(middle - half), 0), min(math.ceil(middle + half), spectra.shape[1])):
                if spectra[i, z] == spectra[i, z]:
                    share = min(z + 1, middle + half) - max(z, middle - half)
                    total, valid = total + share * spectra[i, z], valid + share
            out[i, j] = total / valid if valid >= half else np.nan
