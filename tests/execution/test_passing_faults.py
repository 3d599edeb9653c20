"""Faults of a file system or a connection that must not end a search."""

import errno
import socket
import ssl
from contextlib import ExitStack, suppress

import pytest
from distributed import Security

from daskfind.execution import retries
from daskfind.execution.tls import isolate_failures
from daskfind.execution.workspace import Workspace


@pytest.mark.parametrize(("number", "tries"), [(errno.EIO, 3), (errno.ESTALE, 3), (errno.ENOSPC, 1), (errno.EACCES, 1)])
def test_only_errors_that_may_pass_are_retried_and_not_for_ever(tmp_path, monkeypatch, number, tries):
    def task(index):
        calls.append(index)
        raise OSError(number, "it failed")

    calls = []
    monkeypatch.setattr(retries, "PAUSES", (0, 0))
    with pytest.raises(OSError, match="it failed"):
        Workspace(tmp_path, local=True).map("failing", task, [0])
    assert len(calls) == tries


def tls_pair(stack, security):
    """Two ends of a connection that never block, as dask's do not."""
    contexts = security.get_listen_args("scheduler"), security.get_connection_args("client")
    ends = []
    for plain, context, is_server in zip(socket.socketpair(), contexts, (True, False), strict=True):
        plain.setblocking(False)
        end = context["ssl_context"].wrap_socket(plain, server_side=is_server, do_handshake_on_connect=False)
        ends.append(stack.enter_context(end))
    for end in ends * 4:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ends


def test_a_broken_tls_connection_leaves_the_others_whole():
    isolate_failures()
    with ExitStack() as stack:
        security = Security.temporary()
        (healthy, _), (broken, killed) = tls_pair(stack, security), tls_pair(stack, security)
        killed.close()
        with pytest.raises(OSError):
            broken.send(b"task")
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)
