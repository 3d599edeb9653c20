"""The pair search: sources are filed under the cells of sky that their circles touch, and objects look up one cell."""

from collections.abc import Iterator

import numpy as np

from daskfind.core.errors import DaskfindError

MAX_PAIRS = 30_000_000
ROWS_IN_CACHE, TRIALS_AT_ONCE = 2**16, 200_000

type Batch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def offsets(ra: np.ndarray, dec: np.ndarray, to_ra: np.ndarray, to_dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Arcseconds east and north from one position to another, less than a few degrees away."""
    # Differences are taken in float64. After that float32, whose sines are ten times quicker, loses nothing.
    turn = to_ra - ra
    turn = np.radians(turn - 360 * np.rint(turn / 360)).astype(np.float32)
    rise, dec, polar = (np.radians(a).astype(np.float32) for a in (to_dec - dec, dec, 90 - np.abs(to_dec)))
    east = np.sin(polar) * np.sin(turn)
    north = np.sin(rise) + 2 * np.sin(dec) * np.sin(polar) * np.sin(turn / 2) ** 2
    scale = (1 + (east**2 + north**2) / 6) * np.float32(np.degrees(3600))  # from the sine of an angle to the angle
    return east * scale, north * scale


def check_pairs(count: int, radius: float) -> int:
    """The count, unless so many pairs would fill the memory."""
    if count > MAX_PAIRS:
        raise DaskfindError(f"more than {MAX_PAIRS:,} pairs lie within {radius:g}″: give a smaller radius")
    return count


# SciPy's KDTree took 2.6 s of CPU where this takes 0.2 s (a million sources, two million objects, 18″).
class SourceIndex:
    """Finds the sources within `radius` arcseconds of any position. Sources at NaN are never found."""

    def __init__(self, ra: np.ndarray, dec: np.ndarray, radius: float) -> None:
        self.ra, self.dec, self.radius = ra, dec, radius
        self.height = max(4 * radius, 10) / 3600
        middles = (np.arange(int(180 / self.height) + 2) + 0.5) * self.height
        self.cells = np.maximum(360 * np.sin(np.radians(middles)) / self.height, 1).astype(np.int64)
        self.first_cell = np.cumsum(self.cells) - self.cells
        # Cells share slots, but two adjacent zones have fewer cells than there are slots: no source is found twice.
        self.slot_bits = max(int(4 * len(ra)).bit_length(), 19)
        self.slots = 1 << self.slot_bits
        # A byte for each slot tells its cells apart, so that most objects in a sparse field need no second look.
        self.marks = np.zeros(self.slots, np.uint8)
        batches = np.array_split(np.flatnonzero(np.isfinite(dec)), len(dec) // ROWS_IN_CACHE + 1)
        filed = np.concatenate([self._file(batch, side) for batch in batches for side in (-1, 1)])
        filed.sort()
        self.filed = filed.astype(np.uint32)
        filed >>= 32
        self.starts = np.zeros(self.slots + 1, np.int32)
        np.add.at(self.starts[1:], filed, np.int32(1))
        np.cumsum(self.starts, out=self.starts)

    def _zone(self, dec: np.ndarray) -> np.ndarray:
        return ((dec + 90) * (1 / self.height)).astype(np.int64)

    def _slot(self, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's slot, and its bit among that slot's marks."""
        return cell & (self.slots - 1), np.uint8(1) << ((cell >> self.slot_bits).astype(np.uint8) & 7)

    def _file(self, source: np.ndarray, side: int) -> np.ndarray:
        """slot << 32 | source, for each circle's cells in its lower zone, or in its upper zone if that is another."""
        reach = self.radius / 3600 * 1.001
        zone = self._zone(np.clip(self.dec[source] + side * reach, -90, 90))
        if side > 0:
            other = zone != self._zone(np.maximum(self.dec[source] - reach, -90))
            source, zone = source[other], zone[other]
        cells, turns = self.cells[zone], self.ra[source] / 360
        to_pole = np.radians(90 - np.abs(self.dec[source])).astype(np.float32)
        sine = np.float32(np.radians(reach)) / np.maximum(np.sin(to_pole), 1e-12)
        half = np.where(sine < 1, np.arcsin(np.minimum(sine, 1)) / (2 * np.pi), 1)
        west = np.floor((turns - half) * cells).astype(np.int64)
        count = np.minimum(np.floor((turns + half) * cells).astype(np.int64) - west + 1, cells)
        owner, cell = runs(west, count)
        slot, mark = self._slot(self.first_cell[zone][owner] + cell % cells[owner])
        np.bitwise_or.at(self.marks, slot, mark)
        return slot << 32 | source[owner]

    def pairs(self, ra: np.ndarray, dec: np.ndarray) -> Iterator[Batch]:
        """Batches of (source, position, east, north), in order of position. Positions are finite, 0 ≤ ra < 360."""
        zone = self._zone(dec)
        slot, mark = self._slot(self.first_cell.take(zone) + (ra / 360 * self.cells.take(zone)).astype(np.int64))
        near = np.flatnonzero(self.marks.take(slot) & mark > 0)
        start = self.starts.take(slot := slot.take(near))
        count = (self.starts[1:].take(slot) - start).astype(np.int64)
        trials = np.cumsum(count)
        cuts = np.searchsorted(trials, np.arange(TRIALS_AT_ONCE, count.sum(), TRIALS_AT_ONCE))
        for batch in map(slice, [0, *cuts], [*cuts, None], strict=False):
            owner, entry = runs(start[batch], count[batch])
            yield self._within(self.filed.take(entry).astype(np.intp), near[batch].take(owner), ra, dec)

    def _within(self, source: np.ndarray, position: np.ndarray, ra: np.ndarray, dec: np.ndarray) -> Batch:
        close = np.flatnonzero(np.abs(self.dec.take(source) - dec.take(position)) <= self.radius / 3600)
        source, position = source[close], position[close]
        source_ra, source_dec = self.ra.take(source), self.dec.take(source)
        east, north = offsets(source_ra, source_dec, ra[position], dec[position])
        turn = np.abs(source_ra - ra[position])
        antipodal = (np.abs(turn - 180) < 90) & (np.abs(source_dec) < 45)  # their offsets are small too
        keep = np.flatnonzero((east**2 + north**2 <= self.radius**2) & ~antipodal)
        return source[keep], position[keep], east[keep], north[keep]


def runs(start: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of consecutive integers laid end to end: which run each belongs to, and the integers."""
    owner = np.repeat(np.arange(len(count)), count)
    return owner, np.arange(len(owner)) + (start - np.cumsum(count) + count)[owner]
