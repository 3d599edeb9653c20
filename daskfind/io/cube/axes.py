"""What a cube's pixels and values mean: sky, spectrum, beam and unit."""

import math
import threading
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
from numpy.typing import ArrayLike

from daskfind.core.constants import LIGHT_KMS
from daskfind.core.window import Window
from daskfind.io.cube import header as headers
from daskfind.io.cube.beam import USUAL_PIXELS, Beam, size_in_pixels
from daskfind.io.cube.standard import standard, unit_doubts, with_spectrum
from daskfind.io.cube.units import parse_unit

_WCSLIB = threading.RLock()  # wcslib is not thread-safe
_USUAL_BEAM_PIXELS = 4.0  # imagers advise 3 to 5 pixels across the beam

# By the start of CTYPE1 or else by RADESYS: astropy's frame, and its name in a VOTable.
_FRAMES = {
    "GLON": ("Galactic", "galactic"),
    "SLON": ("Supergalactic", "supergalactic"),
    "ELON": ("BarycentricMeanEcliptic", "ecl_FK5"),
    "ICRS": ("ICRS", "ICRS"),
    "FK5": ("FK5", "eq_FK5"),
    "FK4": ("FK4", "eq_FK4"),
    "FK4-NO-E": ("FK4NoETerms", "eq_FK4"),
}


def interpolated(x: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Linear interpolation between increasing `known` places, continued in a straight line beyond both ends."""
    left = np.clip(np.searchsorted(known, x) - 1, 0, len(known) - 2)
    return values[left] + (x - known[left]) * (np.diff(values) / np.diff(known))[left]


@dataclass(frozen=True, eq=False, repr=False)
class Axes:
    """A header, interpreted. Pixels count from 0, and methods take numbers or arrays.

    Attributes
    ----------
    cards : str
        The text of the header with the file's own axes.
    beams : numpy.ndarray or None
        Major and minor FWHM in arcsec and position angle in degrees, in one row for the cube or one for each channel.
    spectrum : numpy.ndarray or None
        Each channel's coordinate in SI, where they are unevenly spaced. The cards then hold a linear approximation.
    notes : tuple of str
        What had to be assumed in reading the file.
    """

    cards: str
    beams: np.ndarray | None
    spectrum: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def __reduce__(self) -> tuple:
        return Axes, (self.cards, self.beams, self.spectrum, self.notes)

    def cut(self, window: Window) -> Axes:
        """The axes of a window of the cube."""
        beams = self.beams if self.beams is None or len(self.beams) == 1 else self.beams[window.slices[0]]
        header, spectrum = headers.cut(self.original_header, window), None
        if self.spectrum is not None:
            values = self.spectrum[window.slices[0]]
            header = with_spectrum(header, self._values["CTYPE3"], self._values["CUNIT3"], values)
            spectrum = values if len(values) > 2 else None
        return Axes(header.tostring(), beams, spectrum, self.notes)

    @property
    def original_header(self) -> fits.Header:
        header = fits.Header.fromstring(self.cards)
        for key in ("BMAJ", "BMIN", "BPA"):
            header.remove(key, ignore_missing=True)
        if self.beams is not None:
            major, minor, pa = np.median(self.beams, axis=0)
            header.update(BMAJ=major / 3600, BMIN=minor / 3600, BPA=pa)
        return headers.as_float_image(header)

    @cached_property
    def _standard_cards(self) -> str:
        return standard(self.original_header).tostring()

    @property
    def header(self) -> fits.Header:
        return fits.Header.fromstring(self._standard_cards)

    @cached_property
    def _values(self) -> dict[str, Any]:
        return dict(self.header)

    @property
    def unit(self) -> u.UnitBase:
        """The unit of the voxels; dimensionless if it is missing or unknown."""
        return parse_unit(self._values.get("BUNIT", "")) or u.one

    @property
    def warnings(self) -> list[str]:
        """What the header fails to say, a line each."""
        lacking = [name for name, known in {"sky": self.has_sky, "spectral": self.has_spectral}.items() if not known]
        missing = " or ".join(lacking)
        notes = [f"the header has no usable {missing} coordinates: pixels are given instead"] if missing else []
        notes += [*self.notes, *unit_doubts(self.original_header)]
        if self.beam is None:
            notes.append("the beam is unknown, so fluxes are not divided by its area: give it as input.beam, in arcsec")
        elif not USUAL_PIXELS[0] <= self.beam.pixels <= USUAL_PIXELS[1]:
            notes.append(f"the beam is {self.beam.pixels:.3g} pixels wide: if that is wrong, set input.beam, in arcsec")
        if self.spectrum is not None:
            notes.append("the channels are unevenly spaced: the catalogue allows for it, but FITS headers are linear")
        if self.unit == u.one:
            notes.append(f"BUNIT {self._values.get('BUNIT', '')!r} is no known unit: fluxes have none")
        return notes

    # The sky

    @cached_property
    def _sky_wcs(self) -> Any:
        return self._wcs_of([1, 2])

    @property
    def has_sky(self) -> bool:
        return self._sky_wcs is not None

    @property
    def sky_names(self) -> tuple[str, str]:
        names = {"RA": ("ra", "dec"), "GL": ("l", "b")}
        return names.get(self._values.get("CTYPE1", "RA")[:2], ("lon", "lat"))

    @property
    def pixel_size(self) -> u.Quantity | None:
        """The side of a square of one pixel's area, in the reference channel."""
        if "CDELT1" not in self._values:
            return None
        pc = [[self._values.get(f"PC{i}_{j}", i == j) for j in (1, 2)] for i in (1, 2)]
        area = abs(self._values["CDELT1"] * self._values["CDELT2"] * np.linalg.det(pc))
        if self._values["CTYPE2"].endswith(
            "-CAR"
        ):  # its pixels narrow towards the poles, and fields lie far from CRVAL
            offset = (self._values["NAXIS2"] + 1) / 2 - self._values["CRPIX2"]
            area *= abs(math.cos(math.radians(offset * self._values["CDELT2"] * pc[1][1])))
        return math.sqrt(area) * u.deg

    @property
    def _frame_names(self) -> tuple[str, str] | tuple[None, None]:
        keys = self._values.get("CTYPE1", "")[:4], self._values.get("RADESYS", "")
        return next((_FRAMES[key] for key in keys if key in _FRAMES), (None, None))

    @property
    def frame_name(self) -> str | None:
        """The `system` of a VOTable's COOSYS."""
        return self._frame_names[1]

    @property
    def equinox(self) -> str | None:
        """Such as J2000 or B1950; None for frames without one."""
        year = self._values.get("EQUINOX")
        return f"{'B' if self.frame_name == 'eq_FK4' else 'J'}{year:g}" if year else None

    @property
    def frame(self) -> Any:
        """The astropy frame of the sky coordinates, or None."""
        from astropy import coordinates

        name = self._frame_names[0]
        return name and getattr(coordinates, name)(**({"equinox": self.equinox} if self.equinox else {}))

    def sky(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Longitude (0 to 360) and latitude in degrees; NaN without sky coordinates."""
        x, y = self._stretched(x, y, self._cell_scale(z))
        if not self.has_sky:
            return x * np.nan, y * np.nan
        with _WCSLIB:
            lon, lat = self._sky_wcs.wcs_pix2world(x, y, 0)
        return lon % 360, lat

    def pixel(self, lon: ArrayLike, lat: ArrayLike, z: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of a position in degrees, in channel `z` or else the central one."""
        if not self.has_sky:
            return np.multiply(lon, np.nan), np.multiply(lat, np.nan)
        with _WCSLIB:
            x, y = self._sky_wcs.wcs_world2pix(lon, lat, 0)
        return self._stretched(x, y, 1 / self._cell_scale(self._central_channel if z is None else z))

    def _stretched(self, x: ArrayLike, y: ArrayLike, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x0, y0 = (self._values.get(key, 1) - 1 for key in ("CRPIX1", "CRPIX2"))
        return x0 + np.subtract(x, x0) * scale, y0 + np.subtract(y, y0) * scale

    def _cell_scale(self, z: ArrayLike) -> np.ndarray:
        """A pixel's size over CDELT. With MIRIAD's CELLSCAL = '1/F' it is proportional to wavelength."""
        if self._values.get("CELLSCAL", "").upper() != "1/F" or not self.has_spectral:
            return np.ones(np.shape(z))
        return self._relative_frequency(self._values["CRPIX3"] - 1) / self._relative_frequency(z)

    # The beam

    @cached_property
    def beam(self) -> Beam | None:
        """The median over channels; None unless both the beam and the size of a pixel are known."""
        if self.beams is None or self.pixel_size is None:
            return None
        major, minor, pa = np.median(self.beams, axis=0).tolist()
        return Beam(major, minor, pa, size_in_pixels(self.beams, self.pixel_size.to_value(u.arcsec)))

    @property
    def beam_pixels(self) -> float:
        """The beam's geometric mean FWHM in pixels, or a typical value if the beam is unknown."""
        return self.beam.pixels if self.beam else _USUAL_BEAM_PIXELS

    def beam_area(self, z: ArrayLike) -> np.ndarray | None:
        """The beam's solid angle in pixels, in channel `z`."""
        if self.beams is None or self.pixel_size is None:
            return None
        product = np.interp(np.asarray(z, float), np.arange(len(self.beams)), self.beams[:, 0] * self.beams[:, 1])
        return math.pi / (4 * math.log(2)) * product / self.pixel_size.to_value(u.arcsec) ** 2

    # The spectrum

    @cached_property
    def _spectral_wcs(self) -> Any:
        return self._wcs_of([3])

    @property
    def has_spectral(self) -> bool:
        return self._spectral_wcs is not None

    @property
    def spectral_name(self) -> str:
        """The catalogue's column: freq, v_rad, v_opt, v_app, ...; chan without spectral coordinates."""
        return headers.SPECTRAL[self._values["CTYPE3"][:4]][0] if self.has_spectral else "chan"

    def spectral(self, z: ArrayLike) -> u.Quantity:
        """The spectral coordinate in SI; the channel number itself if there is none."""
        z = np.asarray(z, float)
        if not self.has_spectral:
            return z * u.one
        if self.spectrum is not None:
            return interpolated(z, np.arange(len(self.spectrum)), self.spectrum) * u.Unit(self._values["CUNIT3"])
        with _WCSLIB:
            (values,) = self._spectral_wcs.wcs_pix2world(z.ravel(), 0)
        return values.reshape(z.shape) * u.Unit(self._values["CUNIT3"])

    def channel_width(self, z: ArrayLike) -> u.Quantity:
        """The positive width of channel `z`, in the unit of `spectral`."""
        if self.spectrum is not None:  # a gap between two spectral windows belongs to neither of its neighbours
            steps = np.pad(abs(np.diff(self.spectrum)), 1, mode="edge")
            widths = np.minimum(steps[:-1], steps[1:])
            return np.interp(np.asarray(z, float), np.arange(len(widths)), widths) * u.Unit(self._values["CUNIT3"])
        return abs(self.spectral(np.add(z, 0.5)) - self.spectral(np.subtract(z, 0.5)))

    @property
    def channel_kms(self) -> float | None:
        """The central channel's width in km/s: along the axis if that is a velocity, else c Δν/ν."""
        if not self.has_spectral:
            return None
        z = self._central_channel
        if self.spectral_name.startswith("v_"):
            return float(self.channel_width(z).to_value("km/s"))
        low, centre, high = self._relative_frequency([z - 0.5, z, z + 0.5])
        return float(LIGHT_KMS * abs(high - low) / centre) if centre > 0 else None

    @property
    def _central_channel(self) -> float:
        return (self._values["NAXIS3"] - 1) / 2

    def _relative_frequency(self, z: ArrayLike) -> np.ndarray:
        """Frequency, up to a constant factor, so that no rest frequency is needed."""
        value = self.spectral(z).value
        beta = value / 1e3 / LIGHT_KMS
        match self.spectral_name:
            case "freq" | "wavenumber":
                return value
            case "v_rad":
                return 1 - beta
            case "v_opt":
                return 1 / (1 + beta)
            case "v_app":
                return np.sqrt((1 - beta) / (1 + beta))
            case "redshift":
                return 1 / (1 + value)
        return 1 / value

    # wcslib

    @property
    def wcs(self) -> Any:
        """A fresh three-axis astropy WCS, linear in pixels along axes without usable coordinates."""
        keep = [1, 2] * self.has_sky + [3] * self.has_spectral
        return self._parsed(keep)

    def _parsed(self, axes: list[int]) -> Any:
        from astropy.wcs import WCS

        header = self.header
        for axis in {1, 2, 3} - set(axes):
            del header[f"C*{axis}"], header[f"P?{axis}_*"]
        if header.get("CUNIT3") == "m/s" and "-" in header["CTYPE3"] and "RESTWAV" not in header:
            header.setdefault("RESTFRQ", 1e9)  # wcslib wants one for a non-linear velocity axis, where it cancels
        with _WCSLIB, warnings.catch_warnings(action="ignore"):
            return WCS(header)

    def _wcs_of(self, axes: list[int]) -> Any:
        """The WCS of these axes alone, so that a fault in the others does not spoil it; None if it is unusable."""
        if f"CTYPE{axes[0]}" not in self._values:
            return None
        try:
            with _WCSLIB:
                return self._parsed(axes).sub(axes)
        except ValueError, KeyError, MemoryError:  # astropy's errors for bad projections and missing tables
            return None
