"""Spread independent pieces of NumPy work over the cores."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_CORES_IN_USE = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def parallel_map() -> Iterator[Callable[..., Iterator[Any]]]:
    """A ``map`` on as many threads as BLAS is allowed, with BLAS held to one thread meanwhile.

    BLAS splits a tall, thin product poorly and does nothing for elementwise work; splitting the
    rows serves both. BLAS's setting is global, so only one caller at a time may hold it.
    """
    if not _CORES_IN_USE.acquire(blocking=False):
        yield map
        return
    try:
        workers = max((library["num_threads"] for library in _blas().info()), default=1)
        with _blas().limit(limits=1), ThreadPoolExecutor(workers) as pool:
            yield pool.map
    finally:
        _CORES_IN_USE.release()
