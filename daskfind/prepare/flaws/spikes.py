"""Voxels that are narrower than the beam.

A pixel's *sharpness* is its value less the mean of its four neighbours. The neighbours of a point source's peak are
sharp in the same sense as the peak. Those of a spike are sharp in the opposite sense, by a quarter as much.
"""

import numpy as np

from daskfind.core.jit import jit
from daskfind.prepare.flaws.images import averaged, sample_stride
from daskfind.prepare.flaws.layout import edges_of
from daskfind.prepare.noise.statistics import measure_rows

SIGNIFICANCE = 8.0
"""A spike's sharpness over the rms sharpness, both of its plane and of the pixels around it."""
AROUND = 3, 6
"""The distances, in pixels, between which those lie."""
SINGLE, SINGLE_AT_EDGE = -0.05, -0.3
"""The neighbours' mean sharpness over a spike's is under this. A beam of two pixels gives 0.22; at an edge, -0.06."""
PAIR, PAIR_BEAM = 0.12, 2.6
"""A beam of this many pixels gives over 0.4, so the limit can rise to take in a pair of spikes, which gives 0."""
CLUSTER, CLUSTER_BEAM = -0.2, 3.5
"""Where the beam has this many pixels, one neighbour under this ratio is enough, which finds spikes of 2 × 2 pixels."""
LEAST_BEAM = 1.9
"""In a beam of fewer pixels, a point source is itself a spike."""
PERSISTENT_CHANNELS = 16
"""A faint hot pixel is looked for in the mean of this many channels."""


def sharpness_noise(data: np.ndarray) -> np.ndarray:
    """The robust rms of the sharpness in each plane of a block; NaN where it has none."""
    stride = sample_stride(data.shape[1:])
    noise = measure_rows(_sampled_sharpness(data, stride), "mad")[0]
    return np.where(noise > 0, noise, np.nan)


def mend_spikes(data: np.ndarray, noise: np.ndarray, weights: np.ndarray, beam: float) -> np.ndarray:
    """Replace each spike in a block by the mean of its neighbours.

    Parameters
    ----------
    data : ndarray
        Of shape (nz, ny, nx). It is changed in place.
    noise, weights : ndarray
        Each channel's `sharpness_noise`, and its weight in a mean.
    beam : float
        The least FWHM of the beam, in pixels.

    Returns
    -------
    ndarray
        The spikes, as rows of z, y and x.
    """
    found, beam = [np.empty((0, 3), np.int32)], float(beam)
    for _ in range(3):  # a strong spike hides a weaker one beside it
        if not len(spikes := _find(data, noise, beam)):
            break
        _replace(data, spikes)
        found.append(spikes)
    edges = edges_of(len(data), PERSISTENT_CHANNELS)
    means = averaged(data, weights, edges, 1)
    hot = [(z, y, x) for run, y, x in _find(means, sharpness_noise(means), beam) for z in range(*edges[run : run + 2])]
    spikes = np.array([voxel for voxel in hot if np.isfinite(data[voxel])], np.int32).reshape(-1, 3)
    _replace(data, spikes)
    return np.unique(np.concatenate([*found, spikes]), axis=0)


def _replace(data: np.ndarray, spikes: np.ndarray) -> None:
    z, y, x = spikes.T
    data[z, y, x] = np.nan
    data[z, y, x] = _neighbours_means(data, spikes)


@jit
def _neighbours_means(data: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    means = np.empty(len(voxels), np.float32)
    for i, (z, y, x) in enumerate(voxels):
        means[i] = np.nanmean(data[z, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2])
    return means


@jit
def _curvature(plane: np.ndarray, y: int, x: int, dy: int, dx: int) -> float:
    """A pixel less the mean of its two neighbours along one axis; NaN if any is missing."""
    if y < dy or x < dx or y + dy >= plane.shape[0] or x + dx >= plane.shape[1]:
        return np.nan
    return plane[y, x] - 0.5 * (plane[y - dy, x - dx] + plane[y + dy, x + dx])


@jit
def _sharpness(plane: np.ndarray, y: int, x: int) -> float:
    """Beside an edge or a blank, it is taken along the axis that has both neighbours."""
    down, across = _curvature(plane, y, x, 1, 0), _curvature(plane, y, x, 0, 1)
    return across if down != down else down if across != across else 0.5 * (down + across)


@jit
def _sampled_sharpness(data: np.ndarray, stride: int) -> np.ndarray:
    out = np.empty(data[:, ::stride, ::stride].shape, np.float32)
    for z, j, i in np.ndindex(out.shape):
        out[z, j, i] = _sharpness(data[z], j * stride, i * stride)
    return out


@jit
def _find(data: np.ndarray, noise: np.ndarray, beam: float) -> np.ndarray:
    """The spikes of a block, as rows of z, y and x."""
    nz, ny, nx = data.shape
    found = [(0, 0, 0)][:0]
    doubtful = np.zeros(-(-nx // 8) * 8, np.uint8)
    words = doubtful.view(np.uint64)
    for z in range(nz):
        plane, limit = data[z], np.float32(SIGNIFICANCE * noise[z])
        for y in range(ny if limit > 0 else 0):
            doubtful[:nx] = 1
            if 0 < y < ny - 1:
                _screen(plane[y - 1, 1:], plane[y], plane[y + 1, 1:], limit, doubtful[1 : nx - 1])
            for word in range(len(words)):
                for x in range(8 * word, 8 * word + 8 if words[word] else 0):
                    if doubtful[x] and _is_spike(plane, y, x, limit, beam):
                        found.append((z, y, x))
    spikes = np.empty((len(found), 3), np.int32)
    for i, voxel in enumerate(found):
        spikes[i] = voxel
    return spikes


@jit
def _screen(above: np.ndarray, row: np.ndarray, below: np.ndarray, limit: np.float32, doubtful: np.ndarray) -> None:
    """Mark the inner pixels of a row that are sharp, or that lie beside a blank."""
    middle, right = row[1:], row[2:]
    for x in range(len(doubtful)):
        sharpness = middle[x] - np.float32(0.25) * (row[x] + right[x] + above[x] + below[x])
        doubtful[x] = (not abs(sharpness) <= limit) & (middle[x] == middle[x])


@jit
def _is_spike(plane: np.ndarray, y: int, x: int, limit: np.float32, beam: float) -> bool:
    own = _sharpness(plane, y, x)
    if not abs(own) > limit:
        return False
    total, least, count = 0.0, 1.0, 0
    for dy, dx in ((1, 0), (0, 1)):
        for side in (-1, 1):
            ratio = _sharpness(plane, y + side * dy, x + side * dx) / own
            if np.isfinite(ratio + _curvature(plane, y, x, dy, dx)):
                if abs(ratio) > 1.5:  # that neighbour is the spike, or the source's peak
                    return False
                total, least, count = total + ratio, min(least, ratio), count + 1
    most = SINGLE_AT_EDGE if count <= 2 else PAIR if beam >= PAIR_BEAM else SINGLE
    narrow = total < most * count or (beam >= CLUSTER_BEAM and count > 2 and least < CLUSTER)
    return narrow and abs(own) > SIGNIFICANCE * _rms_around(plane, y, x)


@jit
def _rms_around(plane: np.ndarray, y: int, x: int) -> float:
    inner, outer = AROUND
    squares, count = 0.0, 0
    for dy in range(-outer, outer + 1):
        for dx in range(-outer, outer + 1):
            sharpness = _sharpness(plane, y + dy, x + dx)
            if max(abs(dy), abs(dx)) >= inner and sharpness == sharpness:
                squares, count = squares + sharpness**2, count + 1
    return np.sqrt(squares / count)
