"""Averaging, smoothing and masking stacks of planes, as all the fits of flaws need them."""

import math

import numpy as np
lazy from scipy import ndimage

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.jit import jit
from daskfind.prepare.noise.shrink import shrink
from daskfind.prepare.noise.statistics import measure_rows

CELL_BEAMS, MAX_CELLS = 3, 48
"""Slow changes across the sky are mapped in cells of three beams, or larger ones if there would be more to a side."""
SOURCE_KERNELS = ((1, 1), (1, 7), (1, 21), (3, 3), (3, 15))
"""Sources are masked under these kernels: FWHM in beams, and planes."""
SOURCE_PEAK, SOURCE_EDGE = 4.0, 1.5
"""A mask starts at the first of these S/N, and grows down to the second."""
SAMPLE_PIXELS = 4096
"""A plane's noise is measured from about this many pixels, to 2%."""

blanks_allowed = np.errstate(divide="ignore", invalid="ignore")
"""For tasks in which whatever cannot be measured becomes NaN, and fails every test for a flaw."""


def averaged(planes: np.ndarray, weights: np.ndarray, edges: np.ndarray, step: int) -> np.ndarray:
    """Weighted means over runs of planes and squares of pixels, without the blanks.

    Parameters
    ----------
    planes : ndarray
        Contiguous float32, of shape (n, ny, nx).
    weights : ndarray
        One for each plane.
    edges : ndarray
        The first plane of each run, and the end of the last.
    step : int
        The side of the squares.

    Returns
    -------
    ndarray
        Of shape (runs, ny / step, nx / step), rounded up. It is NaN where nothing has weight.
    """
    out = np.empty((len(edges) - 1, *(-(-n // step) for n in planes.shape[1:])), np.float32)
    work = np.empty((4, (out.shape[2] + 1) * step), np.float32)
    _average(planes, weights.astype(np.float32), edges, step, work, out)
    return out


@jit
def _average(
    planes: np.ndarray, weights: np.ndarray, edges: np.ndarray, step: int, work: np.ndarray, out: np.ndarray
) -> None:
    (_, ny, nx), zero = planes.shape, np.float32(0)
    sums, norms, means, totals = work[0], work[1], work[2], work[3]
    for run in range(len(out)):
        for j in range(out.shape[1]):
            for x in range(len(sums)):
                sums[x] = norms[x] = means[x] = totals[x] = zero
            for z in range(edges[run], edges[run + 1]):
                weight = weights[z]
                for y in range(j * step, 0 if weight == 0 else (j + 1) * step if (j + 1) * step < ny else ny):
                    row = planes[z, y]
                    for x in range(nx):
                        valid = row[x] == row[x]
                        sums[x] += weight * row[x] if valid else zero
                        norms[x] += weight if valid else zero
            for shift in range(step):  # a running sum vectorises, though most of it is not used
                later, weighing = sums[shift:], norms[shift:]
                for x in range(nx):
                    means[x] += later[x]
                    totals[x] += weighing[x]
            for x in range(nx):
                means[x] /= totals[x]
            result = out[run, j]
            for i in range(len(result)):
                result[i] = means[np.uint64(i * step)]


def pooled(planes: np.ndarray, step: int) -> np.ndarray:
    """Each plane's means over squares of `step` pixels."""
    planes = np.ascontiguousarray(planes, np.float32)
    return averaged(planes, np.ones(len(planes)), np.arange(len(planes) + 1), step)


def enlarged(planes: np.ndarray, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `pooled`: each value repeated over its square, in images of `shape`."""
    return planes.repeat(step, -2)[..., : shape[0], :].repeat(step, -1)[..., : shape[1]]


def zeroed(values: np.ndarray) -> np.ndarray:
    """A copy with zeros for blanks."""
    return np.where(np.isfinite(values), values, 0)


def sample_stride(shape: tuple[int, ...]) -> int:
    """The step along both axes of an image that leaves about `SAMPLE_PIXELS`."""
    return max(math.isqrt(math.prod(shape) // SAMPLE_PIXELS), 1)


def sampled(planes: np.ndarray) -> np.ndarray:
    """A view of about `SAMPLE_PIXELS` of each plane. They lie in few rows, which take little to read."""
    stride = sample_stride(planes.shape[1:])
    along = max(stride // 2, min(stride, 2))
    down = stride**2 // along
    return planes[:, min(down, planes.shape[1]) // 2 :: down, ::along]


def scatter(planes: np.ndarray) -> np.ndarray:
    """Each plane's robust rms about zero, as shape (n, 1, 1); NaN where it has none."""
    stride = sample_stride(planes.shape[1:])
    rms = measure_rows(planes[:, ::stride, ::stride], "mad")[0].astype(np.float32)
    return np.where(rms > 0, rms, np.nan)[:, None, None]


def inverse_variance(noise: np.ndarray) -> np.ndarray:
    """Weights near 1, whatever the unit of the noise; 0 where it is unknown."""
    known = noise > 0
    return np.divide(np.median(noise[known]) if known.any() else 1, noise, np.zeros(noise.shape), where=known) ** 2


def smoothed(planes: np.ndarray, fwhm: float) -> np.ndarray:
    """Images, on the last two axes, under a Gaussian of `fwhm` pixels. Blanks and the outside count as zero."""
    reach, (ny, nx) = round(3 * fwhm / FWHM_PER_SIGMA), planes.shape[-2:]
    weights = 0.5 ** (2 * np.arange(-reach, reach + 1, dtype=np.float32) / np.float32(fwhm)) ** 2
    weights /= weights.sum()
    out = np.empty(planes.shape, np.float32)
    padded = np.zeros((ny + 2 * reach + 1, nx + 2 * reach), np.float32)
    # Shifts of a flat image stay in the cache and in single precision, which makes them quicker than SciPy.
    for index in np.ndindex(planes.shape[:-2]):
        padded[reach : reach + ny, reach : reach + nx] = zeroed(planes[index])
        flat = padded.ravel()
        for step in (padded.shape[1], 1):
            shifts = [flat[k * step : len(flat) - (2 * reach - k) * step] for k in range(2 * reach + 1)]
            flat = weights[reach] * shifts[reach]
            for k in range(reach):
                flat += weights[k] * (shifts[k] + shifts[~k])
        out[index] = flat[: ny * padded.shape[1]].reshape(ny, -1)[:, :nx]
    return out


def cell_size(shape: tuple[int, ...], beam: float) -> int:
    """The side of the cells, in pixels, in an image of `shape` whose beam is `beam` pixels."""
    return math.ceil(max(CELL_BEAMS * beam, max(shape) / MAX_CELLS))


def interpolated(cells: np.ndarray, cell: int, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A map of cells at the pixels of rows `y` and columns `x`. It is linear, and goes on beyond the outer centres.

    Only sums and products make each value, so that it is the same in whatever window it is asked for.
    """
    for pixels in (x, y):
        place = (pixels - (cell - 1) / 2) / cell
        lower = np.clip(np.floor(place), 0, max(cells.shape[1] - 2, 0)).astype(int)
        left, right = cells[:, lower], cells[:, np.minimum(lower + 1, cells.shape[1] - 1)]
        cells = (left + (right - left) * (place - lower).astype(np.float32)).T
    return np.ascontiguousarray(cells)


def relative_noise(planes: np.ndarray, beam: float, *, careful: bool = True) -> np.ndarray:
    """How the noise changes across the sky, from the differences of planes, which hold little of any flaw.

    Parameters
    ----------
    planes : ndarray
        Of shape (n, ny, nx), with about the same noise in each.
    beam : float
        The beam's FWHM in pixels.
    careful : bool
        Keep only the significant detail, which is slower than to smooth all alike.

    Returns
    -------
    ndarray
        Of shape (ny, nx), with a median near 1.
    """
    (count, ny, nx), cell = planes.shape, cell_size(planes.shape[1:], beam)
    lag, stride = min(2, count - 1), max(cell // (5 if careful else 3), 1)
    changes = (planes[lag:, ::stride, ::stride] - planes[: count - lag, ::stride, ::stride]).transpose(1, 2, 0)
    side = cell // stride
    changes = np.pad(changes, [(0, -n % side) for n in changes.shape[:2]] + [(0, 0)], constant_values=np.nan)
    high, wide = (n // side for n in changes.shape[:2])
    cells = changes.reshape(high, side, wide, -1).swapaxes(1, 2).reshape(high * wide, -1)
    noise, counts = measure_rows(cells, "mad").reshape(2, high, wide)
    if not (known := noise > 0).any():
        return np.ones((ny, nx), np.float32)
    logs = np.log(np.where(known, noise / np.median(noise[known]), 1))
    # A median is worth 0.74 of its independent values, of which a beam holds one, and each plane is in two differences.
    weights = known * counts * min(stride / beam, 1) ** 2 * 0.74 / 2
    if careful:
        logs = shrink(logs, weights)
    else:
        logs = ndimage.gaussian_filter(logs * weights, 1) / (ndimage.gaussian_filter(weights, 1) + 1e-30)
    return np.exp(interpolated(logs.astype(np.float32), side * stride, np.arange(ny), np.arange(nx)))


def mask_sources(scores: np.ndarray, beam: float) -> np.ndarray:
    """Where a stack of planes holds sources of either sign, with a margin of a beam.

    `scores` has shape (n, ny, nx) and even noise, and `beam` is in its pixels. Each smoothed plane is judged by its own
    scatter, so a pattern that fills it is not masked.
    """
    peaks, edges = np.zeros((2, *scores.shape), bool)
    skies = {beams: smoothed(scores, beams * beam) for beams in dict(SOURCE_KERNELS)}
    blank = np.isnan(scores)
    for beams, planes in SOURCE_KERNELS:
        values = np.abs(ndimage.uniform_filter1d(skies[beams], planes, axis=0, mode="constant"))
        values[blank] = np.nan
        values /= scatter(values)
        peaks |= values > SOURCE_PEAK
        edges |= values > SOURCE_EDGE
    reach = 2 * math.ceil(beam) + 1
    near = ndimage.maximum_filter(peaks, (3, 2 * reach + 1, 2 * reach + 1))
    return ndimage.maximum_filter(peaks, (3, reach, reach)) | (near & edges)
