"""The cards of maps and cubelets, printed once for all sources."""

import astropy.units as u
from astropy.io import fits

from daskfind.core.window import Window
from daskfind.measure import Imager
from daskfind.products.fitsfile import card_text, number_cards
from daskfind.products.text import unit_text

_THIRD_AXIS = r"C\w+3|CELLSCAL"
_VARYING = r"CRPIX\d|BUNIT|OBJECT"


class Cards:
    """The card text of each kind of picture, given its window of the cube."""

    def __init__(self, imager: Imager) -> None:
        header = imager.cube.header
        names = {kind: unit_text(unit) for kind, unit in imager.units.items()} | {"mom0": _moment_unit(imager)}
        self._unit_cards = {kind: fits.Card("BUNIT", name).image for kind, name in names.items() if name}
        self._reference = [header.get(f"CRPIX{axis}", 0.0) for axis in (1, 2, 3)]
        self._axes = imager.cube.axes
        even = self._axes.spectrum is None
        self._cube = card_text(header, without=_VARYING if even else f"{_VARYING}|C(RVAL|DELT)3")
        self._sky = card_text(header, without=f"{_VARYING}|{_THIRD_AXIS}")
        self._slice = card_text(_slice_header(imager), without=_VARYING if even else f"{_VARYING}|C(RVAL|DELT)2")

    def cube(self, kind: str, window: Window) -> str:
        return self._cube + self._sky_cards(window) + self._spectral_cards(window, 3) + self._unit_cards.get(kind, "")

    def sky(self, kind: str, window: Window) -> str:
        return self._sky + self._sky_cards(window) + self._unit_cards.get(kind, "")

    def slice(self, kind: str, window: Window, length: int) -> str:
        centre = number_cards({"CRPIX1": (length + 1) / 2})
        return self._slice + centre + self._spectral_cards(window, 2) + self._unit_cards.get(kind, "")

    def _sky_cards(self, window: Window) -> str:
        return number_cards({f"CRPIX{n + 1}": self._reference[n] - window.start[2 - n] for n in range(2)})

    def _spectral_cards(self, window: Window, axis: int) -> str:
        if self._axes.spectrum is None:
            return number_cards({f"CRPIX{axis}": self._reference[2] - window.start[0]})
        header = self._axes.cut(window).header  # uneven channels get the straight line that suits this window
        return number_cards({f"{key}{axis}": header[f"{key}3"] for key in ("CRPIX", "CRVAL", "CDELT")})


def _moment_unit(imager: Imager) -> str:
    """SoFiA-image-pipeline knows moment 0 by a few spellings. Astropy reads one for Hz rightly, but none for m/s."""
    voxel, spectral = imager.units["cube"], imager.units["spectral"]
    if voxel != u.Jy / u.beam or spectral == u.one:
        return unit_text(imager.units["mom0"])
    as_sofia = imager.settings.dialect == "sofia" and spectral == u.m / u.s
    return "Jy/beam*m/s" if as_sofia else f"beam-1 Jy*{unit_text(spectral)}"


def _slice_header(imager: Imager) -> fits.Header:
    """Offset along the cut, then the cube's spectral axis."""
    cube, size = imager.cube.header, imager.cube.axes.pixel_size
    header = fits.Header({"CTYPE1": "ANGLE", "CRVAL1": 0.0})
    if size is not None:
        header.update(CDELT1=float(size.to_value("deg")), CUNIT1="deg")
    header.update({f"{key}2": cube[f"{key}3"] for key in ("CTYPE", "CRVAL", "CDELT", "CUNIT") if f"{key}3" in cube})
    header.update({key: cube[key] for key in ("RESTFRQ", "RESTWAV", "SPECSYS") if key in cube})
    return header
