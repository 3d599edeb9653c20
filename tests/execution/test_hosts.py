"""A search across three hosts, with `pytest -m hosts`. They are network namespaces, joined only to each other."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Security

from daskfind import open_run
from daskfind.execution import tls
from tests.execution.cases import DEEP, options, running, wait_until
from tests.helpers import assert_same_results

pytestmark = pytest.mark.hosts

ADDRESSES = "127.1.0.1", "127.1.0.2", "127.1.0.3"
"""Loopback addresses, which these namespaces alone route to each other."""
DOOMED = """
from dask.__main__ import main
from tests.execution.cases import kill_before
kill_before("*/detect-*/[0-9]*", token="killed")
main()
"""
"""A worker that dies if it is the first to store a block. Either may get all the blocks of so small a cube."""


@pytest.fixture
def hosts():
    """For each host, the words that run a command on it. The first has the bridge that the others are wired to."""
    with ExitStack() as stack:
        holders = [stack.enter_context(running("unshare", "--net", "sleep", "infinity")) for _ in ADDRESSES]
        own = Path("/proc/self/ns/net").readlink()
        wait_until(lambda: all(Path(f"/proc/{holder.pid}/ns/net").readlink() != own for holder in holders), 10)
        hosts = [("nsenter", "--net", f"--target={holder.pid}") for holder in holders]

        def shell(host, script):
            subprocess.run([*host, "sh", "-ec", script], check=True)

        shell(hosts[0], "ip link add net type bridge")
        for number, holder in enumerate(holders[1:]):
            wire = f"ip link add wire{number} type veth peer name net netns {holder.pid}"
            shell(hosts[0], f"{wire}; ip link set wire{number} master net up")
        for host, address in zip(hosts, ADDRESSES, strict=True):
            shell(host, "ip link set lo up; ip address flush dev lo; ip address add 127.0.0.1/32 dev lo")
            shell(host, "echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet")
            shell(host, f"ip address add {address}/24 dev net scope global; ip link set net up")
        yield hosts


def with_tls(folder):
    """An environment in which dask's processes refuse any connection without the key."""
    made, key = Security.temporary(), folder / "key.pem"
    key.write_text(made.tls_worker_key + made.tls_worker_cert)
    roles = [f"{role}__{part}" for role in ("CLIENT", "SCHEDULER", "WORKER") for part in ("KEY", "CERT")]
    settings = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(key) for name in ("CA_FILE", *roles)}
    settings |= {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True", "PYTHONPATH": str(Path(__file__).parents[2])}
    return os.environ | settings


def test_a_worker_is_killed_in_a_search_across_hosts(hosts, cube, expected, tmp_path):
    environment, scheduler, log = with_tls(tmp_path), f"tls://{ADDRESSES[0]}:8786", tmp_path / "scheduler.log"
    common = "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--preload", tls.__name__
    with ExitStack() as stack:

        def start(number, *arguments, stderr=subprocess.DEVNULL):
            command = *hosts[number], sys.executable, *arguments, "--host", ADDRESSES[number], *common
            return stack.enter_context(running(*command, env=environment, cwd=tmp_path, stderr=stderr))

        start(0, "-m", "dask", "scheduler", "--protocol", "tls", stderr=stack.enter_context(log.open("w")))
        worker = "worker", scheduler, "--nthreads", 1, "--no-nanny"
        workers = [start(number, "-c", DOOMED, *worker) for number in (1, 2)]
        wait_until(lambda: all(f"compute stream, tls://{address}" in log.read_text() for address in ADDRESSES[1:]))
        search = "-m", "daskfind", "find", cube, "-o", tmp_path, *options(DEEP, (12, 28, 32)), "--scheduler", scheduler
        subprocess.run([*hosts[0], sys.executable, *search], env=environment, check=True, timeout=300)
        assert {process.poll() for process in workers} == {-signal.SIGKILL, None}
    assert_same_results(open_run(tmp_path), expected["deep"])
