"""The searches that must give the same results however they are run, and ways of interrupting them."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

import psutil

from tests.helpers import QUIET

BLOCK = (24, 28, 32)
DEEP = {"preset": "deep", "settings": QUIET | {"output.mask_zarr": True}}
REPLACING = {
    "preset": "serra2012",
    "settings": QUIET
    | {
        "scale.mode": "spectral",
        "detect.kernels_xy": [0, 3, 8],
        "detect.kernels_z": [0, 3, 15],
        "detect.replacement": 2,
        "detect.opening": False,
        "detect.threshold": 3.5,
        "output.mask_fits": True,
        "output.moments": True,
        "output.cubelets": True,
    },
}
CASES = {"deep": DEEP, "replacing": REPLACING}


def options(case, block=BLOCK):
    """A case as the command takes it."""
    settings = [f"--set={name}={json.dumps(value)}" for name, value in case["settings"].items()]
    return ["--preset", case["preset"], *settings, *(["--block", ",".join(map(str, block))] if block else [])]


def results(out):
    """When each stored result was written, by its stage's folder and its number."""
    return {path: path.stat().st_mtime_ns for path in out.glob(".daskfind/*/[a-z]*-*/[0-9]*")}


def stages(paths):
    return {path.parent.name.rpartition("-")[0] for path in paths}


def kill_before(pattern, pid=None, token=None):
    """Arrange SIGKILL, for this process unless `pid` is given, when a matching file is about to take its name.

    Of the processes that name one file as their `token`, only the first is killed.
    """

    def hook(event, args):
        if event == "os.rename" and armed and fnmatch(str(args[1]), pattern):
            armed.clear()
            with suppress(FileExistsError):
                if token:
                    Path(token).touch(exist_ok=False)
                os.kill(pid or os.getpid(), signal.SIGKILL)

    armed = [True]
    sys.addaudithook(hook)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


@contextmanager
def running(*command, **keywords):
    """A process that ends with the block, if not before."""
    with subprocess.Popen(list(map(str, command)), text=True, **keywords) as process:
        try:
            yield process
        finally:
            process.terminate()


def listening(*processes):
    """The addresses on which these processes accept connections."""
    sockets = (socket for process in processes for socket in process.net_connections())
    return [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
