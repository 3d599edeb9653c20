"""Voxels that are narrower than the beam.

A pixel's *sharpness* is its value less the mean of its four neighbours. The neighbours of a point source's peak are
sharp in the same sense as the peak. Those of a spike are sharp in the opposite sense, by a quarter as much.
"""

import numpy as np

from daskfind.core.jit import jit
from daskfind.prepare.flaws.images import averaged, inverse_variance, sampled
from daskfind.prepare.flaws.layout import edges_of
from daskfind.prepare.noise.statistics import measure_rows

CROSS = (1, 1), (0, 1), (2, 1), (1, 0), (1, 2)
"""The y and x of a pixel and of its four neighbours in a square of three."""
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
"""A faint hot pixel is looked for in runs of this many channels, in the mean of every fourth one.
A pixel that is a spike in most of a run is hot in all of it."""
BATCH, MOST_DOUBTFUL = 2**12, 2**18
"""Sharp voxels are examined this many at a time, up to this many in a block."""


def sharpness_noise(data: np.ndarray) -> np.ndarray:
    """The robust rms of the sharpness in each plane of a block; NaN where it has none."""
    if min(data.shape[1:]) < 3:
        return np.full(len(data), np.nan)
    ny, nx = data.shape[1:]
    middle, *around = (sampled(data[:, y : ny - 2 + y, x : nx - 2 + x]) for y, x in CROSS)
    noise = measure_rows(middle - sum(around) / 4, "mad")[0]
    return np.where(noise > 0, noise, np.nan)


def mend_spikes(data: np.ndarray, noise: np.ndarray, beam: float) -> np.ndarray:
    """Replace each spike in a block by the mean of its neighbours.

    Parameters
    ----------
    data : ndarray
        Of shape (nz, ny, nx). It is changed in place.
    noise : ndarray
        Each channel's `sharpness_noise`.
    beam : float
        The least FWHM of the beam, in pixels.

    Returns
    -------
    ndarray
        The spikes, as rows of z, y and x.
    """
    found = [np.empty((0, 3), np.int32)]
    for _ in range(3):  # a strong spike hides a weaker one beside it
        if not len(spikes := _find(data, noise, beam)):
            break
        _replace(data, spikes)
        found.append(spikes)
    edges, weights = edges_of(len(data), PERSISTENT_CHANNELS), inverse_variance(noise)
    means = averaged(data, weights * (np.arange(len(data)) % 4 == 1), edges, 1)
    runs, counts = np.unique(np.concatenate(found) // (PERSISTENT_CHANNELS, 1, 1), axis=0, return_counts=True)
    runs = np.concatenate([runs[counts > PERSISTENT_CHANNELS / 2], _find(means, sharpness_noise(means), beam)])
    hot = [voxel for run, y, x in runs for voxel in _hot_voxels(data, weights, range(*edges[run : run + 2]), y, x)]
    spikes = np.array(hot, np.int32).reshape(-1, 3)
    _replace(data, spikes)
    return np.unique(np.concatenate([*found, spikes]), axis=0)


def _hot_voxels(data: np.ndarray, weights: np.ndarray, run: range, y: int, x: int) -> list[tuple[int, int, int]]:
    """A pixel's voxels in a run of channels, unless an edge moves beside it, which makes their mean sharp."""
    channels = [z for z in run if weights[z]]
    valid = np.isfinite(data[channels, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2])
    return [(z, y, x) for z in channels] if (valid == valid[:1]).all() else []


def _replace(data: np.ndarray, spikes: np.ndarray) -> None:
    data[*spikes.T] = np.nan
    around = _squares(data, spikes, 1)
    data[*spikes.T] = np.nansum(around, (1, 2)) / np.isfinite(around).sum((1, 2))


def _squares(data: np.ndarray, voxels: np.ndarray, reach: int) -> np.ndarray:
    """The square around each voxel in its plane, blank beyond the edges."""
    offsets = np.arange(-reach, reach + 1)
    z, y, x = voxels.T[:, :, None, None]
    y, x = y + offsets[:, None], x + offsets
    rows, columns = y.clip(0, data.shape[1] - 1), x.clip(0, data.shape[2] - 1)
    return np.where((rows == y) & (columns == x), data[z, rows, columns], np.nan).astype(float)


def _sharpness(squares: np.ndarray) -> np.ndarray:
    """Of the inner pixels. Beside a blank, it is taken along the axis that has both neighbours."""
    middle = squares[:, 1:-1, 1:-1]
    down = middle - (squares[:, :-2, 1:-1] + squares[:, 2:, 1:-1]) / 2
    across = middle - (squares[:, 1:-1, :-2] + squares[:, 1:-1, 2:]) / 2
    return np.where(np.isnan(down), across, np.where(np.isnan(across), down, (down + across) / 2))


def _find(data: np.ndarray, noise: np.ndarray, beam: float) -> np.ndarray:
    """The spikes of a block, as rows of z, y and x."""
    places, sizes = np.empty(MOST_DOUBTFUL, np.int64), np.zeros(data.shape[2] + 16, np.float32)
    blank = np.full(data.shape[2], np.nan, np.float32)
    count = _screen(data, (SIGNIFICANCE * noise).astype(np.float32), blank, sizes, places)
    voxels = np.transpose(np.unravel_index(places[:count], data.shape)).astype(np.int32)
    batches = (part[_are_narrow(data, part, beam)] for part in np.split(voxels, range(BATCH, count, BATCH)))
    return np.concatenate([part[_stand_out(data, part)] for part in batches]) if count else voxels


def _are_narrow(data: np.ndarray, voxels: np.ndarray, beam: float) -> np.ndarray:
    squares = _squares(data, voxels, 2)
    sharpness, (y, x) = _sharpness(squares), np.transpose(CROSS[1:])
    opposite = squares[:, 3 - y, 3 - x]
    ratios = np.where(np.isnan(opposite), np.nan, sharpness[:, y, x] / sharpness[:, 1, 1, None])
    count = np.isfinite(ratios).sum(1)
    narrow = np.nansum(ratios, 1) < count * np.where(count <= 2, SINGLE_AT_EDGE, PAIR if beam >= PAIR_BEAM else SINGLE)
    narrow |= (beam >= CLUSTER_BEAM) & (count > 2) & (ratios < CLUSTER).any(1)
    return narrow & ~(np.abs(ratios) > 1.5).any(1)  # else that neighbour is the spike, or the source's peak


def _stand_out(data: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    inner, outer = AROUND
    squares = _sharpness(_squares(data, voxels, outer + 1)) ** 2
    own = squares[:, outer, outer].copy()
    squares[:, outer - inner + 1 : outer + inner, outer - inner + 1 : outer + inner] = np.nan
    return own * np.isfinite(squares).sum((1, 2)) > SIGNIFICANCE**2 * np.nansum(squares, (1, 2))


@jit
def _screen(data: np.ndarray, limits: np.ndarray, blank: np.ndarray, sizes: np.ndarray, places: np.ndarray) -> int:
    """List the voxels that are sharper than their plane's limit and than the rest of their row nearby, and count them.

    `blank` is a row of NaN, and `sizes` a row of zeros with eight more at either end.
    """
    nz, ny, nx = data.shape
    count, half, inner, own = 0, np.float32(0.5), sizes[9:], sizes[8:]
    for z in range(nz):
        limit = limits[z]
        for y in range(ny if limit > 0 else 0):
            row, above, below = data[z, y], data[z, y - 1] if y else blank, data[z, y + 1] if y + 1 < ny else blank
            middle, right, over, under, sharp = row[1:], row[2:], above[1:], below[1:], np.int32(0)
            for x in range(nx - 2):  # most rows are sharp along neither axis, which is quick to tell
                down, across = middle[x] - half * (over[x] + under[x]), middle[x] - half * (row[x] + right[x])
                sharp = np.int32(sharp + ((abs(down) > limit) | (abs(across) > limit)))
            for x in range(0, nx, nx - 1):
                size = abs(row[x] - half * (above[x] + below[x]))
                own[x] = size if size == size else np.float32(0)
                sharp = np.int32(sharp + (size > limit))
            if not sharp:
                continue
            for x in range(nx - 2):
                down, across = middle[x] - half * (over[x] + under[x]), middle[x] - half * (row[x] + right[x])
                size = abs(across if down != down else down if across != across else half * (down + across))
                inner[x] = size if size == size else np.float32(0)
            for x in range(nx):
                if own[x] > limit and count < len(places):
                    around = np.float32(0)
                    for k in range(6):
                        around += sizes[np.uint64(x + k)] + sizes[np.uint64(x + 11 + k)]
                    if own[x] > half * around:
                        places[count] = (z * ny + y) * nx + x
                        count += 1
    return count
