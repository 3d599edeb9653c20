"""Every key of SoFiA 2.1 to 2.7: its default, whose type is the key's, and the setting that it decides."""

from typing import Any, NamedTuple


class Key(NamedTuple):
    default: Any
    setting: str | None = None


def _windows(group: str, section: str, width: int) -> dict[str, Key]:
    return {
        f"{group}.windowXY": Key(width, f"{section}.window_xy"),
        f"{group}.windowZ": Key(15, f"{section}.window_z"),
        f"{group}.gridXY": Key(0, f"{section}.grid_xy"),
        f"{group}.gridZ": Key(0, f"{section}.grid_z"),
        f"{group}.interpolate": Key(False, f"{section}.interpolate"),
    }


def _noise(group: str, section: str) -> dict[str, Key]:
    return {
        f"{group}.statistic": Key("mad", f"{section}.statistic"),
        f"{group}.fluxRange": Key("negative", f"{section}.flux_range"),
    }


KEYS = {
    "pipeline.verbose": Key(False),
    "pipeline.pedantic": Key(True),
    "pipeline.threads": Key(0),
    "input.data": Key(""),
    "input.region": Key((), "input.region"),
    "input.gain": Key("", "input.gain"),
    "input.noise": Key("", "input.noise"),
    "input.weights": Key("", "input.weights"),
    "input.primaryBeam": Key("", "input.primary_beam"),
    "input.mask": Key("", "input.mask"),
    "input.invert": Key(False, "input.invert"),
    "flag.region": Key((), "flag.regions"),
    "flag.catalog": Key("", "flag.catalogue"),
    "flag.radius": Key(5, "flag.radius"),
    "flag.cube": Key("", "flag.cube"),
    "flag.auto": Key("false", "flag.auto"),
    "flag.threshold": Key(5.0, "flag.threshold"),
    "flag.log": Key(False, "output.flags"),
    "contsub.enable": Key(False),
    "contsub.order": Key(0, "continuum.order"),
    "contsub.threshold": Key(2.0, "continuum.threshold"),
    "contsub.shift": Key(4, "continuum.shift"),
    "contsub.padding": Key(3, "continuum.padding"),
    "scaleNoise.enable": Key(False),
    "scaleNoise.mode": Key("spectral", "scale.mode"),
    **_noise("scaleNoise", "scale"),
    **_windows("scaleNoise", "scale", 25),
    "scaleNoise.scfind": Key(False, "detect.rescale"),
    "rippleFilter.enable": Key(False, "ripple.enable"),
    "rippleFilter.statistic": Key("median", "ripple.statistic"),
    **_windows("rippleFilter", "ripple", 31),
    "spatFilter.enable": Key(False),
    "spatFilter.window": Key(50),
    "spatFilter.statistic": Key("median"),
    "spatFilter.boxcar": Key(0),
    "scfind.enable": Key(True, "detect.enable"),
    "scfind.kernelsXY": Key((0, 3, 6), "detect.kernels_xy"),
    "scfind.kernelsZ": Key((0, 3, 7, 15), "detect.kernels_z"),
    "scfind.threshold": Key(5.0, "detect.threshold"),
    "scfind.replacement": Key(2.0, "detect.replacement"),
    **_noise("scfind", "detect"),
    "threshold.enable": Key(False, "threshold.enable"),
    "threshold.threshold": Key(5.0, "threshold.value"),
    "threshold.mode": Key("relative", "threshold.mode"),
    **_noise("threshold", "threshold"),
    "linker.enable": Key(True),
    "linker.radiusXY": Key(1, "link.radius_xy"),
    "linker.radiusZ": Key(1, "link.radius_z"),
    "linker.minSizeXY": Key(5, "filter.min_size_xy"),
    "linker.minSizeZ": Key(5, "filter.min_size_z"),
    "linker.maxSizeXY": Key(0, "filter.max_size_xy"),
    "linker.maxSizeZ": Key(0, "filter.max_size_z"),
    "linker.minPixels": Key(0, "filter.min_pixels"),
    "linker.maxPixels": Key(0, "filter.max_pixels"),
    "linker.minFill": Key(0.0, "filter.min_fill"),
    "linker.maxFill": Key(0.0, "filter.max_fill"),
    "linker.positivity": Key(False, "link.positivity"),
    "linker.keepNegative": Key(False, "select.negative"),
    "reliability.enable": Key(False, "reliability.enable"),
    "reliability.parameters": Key("peak, sum, mean", "reliability.axes"),
    "reliability.threshold": Key(0.9, "select.reliability"),
    "reliability.scaleKernel": Key(0.4, "reliability.scale"),
    "reliability.minSNR": Key(3.0, "select.min_snr"),
    "reliability.fmin": Key(0.0),
    "reliability.minPixels": Key(0, "select.min_pixels"),
    "reliability.autoKernel": Key(False, "reliability.auto"),
    "reliability.iterations": Key(30),
    "reliability.tolerance": Key(0.05, "reliability.tolerance"),
    "reliability.catalog": Key("", "reliability.exclude"),
    "reliability.plot": Key(True, "output.plots"),
    "reliability.plotExtra": Key(False),
    "reliability.debug": Key(False),
    "filter.minSNR": Key(0.0),
    "filter.minPixels": Key(0),
    "filter.discardNegative": Key(True),
    "dilation.enable": Key(False, "dilate.enable"),
    "dilation.iterationsXY": Key(10, "dilate.iterations_xy"),
    "dilation.iterationsZ": Key(5, "dilate.iterations_z"),
    "dilation.threshold": Key(0.001, "dilate.threshold"),
    "parameter.enable": Key(True),
    "parameter.wcs": Key(True, "measure.wcs"),
    "parameter.physical": Key(False, "measure.physical"),
    "parameter.prefix": Key("SoFiA", "measure.prefix"),
    "parameter.offset": Key(False, "measure.offset"),
    "output.directory": Key(""),
    "output.filename": Key("", "output.name"),
    "output.dataFormat": Key(""),
    "output.writeCatASCII": Key(True),
    "output.writeCatXML": Key(True),
    "output.writeCatSQL": Key(False),
    "output.writeNoise": Key(False, "output.noise"),
    "output.writeFiltered": Key(False, "output.filtered"),
    "output.writeMask": Key(False, "output.mask_fits"),
    "output.writeMask2d": Key(False, "output.mask_2d"),
    "output.writeRawMask": Key(False, "output.mask_raw"),
    "output.writeMoments": Key(False, "output.moments"),
    "output.writeCubelets": Key(False, "output.cubelets"),
    "output.writePV": Key(True, "output.slices"),
    "output.writeDiagnosticPlot": Key(False, "output.report"),
    "output.writeKarma": Key(False),
    "output.writeLogFile": Key(False),
    "output.showPreviewImage": Key(False),
    "output.marginAperSpec": Key(10),
    "output.marginCubeletsXY": Key(10, "output.margin_xy"),
    "output.marginCubeletsZ": Key(10, "output.margin_z"),
    "output.thresholdMom12": Key(0.0, "output.moment_threshold"),
    "output.overwrite": Key(True),
}

ALIASES = {
    **{key.replace("rippleFilter", "background"): (key,) for key in KEYS if key.startswith("rippleFilter")},
    "output.marginCubelets": ("output.marginCubeletsXY", "output.marginCubeletsZ"),
    "dilation.iterations": ("dilation.iterationsXY",),
}
"""Keys of other versions, and those that they stand for."""

NEWER = frozenset(
    {name for name in (*KEYS, *ALIASES) if name.startswith(("filter.", "background.", "output.marginCubelets"))}
    - {"output.marginCubelets"}
    | {"reliability.plotExtra", "output.dataFormat", "output.writePV", "input.primaryBeam", "flag.cube"}
)
"""Keys that came with versions 2.6 and 2.7."""
NEWER_MIN_SNR = 3.0
"""Their default for `filter.minSNR`."""
