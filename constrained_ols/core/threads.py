"""Spread independent pieces of NumPy work over the cores.

BLAS splits a tall, thin product poorly and does nothing for elementwise work; splitting the rows
serves both. NumPy and SciPy also each bring a BLAS whose idle threads spin, which costs
milliseconds at every switch between them. So BLAS is held to one thread while a fit runs.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# BLAS's setting is global, so only one thread at a time may change it.
_HOLDER = threading.RLock()
_allowed: list[int] = []


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def cores() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it was allowed; 1 if another thread has them."""
    if not _HOLDER.acquire(blocking=False):
        yield 1
        return
    try:
        if _allowed:
            yield _allowed[0]
            return
        _allowed.append(min((library.num_threads for library in _blas().lib_controllers), default=1))
        try:
            with _blas().limit(limits=1):
                yield _allowed[0]
        finally:
            _allowed.clear()
    finally:
        _HOLDER.release()


def cores_for(rows: int, columns: int) -> AbstractContextManager[Any]:
    """Hold the cores for a whole fit, unless BLAS would use no threads on it or would use them well."""
    return cores() if rows * columns > 5000 and columns <= 1000 else nullcontext()


@contextmanager
def parallel_map() -> Iterator[Callable[..., Iterator[Any]]]:
    """A ``map`` on as many threads as BLAS is allowed."""
    with cores() as workers:
        if workers == 1:
            yield map
            return
        with ThreadPoolExecutor(workers) as pool:
            yield pool.map
