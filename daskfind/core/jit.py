"""Numba, as every numerical kernel uses it."""

import fcntl
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile without the GIL, so that dask owns the threads, and keep the machine code between runs."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(function, **options)
    with suppress(RuntimeError):  # neither the install nor the home is writable: compile in each process
        compiled._cache = cache = _SharedCache(function)
        compiled.compile = cache.in_turn(compiled.compile)
    return cast(F, compiled)


class _SharedCache(FunctionCache):
    """Of the processes that miss the same kernel, such as a cluster's workers, one compiles and the others wait."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.lock_name, self.turn = f"{function.__module__}.{function.__name__}.lock", ExitStack()

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (found := super().load_overload(signature, context)) is not None:
            return found
        with suppress(OSError):  # a file system without locks
            lock = Path(self.cache_path, self.lock_name)
            fcntl.flock(self.turn.enter_context(lock.open("a")), fcntl.LOCK_EX)
        return super().load_overload(signature, context)

    def in_turn(self, compile_: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Make `compile_` give up the lock that a miss has taken, whether it succeeds or not."""

        def call(signature: Any) -> Any:
            with global_compiler_lock, self.turn:
                return compile_(signature)

        return call
