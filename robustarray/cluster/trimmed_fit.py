"""The result of `tclust`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array, Backend, record
from robustarray._core import options
from robustarray._core.presentation import Listing
from robustarray._core.status import Status
from robustarray.cluster.fit import ClusterFit
from robustarray.cluster.partition import memberships
from robustarray.scatter.distances import nan_where_incomplete, norms


class Normals(NamedTuple):
    """Several normal laws, each with a weight."""

    means: Array  # (..., k, p)
    whiteners: Array  # (..., k, p, p)
    peaks: Array  # (..., k): the log of weight times density at the mean; minus infinity if empty


def normal_distances(be: Backend, normals: Normals, columns: Array) -> Array:
    """Measure ``columns (..., p, n)`` from each law, giving ``(..., k, n)``."""
    gaps = be.copy(columns)[..., None, :, :] - normals.means[..., None]
    return norms(be, normals.whiteners @ gaps)


def log_densities(be: Backend, normals: Normals, distances: Array) -> Array:
    limit = float(be.xp.finfo(distances.dtype).max) ** 0.5 / 2
    return normals.peaks[..., None] - be.clamp(distances, 0.0, limit) ** 2 / 2


class Ranked(NamedTuple):
    labels: Array
    best: Array
    runner_up: Array
    distances: Array


def ranked(be: Backend, normals: Normals, columns: Array) -> Ranked:
    """Give each row's likeliest law, its two highest log densities, and its distance."""
    xp = be.xp

    def rank(block: Array) -> Ranked:
        distances = normal_distances(be, normals, block)
        scores = log_densities(be, normals, distances)
        low, labels = be.least(-scores)
        own = memberships(be, labels, scores.shape[-2], xp.bool)
        distances = nan_where_incomplete(be, xp.max(xp.where(own, distances, 0.0), axis=-2), block)
        labels = xp.where(xp.isnan(distances), -1, be.cast(labels, be.index_dtype))
        runner_up = xp.max(xp.where(own, -xp.inf, scores), axis=-2)
        return Ranked(labels, xp.where(labels < 0, xp.nan, -low), runner_up, distances)

    return be.blocks(rank, (columns,), axis=-1, item_bytes=3 * be.nbytes(normals.means))


@record
class TclustFit(ClusterFit):
    """A `ClusterFit` of normal clusters, whose `distances` are Mahalanobis distances.

    Attributes
    ----------
    covariances : array of shape (..., k, p, p)
    proportions : array of shape (..., k)
        Each cluster's share of the kept rows. An empty cluster has none, and a center of NaN.
    discriminant_factors : array of shape (..., n)
        The log of how likely the next best decision is, against the one made: another cluster
        for a kept row, and keeping it for a trimmed row. None is above zero.
    restricted : boolean array of shape (...)
        Whether the bound on the eigenvalues changed them.
    trimming_level : array of shape (...)
        The least log density of a kept row.
    """

    covariances: Array
    proportions: Array
    discriminant_factors: Array
    restricted: Array
    trimming_level: Array
    normals: Normals

    def doubtful(self, threshold: float = 0.1) -> Array:
        """Flag the rows whose next best decision is at least `threshold` times as likely."""
        return self.discriminant_factors >= math.log(
            options.number("threshold", threshold, 0, 1, "(]")
        )

    def predict(self, x: Any, *, trim: bool = True) -> Array:
        """Give the likeliest cluster of new rows, or if `trim`, -1 for those as far out as any
        trimmed row."""
        level = self.trimming_level if options.flag("trim", trim) else None
        return self._backend.run(_predict, self._rows_like(x, self.centers), self.normals, level)

    def _explain(self, status: Status) -> str:
        if status == Status.EXACT_FIT:
            return (
                "Exact fit: the kept rows are copies of k points, so the clusters have no spread."
            )
        return super()._explain(status)

    def _notes(self) -> list[str]:
        trimmed = np.count_nonzero((self.labels < 0) & ~np.isnan(self.distances))
        notes = [f"Trimmed: {trimmed:,}. Doubtful at 0.1: {self.doubtful().sum():,}"]
        bound = ["The bound on the eigenvalues is in force."] * bool(self.restricted.any())
        return super()._notes() + notes + bound

    def _per_row(self) -> Listing:
        factors = ("discriminant_factor", self.discriminant_factors)
        return [*super()._per_row(), factors, ("doubtful", self.doubtful())]


def _predict(be: Backend, rows: Array, normals: Normals, level: Array | None) -> Array:
    labels, best = ranked(be, normals, rows.mT)[:2]
    if level is None:
        return labels
    slack = 64 * float(be.xp.finfo(level.dtype).eps) * (1 + be.xp.abs(level))
    return be.xp.where(best >= (level - slack)[..., None], labels, -1)
