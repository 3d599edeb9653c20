"""The folder of each source's own cube, mask, maps, slice and spectrum."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import DTypeLike

from daskfind.execution.batches import Batches
from daskfind.execution.workspace import Workspace
from daskfind.measure import Cubelet, Imager
from daskfind.measure.pictures import MAP_TYPES, MOMENT_COLUMNS
from daskfind.products.catalogue import spectral_label
from daskfind.products.fitsfile import streamed_image
from daskfind.products.headers import Cards
from daskfind.products.text import CREATOR, unit_text

_SLICES = "pv", "pv_min", "pv_mask", "pv_min_mask"


def write_cubelets(work: Workspace, path: Path, name: str, imager: Imager, catalogue: Table) -> None:
    batches = Batches.declare(work, "cubelets", catalogue, "name", *"xyz", "kin_pa", *MOMENT_COLUMNS)
    path.mkdir(exist_ok=True)
    work.map("cubelets", partial(_write_batch, path / name, imager, batches), range(len(batches)))


def _write_batch(stem: Path, imager: Imager, batches: Batches, index: int) -> None:
    cards, title = Cards(imager), _spectrum_title(imager)
    for cubelet in imager.cubelets(batches[index]):
        start = f"{stem}_{cubelet.label}"
        _write_images(start, cubelet, cards)
        spectrum = cubelet.spectrum()
        columns = [column.tolist() for column in spectrum]
        row = "%10d%20.11e%20.8e%10d\n"
        if imager.calibration.spectral_name == "chan":
            columns, row = [columns[0], *columns[2:]], "%10d%20.8e%10d\n"
        Path(f"{start}_spec.txt").write_text(title + "".join(row % values for values in zip(*columns, strict=True)))


def _write_images(stem: str, cubelet: Cubelet, cards: Cards) -> None:
    named = fits.Card("OBJECT", str(cubelet.source["name"])).image
    window, shape, label, imager = cubelet.window, cubelet.window.shape, cubelet.label, cubelet.imager
    label_type = np.uint8 if label < 2**8 else np.int16 if label < 2**15 else np.int32
    maps = MAP_TYPES | ({} if imager.column_factors is None else {"nhi": np.float32})
    slices = {kind: cubelet.pv(minor="min" in kind, mask="mask" in kind) for kind in _SLICES * imager.settings.slices}
    layouts: dict[str, tuple[tuple[int, ...], DTypeLike, str]] = {
        "cube": (shape, np.float32, cards.cube("cube", window)),
        "mask": (shape, label_type, cards.cube("mask", window)),
        **{kind: (shape[1:], dtype, cards.sky(kind, window)) for kind, dtype in maps.items()},
    }
    for kind, cut in slices.items():
        layouts[kind] = cut.shape, np.uint8 if "mask" in kind else np.float32, cards.slice(kind, window, cut.shape[1])
    with ExitStack() as files:
        append = {
            kind: files.enter_context(streamed_image(Path(f"{stem}_{kind}.fits"), size, dtype, text + named))
            for kind, (size, dtype, text) in layouts.items()
        }
        for kind, cut in slices.items():
            append[kind](cut)
        for piece in cubelet.patch.slabs():
            append["cube"](piece.data)
            append["mask"]((piece.labels == label) * label_type(label))
        for strip in cubelet.map_strips():
            for kind in maps:
                append[kind](cubelet.column_density(strip.mom0) if kind == "nhi" else getattr(strip, kind))


def _spectrum_title(imager: Imager) -> str:
    """SoFiA-image-pipeline takes the columns' names and units from the last two lines."""
    units = {kind: unit_text(imager.units[kind]) or "-" for kind in ("spectral", "f_sum")}
    name = imager.calibration.spectral_name
    columns = {name if name == "chan" else spectral_label(imager.cube.axes, imager.config): units["spectral"]}
    columns = {"chan": "-"} | columns | {"f_sum": units["f_sum"], "n_pix": "-"}
    lines = ["Integrated source spectrum", f"Creator: {CREATOR}", " ".join(columns), " ".join(columns.values())]
    return "".join(f"# {line}\n" for line in lines)
