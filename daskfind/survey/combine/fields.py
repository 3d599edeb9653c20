"""What `combine` takes from one run. It needs neither the cube nor the run's products."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.table import Table

from daskfind.config import Config
from daskfind.core.constants import LIGHT_KMS
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Triple
from daskfind.edits.places import edits_line, to_icrs
from daskfind.io.cube import Axes
from daskfind.measure.calibration import Calibration
from daskfind.measure.columns import Flag
from daskfind.measure.distances import jansky
from daskfind.measure.line import Line
from daskfind.run import open_run
from daskfind.survey.combine.outlines import OUTLINE, Cut, direction

# The Sun's motion in each standard of rest: km/s, towards ICRS degrees. The last adds 220 km/s of rotation to LSRD.
SOLAR_MOTIONS = frozendict(
    BARYCENT=(0.0, 0.0, 0.0),
    HELIOCEN=(0.0, 0.0, 0.0),
    LSRK=(20.0, 270.9594, 30.0047),
    LSRD=(16.5529, 267.4944, 28.1178),
    GALACTOC=(232.2800, 313.8616, 47.8232),
)


@dataclass(frozen=True)
class Field:
    """A run's catalogue, with the axes and settings that give its columns their meaning."""

    label: str
    catalogue: Table
    axes: Axes
    config: Config
    origin: Triple

    @classmethod
    def read(cls, label: str, out: Path, name: str) -> Field:
        """From a run's folder, with its outlines and rejections worked out."""
        run = open_run(out, name)
        field = cls(label, run.catalogue, run.axes, run.config, run.origin)
        if not (field.axes.has_sky and field.axes.frame_name and field.axes.has_spectral):
            raise DaskfindError(f"{label} cannot be combined: its cube lacks sky or spectral coordinates")
        vars(field).update(outlines=field.outlines, rejections=field.rejections)
        return field

    @cached_property
    def standard_of_rest(self) -> str:
        return self.catalogue.meta.get("SPECSYS", "")

    @property
    def is_icrs(self) -> bool:
        """FK5 of J2000 counts too: it differs by hundredths of an arcsecond."""
        return self.axes.frame_name == "ICRS" or (self.axes.frame_name, self.axes.equinox) == ("eq_FK5", "J2000")

    @cached_property
    def stated_line(self) -> Line:
        return Line.of(self.axes, self.config.physical)

    @property
    def line(self) -> Line:
        """The line by which velocities become frequencies: H I, where the cube names none."""
        return edits_line(self.stated_line)

    def pixels(self, suffix: str = "") -> tuple[np.ndarray, ...]:
        """The z, y and x of the columns with this suffix, in the searched cube."""
        return tuple(np.asarray(self.catalogue[axis + suffix]) - n for axis, n in zip("zyx", self.origin, strict=True))

    def icrs(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Right ascension and declination of voxels, in degrees."""
        return to_icrs(self.axes, *self.axes.sky(x, y, z))

    def to_barycentre(self, places: np.ndarray) -> np.ndarray:
        """The factor on frequencies from these directions. It is 1 for a standard of rest that is not known."""
        speed, *apex = SOLAR_MOTIONS.get(self.standard_of_rest, (0, 0, 0))
        return 1 + speed / LIGHT_KMS * (places @ direction(*apex))

    def channel_hz(self, z: np.ndarray) -> np.ndarray:
        return np.abs(self.line.frequency(z + 0.5) - self.line.frequency(z - 0.5))

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.axes, 1, self.config.measure)

    def width_in_hz(self, z: np.ndarray) -> np.ndarray:
        """The Hz in one unit of the catalogue's line widths."""
        return self.channel_hz(z) / (self.axes.channel_width(z).value if self.config.measure.physical else 1)

    def density_in_jy(self, z: np.ndarray) -> tuple[np.ndarray, u.UnitBase]:
        """The Jy in one unit of the catalogue's flux density, and Jy; or 1 and that unit if it has no value in Jy."""
        unit = self.calibration.units["density"]
        if np.isnan(jansky(unit, np.ones(1))[0]):
            return np.ones(len(z)), unit
        return jansky(unit, self.line.frequency(z)), u.Jy

    @cached_property
    def outlines(self) -> np.ndarray:
        """One row of `OUTLINE` for each source."""
        table, outlines = self.catalogue, np.zeros(len(self.catalogue), OUTLINE)
        if not len(table):
            return outlines
        (z, y, x), low, high = self.pixels(), np.array(self.pixels("_min")) - 0.5, np.array(self.pixels("_max")) + 0.5
        _, y0, x0 = (low + high) / 2
        places = direction(*self.icrs(np.tile(z, 4), np.r_[y, y0, y0, high[1]], np.r_[x, x0, high[2], x0]))
        centroid, middle, *sides = places.reshape(4, -1, 3)
        frequencies = np.log(self.line.frequency([z, low[0], high[0]]) * self.to_barycentre(centroid))
        sides_from_middle = np.stack(sides, axis=1) - middle[:, None]
        pixel = 2 * np.linalg.norm(sides_from_middle[:, 0], axis=1) / (high[2] - low[2])
        jy, channel, flag = self.density_in_jy(z)[0], self.channel_hz(z), np.asarray(table["flag"])
        per_beam = jy * self.calibration.density[0] * self.calibration.beam_area[0]
        shaped = [edit["id"] for edit in table.meta.get("edits", ()) if edit["action"] in ("merge", "split")]
        at_edge, at_blanks = flag & (Flag.SKY_EDGE | Flag.SPECTRAL_EDGE) > 0, flag & Flag.BLANK > 0
        values = {
            "row": np.arange(len(table)),
            "centroid": centroid,
            "middle": middle,
            "sides": sides_from_middle,
            "beam": self.axes.beam_pixels * pixel,
            "frequency": frequencies[0],
            "band": np.sort(frequencies[1:].T),
            "channel": channel / np.exp(frequencies[0]),
            "flux": np.asarray(table["f_sum"]) * (in_jy_hz := jy * self.width_in_hz(z)),
            "error": np.nan_to_num(np.asarray(table["err_f_sum"]) * in_jy_hz),
            "noise": np.nan_to_num(np.asarray(table["rms"]) * per_beam * np.sqrt(channel), nan=np.inf),
            "cut": np.select([at_edge, at_blanks], [Cut.AT_EDGE, Cut.AT_BLANKS], Cut.WHOLE),
            "shaped": np.isin(table["id"], shaped),
        }
        for name, column in values.items():
            outlines[name] = column
        if not np.isfinite(places).all() or not np.isfinite(frequencies).all():
            raise DaskfindError(f"{self.label} cannot be combined: some of its sources lie beyond its coordinates")
        return outlines

    @cached_property
    def rejections(self) -> np.ndarray:
        """The places that its edits reject, as outlines of no size. A place without a frequency has NaN for it."""
        edits = [edit for edit in self.catalogue.meta.get("edits", ()) if edit["action"] == "reject"]
        places = np.zeros(len(edits), OUTLINE)
        if edits:
            ra, dec, freq, *pixels = np.array([[e[k] for e in edits] for k in ("ra", "dec", "freq", *"zyx")], float)
            z, y, x = pixels - np.array(self.config.input.region[::2] or (0, 0, 0))[:, None]
            if (by_pixel := np.isnan(ra)).any():
                ra[by_pixel], dec[by_pixel] = self.icrs(np.nan_to_num(z[by_pixel]), y[by_pixel], x[by_pixel])
            places["centroid"] = places["middle"] = direction(ra, dec)
            freq = np.where(np.isnan(freq), self.line.frequency(z), freq) * self.to_barycentre(places["centroid"])
            places["frequency"] = np.log(freq)
            places["band"] = np.where(np.isnan(freq)[:, None], [-np.inf, np.inf], np.log(freq)[:, None])
        return places[np.isfinite(places["middle"][:, 0])]
