"""The sums from which all of a source's parameters follow, gathered piece by piece.

Positions count from the corner of the source's bounding box, and `corner` is where a piece starts on that count.
A negative source is summed with its sign reversed.
"""

import math

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.window import Triple, Window
from daskfind.measure.columns import Flag
from daskfind.measure.patch import PIECE_VOXELS, Patch, Piece, patches
from daskfind.prepare.noise import estimate

FEWEST_NOISE_VOXELS = 100
NOISE_MARGIN = 5

SOURCE = np.dtype(
    [
        *((name, float) for name in ("sign", "rms", "lowest", "highest", "peak")),
        *((name, np.int64) for name in ("flag", "x_peak", "y_peak")),
        ("powers", float, 5),  # sums of f⁰ to f⁴
        ("positive", float, 4),  # over positive voxels: f, then f times z, y and x
        ("spread", float, (3, 3)),  # over positive voxels, for each of z, y and x: its powers 0 to 2
        ("ellipses", float, (2, 6)),  # over moment 0, by flux and above 3σ: w, wy, wx, wy², wx², wxy
    ]
)
CHANNEL = np.dtype([(name, float) for name in ("flux", "count", "bright", "bright_y", "bright_x")])
"""The first two are of the aperture. `bright` is the mask's flux above 3σ, and the last two are its first moments."""

_BLANK, _NEIGHBOUR = int(Flag.BLANK), int(Flag.NEIGHBOUR)


def add_source(patch: Patch, box: Window, label: int, source: np.ndarray, channels: np.ndarray) -> None:
    """Fill `source` (one SOURCE) and `channels` (CHANNELs) from a patch with a margin around `box`."""
    rms = _local_noise(patch, box)
    for sign in (1.0, -1.0):
        source[0], channels[:] = (sign, rms, np.inf, -np.inf, -np.inf, 0, 0, 0, 0, 0, 0, 0), 0
        for piece in patch.columns():
            flux, depth = np.zeros((2, *piece.data.shape[1:]))
            corner = _corner(piece, box)
            _add_voxels(piece.data, piece.labels, label, corner, source, channels, flux, depth)
            _add_pixels(flux, depth, corner, source)
            _add_aperture(piece.data, piece.apertures, label, corner[0], sign, channels)
        if source["powers"][0, 1] >= 0:
            break
    for piece in patch.columns(overlap=1):
        source["flag"][0] |= _contacts(piece.data, piece.labels, label)


def _local_noise(patch: Patch, box: Window) -> float:
    """σ from the median absolute value of the voxels in `box` outside all sources."""
    free = _free_voxels(patch, box)
    if len(free) < FEWEST_NOISE_VOXELS:
        box = box.grown([NOISE_MARGIN] * 3)
        free = _free_voxels(next(patches(patch.cube, patch.mask, [box], patch.scale)), box)
    return estimate(free, "mad", "full")


def _free_voxels(patch: Patch, box: Window) -> np.ndarray:
    """Their absolute values; an even sample of them if the box is larger than a piece."""
    shape, samples = box.shape, []
    stride = -(-math.prod(shape) // PIECE_VOXELS)
    for piece in patch.columns():
        found = np.empty(piece.data.size, np.float32)
        count = _pick_free(piece.data, piece.apertures, _corner(piece, box), shape, found)
        samples.append(found[:count:stride].copy())
    return np.concatenate(samples)


def _corner(piece: Piece, box: Window) -> Triple:
    (z, y, x), (z0, y0, x0) = piece.window.start, box.start
    return z - z0, y - y0, x - x0


@jit
def _pick_free(data: np.ndarray, labels: np.ndarray, corner: Triple, box: Triple, found: np.ndarray) -> int:
    nz, ny, nx = data.shape
    count = 0
    for z in range(max(-corner[0], 0), min(box[0] - corner[0], nz)):
        for y in range(max(-corner[1], 0), min(box[1] - corner[1], ny)):
            for x in range(max(-corner[2], 0), min(box[2] - corner[2], nx)):
                found[count] = abs(data[z, y, x])
                count += (labels[z, y, x] == 0) & (found[count] >= 0)  # false for a blank
    return count


@jit
def _add_voxels(
    data: np.ndarray,
    labels: np.ndarray,
    label: int,
    corner: Triple,
    sources: np.ndarray,
    channels: np.ndarray,
    flux: np.ndarray,
    depth: np.ndarray,
) -> None:
    """Also makes the piece's moment 0 in `flux`, and counts its channels in `depth`."""
    source = sources[0]
    powers, positive, spread = source["powers"], source["positive"], source["spread"]
    for k in range(data.shape[0]):
        for j in range(data.shape[1]):
            for i in range(data.shape[2]):
                if labels[k, j, i] != label or np.isnan(data[k, j, i]):
                    continue
                f = source["sign"] * data[k, j, i]
                place = k + corner[0], j + corner[1], i + corner[2]
                channel = channels[place[0]]
                source["lowest"], source["highest"] = min(source["lowest"], f), max(source["highest"], f)
                power = 1.0
                for n in range(5):
                    powers[n] += power
                    power *= f
                flux[j, i] += f
                depth[j, i] += 1
                if f > 0:
                    positive[0] += f
                    for axis in range(3):
                        positive[axis + 1] += f * place[axis]
                        spread[axis, 0] += 1
                        spread[axis, 1] += place[axis]
                        spread[axis, 2] += place[axis] * place[axis]
                if f > 3 * source["rms"]:
                    channel["bright"] += f
                    channel["bright_y"] += f * place[1]
                    channel["bright_x"] += f * place[2]


@jit
def _add_aperture(
    data: np.ndarray, apertures: np.ndarray, label: int, first: int, sign: float, channels: np.ndarray
) -> None:
    for k in range(data.shape[0]):
        for j in range(data.shape[1]):
            for i in range(data.shape[2]):
                if apertures[k, j, i] == label and not np.isnan(data[k, j, i]):
                    channels[k + first]["flux"] += sign * data[k, j, i]
                    channels[k + first]["count"] += 1


@jit
def _add_pixels(flux: np.ndarray, depth: np.ndarray, corner: Triple, sources: np.ndarray) -> None:
    source = sources[0]
    ellipses = source["ellipses"]
    for j in range(flux.shape[0]):
        for i in range(flux.shape[1]):
            f, y, x = flux[j, i], j + corner[1], i + corner[2]
            if depth[j, i] and f > source["peak"]:
                source["peak"], source["y_peak"], source["x_peak"] = f, y, x
            if f > 0:
                terms = 1, y, x, y * y, x * x, x * y
                for n in range(6):
                    ellipses[0, n] += f * terms[n]
                    ellipses[1, n] += (f > 3 * source["rms"] * np.sqrt(depth[j, i])) * terms[n]


@jit
def _contacts(data: np.ndarray, labels: np.ndarray, label: int) -> int:
    """The flags for blanks and other sources that share a face with the source."""
    nz, ny, nx = data.shape
    flag = 0
    for z in range(nz):
        for y in range(ny):
            for x in range(nx):
                other = labels[z, y, x]
                kind = _BLANK * np.isnan(data[z, y, x]) | _NEIGHBOUR * ((other != 0) & (other != label))
                if kind & ~flag:
                    for step in range(-1, 2):
                        k, j, i = (
                            min(max(z + step, 0), nz - 1),
                            min(max(y + step, 0), ny - 1),
                            min(max(x + step, 0), nx - 1),
                        )
                        if labels[k, y, x] == label or labels[z, j, x] == label or labels[z, y, i] == label:
                            flag |= kind
    return flag
