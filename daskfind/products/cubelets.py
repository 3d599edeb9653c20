"""The folder of each source's own cube, mask, maps, slice and spectrum."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from daskfind.core.files import atomic
from daskfind.execution.batches import Batches
from daskfind.execution.workspace import Workspace
from daskfind.measure import Cubelet, Imager
from daskfind.measure.pictures import MAP_TYPES
from daskfind.products.catalogue import CREATOR, unit_text
from daskfind.products.fitsfile import streamed_image
from daskfind.products.headers import Cards


def write_cubelets(work: Workspace, path: Path, name: str, imager: Imager, catalogue: Table) -> None:
    batches = Batches.declare(work, "cubelets", catalogue, "name", "x", "y", "rms", "kin_pa")
    with atomic(path) as folder:
        folder.mkdir()
        work.map("cubelets", partial(_write_batch, folder / name, imager, batches), range(len(batches)))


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
    start, shape, label, pv = cubelet.window.start, cubelet.window.shape, cubelet.label, cubelet.pv()
    label_type = np.uint8 if label < 2**8 else np.int16 if label < 2**15 else np.int32
    layouts = {
        "cube": (shape, np.float32, cards.cube("cube", start)),
        "mask": (shape, label_type, cards.cube("mask", start)),
        "pv": (pv.shape, np.float32, cards.slice(start, pv.shape[1])),
        **{kind: (shape[1:], dtype, cards.sky(kind, start)) for kind, dtype in MAP_TYPES.items()},
    }
    with ExitStack() as files:
        append = {
            kind: files.enter_context(streamed_image(Path(f"{stem}_{kind}.fits"), size, dtype, text + named))
            for kind, (size, dtype, text) in layouts.items()
        }
        append["pv"](pv)
        for piece in cubelet.patch.slabs():
            append["cube"](piece.data)
            append["mask"]((piece.labels == label) * label_type(label))
        for maps in cubelet.map_strips():
            for kind, rows in maps._asdict().items():
                append[kind](rows)


def _spectrum_title(imager: Imager) -> str:
    """SoFiA-image-pipeline takes the columns' names and units from the last two lines."""
    units = {kind: unit_text(imager.units[kind]) or "-" for kind in ("spectral", "f_sum")}
    columns = {imager.calibration.spectral_name: units["spectral"]}
    columns = {"chan": "-"} | columns | {"f_sum": units["f_sum"], "n_pix": "-"}
    lines = ["Integrated source spectrum", f"Creator: {CREATOR}", " ".join(columns), " ".join(columns.values())]
    return "".join(f"# {line}\n" for line in lines)
