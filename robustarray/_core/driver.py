"""From a user's call to a kernel and back: batch axes, the NaN policy and statuses."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from robustarray._backend import Array, Backend, tree_map
from robustarray._core import options
from robustarray._core.inputs import Input, Names, column_labels, convert, read_rows
from robustarray._core.result import Result
from robustarray._core.status import Status
from robustarray._core.table import admit

R = TypeVar("R", bound=Result)


class Problem(NamedTuple):
    """Validated input: one problem, or a batch of them."""

    be: Backend
    x: Array  # (..., n, p)
    weights: Array | None  # (..., n)
    columns: Names
    omit: bool
    min_rows: int
    attached: tuple[str, ...] = ()  # the names of x's last columns, such as a response
    explain: Callable[[Problem, Status], str | None] | None = None  # why there is no answer

    @property
    def length(self) -> int:
        return int(self.x.shape[-2])

    @property
    def width(self) -> int:
        return int(self.x.shape[-1])

    def passed_to(self, estimator: Callable[..., R]) -> R:
        """Call another public estimator on the same input, so that its errors name the columns."""
        rows = Input(self.be, self.x, self.columns)
        return estimator(rows, weights=self.weights, nan_policy="omit" if self.omit else "raise")


def pose(
    x: Any,
    weights: Any,
    nan_policy: str,
    backend: str | None,
    *,
    spare_rows: int | None,
    max_columns: int,
    min_rows: int = 4,
) -> Problem:
    """Read and check the input of an estimator that needs `spare_rows` more rows than columns.

    One that serves any number of columns has no `spare_rows`, and needs `min_rows`.
    """
    omit = options.choice("nan_policy", nan_policy, ("raise", "omit")) == "omit"
    (be, x, columns), weights = read_rows(x, weights, backend)
    length, width = x.shape[-2:]
    min_rows = min_rows if spare_rows is None else width + spare_rows
    if length < min_rows:
        needs = "this fit needs" if spare_rows is None else f"{width} columns need"
        raise ValueError(f"Too few rows: {needs} at least {min_rows} rows, but x has {length}.")
    if width > max_columns:
        raise ValueError(f"x has {width:,} columns, and this estimator's limit is {max_columns:,}.")
    return Problem(be, x, weights, columns, omit, min_rows)


def attach(problem: Problem, name: str, values: Any, *, is_table: bool = False) -> Problem:
    """Append one value for each row, or a table of them, so that one NaN policy covers all."""
    be, x, weights = problem[:3]
    xp, length = be.xp, problem.length
    _, values, names = convert(values, be, name, dtype=x.dtype)
    given = tuple(values.shape)
    if values.ndim == 1 or not (is_table or given[-2:] == (length, 1)):
        values = values[..., None]
    try:
        rows = (*np.broadcast_shapes(x.shape[:-2], values.shape[:-2]), length)
    except ValueError:
        rows = ()
    if not rows or tuple(values.shape[-2:-1]) != (length,) or 0 in given:
        raise ValueError(
            f"{name} must have an entry for each row of x, {tuple(x.shape[:-1])}, but its shape "
            f"is {given}."
        )
    count = values.shape[-1]
    labels = names or ((name,) if count == 1 else tuple(f"{name}{j}" for j in range(count)))
    parts = tuple(xp.broadcast_to(part, (*rows, part.shape[-1])) for part in (x, values))
    # Beside a single column, each variable can be contiguous at no cost.
    joined = (
        xp.concat([part.mT for part in parts], axis=-2).mT
        if problem.width == count == 1
        else xp.concat(parts, axis=-1)
    )
    return problem._replace(
        x=joined,
        weights=None if weights is None else xp.broadcast_to(weights, rows),
        attached=problem.attached + labels,
    )


def blank(be: Backend, tree: Any, members: Array) -> Any:
    """Replace some members' results by NaN, False or -1."""
    xp = be.xp

    def erase(array: Array) -> Array:
        is_float = xp.isdtype(array.dtype, "real floating")
        nothing = xp.nan if is_float else False if array.dtype == xp.bool else -1
        chosen = members[(..., *[None] * (array.ndim - members.ndim))]
        return xp.where(chosen, be.asarray(nothing, array.dtype), array)

    return tree_map(erase, tree)


def with_batch_shape(be: Backend, tree: Any, batch: tuple[int, ...]) -> Any:
    if not batch:
        return tree_map(lambda array: array[0, ...], tree)
    return tree_map(lambda array: be.xp.reshape(array, (*batch, *array.shape[1:])), tree)


class Estimator(NamedTuple, Generic[R]):
    kernel: Callable[..., R]  # (be, table, draws, **settings)
    # "module:function" of (linearised sample, one member's result); imported only under JAX.
    derivative: str | None
    takes_settings: bool = False  # whether that function needs the kernel's settings too


def _solve_block(
    be: Backend,
    x: Array,
    weights: Array | None,
    draws: Any,
    *,
    estimator: Estimator[R],
    omit: bool,
    min_rows: int,
    **settings: Any,
) -> R:
    xp = be.xp
    *batch, length, width = x.shape

    def exact(x: Array, weights: Array | None, draws: Any) -> Any:
        table, refusal = admit(be, x, weights, omit=omit, min_rows=min_rows)
        if not batch and be.certainly(refusal[0] != int(Status.OK)):
            return Result(status=refusal)
        result = estimator.kernel(be, table, draws, **settings)
        status = xp.where(refusal != int(Status.OK), refusal, result.status)
        result = blank_failures(be, replace(result, status=status))
        if table.weights is None and (omit or weights is not None):
            # Every block of a batch must give the same fields, whichever path it took.
            table = table._replace(weights=xp.ones_like(table.columns[:, :1, :]))
        return result._with_outcome(status, table)

    def linearised(result: R, x: Array, weights: Array | None, in_weights: bool) -> Any:
        from robustarray._backend.autodiff import each_member
        from robustarray._core.linearised import Linearised

        if estimator.derivative is None:
            raise NotImplementedError(
                f"{estimator.kernel.__name__.lstrip('_')} has no derivative. Use sensitivity_curve."
            )
        passed = settings if estimator.takes_settings else {}
        follow = resolve_name(estimator.derivative)

        def member(result: R, x: Array, weights: Array | None) -> Any:
            return follow(Linearised(be, x.mT, weights, in_weights), result, **passed)

        return each_member(member)(result, x, weights)

    x = xp.reshape(x, (-1, length, width))
    weights = None if weights is None else xp.reshape(weights, (-1, length))
    result = be.with_derivative(exact, linearised, x, weights, draws)
    shaped: R = with_batch_shape(be, result, tuple(batch))
    return shaped


def explain_non_finite(be: Backend, x: Array, weights: Array | None, columns: Names) -> str:
    """Name the columns of ``x (n, p)`` that hold NaN or infinity where a weight is positive."""
    bad = ~np.isfinite(be.to_host(x))
    if weights is not None:
        bad &= be.to_host(weights).reshape(len(bad), -1) > 0
    labels = column_labels(columns, bad.shape[1])
    counts = [f"{label} ({n:,})" for label, n in zip(labels, bad.sum(axis=0), strict=True) if n]
    return (
        f"x has NaN or infinite values in {bad.any(axis=1).sum():,} of its rows, in columns "
        f"{', '.join(counts[:20])}. Pass nan_policy='omit' to leave them out."
    )


def refuse_bad_values(problem: Problem) -> None:
    """Apply the NaN policy to a single problem, ahead of steps that would see only parts of it."""
    be, x, weights = problem[:3]
    if x.ndim == 2 and not (be.is_traced(x) or be.is_traced(weights)):
        rows, weights = x[None, ...], None if weights is None else weights[None, ...]
        with be.computing():
            status = Status(int(admit(be, rows, weights, omit=problem.omit, min_rows=1)[1][0]))
        _refuse(problem, status)
        Result(status=be.asarray(int(status))).check()


def _refuse(problem: Problem, status: Status) -> None:
    be, x, weights, columns = problem[:4]
    if status == Status.NON_FINITE and not (be.is_traced(x) or be.is_traced(weights)):
        labels = column_labels(columns, problem.width - len(problem.attached)) + problem.attached
        raise ValueError(explain_non_finite(be, x, weights, labels))
    if problem.explain and not be.is_traced(x) and (cause := problem.explain(problem, status)):
        raise ValueError(cause)
    if status == Status.TOO_FEW_ROWS:
        raise ValueError(f"No fit: {status.meaning}; at least {problem.min_rows} are needed.")


def solve(
    problem: Problem,
    estimator: Estimator[R],
    draws: Any = None,
    *,
    work_bytes: int = 0,
    **settings: Any,
) -> R:
    """Run an estimator on every member, and check the outcome.

    `draws` are host arrays of random numbers. `work_bytes` is what a member needs beyond a few
    copies of its rows.
    """
    be, xp, x, weights = problem.be, problem.be.xp, problem.x, problem.weights
    batch = tuple(x.shape[:-2])
    draws = tree_map(be.asarray, draws)
    settings.update(estimator=estimator, omit=problem.omit, min_rows=problem.min_rows)

    def solve_block(x: Array, weights: Array | None) -> R:
        found: R = be.run(_solve_block, x, weights, draws, **settings)
        return found

    if math.prod(batch) == 1:
        result = solve_block(x, weights)
    else:
        members = (
            xp.reshape(x, (-1, problem.length, problem.width)),
            None if weights is None else xp.reshape(weights, (-1, problem.length)),
        )
        member_bytes = work_bytes + 4 * problem.length * (problem.width + 3) * be.itemsize(x)
        with be.computing():
            result = be.blocks(
                solve_block, members, axis=0, item_bytes=member_bytes, nested=True, label="Fitting"
            )
        result = with_batch_shape(be, result, batch)
    if problem.columns is not None:
        result = result._with_columns(problem.columns)
    return checked(problem, result)


def checked(problem: Problem, result: R) -> R:
    """Raise or warn as a result's status asks, unless that is not yet known."""
    if not problem.be.is_traced(result.status):
        if not result.batch_shape:
            _refuse(problem, Status(int(result.status)))
        result.check()
    return result


def blank_failures(be: Backend, result: R) -> R:
    """Erase all but the status and the weights of members that have no answer."""
    failed = result.status >= int(Status.NON_FINITE)
    erased = be.when(be.xp.any(failed), lambda: blank(be, result, failed), result, cheap=True)
    return replace(erased, status=result.status, weights=result.weights)
