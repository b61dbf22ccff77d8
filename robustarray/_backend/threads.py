"""The thread pool that NumPy's blocks run on."""

from __future__ import annotations

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from robustarray._backend.progress import inside_tracked_work, tracked
from robustarray._backend.settings import config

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


@contextmanager
def alone_on_this_thread() -> Iterator[None]:
    """Keep work on a thread that is already one of several."""
    before, _this_thread.is_worker = getattr(_this_thread, "is_worker", False), True
    try:
        yield
    finally:
        _this_thread.is_worker = before


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "robustarray")


def threaded_each(function: Callable[[int], None], count: int, label: str | None) -> None:
    """Call a function on each index below `count`.

    Threads take indices as they come free, and the caller is one of them: waking a thread for
    every block would cost as much as the block.
    """
    threads = thread_count()
    remaining = deque(range(count))

    def indices() -> Iterator[int]:
        with suppress(IndexError):
            while True:
                yield remaining.popleft()

    def work(share: Iterator[int]) -> None:
        try:
            with alone_on_this_thread():
                for index in share:
                    function(index)
        finally:
            remaining.clear()

    def assist() -> None:
        inside_tracked_work.set(True)
        with np.errstate(all="ignore"):
            work(indices())

    helpers = [_pool(threads - 1).submit(assist) for _ in range(min(threads, count) - 1)]
    try:
        work(tracked(indices(), label, math.ceil(count / threads)))
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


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
