"""The step that applies what the sweep fitted, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import cast

import numpy as np

from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Triple, Window
from daskfind.prepare.flaws.channels import judge_channels
from daskfind.prepare.flaws.images import blanks_allowed, zeroed
from daskfind.prepare.flaws.kinds import Flaw, channel_list, listed
from daskfind.prepare.flaws.layout import Layout
from daskfind.prepare.flaws.scans import Scans
from daskfind.prepare.flaws.stripes import Stripe
from daskfind.prepare.flaws.sweep import MODELS, SCANS, STRIPE, Swept, blank_runs

NEGATIVE_SHARE = 0.3
"""A cube has noise if this share of the voxels is negative in its emptiest channels. In a model, zeros are the sky."""


def channel_statistics(swept: Stored[Swept], layout: Layout, tile: int) -> np.ndarray:
    """The sweep's statistics for every channel of a tile."""
    return np.concatenate([swept[index]["channels"] for index in layout.blocks_of(tile)])


@blanks_allowed
def summarise(swept: Stored[Swept], layout: Layout, _: int) -> Arrays:
    """What the whole cube tells: whether it `has_noise`, which blocks have which `models`, and `judge_channels`."""
    channels = np.array([channel_statistics(swept, layout, tile) for tile in range(len(layout.tiles))])
    valid, negative = channels["valid"].sum(0), channels["negative"].sum(0)
    has_noise = valid.any() and np.quantile(negative[valid > 0] / valid[valid > 0], 0.9) > NEGATIVE_SHARE
    if not has_noise:
        channels["valid"], channels["noise"] = 1, np.nan
    models = np.array([block["models"] for block in swept]) & has_noise
    return {"has_noise": has_noise, "models": models, **judge_channels(channels)}


@dataclass(frozen=True)
class MendBlocks:
    """A step that blanks patches, replaces spikes, and subtracts levels, stripes and scan lines."""

    layout: Layout
    swept: Stored[Swept]
    summary: Stored
    origin: Triple
    """Of the cube in its file, for the notes."""

    def __call__(self, data: np.ndarray, window: Window) -> None:
        for block, models in self._flawed(window):
            shared = block & window
            part, place = data[shared.within(window)], shared.within(block)
            corner = tuple(cut.start for cut in place)
            for name in models.keys() & {"constants", "diverged"}:
                blank_runs(part, models[name], corner)
            if "spikes" in models:
                inside = _inside(voxels := models["spikes"] - corner, Window.whole(part.shape))
                part[*voxels[inside].T] = models["values"][inside]
            if "levels" in models:
                part -= models["levels"][place[0], None, None]
            for stripe in map(Stripe, *(models.get(name, ()) for name in STRIPE), strict=True):
                stripe.subtract(part, block.shape[1:], self.layout.beam, place)
            for family in map(Scans, *(models.get(name, ()) for name in SCANS), strict=True):
                family.subtract(part, block.shape[1:], place)

    def _flawed(self, window: Window) -> Iterator[tuple[Window, dict[str, np.ndarray]]]:
        """The blocks in a window that have models, and the arrays of those."""
        has = self.summary[0]["models"]
        for index in self.layout.blocks.touching(window) if has.any() else ():
            if names := [name for kind in compress(MODELS, has[index]) for name in kind]:
                yield self.layout.blocks[index], {name: cast(Arrays, self.swept[index])[name] for name in names}

    def touched(self, window: Window) -> Flaw:
        flaws = Flaw(0)
        for block, models in self._flawed(window):
            own, z = window.shifted(-n for n in block.start), (block & window).within(block)[0]
            if "spikes" in models and _inside(models["spikes"], own).any():
                flaws |= Flaw.SPIKE
            if "diverged" in models:
                runs = models["diverged"]
                nearest = np.clip(own.start[2], runs[:, 2], runs[:, 3] - 1)
                flaws |= Flaw.CHANNEL if _inside(np.column_stack([runs[:, :2], nearest]), own).any() else Flaw(0)
            if models.keys() & {"levels", "offsets"} or ("amplitudes" in models and models["amplitudes"][:, z].any()):
                flaws |= Flaw.STRIPES
        return flaws

    @property
    def notes(self) -> list[str]:
        grid, noise, origin = self.layout.blocks, self.summary[0]["noise"], self.origin[0]
        constant, diverged, spiky, offsets, stripes, scans = np.zeros((6, grid.shape[0]))
        pixels: dict[tuple[int, int], None] = {}
        for block, models in self._flawed(Window.whole(grid.shape)):
            z = block.slices[0]
            for name, counts in (("constants", constant), ("diverged", diverged)):
                if (runs := models.get(name)) is not None:
                    counts[z] += np.bincount(runs[:, 0], runs[:, 3] - runs[:, 2], block.shape[0])
            if (spikes := models.get("spikes")) is not None:
                spiky[z] += np.bincount(spikes[:, 0], minlength=block.shape[0])
                pixels |= dict.fromkeys((x, y) for _, y, x in (spikes + block.start + self.origin).tolist())
            for amplitudes in models.get("amplitudes", ()):
                stripes[z] = np.maximum(stripes[z], np.abs(amplitudes))
            for lines in models.get("offsets", ()):
                scans[z] = np.maximum(scans[z], np.sqrt(np.sum(lines**2, axis=1) / max(lines.any(0).sum(), 1)))
            offsets[z] = np.maximum(offsets[z], np.abs(models.get("levels", 0)))
        notes = []
        for name, counts in (("of one value", constant), ("far louder than the noise", diverged)):
            if counts.any():
                amount = f"{counts.sum():,.0f} voxels ({counts.sum() / np.prod(grid.shape):.1%} of the cube)"
                notes.append(f"Blanked {amount} in patches {name}, in {channel_list(counts > 0, origin)}")
        if spiky.any():
            places = listed(f"({x}, {y})" for x, y in pixels)
            notes.append(f"Replaced {spiky.sum():,.0f} voxel(s) narrower than the beam, at (x, y) = {places}")
        for name, levels in (("field-wide levels", offsets), ("stripes", stripes), ("scan lines", scans)):
            if levels.any():
                strongest = zeroed(levels / noise).max()
                notes.append(f"Subtracted {name} of up to {strongest:.2g}σ in {channel_list(levels > 0, origin)}")
        return notes


def _inside(voxels: np.ndarray, window: Window) -> np.ndarray:
    return ((voxels >= window.start) & (voxels < window.stop)).all(1)
