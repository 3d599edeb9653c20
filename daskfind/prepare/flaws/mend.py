"""The step that applies what the sweep fitted, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Triple, Window
from daskfind.prepare.flaws.channels import judge_channels
from daskfind.prepare.flaws.images import blanks_allowed, zeroed
from daskfind.prepare.flaws.kinds import Flaw, channel_list, listed
from daskfind.prepare.flaws.layout import Layout
from daskfind.prepare.flaws.scans import Scans
from daskfind.prepare.flaws.stripes import Stripe
from daskfind.prepare.flaws.sweep import Swept, replace_runs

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
    models = (
        np.array([[len(b["runs"]), len(b["levels"]), len(b["wavenumbers"]), len(b["angles"])] for b in swept], bool)
        & has_noise
    )
    return {"has_noise": has_noise, "models": models, **judge_channels(channels)}


@dataclass(frozen=True)
class MendBlocks:
    """A step that blanks constant patches, replaces spikes, and subtracts levels, stripes and scan lines."""

    layout: Layout
    swept: Stored[Swept]
    summary: Stored
    origin: Triple
    """Of the cube in its file, for the notes."""

    def __call__(self, data: np.ndarray, window: Window) -> None:
        for index, (runs, levels, stripes, scans) in self._flawed(window):
            block, models = self.layout.blocks[index], self.swept[index]
            shared = block & window
            part, place = data[shared.within(window)], shared.within(block)
            if runs:
                replace_runs(part, models["runs"], models["values"], tuple(cut.start for cut in place))
            if levels:
                part -= models["levels"][place[0], None, None]
            for stripe in _stripes(models) if stripes else ():
                stripe.subtract(part, block.shape[1:], self.layout.beam, place)
            for family in map(Scans, models["angles"], models["offsets"], strict=True) if scans else ():
                family.subtract(part, block.shape[1:], place)

    def _flawed(self, window: Window) -> Iterator[tuple[int, np.ndarray]]:
        if (models := self.summary[0]["models"]).any():
            yield from ((i, models[i]) for i in self.layout.blocks.touching(window) if models[i].any())

    def touched(self, window: Window) -> Flaw:
        flaws = Flaw(0)
        for index, (_, levels, stripes, scans) in self._flawed(window):
            block, models = self.layout.blocks[index], self.swept[index]
            spikes = _spikes(models) + block.start
            if ((spikes >= window.start) & (spikes < window.stop)).all(1).any():
                flaws |= Flaw.SPIKE
            if levels or scans or (stripes and models["amplitudes"][:, (block & window).within(block)[0]].any()):
                flaws |= Flaw.STRIPES
        return flaws

    @property
    def notes(self) -> list[str]:
        grid, noise, origin = self.layout.blocks, self.summary[0]["noise"], self.origin[0]
        blanked, spiky, offsets, stripes, scans = np.zeros((5, grid.shape[0]))
        pixels: dict[tuple[int, int], None] = {}
        for index, _ in self._flawed(Window.whole(grid.shape)):
            block, models = grid[index], self.swept[index]
            z, runs = block.slices[0], models["runs"][np.isnan(models["values"])]
            blanked[z] += np.bincount(runs[:, 0], runs[:, 3] - runs[:, 2], block.shape[0])
            spiky[z] += np.bincount((spikes := _spikes(models))[:, 0], minlength=block.shape[0])
            pixels |= dict.fromkeys((x, y) for _, y, x in (spikes + block.start + self.origin).tolist())
            for amplitudes in models["amplitudes"]:
                stripes[z] = np.maximum(stripes[z], np.abs(amplitudes))
            for lines in models["offsets"]:
                scans[z] = np.maximum(scans[z], np.sqrt(np.sum(lines**2, axis=1) / max(lines.any(0).sum(), 1)))
            if len(models["levels"]):
                offsets[z] = np.maximum(offsets[z], np.abs(models["levels"]))
        notes = []
        if blanked.any():
            amount = f"{blanked.sum():,.0f} voxels ({blanked.sum() / np.prod(grid.shape):.1%} of the cube)"
            notes.append(f"Blanked {amount} in patches of one value, in {channel_list(blanked > 0, origin)}")
        if spiky.any():
            places = listed(f"({x}, {y})" for x, y in pixels)
            notes.append(f"Replaced {spiky.sum():,.0f} voxel(s) narrower than the beam, at (x, y) = {places}")
        for name, levels in (("field-wide levels", offsets), ("stripes", stripes), ("scan lines", scans)):
            if levels.any():
                strongest = zeroed(levels / noise).max()
                notes.append(f"Subtracted {name} of up to {strongest:.2g}σ in {channel_list(levels > 0, origin)}")
        return notes


def _stripes(models: Swept) -> Iterator[Stripe]:
    return map(Stripe, models["wavenumbers"], models["amplitudes"], models["envelopes"], strict=True)


def _spikes(models: Swept) -> np.ndarray:
    return models["runs"][np.isfinite(models["values"]), :3]
