"""The cards of maps and cubelets, printed once for all sources."""

from astropy.io import fits

from daskfind.core.window import Triple
from daskfind.measure import Imager
from daskfind.products.catalogue import unit_text
from daskfind.products.fitsfile import card_text, number_cards

_THIRD_AXIS = r"C\w+3|CELLSCAL"
_VARYING = r"CRPIX\d|BUNIT|OBJECT"


class Cards:
    """The card text of each kind of picture, given its first voxel in the cube."""

    def __init__(self, imager: Imager) -> None:
        header, units = imager.cube.header, imager.units
        names = {kind: unit_text(unit) for kind, unit in units.items()}
        # SoFiA-image-pipeline knows moment 0 by this spelling.
        names["mom0"] = "*".join(filter(None, (names["cube"], names["spectral"])))
        self._unit_cards = {kind: fits.Card("BUNIT", name).image for kind, name in names.items() if name}
        self._reference = [header.get(f"CRPIX{axis}", 0.0) for axis in (1, 2, 3)]
        self._cube = card_text(header, without=_VARYING)
        self._sky = card_text(header, without=f"{_VARYING}|{_THIRD_AXIS}")
        self._slice = card_text(_slice_header(imager), without=_VARYING)

    def cube(self, kind: str, start: Triple) -> str:
        return self._cube + self._shifted(start, 3) + self._unit_cards.get(kind, "")

    def sky(self, kind: str, start: Triple) -> str:
        return self._sky + self._shifted(start, 2) + self._unit_cards.get(kind, "")

    def slice(self, start: Triple, length: int) -> str:
        reference = {"CRPIX1": (length + 1) / 2, "CRPIX2": self._reference[2] - start[0]}
        return self._slice + number_cards(reference) + self._unit_cards.get("pv", "")

    def _shifted(self, start: Triple, axes: int) -> str:
        return number_cards({f"CRPIX{n + 1}": self._reference[n] - start[2 - n] for n in range(axes)})


def _slice_header(imager: Imager) -> fits.Header:
    """Offset along the cut, then the cube's spectral axis."""
    cube, size = imager.cube.header, imager.cube.axes.pixel_size
    header = fits.Header({"CTYPE1": "ANGLE", "CRVAL1": 0.0})
    if size is not None:
        header.update(CDELT1=float(size.to_value("deg")), CUNIT1="deg")
    header.update({f"{key}2": cube[f"{key}3"] for key in ("CTYPE", "CRVAL", "CDELT", "CUNIT") if f"{key}3" in cube})
    header.update({key: cube[key] for key in ("RESTFRQ", "RESTWAV", "SPECSYS") if key in cube})
    return header
