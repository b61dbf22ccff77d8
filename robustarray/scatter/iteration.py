"""Iteratively reweighted moments, for estimators whose weights are smooth in the distance."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.rows import Ellipsoids, Rows, factorise

MAX_STEPS = 1000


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
    """Repeat ``moments, mass, memory = update(squared distances, fit, memory)`` to its limit."""
    xp = be.xp
    tolerance = 3e-5 if noise.dtype == xp.float32 else 1e-10

    def step(old: Iterate) -> tuple[Iterate, Array]:
        moments, mass, memory = update(
            rows.squared_distances(old.fit.whitener), old.fit, old.memory
        )
        fit = factorise(be, moments, noise)
        shift = fit.whitener @ (moments - old.moments) @ fit.whitener.mT
        # Rounding in the moments, magnified by the whitener, is no sign of movement.
        extent = xp.abs(fit.whitener) @ xp.sqrt(be.diagonal(moments))[..., None]
        moving = xp.any(xp.abs(shift) > tolerance * (1 + extent * extent.mT / 8), axis=(-2, -1))
        return Iterate(moments, fit, mass, memory, moving), xp.any(moving)

    fit = factorise(be, moments, noise)
    start = Iterate(moments, fit, rows.table.columns[:, :1, :], memory, fit.objective < xp.inf)
    return be.repeat(step, start, MAX_STEPS, "Refining")
