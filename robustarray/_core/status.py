"""Outcomes that depend on the data's values."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from pathlib import Path

from robustarray._backend import Array, Backend


class Status(IntEnum):
    """The outcome of one problem. From `NON_FINITE` on there is no answer, and results are NaN.

    Examples
    --------
    >>> import robustarray as ra
    >>> bool(ra.classical([1.0, 2.0, 6.0]).status == ra.Status.OK)
    True
    """

    OK = 0
    EXACT_FIT = 1
    NOT_CONVERGED = 2
    INDEFINITE = 3
    EMPTY_CLUSTER = 4
    NON_FINITE = 10
    TOO_FEW_ROWS = 11
    INVALID_WEIGHTS = 12
    OUT_OF_RANGE = 13
    TOO_FEW_DISTINCT = 14
    SINGULAR = 15
    INVALID_RESPONSE = 16

    @property
    def has_answer(self) -> bool:
        return self < Status.NON_FINITE

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Status.OK: "the fit succeeded",
    Status.EXACT_FIT: "most rows lie on a hyperplane, so the scatter is singular",
    Status.NOT_CONVERGED: "the iteration reached its step limit",
    Status.INDEFINITE: "the scatter is not positive definite, so the distances are those of ogk",
    Status.EMPTY_CLUSTER: "the best fit leaves a cluster empty, so fewer clusters would do",
    Status.NON_FINITE: "the data holds NaN or infinity",
    Status.TOO_FEW_ROWS: "too few rows are complete and have a positive weight",
    Status.INVALID_WEIGHTS: "a weight is negative, NaN or infinite",
    Status.OUT_OF_RANGE: (
        "the answer is too large or too small for the data's floating-point type; "
        "rescale the columns or use float64"
    ),
    Status.TOO_FEW_DISTINCT: "there are fewer distinct rows than clusters",
    Status.SINGULAR: "a column is constant, or the others determine it",
    Status.INVALID_RESPONSE: "y holds values that the family cannot give, or never varies",
}

_is_step_of_larger_fit = ContextVar("is_step_of_larger_fit", default=False)


class FitWarning(UserWarning):
    """A fit whose status is not `Status.OK`."""


def first_problem(be: Backend, *checks: tuple[Array, Status | Array]) -> Array:
    """Give each member the status of the first condition that holds for it."""
    xp = be.xp
    status = be.asarray(int(Status.OK), xp.int32)
    for holds, outcome in reversed(checks):
        code = be.asarray(int(outcome), xp.int32) if isinstance(outcome, Status) else outcome
        status = xp.where(holds, code, status)
    return status


@contextmanager
def as_step() -> Iterator[None]:
    """Keep fits from warning, where a larger fit will report what matters of their statuses."""
    before = _is_step_of_larger_fit.set(True)
    try:
        yield
    finally:
        _is_step_of_larger_fit.reset(before)


def warn(message: str) -> None:
    """Issue a `FitWarning` that points at the user's line."""
    if _is_step_of_larger_fit.get():
        return
    package = str(Path(__file__).parents[1])
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, FitWarning, stacklevel=level)
