"""Apply a formula over a `Sample` along one axis of a user's array."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from robustarray._backend import Array, Backend, tree_map
from robustarray._core import options
from robustarray._core.driver import blank, explain_non_finite
from robustarray._core.inputs import choose_backend, common_shape, convert
from robustarray._core.sample import Sample
from robustarray._core.status import Status, warn
from robustarray._core.table import admit


def _reduce_block(
    be: Backend,
    values: Array,
    weights: Array | None,
    *,
    formula: Callable[..., Any],
    omit: bool,
    **settings: Any,
) -> tuple[Any, Array]:
    xp, estimate = be.xp, partial(formula, **settings)

    def exact(values: Array, weights: Array | None, _: None) -> tuple[Any, Array]:
        table, status = admit(be, be.copy(values)[..., None], weights, omit=omit, min_rows=1)
        failed = status != int(Status.OK)
        if not be.certainly(~xp.any(failed) & xp.all(be.asarray(table.count) == table.length)):
            present = xp.isfinite(table.columns)
            present = present if table.weights is None else present & (table.weights > 0)
            table = table._replace(columns=xp.where(present, table.columns, 0.0))
        found = tree_map(lambda array: array[:, 0, 0], estimate(Sample(be, table)))
        return be.when(xp.any(failed), lambda: blank(be, found, failed), found, cheap=True), status

    def linearised(result: Any, values: Array, weights: Array | None, in_weights: bool) -> Any:
        from robustarray._core.linearised import Linearised

        weights = None if weights is None else weights[:, None, :]
        found = estimate(Linearised(be, values[:, None, :], weights, in_weights))
        return tree_map(lambda array: array[:, 0, 0], found), result[1]

    return be.with_derivative(exact, linearised, values, weights, None)


def _along_last_axis(
    be: Backend, values: Array, weights: Array | None, axis: int | None
) -> tuple[Array, Array | None]:
    xp = be.xp
    if axis is not None:
        axis = options.whole_number("axis", axis, -values.ndim, values.ndim - 1)
    if weights is not None and (axis is None or weights.ndim > 1):
        pairs = zip(weights.shape, values.shape, strict=False)
        if weights.ndim != values.ndim or any(ours not in (1, theirs) for ours, theirs in pairs):
            raise ValueError(
                f"weights must lie along the axis or have the shape of x, {tuple(values.shape)}, "
                f"not {tuple(weights.shape)}."
            )
        weights = xp.broadcast_to(weights, values.shape)
        weights = xp.reshape(weights, (-1,)) if axis is None else xp.moveaxis(weights, axis, -1)
    values = xp.reshape(values, (-1,)) if axis is None else xp.moveaxis(values, axis, -1)
    if weights is not None:
        weights = xp.broadcast_to(weights, common_shape(weights, tuple(values.shape)))
    return values, weights


def reduce_axis(
    formula: Callable[..., Any],
    x: Any,
    axis: int | None,
    weights: Any,
    nan_policy: str,
    backend: str | None,
    **settings: Any,
) -> Any:
    """Give ``formula(sample, **settings)`` for each slice of x along an axis."""
    omit = options.choice("nan_policy", nan_policy, ("raise", "omit")) == "omit"
    be, values, columns = convert(x, choose_backend(backend, x, weights), "x")
    if values.ndim == 0 or 0 in values.shape:
        raise ValueError(
            f"x must be an array that is not empty; its shape is {tuple(values.shape)}."
        )
    if weights is not None:
        weights = convert(weights, be, "weights", dtype=values.dtype).values
    values, weights = _along_last_axis(be, values, weights, axis)
    *shape, length = values.shape
    slices = tree_map(lambda array: be.xp.reshape(array, (-1, length)), (values, weights))
    with be.computing():
        slices = be.by_rows(slices[0]), slices[1]
        found, status = be.blocks(
            partial(be.run, _reduce_block, formula=formula, omit=omit, **settings),
            slices,
            axis=0,
            item_bytes=8 * length * be.itemsize(values),
            # Selection by weight takes many small steps, which several slices should share.
            nested=weights is not None,
            label="Estimating",
        )
    if not be.is_traced(status) and (codes := be.to_host(status)).any():
        worst = Status(codes.max())
        if worst == Status.NON_FINITE and len(shape) <= 1 and not be.is_traced(values):
            names = columns if axis in (0, -2) else None
            rows, their_weights = tree_map(lambda array: array.mT, slices)
            raise ValueError(explain_non_finite(be, rows, their_weights, names))
        if not shape or worst == Status.INVALID_WEIGHTS:
            raise ValueError(f"No estimate: {worst.meaning}.")
        warn(f"{(codes > 0).sum():,} of {math.prod(shape):,} estimates are NaN: {worst.meaning}.")
    return tree_map(lambda array: be.xp.reshape(array, tuple(shape)) if shape else array[0], found)
