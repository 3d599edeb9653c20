"""Lazy arrays whose chunks are a cube's blocks, each with its halo."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from daskfind.core.window import Grid, Triple, Window, triple


@dataclass(frozen=True)
class Chunking:
    """The blocks of `grid` with a `halo` as far as the cube reaches, and of those every `stride`-th row of the cube."""

    grid: Grid
    halo: Triple = (0, 0, 0)
    stride: int = 1

    def span(self, axis: int, number: int) -> range:
        """The cube's channels, rows or columns in the chunks of this number along an axis."""
        side, halo, step = self.grid.block[axis], self.halo[axis], self.stride if axis == 1 else 1
        first, stop = max(number * side - halo, 0), min((number + 1) * side + halo, self.grid.shape[axis])
        return range(first // step * step, stop, step)

    def window(self, place: Sequence[int]) -> Window:
        """What the chunk at a place (z, y, x) among the chunks covers."""
        spans = [self.span(axis, number) for axis, number in enumerate(place)]
        return Window(triple(span.start for span in spans), triple(span.stop for span in spans))

    def take(self, chunk: np.ndarray, place: Sequence[int], source: Chunking) -> np.ndarray:
        """This chunk, from the wider one of `source`. A row that `source` skips has the values of the one before."""
        window, outer = self.window(place), source.window(place)
        z, y, x = window.within(outer)
        if source.stride == 1:
            return chunk[z, y, x][:, :: self.stride]
        rows = np.arange(y.start, y.stop, self.stride) // source.stride
        return chunk[z, rows[0] : rows[-1] + 1, x] if source.stride == self.stride else chunk[z, rows, x]


@dataclass(frozen=True)
class Haloed:
    """A dask array in which neighbouring chunks overlap, so that every step is one task for each chunk.

    Halos are read from the cube and shrink from step to step. Exchanging them would keep a whole layer of blocks in
    memory, and make each block wait for its neighbours.
    """

    array: da.Array
    chunking: Chunking

    @classmethod
    def make(
        cls, name: str, function: Callable[..., Any], *inputs: Haloed, chunking: Chunking, dtype: DTypeLike
    ) -> Haloed:
        """The array whose chunks are `function(window, *chunks of the inputs)`. The dashboard shows `name`."""
        counts = chunking.grid.counts
        chunks = tuple(tuple(len(chunking.span(axis, n)) for n in range(count)) for axis, count in enumerate(counts))
        task = partial(_chunk, function, chunking, [other.chunking for other in inputs])
        key, meta = f"{name}-{uuid.uuid4().hex}", np.empty((0, 0, 0), dtype)
        return cls(da.map_blocks(task, *(it.array for it in inputs), chunks=chunks, name=key, meta=meta), chunking)

    def cut(self, chunking: Chunking) -> Haloed:
        """The same values with a narrower halo, or in other rows."""
        if chunking == self.chunking:
            return self
        return Haloed.make("trim", _copy, self, chunking=chunking, dtype=self.array.dtype)

    def filtered(self, function: Callable[..., da.Array], **keywords: Any) -> Haloed:
        """After a filter of dask-image, with zeros beyond the cube. The halo is spoilt as far as the filter reaches."""
        array = _Overlapped(self.array.dask, self.array.name, self.array.chunks, dtype=self.array.dtype)
        return replace(self, array=function(array, mode="constant", **keywords))

    @property
    def trimmed(self) -> da.Array:
        """An ordinary array of the cube's shape."""
        return self.cut(Chunking(self.chunking.grid)).array


class _Overlapped(da.Array):
    """Tells dask-image that the chunks have their halos already."""

    def map_overlap(
        self, func: Callable[..., Any], depth: Any, boundary: Any = None, trim: bool = True, **keywords: Any
    ) -> da.Array:
        return self.map_blocks(func, **keywords)


def _chunk(
    function: Callable[..., Any], chunking: Chunking, sources: list[Chunking], *chunks: np.ndarray, block_id: Triple
) -> Any:
    parts = (chunking.take(chunk, block_id, source) for chunk, source in zip(chunks, sources, strict=True))
    return function(chunking.window(block_id), *parts)


def _copy(_: Window, chunk: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(chunk)
