"""Values on a regular lattice of nodes, and their value at every voxel."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from daskfind.core.arrays import flattened
from daskfind.core.jit import jit
from daskfind.core.stored import Stored
from daskfind.core.window import Grid, Window, triple

ASSIGN, DIVIDE, SUBTRACT = range(3)


@dataclass(frozen=True)
class Nodes:
    """`count` nodes, `step` apart from `first`, along an axis of `size` pixels."""

    size: int
    first: float
    step: float
    count: int

    @classmethod
    def centred(cls, size: int, step: int) -> Nodes:
        count = -(-size // step)
        return cls(size, (size - step * (count - 1)) // 2, step, count)

    def spans(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Where a window of odd `width` around each node starts and stops."""
        centres = (self.first + self.step * np.arange(self.count)).astype(np.int64)
        return np.maximum(centres - width // 2, 0), np.minimum(centres + width // 2 + 1, self.size)


@dataclass(frozen=True)
class Blocks:
    """A stored array, of which task `i` holds block `i` of `grid`, as shape (layers, z, y, x)."""

    grid: Grid
    stored: Stored
    name: str = "values"

    def read(self, window: Window, layer: int = 0) -> np.ndarray:
        out = np.empty(window.shape, np.float32)
        for index in self.grid.touching(window):
            block = self.grid[index]
            shared = block & window
            out[shared.within(window)] = self.stored[index][self.name][layer][shared.within(block)]
        return out


@dataclass(frozen=True)
class Lattice:
    """Interpolation is linear. Beyond the outer nodes on the sky, and beside blank ones, the nearest node counts."""

    axes: tuple[Nodes, ...]
    values: Blocks
    interpolate: bool

    def apply(self, action: int, data: np.ndarray, window: Window, layer: int, factors: np.ndarray) -> None:
        """Assign, divide by or subtract the values, times a factor per channel, in an array that holds `window`."""
        if not window.size:
            return
        z, y, x = (_places(a, self.interpolate)[cut] for a, cut in zip(self.axes, window.slices, strict=True))
        needed = Window(triple(p["lower"][0] for p in (z, y, x)), triple(p["upper"][-1] + 1 for p in (z, y, x)))
        with flattened(data) as (flat, strides):
            _apply(action, flat, strides, self.values.read(needed, layer), needed.start, factors, z, y, x)


@lru_cache(maxsize=32)
def _places(nodes: Nodes, interpolate: bool) -> np.ndarray:
    """For each pixel, the nodes on either side, the nearest, and the upper one's weight: NaN to take the nearest."""
    exact = (np.arange(nodes.size) - nodes.first) / nodes.step
    place = exact.clip(0, nodes.count - 1)
    table = np.empty(nodes.size, [("lower", "u4"), ("upper", "u4"), ("nearest", "u4"), ("weight", "f4")])
    table["lower"], table["upper"], table["nearest"] = np.floor(place), np.ceil(place), np.rint(place)
    table["weight"] = np.where((place == exact) & interpolate, place % 1, np.nan)
    return table


@jit
def _apply(
    action: int,
    data: np.ndarray,
    strides: tuple,
    nodes: np.ndarray,
    origin: tuple,
    factors: np.ndarray,
    along_z: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
) -> None:
    _, ny, nx = nodes.shape
    width = len(along_x)
    line, line_near = np.empty(nx, np.float32), np.empty(nx, np.float32)
    smooth, stepped = np.empty((ny, width), np.float32), np.empty((ny, width), np.float32)
    for k in range(len(along_z)):
        z = along_z[k]
        before, after, near = nodes[z.lower - origin[0]], nodes[z.upper - origin[0]], nodes[z.nearest - origin[0]]
        for j in range(ny):  # each row of nodes at full width, in this channel
            for i in range(nx):
                value = before[j, i] + (after[j, i] - before[j, i]) * z.weight
                line_near[i] = near[j, i] * factors[k]
                line[i] = value * factors[k] if value == value else line_near[i]
            for i in range(width):
                x = along_x[i]
                left, right = line[np.uint32(x.lower - origin[2])], line[np.uint32(x.upper - origin[2])]
                smooth[j, i] = left + (right - left) * x.weight
                stepped[j, i] = line_near[np.uint32(x.nearest - origin[2])]
        for j in range(len(along_y)):
            y = along_y[j]
            lower, upper, nearest = (
                smooth[y.lower - origin[1]],
                smooth[y.upper - origin[1]],
                stepped[y.nearest - origin[1]],
            )
            row, weight = data[k * strides[0] + j * strides[1] :], y.weight
            for i in range(width):
                value, fallback = lower[i] + (upper[i] - lower[i]) * weight, nearest[i]
                value = value if value == value else fallback
                row[i] = row[i] / value if action == DIVIDE else row[i] - value if action == SUBTRACT else value
