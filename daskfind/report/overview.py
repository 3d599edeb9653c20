"""What the report says of the run as a whole: its facts, its axes, and its charts."""

from typing import Any

import numpy as np

import daskfind
from daskfind.config import Config
from daskfind.core.identity import fingerprint
from daskfind.detect import Finder
from daskfind.edits.places import edits_line, to_icrs
from daskfind.io.cube import Cube
from daskfind.measure import FLAGS
from daskfind.measure.catalogue import pixel_origin
from daskfind.measure.line import Line
from daskfind.plots.contents import BLUE, KINDS, RED, Curves
from daskfind.plots.noise_data import survey_noise
from daskfind.plots.reliability_data import reliability_charts, thresholds
from daskfind.plots.scales import Scales
from daskfind.run import Run

NODES = 33
"""Along each side of the field, the points whose coordinates the page gets. It interpolates between them."""


def facts(run: Run) -> dict[str, Any]:
    negative, positive = run.detections
    counts = {"sources": len(run.catalogue), "false": run.expected_false, "positive": positive, "negative": negative}
    edits = run.config.input.edits
    return {
        "name": run.name,
        "version": daskfind.__version__,
        "object": str(run.cube.header.get("OBJECT", "")),
        "cube": run.plan.cube.fingerprint,
        "search": fingerprint(run.plan.request, run.plan.version),
        "facts": run.plan.cube.describe() | {"cube": run.name, "kernels": run.plan.describe()["kernels"]},
        "counts": counts,
        "warnings": run.warnings,
        "notes": run.notes,
        "settings": run.config.flat(),
        "changed": list(run.config.differences(Config.load())),
        "flags": {int(bit): text for bit, text in FLAGS.items()},
        "edits": run.catalogue.meta.get("edits", []),
        "edited": 1000 * edits.stat().st_mtime if edits else 0,
    }


def axes(run: Run, scales: Scales) -> dict[str, Any]:
    cube, beam = run.cube, run.cube.axes.beam
    return {
        "shape": cube.shape,
        "origin": pixel_origin(cube, run.config.measure),
        "corner": cube.origin,
        "spectral": vars(scales.spectral),
        "frequencies": edits_line(Line.of(cube.axes, run.config.physical)).frequency(np.arange(cube.shape[0])),
        "units": {"voxel": scales.voxel.unit, "moment": scales.moment.unit},
        "beam": beam and vars(beam),
        "sky": _sky(cube) if cube.axes.has_sky else None,
    }


def charts(run: Run, scales: Scales, spectrum: np.ndarray) -> dict[str, Any]:
    """`spectrum` is the sum of the sources' spectra."""
    rated, config, spectral = run.rated, run.config, scales.spectral
    nz, noise = len(spectrum), survey_noise(run.plan)
    counts = np.zeros((2, nz), int)
    for rows in rated.candidates:
        counts += np.bincount(nz * (rows["f_sum"] > 0) + np.rint(rows["z"]).astype(int), minlength=2 * nz).reshape(
            2, -1
        )
    lines = {"positive": (BLUE, counts[1]), "negative": (RED, counts[0])}
    return {
        "kinds": KINDS,
        "spectrum": spectrum,
        "detections": Curves("Detections of either sign", spectral.label, "detections", spectral.values, lines),
        "noise": noise._asdict(),
        "reliability": reliability_charts(rated, config, run.plan[Finder].kernels),
        "thresholds": thresholds(rated, config, run.catalogue["rel"]) if config.reliability.enable else None,
    }


def _sky(cube: Cube) -> dict[str, Any]:
    """The cube's own coordinates and ICRS, on a mesh from one corner of the field to the other."""
    nz, ny, nx = cube.shape
    x, y = np.meshgrid(*(np.linspace(-0.5, n - 0.5, NODES) for n in (nx, ny)))
    lon, lat = cube.axes.sky(x.ravel(), y.ravel(), (nz - 1) / 2)
    return {
        "names": cube.axes.sky_names,
        "frame": cube.axes.equinox if cube.axes.sky_names[0] == "ra" else None,
        "nodes": NODES,
        "own": [lon, lat],
        "icrs": to_icrs(cube.axes, lon, lat),
    }
