"""The reference's local density and its coverage, from the gaps between its objects along a space-filling curve.

The curve covers equal areas in equal lengths, so the gaps in a random field are exponential with mean 1/λ. A gap
that crosses an edge or a hole is an outlier: it does not lower the density, and it marks the sky that is not covered.
"""

import numpy as np

BITS = 26  # along each side of the four squares that the sky is mapped to
TILE_BITS = 2 * (BITS - 6)  # tiles of 2.5 square degrees
STEP_AREA = 4 * np.pi * np.degrees(3600) ** 2 / 4 ** (BITS + 1)
NEIGHBOURS = 256  # as many as the paper counts within 5′
LONGEST_GAP = 7  # in mean gaps; 0.7% of a random field lies in longer ones

_SPREAD = np.sum([(np.arange(2**13) >> bit & 1) << 2 * bit for bit in range(13)], axis=0)  # abc -> 0a0b0c


def curve_position(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Steps along a Z-order curve on the equal-area octahedral map, for finite positions with 0 ≤ ra < 360."""
    quarter = (ra / 90).astype(np.int64)
    from_pole = np.sqrt(2) * np.sin(np.radians(45 - np.abs(dec) / 2))
    u = from_pole * (ra / 90 - quarter)
    shift = (dec < 0) * (1 - from_pole)
    steps = quarter << 2 * BITS
    for bit, side in enumerate((u + shift, from_pole - u + shift)):
        cell = (side * (2**BITS - 1)).astype(np.int64)
        steps |= (_SPREAD << bit).take(cell & 8191) | (_SPREAD << bit + BITS).take(cell >> 13)
    return steps


class ZOrderCurve:
    """The curve through only those tiles that hold sources, joined end to end."""

    def __init__(self, ra: np.ndarray, dec: np.ndarray) -> None:
        steps = curve_position(ra, dec)
        self.used = np.bincount(steps >> TILE_BITS, minlength=4 ** (BITS + 1) >> TILE_BITS) > 0
        self.skipped = np.cumsum(~self.used) << TILE_BITS
        self.sources = steps - self.skipped[steps >> TILE_BITS]

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {"used": self.used, "skipped": self.skipped}  # all that workers need

    def place(self, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which objects lie on the curve, and where."""
        steps = curve_position(ra, dec)
        tile = steps >> TILE_BITS
        on = self.used.take(tile)
        return on, (steps - self.skipped.take(tile))[on]

    def density(self, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Objects per square arcsecond at each source, and whether they cover it. Sorts `objects` in place."""
        length = int(self.used.sum()) << TILE_BITS
        objects.sort()
        objects = objects[np.diff(objects, prepend=-1) > 0]
        if len(objects) < 2:
            return np.full(len(self.sources), 1 / (max(length, 1) * STEP_AREA)), np.ones(len(self.sources), bool)
        runs = max(len(objects) // NEIGHBOURS, 1)
        blocks = objects[: runs * NEIGHBOURS].reshape(runs, -1)
        mean_gap = np.concatenate([_mean_gap(blocks[k : k + 1024]) for k in range(0, runs, 1024)])
        order = np.argsort(self.sources)
        after = np.empty_like(order)
        after[order] = np.searchsorted(objects, self.sources[order])
        local = mean_gap[np.minimum(after // NEIGHBOURS, runs - 1)]
        gap = objects.take(after, mode="clip") - objects.take(after - 1, mode="clip")
        beyond = np.maximum(objects[0] - self.sources, self.sources - objects[-1])
        return 1 / (local * STEP_AREA), np.maximum(gap, beyond) < LONGEST_GAP * local


def _mean_gap(blocks: np.ndarray) -> np.ndarray:
    """The mean of each row's exponential gaps, from their upper quartile.

    Rows that repeat an object add tiny gaps. So only the excess over a small gap counts, which has the same mean.
    """
    gaps = np.sort(np.diff(blocks).astype(np.float32))
    small = gaps[:, 15 * gaps.shape[1] // 16] / 50
    skipped = np.count_nonzero(gaps < small[:, None], axis=1)
    quartile = gaps[np.arange(len(gaps)), (skipped + 3 * gaps.shape[1]) // 4]
    return np.maximum((quartile - small) / np.log(4), 1 / STEP_AREA)
