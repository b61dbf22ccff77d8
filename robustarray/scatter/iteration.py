"""Iteratively reweighted moments, for estimators whose weights are smooth in the distance."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.rows import Ellipsoids, Rows, factorise

MAX_STEPS = 1000
# Leaps begin at this squared size of a whitened step, and pass over at most so many steps.
NEAR, LONGEST_LEAP = 1e-3, 8.0
# A whitened change below one keeps the scatter positive definite.
LARGEST_CHANGE = 0.3


class Iterate(NamedTuple):
    moments: Array
    fit: Ellipsoids
    mass: Array  # (b, 1, n)
    memory: Any
    moving: Array  # (b, 1)


def settle(
    be: Backend,
    rows: Rows,
    noise: Array,
    moments: Array,
    memory: Any,
    update: Callable[[Array, Ellipsoids, Any], tuple[Array, Array, Any]],
) -> Iterate:
    """Repeat ``moments, mass, memory = update(squared distances, fit, memory)`` to its limit.

    Once the steps are short and shrinking, each leaps to where the last two point (Anderson, 1965).
    """
    xp = be.xp
    tolerance = 3e-5 if noise.dtype == xp.float32 else 1e-10

    def inner(first: Array, second: Array) -> Array:
        return xp.sum(first * second, axis=(-2, -1), keepdims=True)

    def step(state: tuple[Iterate, Array, Array, Array]) -> tuple[Any, Array]:
        old, last_moments, last_shift, last_size = state
        whitener = old.fit.whitener
        moments, mass, memory = update(rows.squared_distances(whitener), old.fit, old.memory)
        shift = whitener @ (moments - old.moments) @ whitener.mT
        # Rounding in the moments, magnified by the whitener, is no sign of movement.
        extent = xp.abs(whitener) @ xp.sqrt(be.diagonal(moments))[..., None]
        shift = xp.where(xp.abs(shift) > tolerance * (1 + extent * extent.mT / 8), shift, 0.0)
        size, turn = inner(shift, shift), shift - last_shift
        leap = be.clamp(-inner(shift, turn) / inner(turn, turn), -0.5, LONGEST_LEAP)
        stride = moments - last_moments
        seen = whitener @ stride @ whitener.mT
        leap = leap / be.clamp(
            xp.abs(leap) * xp.sqrt(inner(seen, seen)) / LARGEST_CHANGE, 1.0, math.inf
        )
        ahead = xp.where((size < last_size) & (last_size < NEAR), moments + leap * stride, moments)
        new = Iterate(ahead, factorise(be, ahead, noise), mass, memory, size[..., 0, 0] > 0)
        return (new, moments, shift, size), xp.any(new.moving)

    fit = factorise(be, moments, noise)
    start = Iterate(moments, fit, rows.table.columns[:, :1, :], memory, fit.objective < xp.inf)
    first = start, moments, moments, xp.ones_like(moments[..., :1, :1])
    return be.repeat(step, first, MAX_STEPS, "Refining")[0]
