"""The thread pool that NumPy's blocks run on."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from robustarray._backend.progress import inside_tracked_work
from robustarray._backend.settings import config

T = TypeVar("T")

_this_thread = threading.local()


def thread_count() -> int:
    """Count the threads free for new work. Blocks within a block stay on its thread."""
    if getattr(_this_thread, "is_worker", False):
        return 1
    if config.threads is not None:
        return config.threads
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _become_worker() -> None:
    _this_thread.is_worker = True
    inside_tracked_work.set(True)
    np.seterr(all="ignore")


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "robustarray", initializer=_become_worker)


def threaded_map(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """Map in order, with few results waiting, so that memory stays bounded."""
    size = thread_count()
    if size == 1:
        yield from map(function, items)
        return
    waiting: deque[Future[T]] = deque()
    try:
        for item in items:
            waiting.append(_pool(size).submit(function, item))
            if len(waiting) > 2 * size:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """Holds BLAS to one thread from the first concurrent fit's start to the last one's end."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limiter: Any = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if self.users == 0:
                self.limiter = _blas().limit(limits=1)
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self.limiter.restore_original_limits()


single_threaded_blas = _BlasLimit().held

# A forked child inherits the pool but none of its threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
