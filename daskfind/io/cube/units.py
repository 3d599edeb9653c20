"""Units as headers spell them, and as we write them."""

import re
import warnings
from contextlib import suppress

import astropy.units as u

LOWEST_FREQUENCY = 1e6  # Hz: the ionosphere passes nothing lower, so a lower number is in another unit
_NAMES = frozendict(
    {
        name.lower(): name
        for name in ["Jy", "nJy", "uJy", "mJy", "kJy", "K", "uK", "mK", "Hz", "kHz", "MHz", "GHz", "THz"]
    }
    | dict.fromkeys(["kelvin", "kelvins"], "K")
    | dict.fromkeys(["jansky", "janskys"], "Jy")
    | dict.fromkeys(["degree", "degrees"], "deg")
    | dict.fromkeys(["microjy", "mujy", "microjansky"], "uJy")
    | dict.fromkeys(["millijy", "millijansky"], "mJy")
    | dict.fromkeys(["b", "bm"], "beam")
    | {"degk": "K", "per": "/", "sec": "s", "ster": "sr"}
)
# A note in brackets, or the temperature scale after K: "Jy/beam (peak)", "K(Tmb)", "K (Ta*)", "K Tmb".
_REMARK = re.compile(
    r"(?<=\w)\s+[(\[][a-z_*]{2,}( [a-z]{2,})*[)\]]$|\s*[(\[]T[^)\]]*[)\]]|(?<=K)[ _,-]+T_?(mb|b|[ar]\*?)$|^deg (?=K)",
    re.IGNORECASE,
)


def parse_unit(spelling: str) -> u.UnitBase | None:
    """A unit in any letter case, such as JY/BEAM or KM/S; None if it is unknown."""
    spelling = _REMARK.sub("", spelling.strip()).replace("µ", "u").replace("μ", "u")
    per_steradian = re.search(r"\b(sr|ster)", spelling, re.IGNORECASE)

    def usual(word: re.Match) -> str:
        # In capitals, MJY is a megajansky in a surface brightness, and a millijansky anywhere else.
        if word[0] == "MJy" or (word[0] in ("MJY", "Mjy") and per_steradian):
            return "MJy"
        return _NAMES.get(word[0].lower(), word[0].lower())

    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        return u.Unit(re.sub(r"[A-Za-z]+", usual, spelling))
    return None


def unit_text(unit: u.UnitBase) -> str:
    """A unit as radio astronomers write it in BUNIT, such as Jy/beam, which astropy reads back."""
    return unit.to_string().replace(" / ", "/")
