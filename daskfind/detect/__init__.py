"""Smooth, clip, open and label, block by block, with either of two engines."""

from daskfind.detect.blocks import Blocks, Engine, Split, choose_blocks
from daskfind.detect.finder import Finder, measure_noise
from daskfind.detect.fragments import FRAGMENT, combine
from daskfind.detect.kernels import Kernel
from daskfind.detect.stage import Detected, detect

__all__ = [
    "FRAGMENT",
    "Blocks",
    "Detected",
    "Engine",
    "Finder",
    "Kernel",
    "Split",
    "choose_blocks",
    "combine",
    "detect",
    "measure_noise",
]
