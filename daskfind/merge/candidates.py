"""Candidates: the detections of either sign that pass the size cuts, in partitions that fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskfind.config.search import Filter
from daskfind.core.arrays import Columns, structured
from daskfind.core.errors import DaskfindError
from daskfind.core.lazy import lazy_frame
from daskfind.core.mask import BOUNDS, extents
from daskfind.core.stored import Arrays, Stored
from daskfind.detect import Finder, Kernel
from daskfind.detect.steps import KERNEL_BITS, TAG_BITS
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.merge.neighbours import bright, echoes, line_boxes
from daskfind.merge.seams import Merged

PARTITION_ROWS = 200_000
MAX_DETECTIONS = 500_000_000


@dataclass(frozen=True)
class Candidates:
    """Structured arrays, one a task, in the raster order of the candidates' first voxels whatever the blocks were.

    They passed `threshold`, in σ, under one of `kernels`.
    """

    stored: Stored
    kernels: Sequence[Kernel]
    threshold: float

    def __getitem__(self, index: int) -> np.ndarray:
        return self.stored[index]["candidates"]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(self.stored.count))

    @property
    def frame(self) -> Any:
        """The same partitions as a dask dataframe."""
        return lazy_frame(self.__getitem__, self.stored.count, name="candidates")


@stage(version=4, reads_results=True)
def list_candidates(work: Workspace, merged: Merged, finder: Finder, cuts: Filter) -> Candidates:
    """Describe each detection that passes the size cuts."""
    total = np.cumsum(merged.per_channel)
    if total[-1] > MAX_DETECTIONS:
        raise DaskfindError(f"{total[-1]:,} detections exceed the limit of {MAX_DETECTIONS:,}: raise the threshold")
    edges = [0, *(np.flatnonzero(np.diff(total // PARTITION_ROWS)) + 1).tolist(), len(total)]
    described, causes = partial(_described, merged, finder, cuts, edges), None
    if finder.seeding and finder.has_peaks:
        causes = work.declare("bright", partial(_bright, described, finder.cube), len(edges) - 1)
    task = partial(_partition, described, finder.cube, causes)
    return Candidates(work.declare("candidates", task, len(edges) - 1), finder.kernels, finder.detect.threshold)


def _described(merged: Merged, finder: Finder, cuts: Filter, edges: list[int], index: int) -> Columns:
    detections = merged.detections(edges[index], edges[index + 1])
    return _describe(detections[_passes(detections, cuts)], finder)


def _bright(described: Callable[[int], Columns], cube: Cube, index: int) -> Arrays:
    return bright(line_boxes(columns := described(index), cube.shape, cube.axes.beam_pixels), columns["peak_snr"])


def _partition(described: Callable[[int], Columns], cube: Cube, causes: Stored | None, index: int) -> Arrays:
    columns = described(index)
    if causes:
        boxes = line_boxes(columns, cube.shape, cube.axes.beam_pixels)
        columns["echo"] = echoes(boxes, columns["peak_snr"], {name: causes.gather(name) for name in ("boxes", "snr")})
    return {"candidates": structured(columns)}


def _passes(detections: np.ndarray, cuts: Filter) -> np.ndarray:
    nz, ny, nx = extents(detections)
    ranges = [
        (nx, cuts.min_size_xy, cuts.max_size_xy),
        (ny, cuts.min_size_xy, cuts.max_size_xy),
        (nz, cuts.min_size_z, cuts.max_size_z),
        (detections["n_pix"], cuts.min_pixels, cuts.max_pixels),
        (detections["n_pix"] / (nx * ny * nz), cuts.min_fill, cuts.max_fill),
    ]
    return np.all([(value >= least) & (value <= (most or np.inf)) for value, least, most in ranges], axis=0)


def _describe(sums: np.ndarray, finder: Finder) -> Columns:
    """The candidates' columns. Fluxes are plain sums in the units of the searched cube."""
    count, (nz, ny, nx) = sums["n_pix"], extents(sums)
    x, y, z = (sums[f"w{axis}"] / sums["w"] for axis in "xyz")
    beam_area = finder.cube.axes.beam_area(sums["z_min"])
    columns = {"first": sums["first"], "x": x, "y": y, "z": z}
    columns |= {name: sums[name] for name in (*BOUNDS, "n_pix", "f_sum", "f_min", "f_max")}
    columns |= {
        "snr": sums["f_sum"] / (finder.levels.rms * np.sqrt(count * (1 if beam_area is None else beam_area))),
        "n_chan": nz,
        "fill": count / (nx * ny * nz),
        "axis_ratio": _axis_ratio(sums, x, y),
        **_flux_moments(sums, finder.levels.rms),
    }
    if finder.has_peaks:
        number = sums["peak"] & KERNEL_BITS
        columns["peak_snr"] = (sums["peak"] & ~np.uint32(TAG_BITS)).view(np.float32).astype(np.float64)
        columns["peak_at"] = sums["peak_at"]
        columns["kernel_xy"] = np.array([*(kernel.fwhm for kernel in finder.kernels), 0])[number]
        columns["kernel_z"] = np.array([*(kernel.width for kernel in finder.kernels), 1])[number]
    return columns


def _axis_ratio(sums: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Major over minor axis of the moment-0 map of |flux|, each pixel counting as a unit square."""
    xx, yy, xy = sums["wxx"] / sums["w"] - x * x, sums["wyy"] / sums["w"] - y * y, sums["wxy"] / sums["w"] - x * y
    mean, half_difference = (xx + yy) / 2 + 1 / 12, np.hypot((xx - yy) / 2, xy)
    return np.sqrt((mean + half_difference) / (mean - half_difference))


def _flux_moments(sums: np.ndarray, rms: float) -> Columns:
    """Scatter (in units of the noise), skewness and excess kurtosis of the voxels, to six decimals; 0 for one voxel.

    Sums of powers cancel, so further digits would depend on the blocks.
    """
    count = sums["n_pix"]
    m1, m2, m3, m4 = (sums[name] / count for name in ("f_sum", "f2", "f3", "f4"))
    variance = m2 - m1**2
    variance[variance <= 1e-4 * m2] = np.nan
    moments = {
        "std": np.sqrt(variance * count / np.maximum(count - 1, 1)) / rms,
        "skew": (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5,
        "kurt": (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3,
    }
    return {name: np.nan_to_num(values).round(6) for name, values in moments.items()}
