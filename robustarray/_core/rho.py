"""Loss functions, in terms of a squared residual over its squared tuning constant."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from robustarray._backend import Array, Backend


def bisquare_room(be: Backend, squared: Array) -> Array:
    """Give ``max(0, 1 - squared)``. Its square is the bisquare's weight, one less its cube rho."""
    return be.clamp(1 - squared, 0.0, 1.0)


def truncated_moments(freedom: Any, limit: Any, count: int) -> Any:
    """Give E[(s / limit)^k; s <= limit] for a chi-square s, with k below `count` on axis 0."""
    k = np.arange(count).reshape(-1, *[1] * np.broadcast(freedom, limit).ndim)
    growth = special.poch(freedom / 2, k) * (2 / limit) ** k
    return growth * special.gammainc(freedom / 2 + k, limit / 2)


def _by_rank(width: int, excess: Callable[[Any, Any], Any]) -> Any:
    """For each rank from 0 to `width`, find where ``excess(rank, limit)`` turns positive.

    It bisects, since scipy.optimize alone would double the time to import this package.
    """
    rank = np.maximum(np.arange(width + 1), 1)
    low, high = 0.5 * rank, 1e9 * rank
    for _ in range(56):
        middle = np.sqrt(low * high)
        past = excess(rank, middle) > 0
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return high


@cache
def limits_for_breakdown(width: int, breakdown: float) -> Any:
    """Give the bisquare's squared constant at which the normal mean of rho is `breakdown`."""
    cube = [1, -3, 3, -1]
    return _by_rank(width, lambda p, limit: breakdown - 1 + cube @ truncated_moments(p, limit, 4))


@cache
def limits_for_efficiency(width: int, efficiency: float, of: str) -> Any:
    """Give the bisquare's squared constant for this efficiency of the location or of the shape."""
    power = 1 if of == "location" else 2

    def excess(p: Any, limit: Any) -> Any:
        moments = truncated_moments(p, limit, 5 + power)[power:]
        ours = ([1, -2, 1] @ moments[:3]) ** 2 / ([1, -4, 6, -4, 1] @ moments)
        return ours * limit**power / (p if power == 1 else p * (p + 2)) - efficiency

    return _by_rank(width, excess)
