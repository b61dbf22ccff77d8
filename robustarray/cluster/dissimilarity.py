"""Distances between two sets of rows, each held as ``(..., p, rows)``."""

from __future__ import annotations

from typing import Any

from robustarray._backend import Array, Backend
from robustarray.scatter.distances import norms

METRICS = ("euclidean", "manhattan")


def exact_distances(be: Backend, few: Array, many: Array, metric: str) -> Array:
    """Subtract every pair, giving ``(..., few, many)``."""

    def measure(block: Array) -> Array:
        gaps = be.copy(block)[..., None, :, :] - few.mT[..., None]
        return norms(be, gaps) if metric == "euclidean" else be.xp.sum(be.magnitude(gaps), axis=-2)

    return be.blocks(measure, (many,), axis=-1, item_bytes=2 * be.nbytes(few))


class QuickDistances:
    """Distances to fixed, centred rows. Euclidean ones are one matrix product, so those near zero
    keep only half their digits."""

    def __init__(self, be: Backend, rows: Array, metric: str) -> None:
        self.be, self.metric, self.rows = be, metric, rows
        if metric == "euclidean":
            squares = be.squared_norms(rows)[..., None, :]
            self.rows = be.xp.concat([rows, be.xp.ones_like(squares), squares], axis=-2)

    def row_bytes(self) -> int:
        return 3 * self.be.nbytes(self.rows[..., 0, :])

    def __call__(self, others: Array) -> Array:
        be, xp = self.be, self.be.xp
        if self.metric == "euclidean":
            squares = be.squared_norms(others)[..., None, :]
            lifted = xp.concat([-2 * others, squares, xp.ones_like(squares)], axis=-2)
            return be.root(lifted.mT @ self.rows)

        def add_column(j: Any, total: Array) -> Array:
            total += be.magnitude(others[..., j, :, None] - self.rows[..., j, None, :])
            return total

        shape = (*others.shape[:-2], others.shape[-1], self.rows.shape[-1])
        nothing = xp.zeros(shape, dtype=others.dtype, device=be.device)
        return be.count_up(others.shape[-2], add_column, nothing)
