"""From the place that an edit names to a voxel, and to the source that is there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
lazy from astropy.coordinates import SkyCoord

from daskfind.core.arrays import look_up
from daskfind.core.constants import HI_HZ
from daskfind.core.mask import Mask, Sources, clip, extents, joined
from daskfind.core.window import Window
from daskfind.edits.file import Edit
from daskfind.io.cube import Axes, Cube
from daskfind.measure.line import Line
from daskfind.merge import Merged

SKY_SHARE, DEPTH_SHARE = 0.25, 0.75
"""How far from a source's middle a place outside its mask may lie, as shares of its width and of its channels.

The middle of a ring or of a double horn then fits, and so does a centroid that new noise has moved. A speck beside a
large galaxy does not, so that rejecting the speck cannot remove the galaxy from a search that misses the speck.
"""


def edits_line(line: Line) -> Line:
    """The line by which edits count frequencies: H I, where a cube of velocities names none."""
    return Line(line.axes, HI_HZ) if np.isnan(line.rest_frequency) else line


def to_icrs(axes: Axes, lon: ArrayLike, lat: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A cube's sky coordinates as ICRS, in degrees. NaN if its frame is unknown."""
    if _is_icrs(axes):
        return np.asarray(lon), np.asarray(lat)
    if not (axes.has_sky and axes.frame_name):
        return np.multiply(lon, np.nan), np.multiply(lat, np.nan)
    place = SkyCoord(lon, lat, unit="deg", frame=axes.frame).icrs
    return place.ra.deg, place.dec.deg


def voxels_of(edits: Sequence[Edit], cube: Cube, line: Line) -> np.ndarray:
    """Each edit's fractional (z, y, x) in the searched cube; shape (edits, 3), NaN where the edit does not say."""
    ra, dec, freq, x, y, z = np.array([(e.ra, e.dec, e.freq, e.x, e.y, e.z) for e in edits]).reshape(-1, 6).T
    z, y, x = z - cube.origin[0], y - cube.origin[1], x - cube.origin[2]
    axes, channels = cube.axes, np.arange(-1, cube.shape[0] + 1)  # a frequency beyond the band lands outside it
    if np.isfinite(band := line.frequency(channels)).all():
        order = np.argsort(band)
        z = np.where(np.isnan(freq), z, np.interp(freq, band[order], channels[order]))
    if axes.has_sky and axes.frame_name and (given := np.isfinite(ra)).any():
        lon, lat = ra[given], dec[given]
        if not _is_icrs(axes):
            place = SkyCoord(lon, lat, unit="deg").transform_to(axes.frame).spherical
            lon, lat = place.lon.deg, place.lat.deg
        x[given], y[given] = axes.pixel(lon, lat, np.nan_to_num(z[given], nan=cube.shape[0] / 2))
    return np.column_stack([z, y, x])


def _is_icrs(axes: Axes) -> bool:
    """FK5 of J2000 counts too: it differs by hundredths of an arcsecond."""
    return axes.frame_name == "ICRS" or (axes.frame_name, axes.equinox) == ("eq_FK5", "J2000")


def reach(table: np.ndarray, beam: float) -> tuple[np.ndarray, np.ndarray]:
    """How many pixels and channels from each source's middle a place still fits it."""
    nz, ny, nx = extents(table)
    return np.maximum(SKY_SHARE * np.maximum(ny, nx), beam), DEPTH_SHARE * nz + 1


def offsets(voxel: np.ndarray, table: np.ndarray, beam: float) -> np.ndarray:
    """A place's distance from the middle of each source's bounds, where 1 is the edge of its `reach`."""
    z, y, x = (at - (table[f"{axis}_min"] + table[f"{axis}_max"]) / 2 for axis, at in zip("zyx", voxel, strict=True))
    pixels, channels = reach(table, beam)
    return np.maximum(np.hypot(y, x) / pixels, np.nan_to_num(abs(z)) / channels)


def encloses(voxel: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Which sources' bounds hold a place."""
    beyond = [
        (at < table[f"{a}_min"] - 0.5) | (at > table[f"{a}_max"] + 0.5) for a, at in zip("zyx", voxel, strict=True)
    ]
    return ~np.any(beyond, axis=0)


def adjoining(source: np.void, table: np.ndarray, beam: float) -> np.ndarray:
    """Which sources' bounds come within a beam and a channel of those of one."""
    gaps = [np.maximum(table[f"{a}_min"] - source[f"{a}_max"], source[f"{a}_min"] - table[f"{a}_max"]) for a in "zyx"]
    return (gaps[0] <= 1) & (np.maximum(gaps[1], gaps[2]) <= beam)


def fitting(voxel: np.ndarray, table: np.ndarray, mask: Mask, beam: float, *, anywhere: bool = False) -> list[int]:
    """The rows of the sources that a place fits: the one whose mask holds it, or else the nearest within reach.

    A place without a channel fits every source along that line of sight. With `anywhere`, all of a source's bounds
    are within its reach.
    """
    near = offsets(voxel, table, beam)
    reached = (near <= 1) | (anywhere and encloses(voxel, table))
    held = np.searchsorted(table["id"], np.unique(mask.runs(line_of_sight(voxel, mask.grid.shape[0]))["label"]))
    if np.isnan(voxel[0]):
        return np.union1d(held, np.flatnonzero(reached)).tolist()
    return held.tolist() or np.flatnonzero(reached)[np.argsort(near[reached], kind="stable")[:1]].tolist()


def on_other_detection(voxel: np.ndarray, merged: Merged, sources: Sources) -> bool:
    """Whether a place is off every source, and on a detection that gave none."""
    window = line_of_sight(voxel, 0)
    if np.isnan(voxel[0]) or len(sources.mask.runs(window)):
        return False
    selected = CandidateMask.of(merged, np.unique(sources.table["first"]))
    return len(merged.mask.runs(window)) > len(selected.runs(window))


def line_of_sight(voxel: np.ndarray, channels: int) -> Window:
    """The voxel at a place or, where it has no channel, all at its position."""
    window = Window.voxel(np.rint(np.nan_to_num(voxel)))
    return window.grown((channels, 0, 0)) if np.isnan(voxel[0]) else window


@dataclass(frozen=True, kw_only=True)
class CandidateMask(Mask):
    """The voxels of some candidates, which are labelled from 1 in the order of their sorted `firsts`."""

    merged: Merged
    firsts: np.ndarray

    @classmethod
    def of(cls, merged: Merged, firsts: np.ndarray) -> CandidateMask:
        return cls(merged.mask.grid, merged.mask.stored, merged=merged, firsts=firsts)

    def runs(self, window: Window) -> np.ndarray:
        parts, labels = [], np.arange(1, len(self.firsts) + 1)
        for block in self.grid.touching(window):
            runs = clip(self.stored[block][self.name], window)
            runs["label"] = look_up(self.firsts, labels, self.merged.owners(block)[runs["label"] - 1])
            parts.append(runs[runs["label"] > 0])
        return joined(parts)
