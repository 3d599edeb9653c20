"""The reference's local density and its coverage, from the gaps between its objects along a space-filling curve.

The curve covers equal areas in equal lengths, so the gaps in a random field are exponential with mean 1/λ. A gap
that crosses an edge or a hole is an outlier: it does not lower the density, and it marks the sky that is not covered.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

BITS = 22  # along each side of the four squares that the sky is mapped to; float32 holds no more
TILE_BITS = 2 * (BITS - 6)  # tiles of 2.5 square degrees
STEP_AREA = 4 * np.pi * np.degrees(3600) ** 2 / 4 ** (BITS + 1)
NEIGHBOURS = 256  # as many as the paper counts within 5′
LONGEST_GAP = 7  # in mean gaps; 0.7% of a random field lies in longer ones

_SPREAD = np.sum([(np.arange(2**11) >> bit & 1) << 2 * bit for bit in range(11)], axis=0)  # abc -> 0a0b0c
_LOW_AND_HIGH = [(_SPREAD << bit, _SPREAD << bit + BITS) for bit in (0, 1)]


def curve_position(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Steps along a Z-order curve on the equal-area octahedral map, for finite positions with 0 ≤ ra < 360."""
    turn = ra / 90
    quarter, side = np.floor(turn), np.float32(2**BITS - 2)
    from_pole = np.sin((90 - np.abs(dec)).astype(np.float32) * np.float32(np.pi / 360)) * (side * 2**0.5)
    u = from_pole * (turn - quarter).astype(np.float32)
    shift = (dec < 0) * (side - from_pole)
    steps = quarter.astype(np.int64) << 2 * BITS
    for along, (low, high) in zip((u + shift, from_pole - u + shift), _LOW_AND_HIGH, strict=True):
        cell = along.astype(np.int64)
        steps |= low.take(cell & 2047) | high.take(cell >> 11)
    return steps


class ZOrderCurve:
    """The curve through only those tiles that hold sources, joined end to end."""

    def __init__(self, ra: np.ndarray, dec: np.ndarray) -> None:
        steps = curve_position(ra, dec)
        self.used = np.bincount(steps >> TILE_BITS, minlength=4 ** (BITS + 1) >> TILE_BITS) > 0
        self.skipped = np.cumsum(~self.used) << TILE_BITS
        self.order = np.argsort(steps)
        self.sources = (steps - self.skipped[steps >> TILE_BITS])[self.order]

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {"used": self.used, "skipped": self.skipped}  # all that workers need

    def place(self, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which objects lie on the curve, and where."""
        steps = curve_position(ra, dec)
        tile = steps >> TILE_BITS
        on = self.used.take(tile)
        steps -= self.skipped.take(tile)
        return on, steps if on.all() else steps[on]

    def density(self, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Objects per square arcsecond at each source, and whether they cover it. Sorts `objects` in place."""
        length = int(self.used.sum()) << TILE_BITS
        with ThreadPoolExecutor(threads := min(os.process_cpu_count() or 1, 8)) as pool:
            cuts = len(objects) * np.arange(1, threads) // threads
            if len(objects):
                objects.partition(cuts)
            list(pool.map(np.ndarray.sort, np.split(objects, cuts)))
            if np.count_nonzero(repeats := objects[1:] == objects[:-1]) > len(objects) / 100:
                objects = objects[np.append(True, ~repeats)]
            if len(objects) < 2:
                return np.full(len(self.order), 1 / (max(length, 1) * STEP_AREA)), np.ones(len(self.order), bool)
            runs = max(len(objects) // NEIGHBOURS, 1)
            blocks, after = (
                objects[: runs * NEIGHBOURS].reshape(runs, -1),
                pool.submit(objects.searchsorted, self.sources),
            )
            mean_gap = np.concatenate(list(pool.map(_mean_gap, np.array_split(blocks, runs // 512 + 1))))
        local = mean_gap[np.minimum(after.result() // NEIGHBOURS, runs - 1)]
        gap = objects.take(after.result(), mode="clip") - objects.take(after.result() - 1, mode="clip")
        beyond = np.maximum(objects[0] - self.sources, self.sources - objects[-1])
        density, covered = np.empty(len(self.order)), np.empty(len(self.order), bool)
        density[self.order], covered[self.order] = (
            1 / (local * STEP_AREA),
            np.maximum(gap, beyond) < LONGEST_GAP * local,
        )
        return density, covered


def _mean_gap(blocks: np.ndarray) -> np.ndarray:
    """The mean of each row's exponential gaps, from their upper quartile.

    Rows that repeat an object add tiny gaps. So only the excess over a small gap counts, which has the same mean.
    """
    gaps = np.sort(np.diff(blocks).astype(np.float32))
    small = gaps[:, 15 * gaps.shape[1] // 16] / 50
    skipped = np.count_nonzero(gaps < small[:, None], axis=1)
    quartile = gaps[np.arange(len(gaps)), (skipped + 3 * gaps.shape[1]) // 4]
    return np.maximum((quartile - small) / np.log(4), 1 / STEP_AREA)
