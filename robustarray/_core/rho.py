"""Loss functions, in terms of a squared residual over its squared tuning constant."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from robustarray._backend import Array, Backend


def bisquare_room(be: Backend, squared: Array) -> Array:
    """Give ``max(0, 1 - squared)``. Its square is the bisquare's weight, one less its cube rho."""
    return be.clamp(1 - squared, 0.0, 1.0)


def truncated_moments(freedom: int, limit: float, count: int) -> list[float]:
    """Give E[(s / limit)^k; s <= limit] for a chi-square s, and each k below `count`."""
    k = np.arange(count)
    growth = special.poch(freedom / 2, k) * (2 / limit) ** k
    return list(growth * special.gammainc(freedom / 2 + k, limit / 2))


def _increasing_root(function: Callable[[float], float]) -> float:
    """Bisect on a log scale; scipy.optimize alone would double the time to import us."""
    low, high = 1e-4, 1e12
    for _ in range(70):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if function(middle) < 0 else (low, middle)
    return float(high)


@cache
def bisquare_limit_for_breakdown(freedom: int, breakdown: float) -> float:
    """Find the squared constant at which the mean of rho at the normal is `breakdown`."""

    def shortfall(limit: float) -> float:
        return breakdown - 1 + float(np.dot([1, -3, 3, -1], truncated_moments(freedom, limit, 4)))

    return _increasing_root(shortfall)
