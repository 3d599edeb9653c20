"""A table's file as pieces that can be read one at a time, by any process that sees the file."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from astropy.io import fits
from astropy.table import Table
lazy from pyarrow.parquet import ParquetFile, read_metadata

from daskfind.io.tables.formats import FITS_BLOCK, format_of, parquet_files
from daskfind.io.tables.read import read_table, reading
lazy from daskfind.io.tables.arrow import from_parquet
lazy from daskfind.io.tables.text import Layout, read_layout, read_rows, spans

PIECE_BYTES = 2**24

# Called with the names of the columns that are needed, or None for all. It may return more.
Piece = Callable[[Sequence[str] | None], Table]


def file_pieces(path: Path) -> list[Piece]:
    """Runs of rows, in order. VOTable, ECSV and compressed files cannot be cut, and are read whole at once."""
    with reading(path):
        cut = None if path.suffix == ".gz" else CUTTERS.get(format_of(path))
        pieces = cut(path.absolute()) if cut else []
    return pieces or table_pieces(read_table(path))


def table_pieces(table: Table) -> list[Piece]:
    rows = PIECE_BYTES // 16
    return [partial(_held, table[start : start + rows]) for start in range(0, max(len(table), 1), rows)]


def _held(table: Table, names: Sequence[str] | None) -> Table:
    return table


def _cut_fits(path: Path) -> list[Piece]:
    with fits.open(path) as hdus:
        hdu = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)), None)
        if not isinstance(hdu, fits.BinTableHDU) or hdu.header["PCOUNT"]:
            return []
        header, offset = hdu.header.copy(), hdu.fileinfo()["datLoc"]
    width, rows = header["NAXIS1"], header["NAXIS2"]
    if offset + width * rows > path.stat().st_size:
        raise ValueError(f"it is too short for the {rows:,} rows in its header")
    step, pieces = max(PIECE_BYTES // max(width, 1), 1), list[Piece]()
    for start in range(0, rows, step):
        header["NAXIS2"] = min(step, rows - start)
        pieces.append(partial(_read_fits, path, header.tostring(), offset + start * width, header["NAXIS2"] * width))
    return pieces


def _read_fits(path: Path, header: str, offset: int, size: int, names: Sequence[str] | None) -> Table:
    with path.open("rb") as file:
        file.seek(offset)
        hdu = fits.BinTableHDU.fromstring(header.encode() + file.read(size + -size % FITS_BLOCK))
    return Table.read(hdu, unit_parse_strict="silent", mask_invalid=False)


def _cut_parquet(path: Path) -> list[Piece]:
    files = parquet_files(path)
    return [partial(_read_parquet, file, k) for file in files for k in range(read_metadata(file).num_row_groups)]


def _read_parquet(path: Path, group: int, names: Sequence[str] | None) -> Table:
    with ParquetFile(path) as file:
        with_masks = names and [name for name in file.schema_arrow.names if name.removesuffix(".mask") in names]
        return from_parquet(file.read_row_group(group, with_masks))


def _cut_text(path: Path) -> list[Piece]:
    if path.stat().st_size < 4 * PIECE_BYTES:  # parsing is slow, so do it only once where that is affordable
        return []
    layout = read_layout(path)
    return [partial(_read_text, path, layout, span) for span in spans(path, layout.start, PIECE_BYTES)]


def _read_text(path: Path, layout: Layout, span: tuple[int, int], names: Sequence[str] | None) -> Table:
    with reading(path):
        return read_rows(path, layout, span)


CUTTERS = {"fits": _cut_fits, "parquet": _cut_parquet, "csv": _cut_text}
