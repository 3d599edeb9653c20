"""Which format a file's name stands for."""

import re
from pathlib import Path

lazy from dask.utils import natural_sort_key

SUFFIXES = {
    ".fits": "fits",
    ".fit": "fits",
    ".xml": "votable",
    ".vot": "votable",
    ".votable": "votable",
    ".ecsv": "ecsv",
    ".csv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
}
# Text formats that describe their own columns, by how they begin. The names are astropy's.
OPENINGS = {
    "cds": rb"(?ms).*^Byte-by-byte Description of file",
    "ipac": rb"(?:\\.*\n)*\|.*\|\s*\n\| *(?:char|int|long|real|float|double)\b",
    "sextractor": rb"# +1 +\w+.*\n# +2 +\w+",
}
FITS_BLOCK = 2880  # bytes
# VOTable's COOSYS systems, and their names in FITS.
SYSTEMS = {"ICRS": "ICRS", "eq_FK5": "FK5", "eq_FK4": "FK4"}
# A spreadsheet runs a cell that starts like this, unless an apostrophe goes before it.
FORMULA = r"(\s*[=+\-@]|[\t\r])"


def format_of(path: Path) -> str:
    """The format of a table to read. Whatever has no known suffix or opening is delimited text, like CSV."""
    if path.is_dir():
        return "parquet"
    if known := SUFFIXES.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        return known
    with path.open("rb") as file:
        head = file.read(2**16)
    return next((name for name, opening in OPENINGS.items() if re.match(opening, head)), "csv")


def parquet_files(path: Path) -> list[Path]:
    """The file itself, or a folder's files in the order in which dask wrote them: part.2 before part.10."""
    files = (file for file in path.rglob("[!._]*") if SUFFIXES.get(file.suffix) == "parquet")
    return sorted(files, key=lambda file: natural_sort_key(str(file))) or [path]
