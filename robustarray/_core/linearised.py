"""Derivatives of quantiles, indicators and roots: the one mechanism behind all influence.

A derivative in the data is the exact local one, in which no row crosses a threshold. A derivative
in the weights is an influence function, to which the rows that do cross matter; there an
indicator keeps its hard value and takes the slope of a kernel that narrows as n grows.

This module runs only while JAX differentiates, so it is imported late.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from robustarray._backend import Array, Backend
from robustarray._backend.autodiff import constant, jacobian, slope
from robustarray._core.roots import Equation
from robustarray._core.sample import Sample
from robustarray._core.spectra import turned
from robustarray._core.table import Count, Table, as_float, with_weights

# The kernel's half-width is this times a spread times n ** (-1 / 5).
BANDWIDTH = 1.5
# A trimmed fit's pull back to its solution is estimated; chance must not bring it to zero.
LEAST_STIFFNESS = 0.08


def change(value: Array) -> Array:
    """Give zero, with the derivative of `value`."""
    return value - constant(value)


def carrying(value: Array, formula: Array) -> Array:
    """Give `value`, with the derivative of `formula`."""
    return constant(value) + change(formula)


def quotient(be: Backend, top: Array, bottom: Array) -> Array:
    """Divide, giving zero, and a finite derivative, where `bottom` is zero."""
    return be.xp.where(bottom != 0, top / be.xp.where(bottom != 0, bottom, 1.0), 0.0)


def implicit_root(
    be: Backend,
    sums: Callable[..., Array],
    size: int,
    rows: tuple[Array, ...],
    shared: Any = (),
    condition: Callable[[Array], Array] = lambda matrix: matrix,
) -> Array:
    """Give the zero vector, moving as the root of some estimating equations does.

    ``sums(offset, shared, *block)`` adds up the equations over a block of `rows`, at an offset
    of length `size` from the solution. `condition` may steady their Jacobian.
    """
    xp = be.xp
    origin = xp.zeros(size, dtype=rows[0].dtype)
    blocks: Any = {"axis": -1, "item_bytes": 48 * size, "combine": xp.add}
    value = be.blocks(lambda *block: sums(origin, shared, *block), rows, **blocks)
    slopes = be.blocks(
        lambda *block: jacobian(sums)(origin, constant(shared), *block), constant(rows), **blocks
    )
    inverse = xp.linalg.inv(condition(slopes))
    return -xp.where(xp.isfinite(inverse), inverse, 0.0) @ change(value)


def following_root(be: Backend, equations: Callable[[Array], Array], origin: Array) -> Array:
    """Give `origin`, moving as the root of equations that need all rows at once."""
    inverse = be.xp.linalg.inv(constant(jacobian(equations)(origin)))
    return origin - be.xp.where(be.xp.isfinite(inverse), inverse, 0.0) @ change(equations(origin))


class Linearised(Sample):
    """A sample whose operations can be differentiated in its values or in its weights."""

    weights: Array

    def __init__(self, be: Backend, values: Array, weights: Array | None, in_weights: bool) -> None:
        xp = be.xp
        complete = xp.all(xp.isfinite(values), axis=-2, keepdims=True)
        weights = xp.where(complete, 1.0 if weights is None else weights, 0.0)
        weights = be.cast(weights, values.dtype)
        super().__init__(be, with_weights(be, xp.where(complete, values, 0.0), constant(weights)))
        self.exact = Sample(be, Table(constant(self.values), self.weights, self.count))
        self.complete, self.in_weights = complete, in_weights
        self.shares = weights / xp.sum(weights, axis=-1, keepdims=True)
        self.narrowing = BANDWIDTH * as_float(be, self.count, values) ** -0.2

    def mean(self, values: Array) -> Array:
        return self.be.xp.sum(values * self.shares, axis=-1, keepdims=True)

    @property
    def case_weights(self) -> Array:
        return self.shares

    def bandwidth_unit(self, values: Array, centre: Array) -> Array:
        return 1.5 * self.exact.median(constant(self.be.xp.abs(values - centre)))

    def fixed(self, value: Any) -> Any:
        return constant(value)

    def eigenvectors(self, matrices: Array) -> tuple[Array, Array | None]:
        """Let eigenvectors turn only where their eigenvalues are further apart than noise."""
        xp = self.be.xp
        values, vectors = xp.linalg.eigh(constant(matrices))
        rotated = vectors.mT @ change(matrices) @ vectors
        gaps = values[..., None, :] - values[..., :, None]
        noise = 9 / as_float(self.be, self.count, gaps) if self.in_weights else 1e-14
        off_diagonal = 1 - self.be.eye(gaps.shape[-1], gaps.dtype)
        leftover = rotated * off_diagonal * noise / (gaps * gaps + noise)
        return turned(values, vectors, rotated, noise), leftover

    def kernel(self, gaps: Array, half_width: Array) -> Array:
        """Give Epanechnikov's density."""
        inverse = quotient(self.be, 1.0, constant(half_width))
        scaled = self.be.clamp(constant(gaps) * inverse, -1.0, 1.0)
        return 0.75 * (1 - scaled * scaled) * inverse

    def below(self, values: Array, threshold: Array, spread: Array) -> Array:
        hard = self.be.cast(values <= threshold, values.dtype)
        return hard + self.crossing(threshold - values, spread * self.narrowing)

    def crossing(self, gaps: Array, half_width: Array) -> Array:
        """Give zero, with the derivative of the indicator of ``gaps >= 0``."""
        if not self.in_weights:
            return self.be.xp.zeros_like(gaps)
        return self.kernel(gaps, half_width) * change(gaps)

    def quantile(self, values: Array, found: Array, half_width: Array) -> Array:
        """Give `found`, a quantile of `values`, moving so that the share below it stays put."""
        be, xp = self.be, self.be.xp
        gaps = constant(found - values)
        if self.in_weights:
            near, pushed = self.kernel(gaps, half_width), change(self.mean(xp.sign(gaps) / 2))
        else:
            # The rows that it was read from: one, a tie, or the two that a median lies between.
            nearest = xp.min(xp.where(self.weights > 0, xp.abs(gaps), xp.inf), -1, keepdims=True)
            near, pushed = be.cast(xp.abs(gaps) == nearest, gaps.dtype), 0.0
        near = near * constant(self.shares)
        dragged = xp.sum(near * change(values), axis=-1, keepdims=True)
        return found + quotient(be, dragged - pushed, xp.sum(near, axis=-1, keepdims=True))

    def half_width(self, values: Array, rank: Count) -> Array:
        """Measure a bandwidth from the spacing of the order statistics about a rank."""
        be, count = self.be, as_float(self.be, self.count, values)
        rank = as_float(be, rank, values)
        reach = be.xp.minimum(rank, count - rank) * be.clamp(self.narrowing, 0.0, 0.95) + 0.5
        low, high = be.select(constant(values), (rank - reach + 0.51, rank + reach), self.weights)
        return high / 2 - low / 2

    def order_statistic(self, values: Array, rank: Count, *, above: bool = False) -> Array:
        found = self.exact.order_statistic(constant(values), rank, above=above)
        return self.quantile(values, found, self.in_weights and self.half_width(values, rank))

    def means(self, terms: Callable[[Array], tuple[Array, ...]], values: Array) -> Any:
        return tuple(self.mean(term) for term in terms(values))

    def median(self, values: Array, *, magnitudes: bool = False) -> Array:
        half = as_float(self.be, self.count, values) / 2
        if not self.in_weights:
            return sum(self.order_statistic(values, half, above=side) / 2 for side in (False, True))
        found = self.exact.median(constant(values))
        return self.quantile(values, found, self.half_width(values, half))

    def nearest(self, distances: Array, size: Count) -> Array:
        edge = self.order_statistic(distances, size)
        exact = self.exact.nearest(constant(distances), size)
        hard = self.be.xp.where(self.weights > 0, exact, distances <= edge)
        return hard + self.crossing(edge - distances, self.half_width(distances, size))

    def stationary(self, point: Array, update: Callable[[Array], Array]) -> Array:
        point = constant(point)
        stiffness = self.be.clamp(1 - slope(update, point), LEAST_STIFFNESS, 1.0)
        return point + change(update(point)) / stiffness

    def root(self, equation: Equation, start: Array, last_step: float = 0.0) -> Array:
        found = super().root(lambda point: constant(equation(point)), constant(start))
        value, descent = equation(constant(found))
        return constant(found) + quotient(self.be, change(value), constant(descent))
