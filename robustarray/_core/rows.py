"""Distances and moments of standardised rows, for many candidate fits at once.

A row z is held as u = (1, z). A fit is then one matrix: the mean of u u' over its rows, whose
inverse Cholesky factor, the whitener, maps u to (1, z centred and whitened).
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core.table import Table


class Ellipsoids(NamedTuple):
    whitener: Array  # (b, k, p + 1, p + 1)
    objective: Array  # (b, k); lower is better


def rounding(be: Backend, moments: Array) -> Array:
    """Bound the rounding error in moments by a diagonal, ``(..., p + 1)``."""
    size = moments.shape[-1]
    return be.diagonal(moments) * ((8 + size) * float(be.xp.finfo(moments.dtype).eps))


def log_determinant(be: Backend, whitener: Array) -> Array:
    """Give that of the matrix which a triangular `whitener` whitens."""
    return -2 * be.xp.sum(be.xp.log(be.diagonal(whitener)), axis=-1)


def factorise(be: Backend, moments: Array, noise: Array) -> Ellipsoids:
    """Whiten moments, with their log determinant as the objective.

    `noise` is the variance that cannot be told from zero. Adding it keeps singular fits finite,
    and makes rows off their hyperplane the farthest.
    """
    xp = be.xp
    floor = rounding(be, moments)
    padded = floor[..., None] * be.eye(moments.shape[-1], moments.dtype)
    padded += moments
    padded += noise
    whitener = be.inverse_cholesky(padded, floor + be.diagonal(noise))
    objective = log_determinant(be, whitener)
    return Ellipsoids(whitener, xp.where(xp.isfinite(objective), objective, xp.inf))


def normalised(sums: Array) -> Array:
    return sums / sums[..., :1, :1]


def moments_of(be: Backend, mean: Array, covariance: Array) -> Array:
    """Join ``mean (..., p, 1)`` and a covariance into the mean of u u'."""
    xp = be.xp
    first = xp.concat([xp.ones_like(mean[..., :1, :]), mean], axis=-2)
    return xp.concat([first, xp.concat([mean.mT, covariance + mean * mean.mT], axis=-2)], axis=-1)


def unit_ball(be: Backend, table: Table) -> Array:
    """Give the moments, or the whitener, of a standard normal fit for each member."""
    members, size, _ = table.columns.shape
    return be.xp.broadcast_to(be.eye(size, table.columns.dtype), (members, 1, size, size))


class Rows:
    """A table of (1, z) columns, whitened one candidate at a time, in blocks of rows."""

    def __init__(self, be: Backend, table: Table) -> None:
        self.be, self.table = be, table

    def candidate_bytes(self) -> int:
        """Give the work space of one candidate's step."""
        return 2 * self.be.nbytes(self.table.columns)

    def _blocks(self, function: Any, arrays: Any, candidates: int, combine: Any = None) -> Array:
        row_bytes = candidates * self.candidate_bytes() // self.table.length
        return self.be.blocks(function, arrays, axis=-1, item_bytes=row_bytes, combine=combine)

    def squared_distances(self, whitener: Array) -> Array:
        """Measure every row from ``whitener (b, k, p + 1, p + 1)``, giving ``(b, k, n)``."""
        return self._blocks(
            lambda u: self.be.squared_norms(whitener[..., 1:, :] @ u[:, None, ...]),
            (self.table.columns,),
            whitener.shape[1],
        )

    def sums(self, weights: Array) -> Array:
        """Sum u u' under ``weights (b, k, n)``, giving ``(b, k, p + 1, p + 1)``."""
        return self._blocks(
            self.be.weighted_gram,
            (self.table.columns, weights),
            weights.shape[1],
            self.be.xp.add,
        )

    def moments(self, weights: Array) -> Array:
        return normalised(self.sums(weights))

    # A regression measures rows and fits differently, and then shares every search.

    @property
    def dimension(self) -> int:
        """The number of axes along which a distance is measured."""
        return self.table.width - 1

    def log_volume(self, whitener: Array) -> Array:
        return log_determinant(self.be, whitener)

    def fit(self, moments: Array, noise: Array) -> Ellipsoids:
        return factorise(self.be, moments, noise)

    def over(self, table: Table) -> Rows:
        """Treat other rows alike."""
        return Rows(self.be, table)


@cache
def _triangle(size: int) -> tuple[Any, ...]:
    i, j = np.triu_indices(size)
    unpack = np.empty((size, size), np.int32)
    unpack[i, j] = unpack[j, i] = np.arange(len(i))
    return i, j, i * size + j, unpack.ravel(), np.where(i == j, 1.0, 2.0)


class LiftedRows(Rows):
    """Rows held as their products, so that all candidates share one matrix product."""

    def __init__(self, be: Backend, table: Table) -> None:
        super().__init__(be, table)
        xp, u = be.xp, table.columns
        i, j, pack, unpack, repeats = _triangle(table.width)
        self.pack, self.unpack = be.asarray(pack), be.asarray(unpack)
        self.repeats = be.asarray(repeats, u.dtype)
        self.products = xp.take(u, be.asarray(i), axis=1) * xp.take(u, be.asarray(j), axis=1)

    def candidate_bytes(self) -> int:
        members, size, length = self.table.columns.shape
        return int(members * (3 * length + 4 * size * size) * self.be.itemsize(self.products))

    def squared_distances(self, whitener: Array) -> Array:
        xp = self.be.xp
        # Distinct operands keep NumPy off its slow path for small symmetric products.
        form = whitener[..., 1:, :].mT @ (whitener[..., 1:, :] * 1.0)
        packed = xp.take(xp.reshape(form, (*form.shape[:2], -1)), self.pack, axis=-1)
        return (packed * self.repeats) @ self.products

    def sums(self, weights: Array) -> Array:
        xp, size = self.be.xp, self.table.width
        packed = weights @ self.products.mT
        return xp.reshape(xp.take(packed, self.unpack, axis=-1), (*packed.shape[:2], size, size))


def rows_for(be: Backend, table: Table, candidates: int) -> Rows:
    """Lift the rows if enough candidates share the products, and they fit in memory."""
    lifted_bytes = table.width * be.nbytes(table.columns)
    worthwhile = 3 * candidates >= table.width and lifted_bytes <= be.budget // 2
    return LiftedRows(be, table) if worthwhile else Rows(be, table)
