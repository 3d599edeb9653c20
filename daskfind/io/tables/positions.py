"""Which columns hold a table's sky positions, in what frame and notation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
lazy from astropy.coordinates import SkyCoord

from daskfind.core.errors import DaskfindError
from daskfind.io.tables.columns import listed, named_column, numbers, plain_name, unit_of
from daskfind.io.tables.formats import format_of
from daskfind.io.tables.read import read_table
lazy from daskfind.io.tables.text import read_layout

RA, DEC = "rightascension|alpha|ra", "declination|delta|decl|dec|de"
GLON, GLAT = "(gal(actic)?|g)lon(g|gitude)?|(gal)?l|lii", "(gal(actic)?|g)lat(itude)?|(gal)?b|bii"
NOTATION = r"[jb]?(2000|1950)|icrs|fk[45]|deg(rees)?|hours|hms|dms"  # says how a position is written, not which it is
DEGREES_IN = {"rad": 180 / np.pi, "arcmin": 1 / 60, "arcsec": 1 / 3600, "mas": 1 / 3.6e6}
DEGREES_IN |= dict.fromkeys(["h", "hr", "hour", "hours", "hourangle"], 15.0)
NO_POSITION = -99, -999, -9999
SEXAGESIMAL = re.compile(
    r"([+\-−]?)\s*(\d+)\s*([hd°: ])\s*([0-5]?\d(?:\.\d*)?)(?:[m'′: ]+([0-6]?\d(?:\.\d*)?))?[ms'\"′″]*"
)


@dataclass(frozen=True)
class PositionColumns:
    """The two columns, and their frame: icrs, fk5, fk4 or galactic."""

    lon: str
    lat: str
    system: str = "icrs"
    equinox: float | None = None

    def degrees(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude in the table's own frame. Both are NaN where either is missing."""
        lon = _degrees(table, self.lon, hours=self.system != "galactic")
        lat = _degrees(table, self.lat, hours=False)
        if (
            lon.min(initial=0) >= -360
            and lon.max(initial=0) <= 360
            and -90 <= lat.min(initial=0) <= lat.max(initial=0) <= 90
        ):
            return lon, lat
        odd = np.flatnonzero(~((np.abs(lon) <= 360) & (np.abs(lat) <= 90)))
        wrong = odd[np.isfinite(lon[odd] + lat[odd]) & ~np.isin(lat[odd], NO_POSITION)]
        if wrong.size:
            place = f"{self.lon} = {lon[wrong[0]]:g}°, {self.lat} = {lat[wrong[0]]:g}°"
            raise DaskfindError(f"{place} is not a position on the sky")
        lon[odd] = lat[odd] = np.nan
        return lon, lat

    def coordinates(self, table: Table) -> SkyCoord:
        prefix = {"fk4": "B", "fk5": "J"}.get(self.system)
        equinox = {"equinox": f"{prefix}{self.equinox}"} if prefix and self.equinox else {}
        return SkyCoord(*self.degrees(table), unit="deg", frame=self.system, **equinox)

    def icrs(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """ICRS right ascension, from 0 to below 360, and declination, in degrees."""
        if self.system == "icrs":
            ra, dec = self.degrees(table)
        else:
            converted = self.coordinates(table).icrs
            ra, dec = converted.ra.deg, converted.dec.deg
        ra[ra < 0] += 360
        ra[ra >= 360] = 0
        return ra, dec


def read_positions(path: str | Path, *, frame: Any = "icrs") -> SkyCoord:
    """Read the sky positions in a file.

    Parameters
    ----------
    path : str or Path
        A table, or a bare list of two columns of degrees.
    frame : str or astropy frame
        The frame of a bare list. A table gives its own.

    Returns
    -------
    SkyCoord
        Rows without a position are left out.
    """
    path, table = Path(path), read_table(path)
    if format_of(path) == "csv" and len(table.columns) == 2 and not read_layout(path).has_header:
        positions = SkyCoord(*PositionColumns(*table.colnames).degrees(table), unit="deg", frame=frame)
    else:
        positions = position_columns(table).coordinates(table)
    return positions[np.isfinite(positions.data.lat)]


def position_columns(table: Table, names: Sequence[str] | None = None) -> PositionColumns:
    """Recognise the two columns of the sky position, and their frame.

    Parameters
    ----------
    table : astropy.table.Table
        Only its names and `meta` are looked at.
    names : pair of str, optional
        The columns to use, in any letter case. By default they are found by their names.

    Returns
    -------
    PositionColumns
        Its `icrs(table)` gives degrees, and its `coordinates(table)` a SkyCoord in the table's own frame.
    """
    if names and len(names) != 2:
        raise DaskfindError(f"a position needs two columns, such as RA,DEC, not {','.join(names)}")
    lon, lat = (named_column(table, name) for name in names) if names else _recognise(table)
    if re.fullmatch(f"({GLON})(deg)?", plain_name(lon)):
        return PositionColumns(lon, lat, "galactic")
    for word, system in ("1950", "fk4"), ("fk4", "fk4"), ("icrs", "icrs"), ("2000", "icrs"):
        if word in lon.lower():
            return PositionColumns(lon, lat, system)
    stated = {str(key).upper(): value for key, value in table.meta.items()}
    equinox = float(str(stated.get("EQUINOX") or 0).lstrip("BJ")) or None
    by_equinox = "icrs" if equinox is None else "fk4" if equinox < 1984 else "fk5"  # the FITS standard's rule
    system = str(stated.get("RADESYS") or by_equinox).strip().lower()
    if system not in ("icrs", "fk5", "fk4"):
        raise DaskfindError(f"the frame {system!r} is none of ICRS, FK5 and FK4")
    return PositionColumns(lon, lat, system, equinox)


def _recognise(table: Table) -> tuple[str, str]:
    """The one pair of the best kind: marked as main, plainly named, named alike (RA_HI, DEC_HI), or Galactic."""
    bare = {name: re.sub(NOTATION, "", plain_name(name)) for name in table.colnames}
    ucds = {name: str((table[name].info.meta or {}).get("ucd")).lower() for name in bare}

    def pairs(labels: dict[str, str], lon: str, lat: str) -> list[tuple[str, str]]:
        lons, lats = ([name for name in labels if re.fullmatch(word, labels[name])] for word in (lon, lat))
        return list(zip(lons, lats, strict=True)) if len(lons) == len(lats) else []

    alike = [
        (lon, lat)
        for lon in bare
        if (parts := re.fullmatch(f"(.*?)(?:{RA})(.*)", bare[lon]))
        if not re.search("err|sig|unc|pm|off|^[ed]$|^(m|s|min|sec)$", parts[1] + parts[2])
        for lat in bare
        if re.fullmatch(f"{parts[1]}({DEC}){parts[2]}", bare[lat])
    ]
    main = pairs(ucds, "pos.eq.ra;meta.main", "pos.eq.dec;meta.main")
    found = main or pairs(bare, RA, DEC) or alike or pairs(bare, GLON, GLAT)
    if not found:
        raise DaskfindError(f"no columns are named like RA and Dec, or l and b; there are: {listed(table)}")
    if len(found) > 1:
        raise DaskfindError(f"the position could be in {' or '.join(map(','.join, found))}")
    return found[0]


def _degrees(table: Table, name: str, *, hours: bool) -> np.ndarray:
    """Angles from numbers in the column's unit, or from text, where 12:30:00 is in hours if `hours`."""
    ending = re.search(r"(?<=[\W_])(rad|hours)(?=(ians)?$)", name.lower())  # as in ra_rad
    unit = unit_of(table, name).lower() or (ending[1] if ending else "")
    if table[name].dtype.kind in "iuf":
        values = numbers(table, name)
        return values * DEGREES_IN[unit] if unit in DEGREES_IN else values
    column = table[name]
    cells = np.where(np.ma.getmaskarray(column), "", np.asarray(column).astype(str)).tolist()
    return np.array([_angle(cell.strip(), name, hours=hours) for cell in cells], dtype=float)


# astropy's Angle took 16 times as long (0.39 s for 20,000 cells), which is seconds in a catalogue of 100,000 rows.
def _angle(text: str, column: str, *, hours: bool) -> float:
    if parts := SEXAGESIMAL.fullmatch(text.replace(",", ".")):
        sign, whole, mark, minutes, seconds = parts.groups()
        value = int(whole) + float(minutes) / 60 + float(seconds or 0) / 3600
        return value * (-1 if sign in ("-", "−") else 1) * (15 if mark == "h" or (hours and mark in ": ") else 1)
    try:
        return float(text.replace(",", ".").rstrip("°d") or "nan")
    except ValueError:
        raise DaskfindError(f"{text[:40]!r} in column {column!r} is not an angle") from None
