"""Compiling with numba, and the thread pool."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Value = TypeVar("Value")


def compiled(function: Function) -> Function:
    """Compiles on first use, releases the GIL, and caches beside the source or else in the user's cache folder."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))
    except RuntimeError:  # Neither folder is writable.
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))


def inlined(function: Function) -> Function:
    """For a part of a compiled loop, which must be compiled into its caller to be vectorised."""
    return cast(Function, numba.njit(function, inline="always", error_model="numpy"))


def thread_count() -> int:
    """The cores that this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    return int(numba.config.NUMBA_NUM_THREADS)


def map_on_threads(function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
    """Results come in order. All simulations share one pool, so a nested call from `function` could deadlock."""
    if len(items) == 1 or thread_count() == 1:
        return map(function, items)
    return _pool(os.getpid()).map(function, items)


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, since a fork inherits the pool without its threads."""
    return ThreadPoolExecutor(thread_count(), thread_name_prefix=f"aavalid-{process_id}")
