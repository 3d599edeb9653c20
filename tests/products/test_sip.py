"""SoFiA-image-pipeline draws every figure from our products. It exits with 0 when a source fails."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

import daskfind

FIGURES = ["mom0", "mom1", "mom2", "snr", "pv", "pv_min", "spec", "specfull", "specboth"]
OFFLINE_SIP = """
import os, sys

def refuse_network(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        print("tried the network:", args, file=sys.stderr, flush=True)
        os._exit(3)

sys.addaudithook(refuse_network)
from sip.image_pipeline import main
main()
"""


@pytest.mark.skipif(not find_spec("sip"), reason="SoFiA-image-pipeline is not installed")
def test_every_figure_of_the_largest_and_the_smallest_source(data, tmp_path):
    settings = {"output.cubelets": True, "output.name": "B", "output.dialect": "sofia"}
    catalogue = daskfind.find(data / "cubes" / "sofia_test_datacube.fits", tmp_path, settings=settings).catalogue
    assert len(catalogue) >= 3

    labels = [str(catalogue["id"][row]) for row in (catalogue["n_pix"].argmax(), catalogue["n_pix"].argmin())]
    command = [sys.executable, "-c", OFFLINE_SIP, "-c", "B_cat.xml", "-s", "none", "-id", *labels]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"MPLBACKEND": "agg"}, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert "Cannot convert" not in done.stderr + done.stdout
    expected = {f"B_{label}_{figure}.png" for label in labels for figure in FIGURES}
    assert expected <= {path.name for path in (tmp_path / "B_figures").iterdir()}
