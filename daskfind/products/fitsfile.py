"""Writing FITS images piece by piece.

Astropy takes 0.9 ms of CPU for each small file and this 0.15 ms, and each source has up to 13 of them.
Its `StreamingHDU` cannot skip ahead, which keeps masks sparse and lets threads share the work.
"""

import math
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
from astropy.io import fits
from numpy.typing import DTypeLike

from daskfind.products.text import CREATOR

_RECORD = 2880
_PAGE = 4096  # voxels


def card_text(header: fits.Header, *, without: str = "") -> str:
    """A header's cards, apart from those that `opening` makes and the keywords that match `without`."""
    skipped = re.compile(f"SIMPLE|BITPIX|NAXIS\\d*|ORIGIN|{without}")
    kept = (card.image for card in header.cards if not skipped.fullmatch(card.keyword))
    return "".join(kept) + fits.Card("ORIGIN", CREATOR).image


def number_cards(values: Mapping[str, float]) -> str:
    return "".join(f"{key:8}= {str(value).upper():>20}".ljust(80) for key, value in values.items())


def opening(shape: tuple[int, ...], dtype: np.dtype, cards: str) -> bytes:
    """The whole header of a primary image."""
    bits = 8 * dtype.itemsize * (-1 if dtype.kind == "f" else 1)
    layout = {"BITPIX": bits, "NAXIS": len(shape)} | {f"NAXIS{n}": size for n, size in enumerate(shape[::-1], 1)}
    text = f"{'SIMPLE  =':29}{'T':51}{number_cards(layout)}{cards}END"
    return (text + " " * (-len(text) % _RECORD)).encode("ascii")


@contextmanager
def streamed_image(path: Path, shape: tuple[int, ...], dtype: DTypeLike, cards: str) -> Iterator:
    """Yields the function that appends the image's next voxels."""
    stored = np.dtype(dtype).newbyteorder(">")
    with path.open("wb") as file:
        file.write(opening(shape, stored, cards))
        yield lambda voxels: file.write(np.ascontiguousarray(voxels, stored).data)
        file.write(bytes(-math.prod(shape) * stored.itemsize % _RECORD))


@dataclass(frozen=True)
class SparseImage:
    """An open image that starts as zeros, which take no room on disk. Threads may each fill their own stretch of it.

    It cannot be sent to another process. NFS keeps no two hosts' writes to one file apart, so a file has one writer.
    """

    file: BinaryIO
    offset: int
    dtype: np.dtype
    lock: threading.Lock = field(default_factory=threading.Lock)

    def write(self, first: int, voxels: np.ndarray) -> None:
        """Store consecutive voxels from number `first` on, skipping the pages that hold only zeros."""
        flat = np.ascontiguousarray(voxels).reshape(-1)
        bits = flat.view(f"u{flat.itemsize}")
        used = np.maximum.reduceat(bits, np.arange(0, len(flat), _PAGE)) > 0
        spans = _PAGE * np.flatnonzero(np.diff(used, prepend=False, append=False)).reshape(-1, 2)
        parts = {start: flat[start:stop].astype(self.dtype, copy=False) for start, stop in spans.tolist()}
        with self.lock:
            for start, part in parts.items():
                self.file.seek(self.offset + (first + start) * self.dtype.itemsize)
                self.file.write(part.data)


@contextmanager
def sparse_image(path: Path, shape: tuple[int, ...], dtype: DTypeLike, cards: str) -> Iterator[SparseImage]:
    stored = np.dtype(dtype).newbyteorder(">")
    header, size = opening(shape, stored, cards), math.prod(shape) * stored.itemsize
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + size + -size % _RECORD)
        yield SparseImage(file, len(header), stored)
