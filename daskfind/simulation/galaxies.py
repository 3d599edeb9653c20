"""Inclined rotating discs, and adding them to a window of a cube."""

import math
from dataclasses import dataclass, replace

import numpy as np
from astropy.table import Table

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.window import Window, triple
from daskfind.simulation.discs import lifelike_disc, smooth_disc
from daskfind.simulation.kernels import beam_weights, convolve, deposit

# Lengths are in pixels and channels, angles in radians. `flux` is the plain sum of the galaxy's voxels, and all of
# them lie within `half_z` and `half_xy` of the voxel nearest to (z, y, x). A `pattern` of 0 is a smooth disc, and any
# other seeds a lifelike one.
GALAXY = np.dtype(
    [
        (name, float)
        for name in ("z", "y", "x", "radius", "inclination", "angle", "rotation", "dispersion", "snr", "flux")
    ]
    + [("half_z", int), ("half_xy", int), ("pattern", int)]
)


@dataclass(frozen=True, eq=False)
class Galaxies:
    """Model galaxies that can be added to any window of a cube. Get them from `draw_galaxies`.

    Attributes
    ----------
    rows : numpy.ndarray of `GALAXY`
        Each galaxy's place, shape and flux.
    beam, channel_kms : float
        The FWHM of the round beam in pixels, and the width of a channel in km/s.
    template : optional
        Clouds of which all galaxies are copies. Their inclination then only narrows their line.
    """

    rows: np.ndarray
    beam: float
    channel_kms: float
    template: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> Galaxies:
        return replace(self, rows=self.rows[which])

    def in_noise(self, rms: float | np.ndarray) -> Galaxies:
        """Galaxies drawn for an rms of 1, brightened to keep their S/N in this rms: one value, or one each."""
        rows = self.rows.copy()
        rows["flux"] *= rms
        return replace(self, rows=rows)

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
            planes = render(galaxy, self.beam, np.arange(part.start[0], part.stop[0]), template=self.template)
            voxels[part.within(window)] += np.float32(galaxy["flux"]) * planes[:, *part.within(box)[1:]]

    def truth(self) -> Table:
        """Position, S/N, sum of voxels, line width (km/s), diameter (beams), inclination (degrees) and extent."""
        rows = self.rows
        width = 2 * rows["rotation"] * np.sin(rows["inclination"]) + FWHM_PER_SIGMA * rows["dispersion"]
        columns = {name: rows[name] for name in ("x", "y", "z", "snr", "flux")}
        columns |= {"line_width": width * self.channel_kms, "size": 2 * rows["radius"] / self.beam}
        columns |= {
            "inclination": np.degrees(rows["inclination"]) * (1 if self.template is None else np.nan),
            "half_z": rows["half_z"],
            "half_xy": rows["half_xy"],
        }
        return Table(columns, units={"line_width": "km/s", "inclination": "deg"})


def extent(galaxy: np.void) -> Window:
    centre = triple(round(galaxy[axis]) for axis in "zyx")
    half = galaxy["half_z"], galaxy["half_xy"], galaxy["half_xy"]
    return Window.voxel(centre).grown(half)


def render(
    galaxy: np.void, beam: float, channels: np.ndarray, *, margin: int = 0, template: np.ndarray | None = None
) -> np.ndarray:
    """These channels of a galaxy of flux 1, over its extent on the sky and a margin; shape (channels, y, x)."""
    z, y, x, radius, inclination, angle, rotation, dispersion, _, _, _, half, pattern = galaxy.item()
    half += margin
    count = 256 * math.ceil(min(radius / beam, 8) + 0.5) ** 2  # a resolved disc needs more clouds to look smooth
    turn: float | np.ndarray
    if template is not None:
        (major, minor, speed, share), turn, flattening = template, 0.0, 1.0
    else:
        (major, minor, speed, share), turn = lifelike_disc(count, pattern) if pattern else (smooth_disc(count), 0.0)
        flattening = math.cos(inclination)
    major, minor = radius * major, radius * flattening * minor
    major, minor = major * np.cos(turn) - minor * np.sin(turn), minor * np.cos(turn) + major * np.sin(turn)
    clouds = np.empty((4, len(speed)))
    clouds[3] = share
    clouds[0] = z + rotation * math.sin(inclination) * speed
    clouds[1] = half + y - round(y) + major * math.sin(angle) + minor * math.cos(angle)
    clouds[2] = half + x - round(x) + major * math.cos(angle) - minor * math.sin(angle)
    planes = np.zeros((len(channels), 2 * half + 1, 2 * half + 1), np.float32)
    deposit(clouds, dispersion, channels, planes)
    return convolve(planes, beam_weights(beam))


def snr_of_unit_flux(galaxy: np.void, beam: float, template: np.ndarray | None = None) -> float:
    """The S/N of a galaxy m of flux 1, in a filter of its own shape, in beam-correlated noise of rms 1.

    That is Σm² / √(m·Cm), where C is the noise's covariance.
    """
    box, weights = extent(galaxy), beam_weights(beam)
    step = max(int(1.3 * galaxy["dispersion"]), 1)  # the spectrum is smooth on this scale
    model = render(
        galaxy, beam, np.arange(box.start[0], box.stop[0], step), margin=len(weights) // 4, template=template
    )
    spread = math.sqrt(np.square(convolve(model, weights)).sum()) / np.square(weights).sum()
    return math.sqrt(step) * float(np.square(model).sum() / spread)
