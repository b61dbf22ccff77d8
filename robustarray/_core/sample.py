"""The operations that one-variable estimators are written in.

Each estimator is one formula over a `Sample`. To differentiate it, the same formula runs over a
`Linearised` sample, whose operations have the same values and the right derivatives.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

from robustarray._backend import Array, Backend
from robustarray._core import order
from robustarray._core.rho import bisquare_room
from robustarray._core.roots import Equation, falling_root
from robustarray._core.table import Count, as_float

# Callers already keep shorter rows within the cache, by taking a few at a time.
LONGEST_WHOLE = 2**17


class Sample:
    """Finite ``values (b, k, n)`` with case weights. Results have the shape ``(b, k, 1)``."""

    def __init__(self, be: Backend, table: tuple[Array, Array | None, Count]) -> None:
        self.be = be
        self.values, self.weights, self.count = table

    def over(self, values: Array) -> Self:
        """Give the same rows and weights with other values."""
        other = copy.copy(self)
        other.values = values
        return other

    @property
    def case_weights(self) -> Array | None:
        """The weights, for a formula that sums them itself."""
        return self.weights

    def bandwidth_unit(self, values: Array, centre: Array) -> Array:
        """Give a `spread` for `below`, which only a derivative reads."""
        return centre

    def eigenvectors(self, matrices: Array) -> tuple[Array, Array | None]:
        """Also give, when linearised, the change that ties keep them from following."""
        return self.be.xp.linalg.eigh(matrices).eigenvectors, None

    def mean(self, values: Array) -> Array:
        be = self.be
        weighed = values if self.weights is None else values * self.weights
        return be.xp.sum(weighed, axis=-1, keepdims=True) / as_float(be, self.count, values)

    def means(self, terms: Callable[[Array], tuple[Array, ...]], values: Array) -> Any:
        """Average each of ``terms(values)``, without holding any for all rows at once."""
        if values.shape[-1] <= LONGEST_WHOLE:
            return [self.mean(term) for term in terms(values)]

        def shares(values: Array, weights: Array | None) -> tuple[Array, ...]:
            block = Sample(self.be, (values, weights, self.count))
            return tuple(block.mean(term) for term in terms(values))

        each = 5 * self.be.nbytes(values) // values.shape[-1]
        return self.be.blocks(
            shares, (values, self.weights), axis=-1, item_bytes=each, combine=self.be.xp.add
        )

    def median(self, values: Array, *, magnitudes: bool = False) -> Array:
        return order.median(self.be, values, self.weights, self.count, magnitudes=magnitudes)

    def order_statistic(self, values: Array, rank: Count, *, above: bool = False) -> Array:
        """Find the first value with weight `rank` at or below it, or the first one `above` that."""
        return order.order_statistic(
            self.be, values, rank, self.weights, above=above, magnitudes=False
        )

    def below(self, values: Array, threshold: Array, spread: Array) -> Array:
        """Give one where ``values <= threshold``. `spread` is the values' typical scale."""
        return self.be.cast(values <= threshold, values.dtype)

    def nearest(self, distances: Array, size: Count) -> Array:
        """Give the part of each row that is among the nearest `size` of the weight."""
        kept = order.trim(self.be, distances, size, self.weights)
        if self.weights is None:
            return kept
        return kept / self.be.xp.where(self.weights > 0, self.weights, 1.0)

    def stationary(self, point: Array, update: Callable[[Array], Array]) -> Array:
        """Give a `point` that was found some other way, and that `update` leaves in place."""
        return point

    def root(self, equation: Equation, start: Array, last_step: float = 0.0) -> Array:
        return falling_root(self.be, equation, start, last_step)

    def fixed(self, value: Any) -> Any:
        """Mark a value as a constant of the formula, such as a unit to compute in."""
        return value


def log_m_scale(
    sample: Sample, squared: Array, breakdown: Array | float, start: Array, last_step: float = 0.0
) -> Array:
    """Find t for which the bisquare's rho of ``squared / exp(t)`` has the mean `breakdown`."""
    be = sample.be

    def equation(log_limit: Array) -> tuple[Array, Array]:
        shrinkage = be.xp.exp(-log_limit)

        def powers(squared: Array) -> tuple[Array, Array]:
            room = bisquare_room(be, squared * shrinkage)
            weight = room * room
            return weight, weight * room

        square, cube = sample.means(powers, squared)
        return 1 - cube - breakdown, 3 * (square - cube)

    return sample.root(equation, start, last_step)
