"""Each source's pictures, made small and coded in a byte a pixel, in compressed packs that the page unpacks."""

import json
import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskfind.config import Config
from daskfind.core.arrays import Columns
from daskfind.core.mask import Mask
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window
from daskfind.execution.batches import Batches
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.io.cube.content import files_digest
from daskfind.measure import Cubelet, Imager
from daskfind.plots.backdrop import Backdrop
from daskfind.plots.framing import channel_bins, surroundings
from daskfind.plots.scales import Scales
from daskfind.report.coding import Coder

VERSION = 1
"""Of the packs. Raise it whenever they change, so that stored ones are made again."""
SLICE_ROWS = 40
"""A slice's channels are binned into at most so many rows, in which a wide, faint line shows."""
CHANNEL_SHARE, IMAGE_SHARE = 0.4, 1.5
"""The sides of a channel map and of the backdrop, over that of a moment map."""


@dataclass(frozen=True)
class Style:
    """What all stamps of a report share. A moment map has at most `side` pixels a side."""

    cube: Cube
    config: Config
    scales: Scales
    side: int
    backdrop: Backdrop | None


@dataclass(frozen=True)
class Stamps:
    """The pictures of a table's rows.

    Each task of `stored` gives a `pack`, the sum of its rows' `spectrum`, and for each row its `flux` and `anchor`.
    """

    batches: Batches
    stored: Stored

    @classmethod
    def declare(cls, work: Workspace, name: str, style: Style, mask: Mask, rows: Columns) -> Stamps:
        """`rows` has the catalogue's `id`, bounds, centroid, `f_sum` and `kin_pa`, for at least one source."""
        count = len(rows["id"])
        # The slice of a source that is too faint for an angle runs along y.
        rows = rows | {"row": np.arange(count), "rms": np.zeros(count), "kin_pa": np.maximum(rows["kin_pa"], 0)}
        batches, meshes = Batches.declare(work, f"{name}-boxes", rows, *"xyz", "rms", "kin_pa", "f_sum", "row"), None
        if image := style.backdrop:
            imager = Imager(style.cube, mask, style.config)
            found = image.meshes(style.cube.axes, [surroundings(imager, row) for row in batches.table])
            meshes = work.keep(f"{name}-meshes", {"meshes": found, "image": np.array(files_digest(image.path))})
        return cls(batches, work.declare(name, partial(_pack, VERSION, style, mask, batches, meshes), len(batches)))

    def by_row(self, name: str) -> np.ndarray:
        """An array of the tasks, in the order of the table."""
        return self.stored.gather(name)[self.batches.places]

    @property
    def addresses(self) -> np.ndarray:
        """The pack of each row and its place there; shape (2, rows)."""
        edges, places = np.array(self.batches.edges), self.batches.places
        packs = np.searchsorted(edges, places, side="right") - 1
        return np.array([packs, places - edges[packs]])


def _pack(_: int, style: Style, mask: Mask, batches: Batches, meshes: Stored | None, index: int) -> Arrays:
    """A pack is the length of a JSON list of stamps in four bytes, that list, and the pictures that it points into."""
    imager, rows, coder = Imager(style.cube, mask, style.config), batches[index], Coder()
    stamps, fluxes, anchors, total = [], [], [], np.zeros(style.cube.shape[0])
    for row, patch in zip(rows, imager.patches([surroundings(imager, row) for row in rows]), strict=True):
        cubelet, z = Cubelet(imager, row, patch), patch.window.slices[0]
        spectra = np.array([cubelet.spectrum().f_sum, cubelet.spectrum(aperture=True).f_sum])
        box = imager.box(row)
        stamps.append(
            _stamp(cubelet, box, style, coder) | {"spectra": coder.linear(spectra * style.scales.density.values[z])}
        )
        fluxes.append(spectra[0] @ style.scales.flux.values[z])
        anchors.append(_anchor(cubelet, box))
        total[z] += spectra[0]
    if style.backdrop and meshes:
        images = style.backdrop.cutouts(meshes[0]["meshes"][rows["row"]], round(IMAGE_SHARE * style.side))
        for stamp, image in zip(stamps, images, strict=True):
            stamp["image"] = coder.linear(image, peak=4.0)  # 32 shades, which compress
    listed = json.dumps(stamps, separators=(",", ":")).encode()
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # noise has no repeats to search for
    pack = packer.compress(b"".join([len(listed).to_bytes(4, "little"), listed, *coder.parts])) + packer.flush()
    return {
        "pack": np.frombuffer(pack, np.uint8),
        "spectrum": total * style.scales.density.values,
        "flux": np.array(fluxes),
        "anchor": np.array(anchors),
    }


def _stamp(cubelet: Cubelet, box: Window, style: Style, coder: Coder) -> dict[str, Any]:
    window, scales = cubelet.window, style.scales
    (nz, ny, nx), (first, last) = window.shape, (box.start[0], box.stop[0])
    step, coarse = (-(-max(ny, nx) // side) for side in (style.side, round(CHANNEL_SHARE * style.side)))
    edges, depth, voxel = channel_bins(box, window), -(-nz // SLICE_ROWS), scales.voxel.values[0]

    maps, ends = cubelet.maps(), cubelet.imager.calibration.spectral[[window.start[0], window.stop[0] - 1]]
    along = (maps.mom1[::step, ::step] - ends[0]) / (ends[1] - ends[0] or 1)
    along[np.isnan(along) & (maps.chan[::step, ::step] > 0)] = 0.5
    pv = cubelet.pv()
    return {
        "start": window.start,
        "shape": window.shape,
        "edges": edges.tolist(),
        "steps": [step, coarse, depth, pv.shape[1]],
        "mom0": coder.stretched(
            cubelet.channel_maps(np.array([first, last]), step), scales.moment.values[first:last].sum()
        ),
        # From 0 to 1 across the window's channels, and blank outside the mask.
        "mom1": coder.linear(along, peak=1.0),
        "channels": coder.stretched(cubelet.channel_maps(edges, coarse), voxel),
        "pv": coder.stretched(np.add.reduceat(pv[:, ::step], np.arange(0, nz, depth)), voxel / depth),
    }


def _anchor(cubelet: Cubelet, box: Window) -> np.ndarray:
    """The place (z, y, x) by which edits name a source: its centroid or, if that is off its mask, the nearest voxel."""
    imager, source = cubelet.imager, cubelet.source
    centroid = np.array([source["z"], source["y"], source["x"]]) - imager.origin
    whole = cubelet.patch.whole
    centroid = np.where(np.isfinite(centroid), centroid, box.start).clip(box.start, np.subtract(box.stop, 1))
    if whole and whole.labels[tuple(np.rint(centroid).astype(int) - whole.window.start)] == cubelet.label:
        return centroid
    runs = imager.mask.runs(box)
    runs = runs[runs["label"] == cubelet.label]
    voxels = np.array([runs["z"], runs["y"], np.rint(centroid[2]).clip(runs["x0"], runs["x1"] - 1)])
    return voxels[:, (((voxels.T - centroid) / box.shape) ** 2).sum(axis=1).argmin()]
