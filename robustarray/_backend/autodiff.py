"""Automatic differentiation. Only JAX has it, so this is imported only where JAX is in use."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from robustarray._backend.base import Array

T = TypeVar("T")

constant = jax.lax.stop_gradient
gradient = jax.grad
jacobian = jax.jacfwd
each_member = jax.vmap


@jax.custom_jvp
def _first_order_only(tree: Any) -> Any:
    return tree


@_first_order_only.defjvp
def _refuse(primals: Any, tangents: Any) -> NoReturn:
    raise NotImplementedError("robustarray's estimators have first derivatives only.")


def with_derivative(
    exact: Callable[[Array, Array | None, Any], T],
    linearised: Callable[[T, Array, Array | None, bool], T],
    x: Array,
    weights: Array | None,
    draws: Any,
) -> T:
    """Return ``exact(x, weights, draws)``, with the derivatives of `linearised`.

    ``linearised(result, x, weights, in_weights)`` is traced only under differentiation, and
    once for each of the two inputs that varies.
    """
    function = jax.custom_jvp(exact)

    def rule(primals: Any, tangents: Any) -> tuple[T, Any]:
        x, weights, draws = _first_order_only(primals)
        result = exact(x, weights, draws)
        paths = (
            (lambda x: linearised(result, x, weights, False), x, tangents[0]),
            (lambda w: linearised(result, x, w, True), weights, tangents[1]),
        )
        changes = [
            jax.jvp(path, (point,), (tangent,))[1]
            for path, point, tangent in paths
            if tangent is not None and not isinstance(tangent, SymbolicZero)
        ]

        def total(first: Array, *others: Array) -> Array:
            return first if first.dtype == jax.dtypes.float0 else sum(others, start=first)

        return result, jax.tree.map(total, *changes)

    function.defjvp(rule, symbolic_zeros=True)
    return function(x, weights, draws)


def slope(function: Callable[[Array], Array], point: Array) -> Array:
    """Differentiate a function that treats each entry of `point` on its own."""
    return constant(jax.jvp(function, (point,), (jnp.ones_like(point),))[1])


def gradients(
    function: Callable[[Array], Any],
    point: Array,
    finish: Callable[[Array], Array],
    *,
    budget: int,
    max_outputs: int,
) -> Any:
    """Differentiate every float that a function returns, evaluating it once.

    `finish` maps a block of gradients, ``(outputs, inputs)``, to ``(outputs, m)``. Each array of
    the result has m in front of its own shape, and arrays that are not floats become None.
    """
    shapes: list[Any] = []

    def flat(point: Array) -> Array:
        leaves, structure = jax.tree.flatten(function(point))
        leaves = [jnp.asarray(leaf) for leaf in leaves]
        floats = [jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in leaves]
        shapes[:] = structure, [a.shape if f else None for a, f in zip(leaves, floats, strict=True)]
        if not any(floats):
            raise ValueError("The statistic returns no floating-point array.")
        return jnp.concatenate([a.ravel() for a, f in zip(leaves, floats, strict=True) if f])

    try:
        values, pull_back = jax.vjp(flat, point)
    except jax.errors.TracerArrayConversionError as error:
        raise ValueError(
            "The statistic passes its arguments to NumPy, which JAX cannot differentiate. "
            "Use jax.numpy functions or plain operators in it."
        ) from error
    if values.size > max_outputs:
        raise ValueError(
            f"The statistic returns {values.size:,} numbers, and the limit is {max_outputs:,}. "
            "Return the fields that you need, such as fit.location, and not the whole fit."
        )
    count = math.ceil(values.size / max(1, budget // (8 * point.size * point.itemsize)))
    size = math.ceil(values.size / count)
    blocks = [
        finish(jax.vmap(pull_back)(jnp.eye(size, values.size, start, values.dtype))[0])
        for start in range(0, values.size, size)
    ]
    table, used, leaves = jnp.concatenate(blocks).T, 0, []
    for shape in shapes[1]:
        count = 0 if shape is None else math.prod(shape)
        leaves.append(None if shape is None else table[:, used : used + count].reshape(-1, *shape))
        used += count
    return jax.tree.unflatten(shapes[0], leaves)
