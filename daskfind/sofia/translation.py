"""From SoFiA's values to a search."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from dask.system import CPU_COUNT

from daskfind.config import Config
from daskfind.core.errors import DaskfindError
from daskfind.io.cube import Cube, open_cube
from daskfind.sofia.keys import KEYS

log = logging.getLogger(__name__)

Values = Mapping[str, Any]

ALWAYS = {
    "detect.gaussian": "boxes",
    "detect.opening": False,
    "link.shape": "ellipsoid",
    "link.keep_labels": False,  # SoFiA's linker labels an input mask afresh
    "dilate.per_noise": True,
    "output.mask_zarr": False,
    "output.dialect": "sofia",
}
FORMATS = {"output.writeCatXML": "xml", "output.writeCatASCII": "txt", "output.writeCatSQL": "sql"}
WORDS = {"flag.auto": {"false": "none", "": "none", "true": "both"}, "fluxRange": {"both": "full"}}
ZERO_MEANS: dict[str, Any] = {"windowXY": 25, "windowZ": 15, "maxFill": 1.0, "scaleKernel": 0.4}
ZERO_MEANS |= dict.fromkeys(["gridXY", "gridZ", "maxSizeXY", "maxSizeZ", "maxPixels"])


@dataclass(frozen=True)
class Search:
    """The arguments of `find`. `threads` is None for every core."""

    cube: Cube
    out: Path
    config: Config
    overwrite: bool
    threads: int | None


def translate(given: Values) -> Search:
    """Work out the search that SoFiA would run. Only the cube's header is read.

    Parameters
    ----------
    given : mapping
        Values by SoFiA's keys, as from `read_parameters`. All other keys have SoFiA's defaults.

    Returns
    -------
    Search
        The arguments of `find`. All that daskfind does beyond SoFiA is turned off.
    """
    par = {name: key.default for name, key in KEYS.items()} | dict(given)
    _refuse(par)
    _remark(par, given)
    cube = open_cube(par["input.data"])
    settings = {key.setting: _spelled(name, par[name]) for name, key in KEYS.items() if key.setting}
    settings |= ALWAYS | _preparation(par) | _detection(par) | _selection(par, given, cube) | _products(par)
    try:
        config = Config.plain(settings)
    except DaskfindError as error:
        names = {key.setting: name for name, key in KEYS.items()}
        raise DaskfindError(re.sub(r"\w+\.\w+", lambda word: names.get(word[0], word[0]), str(error))) from None
    out = Path(par["output.directory"] or Path(par["input.data"]).parent)
    return Search(cube, out, config, par["output.overwrite"], min(max(par["pipeline.threads"], 0), CPU_COUNT) or None)


def _spelled(name: str, value: Any) -> Any:
    """A value in the settings' own words."""
    key = name.partition(".")[2]
    if key in ZERO_MEANS and value <= 0:
        return ZERO_MEANS[key]
    if key in ("auto", "mode", "statistic", "fluxRange", "parameters"):
        return (WORDS.get(name) or WORDS.get(key, {})).get(value.lower(), value.lower())
    return value


def _refuse(par: Values) -> None:
    faults = {
        "input.data must name the cube": not par["input.data"],
        "spatFilter.enable is not supported: use rippleFilter, which replaced it": par["spatFilter.enable"],
        "output.dataFormat must be fits, or empty": par["output.dataFormat"].lower() not in ("", "fits"),
        "scfind.kernelsXY and scfind.kernelsZ each need a kernel; 0 is no smoothing": (
            par["scfind.enable"] and not (par["scfind.kernelsXY"] and par["scfind.kernelsZ"])
        ),
        "scfind.kernelsZ must be whole numbers": any(width % 1 for width in par["scfind.kernelsZ"]),
        "scaleNoise.mode must be spectral or local": (
            par["scaleNoise.enable"] and par["scaleNoise.mode"].lower() not in ("spectral", "local")
        ),
        "linker.positivity leaves no negative detections for reliability.enable to work on": (
            par["linker.positivity"] and par["reliability.enable"]
        ),
        "nothing to search with: set scfind.enable, threshold.enable or input.mask": not (
            par["scfind.enable"] or par["threshold.enable"] or par["input.mask"]
        ),
        **{
            f"{name} takes x_min, x_max, y_min, y_max, z_min, z_max in whole pixels": (
                len(par[name]) % 6 or any(bound % 1 or bound < 0 for bound in par[name])
            )
            for name in ("input.region", "flag.region")
        },
    }
    for message, found in faults.items():
        if found:
            raise DaskfindError(message)


def _remark(par: Values, given: Values) -> None:
    """Name each setting that is not followed, though the sources stay the same."""
    cubelets, rated = par["output.writeCubelets"], par["reliability.enable"]
    remarks = {
        "parameter.enable = false: sources are measured all the same": not par["parameter.enable"],
        "reliability.iterations: a fixed series of kernel scales is tried instead": (
            rated and par["reliability.autoKernel"] and "reliability.iterations" in given
        ),
        "reliability.debug: the detections are in the file of candidates instead": rated and par["reliability.debug"],
        "reliability.plotExtra: no further plots are made": rated and par["reliability.plotExtra"],
        "output.marginAperSpec: no aperture spectra are written": cubelets and "output.marginAperSpec" in given,
        "output.writeKarma: no annotation file is written": par["output.writeKarma"],
        "output.writeLogFile: messages go to the terminal only": par["output.writeLogFile"],
        "output.showPreviewImage: no preview is shown": par["output.showPreviewImage"],
    }
    for remark, applies in remarks.items():
        if applies:
            log.warning("warning: %s", remark)


def _preparation(par: Values) -> dict[str, Any]:
    region, flagged = (np.reshape(par[key], (-1, 3, 2))[:, ::-1] for key in ("input.region", "flag.region"))
    corner = region[0, :, :1] if len(region) else 0  # SoFiA counts flags from the region's corner
    scaled = any(par[key] for key in ("scaleNoise.enable", "input.noise", "input.weights", "input.primaryBeam"))
    return {
        "input.region": region.ravel().tolist(),
        "flag.regions": (flagged + corner).ravel().tolist(),
        "continuum.mode": "polynomial" if par["contsub.enable"] else "none",
        "scale.mode": par["scaleNoise.mode"].lower() if par["scaleNoise.enable"] else "none",
        "continuum.measured": not scaled,  # SoFiA then reads the cube afresh to measure
        "ripple.measured": not scaled,
    }


def _detection(par: Values) -> dict[str, Any]:
    return {
        "detect.kernels_xy": sorted(par["scfind.kernelsXY"]),
        "detect.kernels_z": sorted(int(width) | 1 for width in par["scfind.kernelsZ"]),
        "detect.replacement": par["scfind.replacement"] if par["scfind.replacement"] >= 0 else None,
        "detect.rescale": par["scaleNoise.enable"] and par["scaleNoise.scfind"],
        "filter.min_fill": max(par["linker.minFill"], 0),
    }


def _selection(par: Values, given: Values, cube: Cube) -> dict[str, Any]:
    if not par["linker.enable"]:  # the run ends with the raw mask, so no detection may pass
        return {"reliability.enable": False, "filter.min_pixels": 2**62, "filter.max_pixels": None}
    snr, pixels = [par["filter.minSNR"]], [par["filter.minPixels"]]
    if par["reliability.enable"]:
        # Older and newer versions have their own S/N cut, and lack this one's default.
        if "reliability.minSNR" in given or not {"reliability.fmin", "filter.minSNR"} & given.keys():
            snr.append(par["reliability.minSNR"])
        area = cube.axes.beam_area(cube.shape[0] // 2)
        snr.append(par["reliability.fmin"] / float(np.sqrt(1 if area is None else area)))
        pixels.append(par["reliability.minPixels"] + 1)
    return {
        "select.min_snr": max(*snr, 0),
        "select.min_pixels": max(*pixels, 0),
        "select.negative": par["linker.keepNegative"] or not par["filter.discardNegative"],
    }


def _products(par: Values) -> dict[str, Any]:
    settings = {
        "output.name": re.sub(r"\.fits?$", "", par["output.filename"], flags=re.IGNORECASE),
        "output.formats": [suffix for key, suffix in FORMATS.items() if par[key] and par["linker.enable"]],
        "output.noise": par["output.writeNoise"] and par["scaleNoise.enable"],
        "output.plots": par["reliability.plot"] and par["reliability.enable"],
        "measure.prefix": par["parameter.prefix"] or "SoFiA",
    }
    return settings if par["parameter.enable"] else settings | {"measure.physical": False, "measure.wcs": False}
