"""The finder: the searched cube, the kernels, and the noise under each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskfind.config.prepare import Scale
from daskfind.config.search import Detect, Link, Reliability, Threshold
from daskfind.config.segment import Apertures
from daskfind.core.mask import Mask
from daskfind.detect.kernels import Kernel, choose_kernels, split_passes
from daskfind.detect.levels import Levels, declare_levels
from daskfind.detect.steps import Search, Step
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare import Prepared


@dataclass(frozen=True)
class Finder:
    """A cube and the settings that decide its mask. The noise levels are read only when a search is asked for."""

    cube: Cube
    given: Cube | None
    kernels: Sequence[Kernel]
    levels: Levels
    detect: Detect
    plain: Threshold
    positivity: bool
    """Whether negative voxels are dropped."""
    signed: bool
    """Whether they only link to each other."""
    seeding: bool
    """Whether detections only lead to sources, whose masks `segment` then draws. They are then kept from swelling,
    and blank voxels are detected too, so that flagged channels cut none in two."""

    @property
    def passes(self) -> list[range]:
        return split_passes(self.kernels, chained=self.detect.replacement is not None)

    @property
    def has_peaks(self) -> bool:
        """After replacement a smoothed voxel no longer says how significant the data are."""
        return bool(self.kernels) and self.detect.replacement is None

    def search(self, numbers: range, earlier: Mask | None = None) -> Search:
        """The pass of the given kernels. The one that holds the last kernel also finishes the mask."""
        detect, plain, levels = self.detect, self.plain, self.levels
        replacement = None if detect.replacement is None else detect.replacement * levels.rms
        steps = [
            Step(n, self.kernels[n], detect.threshold, levels.spectrum(n), replacement, levels.field, self.seeding)
            for n in numbers
        ]
        if numbers.stop < len(self.kernels):
            return Search(self.cube, tuple(steps), earlier)
        if plain.enable:
            threshold = plain.value / (1 if plain.mode == "relative" else levels.plain_rms)
            rms = np.full(self.cube.shape[0], levels.plain_rms, np.float32)
            steps.append(Step(len(self.kernels), Kernel(), threshold, rms))
        finish = detect.opening, self.given, self.positivity, self.has_peaks, self.seeding
        return Search(self.cube, tuple(steps), earlier, *finish)


@stage(version=4)
def measure_noise(
    work: Workspace,
    prepared: Prepared,
    detect: Detect,
    plain: Threshold,
    scale: Scale,
    link: Link,
    rating: Reliability,
    apertures: Apertures,
) -> Finder:
    """Choose the kernels, and measure the noise of the cube under each."""
    seeding = apertures.enable
    kernels = choose_kernels(prepared.searched, detect, strided=seeding and detect.gaussian == "exact")
    if seeding and prepared.mask:  # the user's mask then says where the sources are
        kernels, seeding = [], False
    levels = declare_levels(work, prepared.searched, kernels, detect, plain, scale, floored=seeding)
    signed = seeding or (link.positivity and rating.enable)  # reliability needs the negative detections
    return Finder(
        prepared.searched,
        prepared.mask,
        kernels,
        levels,
        detect,
        plain,
        link.positivity and not signed,
        signed,
        seeding,
    )
