"""Process-wide settings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any


@dataclass(slots=True)
class Config:
    """Settings that change how work is done, not what it finds.

    Assign to a field, or call the object to change fields inside a ``with`` block.

    Attributes
    ----------
    memory_budget : int or None
        Bytes for the temporaries of one block of work. None means 128 MiB on a CPU and
        2 GiB on a GPU.
    threads : int or None
        Worker threads on NumPy. None means every core that the process may use.
    progress : bool or None
        Whether long work shows a bar. None means only on a terminal or in a notebook.

    Examples
    --------
    >>> import robustarray as ra
    >>> with ra.config(threads=1):
    ...     ra.config.threads
    1
    """

    memory_budget: int | None = None
    threads: int | None = None
    progress: bool | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("memory_budget", "threads") and value is not None:
            if not (isinstance(value, Real) and 1 <= float(value) < float("inf")):
                raise ValueError(f"{name} must be a positive number or None, not {value!r}.")
            value = int(float(value))
        object.__setattr__(self, name, value)

    @contextmanager
    def __call__(self, **changes: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in changes}
        try:
            for name, value in changes.items():
                setattr(self, name, value)
            yield
        finally:
            for name, value in before.items():
                setattr(self, name, value)


config = Config()
