"""Choosing the blocks: the shape that wastes least on halos within a task's share of the memory."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskfind.config import Config
from daskfind.core.simd import LANES
from daskfind.core.window import Triple, triple
from daskfind.detect.kernels import Kernel, halo_of, split_passes

LARGEST_WINDOW = 2**27
"""Voxels. Larger blocks save little more on halos, and lose more work to a failure."""


@dataclass(frozen=True)
class Footprint:
    """What the detection of one block holds in memory."""

    halo: Triple
    bytes_per_voxel: float

    @classmethod
    def of(cls, kernels: Sequence[Kernel], config: Config, engine: str) -> Footprint:
        detect, chained = config.detect, config.detect.replacement is not None
        halos = [
            halo_of([kernels[n] for n in part], chained=chained) for part in split_passes(kernels, chained=chained)
        ]
        # The data and their smoothed copy, the peaks or else the replaced voxels, a local noise, bits and runs.
        fused = 8 + (1 if chained else 4) + 4 * detect.rescale + 1
        return cls(triple(np.max(halos, axis=0) + 2 * detect.opening), fused if engine == "fused" else 80)

    def window(self, block: Triple, shape: Triple) -> int:
        nz, ny, nx = (min(b + 2 * h, n) for b, h, n in zip(block, self.halo, shape, strict=True))
        return nz * ny * -(-nx // LANES) * LANES

    def memory(self, block: Triple, shape: Triple) -> int:
        return int(self.window(block, shape) * self.bytes_per_voxel)

    def choose_block(self, shape: Triple, memory: int, threads: int) -> Triple:
        """The quickest block whose task needs at most `memory` bytes or, if there is none, the smallest."""
        limit = min(memory / self.bytes_per_voxel, LARGEST_WINDOW)
        sides = [sorted({max(-(-n // round(1.15**k)), min(n, 32)) for k in range(60)}) for n in shape]
        fitting = [block for block in itertools.product(*sides) if self.window(triple(block), shape) <= limit]
        smallest = triple(choices[0] for choices in sides)
        return min(map(triple, fitting), key=lambda block: self._time(block, shape, threads), default=smallest)

    def _time(self, block: Triple, shape: Triple, threads: int) -> float:
        """In voxels: each thread's share of the haloed blocks, plus a price for each row and each task."""
        counts = [-(-n // b) for n, b in zip(shape, block, strict=True)]
        nz, ny, nx = (n / c + 2 * h * (c - 1) / c for n, c, h in zip(shape, counts, self.halo, strict=True))
        return -(-math.prod(counts) // threads) * (nz * ny * (nx + 2 * LANES) + 2**19)
