"""Where a book's batches and segments are worked on: local threads, or a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from robustarray._backend import backend_named, default_backend
from robustarray._backend.choice import require
from robustarray._backend.progress import tracked
from robustarray._backend.threads import alone_on_this_thread, thread_count

T = TypeVar("T")

# Each busy thread holds a batch and its temporaries.
MAX_LOCAL_THREADS = 8


def _task(function: Callable[..., T], backend: str, item: Any) -> T:
    be = backend_named(backend)
    with alone_on_this_thread(), be.computing():
        return function(be, item)


class Workers(NamedTuple):
    submit: Callable[..., Any]
    slots: int
    backend: str

    def map(
        self, function: Callable[..., T], items: Iterable[Any], label: str, total: int | None = None
    ) -> Iterator[T]:
        """Give ``function(backend, item)`` in order, with only a few items in flight.

        Each task carries its own input, so a cluster can rerun that of a worker that dies.
        """
        waiting: deque[Any] = deque()
        try:
            for item in tracked(items, label, total):
                waiting.append(self.submit(partial(_task, function, self.backend, item)))
                if len(waiting) > self.slots:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


@contextmanager
def workers_for(backend: str | None, client: Any) -> Iterator[Workers]:
    """Use a Dask client, or connect to a scheduler's address, or start local threads."""
    if client is None:
        be = default_backend() if backend is None else backend_named(backend)
        threads = 1 if be.on_gpu else min(thread_count(), MAX_LOCAL_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            yield Workers(pool.submit, threads + 1, be.name)
    elif isinstance(client, str):
        with (
            require("distributed", "dask").Client(
                client, timeout=10, set_as_default=False
            ) as connected,
            workers_for(backend, connected) as workers,
        ):
            yield workers
    else:
        if not (slots := sum(client.nthreads().values())):
            raise ValueError("The Dask scheduler has no workers.")
        yield Workers(
            partial(client.submit, pure=False), 2 * slots, backend or default_backend().name
        )
