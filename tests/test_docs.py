"""The manual's `sh` and `python` examples run as they are printed, page by page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from astropy.table import Table

from daskfind import find, pipeline, simulate
from tests.helpers import QUIET

PAGES = [
    page for page in (Path(__file__).parents[1] / "docs").glob("*.md") if "```" in page.read_text(encoding="utf-8")
]
CUBES = {"clusters": ((80, 64, 64), 4), "completeness": ((200, 170, 170), 2)}
"""The shape and the galaxies of `cube.fits`, for a page that searches it often or needs room for model galaxies."""


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shape, sources = CUBES.get(page.stem, ((200, 96, 96), 10))
    simulate("cube.fits", shape, sources=sources, snr=(10, 40))
    if page.stem == "matching":
        Table(find("cube.fits", "out").catalogue["ra", "dec"]).write("galaxies.fits")
    examples, names = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S), {}
    names["__name__"] = __name__
    assert examples
    for language, code in examples:
        if language == "sh":
            subprocess.run(["bash", "-ec", code], check=True)
        else:
            exec(code, names)
    if page.stem == "architecture":
        monkeypatch.setattr(pipeline, "STAGES", (*pipeline.STAGES, names["count_masked"]))
        run = find("cube.fits", settings=QUIET)
        assert f"{run.catalogue['n_pix'].sum()} voxels are in the mask" in run.summary()
