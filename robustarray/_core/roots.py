"""Roots of scalar estimating equations, many at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from robustarray._backend import Array, Backend

MAX_STEPS = 200

# Gives the value at a point, and minus the slope there.
Equation = Callable[[Array], tuple[Array, Array]]


def falling_root(be: Backend, equation: Equation, start: Array, last_step: float = 0.0) -> Array:
    """Find where a function falls through zero, for unknowns of about unit size.

    Newton's steps are kept within a reach that doubles while it binds, and give way to bisection
    when they leave the bracket found so far. So the root is reached from any start, and is one
    near the start. The search ends with a step below `last_step`, which leaves an error of about
    its square, or by default at rounding.
    """
    xp = be.xp
    tolerance = max(last_step, float(xp.finfo(start.dtype).eps) ** 0.75)

    def step(state: tuple[Array, ...]) -> tuple[Any, Array]:
        point, low, high, reach, active = state
        value, descent = equation(point)
        move = value / descent
        if be.certainly(xp.all(active & (xp.abs(value) < tolerance * descent))):
            return (point + move, low, high, reach, ~active), be.asarray(False)
        low, high = xp.where(value > 0, point, low), xp.where(value < 0, point, high)
        binds = xp.abs(value) >= reach * descent
        move = xp.where(binds, xp.sign(value) * reach, move)
        trial = point + move
        small = xp.abs(move) <= tolerance
        trial = xp.where(small | ((low < trial) & (trial < high)), trial, (low + high) / 2)
        trial = xp.where(active & xp.isfinite(trial), trial, point)
        active = xp.abs(trial - point) > tolerance
        return (trial, low, high, xp.where(binds, 2 * reach, reach), active), xp.any(active)

    far = xp.full_like(start, xp.inf)
    state = (start, -far, far, xp.full_like(start, 0.5), far > 0)
    return be.repeat(step, state, MAX_STEPS)[0]
