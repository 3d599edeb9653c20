"""Numba, as every numerical kernel uses it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile without the GIL, so that dask owns the threads, and keep the machine code between runs."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # neither the install nor the home is writable: compile in each process
        compiled.enable_caching()
    return cast(F, compiled)
