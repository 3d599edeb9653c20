"""Keeping one broken TLS connection from breaking all others of its process.

When a connection fails with an error of the system, as that to a killed worker does, Python's `ssl` leaves the error in
OpenSSL's queue. The next read of every other connection in that thread then fails with it too, so that a scheduler
loses its client and all its workers (https://github.com/python/cpython/issues/148594).

Dask's processes load this module with `--preload daskfind.execution.tls`.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any


def dask_setup(_: object) -> None:
    """What dask calls in a process that preloads this module."""
    isolate_failures()


@cache
def isolate_failures() -> None:
    """Make this process's TLS sockets empty OpenSSL's queue when they fail."""
    for name in ("do_handshake", "read", "send"):
        setattr(ssl.SSLSocket, name, _clearing(getattr(ssl.SSLSocket, name)))


def _clearing(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return method(*args, **keywords)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # Python has no call that only empties the queue, but this refusal does
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
            raise

    return call
