"""The result that every clustering returns."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, record, static_field
from robustarray._core.inputs import column_labels
from robustarray._core.presentation import Listing, counted
from robustarray._core.result import Result
from robustarray.cluster.dissimilarity import exact_distances
from robustarray.scatter.distances import nan_where_incomplete


@record
class ClusterFit(Result):
    """A partition of the rows. Clusters are numbered from 0, by falling size.

    Attributes
    ----------
    labels : integer array of shape (..., n)
        -1 for a trimmed or incomplete row.
    centers : array of shape (..., k, p)
    sizes : array of shape (..., k)
        Each cluster's rows, or their case weights with a mean of one.
    distances : array of shape (..., n)
        From each row to its center.
    objective : array of shape (...)
        What the method optimises; see its function.
    """

    labels: Array
    centers: Array
    sizes: Array
    distances: Array
    objective: Array
    metric: str = static_field(default="euclidean")

    @property
    def k(self) -> int:
        return int(self.centers.shape[-2])

    def predict(self, x: Any) -> Array:
        """Give the cluster of new rows ``(..., m, p)``: that of the nearest center."""
        rows = self._rows_like(x, self.centers)
        return self._backend.run(_predict, rows, self.centers, metric=self.metric)

    def _size(self) -> str:
        columns = counted(self.centers.shape[-1], "column")
        return f"{self.labels.shape[-1]:,} rows x {columns}, {counted(self.k, 'cluster')}"

    def _notes(self) -> list[str]:
        return [] if self.batch_shape else [f"Objective: {self.objective:.8g}"]

    def _estimates(self) -> Listing:
        labels = column_labels(self.columns, self.centers.shape[-1])
        sizes = (
            self.sizes
            if self.weights is not None
            else np.nan_to_num(self.sizes).round().astype(int)
        )
        return [
            ("cluster", np.arange(self.k)),
            ("size", sizes),
            *zip(labels, self.centers.T, strict=True),
        ]

    def _per_row(self) -> Listing:
        return [("cluster", self.labels), ("distance", self.distances)]


def nearest_centres(
    be: Backend, columns: Array, centres: Array, metric: str
) -> tuple[Array, Array]:
    """Give each row's distance to the nearest of ``centres (..., k, p)``, and its label."""
    xp = be.xp

    def assign(block: Array) -> tuple[Array, Array]:
        distances, labels = be.least(exact_distances(be, centres.mT, block, metric))
        distances = be.when(
            ~xp.all(xp.isfinite(distances)),
            lambda: nan_where_incomplete(be, distances, block),
            distances,
        )
        return distances, xp.where(xp.isnan(distances), -1, be.cast(labels, be.index_dtype))

    return be.blocks(assign, (columns,), axis=-1, item_bytes=2 * be.nbytes(centres))


def _predict(be: Backend, rows: Array, centres: Array, *, metric: str) -> Array:
    return nearest_centres(be, rows.mT, centres, metric)[1]
