"""A progress bar that appears only once work has turned out to be long."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from robustarray._backend.settings import config

T = TypeVar("T")

QUIET_SECONDS = 1.0
inside_tracked_work = ContextVar("inside_tracked_work", default=False)


def _is_wanted() -> bool:
    if config.progress is not None:
        return config.progress
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def tracked(items: Iterable[T], label: str | None, total: int | None = None) -> Iterator[T]:
    """Yield the items. Only the outermost labelled loop gets a bar."""
    if label is None or inside_tracked_work.get() or not _is_wanted():
        yield from items
        return
    began, bar = time.monotonic(), None
    inside_tracked_work.set(True)
    try:
        for done, item in enumerate(items, start=1):
            yield item
            if bar is not None:
                bar.update()
            elif time.monotonic() - began >= QUIET_SECONDS:
                from tqdm.auto import tqdm

                bar = tqdm(desc=label, total=total, initial=done, unit=" steps", leave=False)
    finally:
        inside_tracked_work.set(False)
        if bar is not None:
            bar.close()
