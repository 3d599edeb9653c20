"""Numba kernels that smooth. Arrays are float32 (z, y, x), with rows padded to whole vectors.

Bit masks are int64 (z, y, word), and bit i of a word is its i-th voxel along x.
"""

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.scratch import scratch
from daskfind.core.simd import LANES, exceeds, fma, keep, load, prefetch, splat, store
from daskfind.core.window import Window
from daskfind.detect.kernels import Kernel
from daskfind.io.cube import Cube

SLAB_VOXELS = 2**20


def padded(window: Window) -> tuple[int, int, int]:
    nz, ny, nx = window.shape
    return nz, ny, -(-nx // LANES) * LANES


def read_padded(cube: Cube, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """A window with zeros for blanks and padding, and the bit mask of its other voxels. Both are scratch arrays."""
    nz, ny, nx = padded(window)
    data, valid = scratch("data", (nz, ny, nx)), scratch("valid", (nz, ny, nx // LANES), np.int64)
    for slab in window.slabs(SLAB_VOXELS):
        channels = slab.within(window)[0]
        cube.read(slab, out=data[channels, :, : window.shape[2]])
        _zero_blanks(data[channels], window.shape[2], valid[channels])
    return data, valid


def smoothed(data: np.ndarray, box: Window, kernel: Kernel) -> np.ndarray:
    """Every voxel of a box in an array (z, y, x) under a kernel, as float32. Beyond the array the data are zero."""
    outer = box.grown(kernel.reach) & Window.whole(data.shape)
    channels, rows, columns = box.within(outer)
    if len(kernel.weights) == 1:
        planes = data[outer.slices]
    else:
        wide, planes = (
            scratch("box", padded(outer)),
            scratch("box rows", (outer.shape[0], box.shape[1], padded(outer)[2])),
        )
        wide[:, :, : outer.shape[2]], wide[:, :, outer.shape[2] :] = data[outer.slices], 0
        words = columns.start // LANES, -(-columns.stop // LANES)
        smooth_sky(wide, kernel.weights, (rows.start, rows.stop, 1), words, planes, 0)
        planes = planes[:, :, columns]
    out = np.empty(box.shape, np.float32)
    flat = np.ascontiguousarray(planes, np.float32).reshape(len(planes), -1)
    boxcar(flat, kernel.width, channels.start, out.reshape(len(out), -1))
    return out


@jit
def _zero_blanks(data: np.ndarray, nx: int, valid: np.ndarray) -> None:
    for z in range(valid.shape[0]):
        for y in range(valid.shape[1]):
            for word in range(valid.shape[2]):
                x = word * LANES
                values = load(data, (z, y, x))
                numbers = exceeds(values, splat(-1.0))
                if nx - x < LANES:
                    numbers &= (1 << (nx - x)) - 1
                valid[z, y, word] = numbers
                if numbers != -1:
                    store(data, (z, y, x), keep(values, numbers))


@jit
def smooth_sky(data: np.ndarray, weights: np.ndarray, rows: tuple, words: tuple, out: np.ndarray, first: int) -> None:
    """Correlate each plane along y, then x, with zeros beyond it.

    The rows `range(*rows)` go to those of `out` from `first` on, and x spans the range `words`.
    """
    for z in range(len(data)):
        _smooth_plane(data[z], weights, rows, words, out[z, first:])


@jit
def _smooth_plane(plane: np.ndarray, weights: np.ndarray, rows: tuple, words: tuple, out: np.ndarray) -> None:
    ny, nx = plane.shape
    radius = len(weights) // 2
    margin = -(-radius // LANES) * LANES
    x0, x1 = words[0] * LANES, words[1] * LANES
    # Two rows in turn: reading a row at odd offsets just after writing it would stall the processor.
    between = np.zeros((2, nx + 2 * margin), np.float32)
    count = len(range(rows[0], rows[1], rows[2]))
    for i in range(count + 1):
        if i < count:
            top = rows[0] + i * rows[2] - radius
            for x in range(max(x0 - margin, 0), min(x1 + margin, nx), LANES):
                prefetch(plane, (top + len(weights) + rows[2], x))
                prefetch(out, (i + 1, x))
                total = splat(0.0)
                for k in range(max(-top, 0), min(len(weights), ny - top)):
                    total = fma(splat(weights[k]), load(plane, (top + k, x)), total)
                store(between, (i % 2, margin + x), total)
        if i > 0:
            for x in range(x0, x1, LANES):
                total = splat(0.0)
                for k in range(len(weights)):
                    total = fma(splat(weights[k]), load(between, (1 - i % 2, margin + x - radius + k)), total)
                store(out, (i - 1, x), total)


@jit
def boxcar(planes: np.ndarray, width: int, first: int, out: np.ndarray) -> None:
    """Means over `width` of the flattened planes (z, pixel), centred on `first` and onwards, with zeros beyond them.

    This running sum depends in its last digits on where it starts, so it serves to measure noise, never to clip.
    """
    total = np.zeros(planes.shape[1], np.float64)
    low = first - width // 2
    for z in range(low, low + width - 1 + len(out)):
        if 0 <= z < len(planes):
            for p in range(len(total)):
                total[p] += planes[z, p]
        if z - width + 1 >= low:
            for p in range(len(total)):
                out[z - width + 1 - low, p] = total[p] * (1 / width)
            if 0 <= z - width + 1 < len(planes):
                for p in range(len(total)):
                    total[p] -= planes[z - width + 1, p]
