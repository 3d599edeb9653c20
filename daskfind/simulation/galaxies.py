"""Inclined rotating discs, and adding them to a window of a cube."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from astropy.table import Table

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.window import Window, triple
from daskfind.simulation.kernels import beam_weights, convolve, deposit

# Lengths are in pixels and channels, angles in radians. `flux` is the plain sum of the galaxy's voxels, and all of
# them lie within `half_z` and `half_xy` of the voxel nearest to (z, y, x).
GALAXY = np.dtype(
    [
        (name, float)
        for name in ("z", "y", "x", "radius", "inclination", "angle", "rotation", "dispersion", "snr", "flux")
    ]
    + [("half_z", int), ("half_xy", int)]
)


@dataclass(frozen=True, eq=False)
class Galaxies:
    """Rows of `GALAXY`, seen with a round beam of FWHM `beam` pixels and channels of `channel_kms`."""

    rows: np.ndarray
    beam: float
    channel_kms: float

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> Galaxies:
        return Galaxies(self.rows[which], self.beam, self.channel_kms)

    def in_noise(self, rms: float | np.ndarray) -> Galaxies:
        """Galaxies drawn for an rms of 1, brightened to keep their S/N in this rms: one value, or one each."""
        rows = self.rows.copy()
        rows["flux"] *= rms
        return Galaxies(rows, self.beam, self.channel_kms)

    def add_to(self, window: Window, voxels: np.ndarray) -> None:
        """Add the galaxies to the voxels of a window. A voxel gets the same value in every window."""
        near = np.arange(len(self))
        for axis, half, start, stop in zip(
            "zyx", ("half_z", "half_xy", "half_xy"), window.start, window.stop, strict=True
        ):
            centre, reach = np.rint(self.rows[axis][near]), self.rows[half][near]
            near = near[(centre + reach >= start) & (centre - reach < stop)]
        for galaxy in self.rows[near]:
            box = extent(galaxy)
            part = box & window
            planes = render(galaxy, self.beam, np.arange(part.start[0], part.stop[0]))
            voxels[part.within(window)] += np.float32(galaxy["flux"]) * planes[:, *part.within(box)[1:]]

    def truth(self) -> Table:
        """Position, S/N, sum of voxels, line width (km/s), diameter (beams), inclination (degrees) and extent."""
        rows = self.rows
        width = 2 * rows["rotation"] * np.sin(rows["inclination"]) + FWHM_PER_SIGMA * rows["dispersion"]
        columns = {name: rows[name] for name in ("x", "y", "z", "snr", "flux")}
        columns |= {"line_width": width * self.channel_kms, "size": 2 * rows["radius"] / self.beam}
        columns |= {
            "inclination": np.degrees(rows["inclination"]),
            "half_z": rows["half_z"],
            "half_xy": rows["half_xy"],
        }
        return Table(columns, units={"line_width": "km/s", "inclination": "deg"})


def extent(galaxy: np.void) -> Window:
    centre = triple(round(galaxy[axis]) for axis in "zyx")
    half = galaxy["half_z"], galaxy["half_xy"], galaxy["half_xy"]
    return Window.voxel(centre).grown(half)


def render(galaxy: np.void, beam: float, channels: np.ndarray, *, margin: int = 0) -> np.ndarray:
    """These channels of a galaxy of flux 1, over its extent on the sky and a margin; shape (channels, y, x)."""
    z, y, x, radius, inclination, angle, rotation, dispersion, _, _, _, half = galaxy.item()
    half += margin
    # A resolved disc needs more clouds to look smooth.
    major, minor, speed = _unit_disc(256 * math.ceil(min(radius / beam, 8) + 0.5) ** 2)
    major, minor = radius * major, radius * math.cos(inclination) * minor
    clouds = np.empty((3, len(speed)))
    clouds[0] = z + rotation * math.sin(inclination) * speed
    clouds[1] = half + y - round(y) + major * math.sin(angle) + minor * math.cos(angle)
    clouds[2] = half + x - round(x) + major * math.cos(angle) - minor * math.sin(angle)
    planes = np.zeros((len(channels), 2 * half + 1, 2 * half + 1), np.float32)
    deposit(clouds, dispersion, channels, planes)
    return convolve(planes, beam_weights(beam))


def snr_of_unit_flux(galaxy: np.void, beam: float) -> float:
    """The S/N of a galaxy m of flux 1, in a filter of its own shape, in beam-correlated noise of rms 1.

    That is Σm² / √(m·Cm), where C is the noise's covariance.
    """
    box, weights = extent(galaxy), beam_weights(beam)
    step = max(int(1.3 * galaxy["dispersion"]), 1)  # the spectrum is smooth on this scale
    model = render(galaxy, beam, np.arange(box.start[0], box.stop[0], step), margin=len(weights) // 4)
    spread = math.sqrt(np.square(convolve(model, weights)).sum()) / np.square(weights).sum()
    return math.sqrt(step) * float(np.square(model).sum() / spread)


@cache
def _unit_disc(count: int) -> np.ndarray:
    """Equal clouds on a sunflower spiral: offsets along the major and minor axes, and edge-on velocity.

    Surface density falls as 1 - r², and the rotation curve is flat beyond a third of the radius.
    """
    radius = np.sqrt(1 - np.sqrt(1 - (np.arange(count) + 0.5) / count))
    azimuth = np.arange(count) * math.pi * (3 - math.sqrt(5))
    speed = 1 - np.exp(-6 * radius)
    return np.array([radius * np.cos(azimuth), radius * np.sin(azimuth), speed * np.cos(azimuth)])
