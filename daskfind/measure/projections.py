"""The sums behind maps, spectra and slices. Each adds one piece of a cube, of shape (z, y, x), to its totals."""

import math

import numpy as np

from daskfind.core.jit import jit

# Of one pixel: its sum, moment 0 and channels; then the flux above the threshold, its mean place and squared spread.
PIXEL = np.dtype([(name, float) for name in ("sum", "mom0", "chan", "weight", "mean", "squares")])


@jit
def add_moments(
    data: np.ndarray,
    labels: np.ndarray,
    label: int,
    sign: float,
    threshold: float,
    spectral: np.ndarray,
    steps: np.ndarray,
    corner: tuple[int, int],
    pixels: np.ndarray,
) -> None:
    """Add the voxels with this label to `pixels`, of type `PIXEL`, from `corner` on."""
    for z in range(data.shape[0]):
        for y in range(data.shape[1]):
            for x in range(data.shape[2]):
                if labels[z, y, x] != label or np.isnan(data[z, y, x]):
                    continue
                f, pixel = np.float64(data[z, y, x]), pixels[y + corner[0], x + corner[1]]
                pixel["sum"] += f
                pixel["mom0"] += f * steps[z]
                pixel["chan"] += 1
                f *= sign
                if f > threshold and pixel["weight"] + f != 0:  # Welford's update: frequencies would swamp plain sums
                    pixel["weight"] += f
                    offset = spectral[z] - pixel["mean"]
                    pixel["mean"] += offset * (f / pixel["weight"])
                    pixel["squares"] += f * offset * (spectral[z] - pixel["mean"])


@jit
def add_channels(
    data: np.ndarray, edges: np.ndarray, corner: tuple[int, int], step: int, sums: np.ndarray, counts: np.ndarray
) -> None:
    """Add all voxels to bins of the channels between `edges`, and of `step` × `step` pixels."""
    nz, ny, nx = data.shape
    total, count = np.empty(nx, np.float32), np.empty(nx, np.float32)
    columns = (np.arange(nx) + corner[1]) // step
    for n in range(len(edges) - 1):
        for y in range(ny):
            total[:], count[:] = 0, 0
            for z in range(max(edges[n], 0), min(edges[n + 1], nz)):
                for x in range(nx):
                    known = not np.isnan(data[z, y, x])
                    total[x] += data[z, y, x] if known else np.float32(0)
                    count[x] += np.float32(known)
            row = (y + corner[0]) // step
            for x in range(nx):
                sums[n, row, columns[x]] += total[x]
                counts[n, row, columns[x]] += count[x]


@jit
def add_spectrum(
    data: np.ndarray, labels: np.ndarray, label: int, aperture: bool, flux: np.ndarray, count: np.ndarray
) -> None:
    """Add to each channel the voxels with this label or, with `aperture`, all within their outline on the sky."""
    values, owners = data.reshape(len(data), -1), labels.reshape(len(data), -1)
    inside = np.zeros(values.shape[1], np.int32)
    for z in range(len(data)):
        for pixel in range(len(inside)):
            inside[pixel] += owners[z, pixel] == np.int32(label)
    outline = np.flatnonzero(inside)
    for z in range(len(data)):
        total, used = 0.0, 0
        for seen in outline:
            if (aperture or owners[z, seen] == label) and not np.isnan(values[z, seen]):
                total, used = total + values[z, seen], used + 1
        flux[z] += total
        count[z] += used


@jit
def add_slice(data: np.ndarray, centre: tuple, angle: float, cut: np.ndarray, covered: np.ndarray) -> None:
    """Add those of the four pixels around each point that `data` holds, with their bilinear weights."""
    for n in range(len(covered)):
        offset = n - len(covered) // 2
        y, x = centre[0] + offset * np.cos(angle), centre[1] - offset * np.sin(angle)
        for j in range(max(math.floor(y), 0), min(math.floor(y) + 2, data.shape[1])):
            for i in range(max(math.floor(x), 0), min(math.floor(x) + 2, data.shape[2])):
                weight = (1 - abs(j - y)) * (1 - abs(i - x))
                if weight > 0:
                    covered[n] += weight
                    for z in range(len(data)):
                        cut[z, n] += weight * data[z, j, i]
