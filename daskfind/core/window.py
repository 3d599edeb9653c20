"""Boxes of voxels, and a cube's division into them. Axes are (z, y, x)."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

Triple = tuple[int, int, int]


def triple(values: Iterable[int]) -> Triple:
    z, y, x = values
    return int(z), int(y), int(x)


@dataclass(frozen=True)
class Window:
    """The voxels from `start` up to, but not including, `stop`."""

    start: Triple
    stop: Triple

    @classmethod
    def whole(cls, shape: Iterable[int]) -> Window:
        return cls((0, 0, 0), triple(shape))

    @classmethod
    def voxel(cls, place: Iterable[int]) -> Window:
        z, y, x = triple(place)
        return cls((z, y, x), (z + 1, y + 1, x + 1))

    @classmethod
    def around(cls, windows: Sequence[Window]) -> Window:
        """The smallest window that holds them all."""
        starts, stops = zip(*(w.start for w in windows), strict=True), zip(*(w.stop for w in windows), strict=True)
        return cls(triple(map(min, starts)), triple(map(max, stops)))

    @property
    def shape(self) -> Triple:
        (z0, y0, x0), (z1, y1, x1) = self.start, self.stop
        return max(z1 - z0, 0), max(y1 - y0, 0), max(x1 - x0, 0)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        (z0, y0, x0), (z1, y1, x1) = self.start, self.stop
        return slice(z0, z1), slice(y0, y1), slice(x0, x1)

    def __and__(self, other: Window) -> Window:
        """The overlap, of size 0 where there is none."""
        (z0, y0, x0), (z1, y1, x1), (k0, j0, i0), (k1, j1, i1) = self.start, self.stop, other.start, other.stop
        z, y, x = max(z0, k0), max(y0, j0), max(x0, i0)
        return Window((z, y, x), (max(min(z1, k1), z), max(min(y1, j1), y), max(min(x1, i1), x)))

    def __contains__(self, place: Triple) -> bool:
        (z0, y0, x0), (z1, y1, x1), (z, y, x) = self.start, self.stop, place
        return z0 <= z < z1 and y0 <= y < y1 and x0 <= x < x1

    def grown(self, halo: Iterable[int]) -> Window:
        (z0, y0, x0), (z1, y1, x1), (z, y, x) = self.start, self.stop, triple(halo)
        return Window((z0 - z, y0 - y, x0 - x), (z1 + z, y1 + y, x1 + x))

    def shifted(self, offset: Iterable[int]) -> Window:
        (z0, y0, x0), (z1, y1, x1), (z, y, x) = self.start, self.stop, triple(offset)
        return Window((z0 + z, y0 + y, x0 + x), (z1 + z, y1 + y, x1 + x))

    def within(self, outer: Window) -> tuple[slice, ...]:
        """The slices that cut this window from an array that holds `outer`."""
        (z0, y0, x0), (z1, y1, x1), (z, y, x) = self.start, self.stop, outer.start
        return slice(z0 - z, z1 - z), slice(y0 - y, y1 - y), slice(x0 - x, x1 - x)

    def slabs(self, voxels: int) -> Iterator[Window]:
        """Runs of whole channels, in order, each of at most `voxels` voxels or else one channel."""
        _, ny, nx = self.shape
        step = max(voxels // max(ny * nx, 1), 1)
        for z in range(self.start[0], self.stop[0], step):
            yield Window((z, *self.start[1:]), (min(z + step, self.stop[0]), *self.stop[1:]))


@dataclass(frozen=True)
class Grid:
    """A cube of `shape` cut into blocks of shape `block`, numbered with x fastest."""

    shape: Triple
    block: Triple

    @property
    def counts(self) -> Triple:
        return triple(-(-n // b) for n, b in zip(self.shape, self.block, strict=True))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def __getitem__(self, index: int) -> Window:
        if not 0 <= index < len(self):
            raise IndexError(index)
        _, ny, nx = self.counts
        position = index // (ny * nx), index // nx % ny, index % nx
        start = (i * b for i, b in zip(position, self.block, strict=True))
        return Window.whole(self.block).shifted(start) & Window.whole(self.shape)

    def __iter__(self) -> Iterator[Window]:
        return (self[index] for index in range(len(self)))

    def channels(self, first: int, last: int) -> Window:
        """The whole planes from `first` up to `last`."""
        return Window((first, 0, 0), (last, *self.shape[1:]))

    def touching(self, window: Window) -> list[int]:
        """The numbers of the blocks that overlap a window."""
        window &= Window.whole(self.shape)
        if not window.size:
            return []
        _, ny, nx = self.counts
        spans = (range(a // b, (c - 1) // b + 1) for a, c, b in zip(window.start, window.stop, self.block, strict=True))
        return [(z * ny + y) * nx + x for z, y, x in itertools.product(*spans)]
