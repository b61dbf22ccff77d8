"""Regression within TCLUST's clusters, with and without the rows whose cluster is in doubt."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustarray._core.inputs import Input
from robustarray._core.presentation import Listing, Tabulated
from robustarray.cluster import TclustFit, tclust
from robustarray.cluster.partition import memberships
from robustarray.regression.fit import RegressionFit
from robustarray.regression.m_estimate import m_regression
from robustarray.regression.problem import pose_regression


@dataclass(frozen=True, eq=False, repr=False)
class ClusterRegression(Tabulated):
    """A regression in each cluster, fitted twice.

    Attributes
    ----------
    clusters : TclustFit
    with_doubtful, without_doubtful : RegressionFit
        Batches with a member for each cluster. Other rows have a weight of zero in it.
    """

    clusters: TclustFit
    with_doubtful: RegressionFit
    without_doubtful: RegressionFit

    def _shown(self) -> tuple[list[str], Listing]:
        fits = self.with_doubtful.to_numpy(), self.without_doubtful.to_numpy()
        k = self.clusters.k
        both = [[dict(fit[j]._estimates()) for j in range(k)] for fit in fits]

        def column(version: int, name: str) -> Any:
            return np.concatenate([table[name] for table in both[version]])

        terms = both[0][0]["term"]
        listing = [
            ("term", [f"cluster {j}: {term}" for j in range(k) for term in terms]),
            ("with_doubtful", column(0, "estimate")),
            ("its_error", column(0, "standard_error")),
            ("without_doubtful", column(1, "estimate")),
            ("their_gap", column(1, "estimate") - column(0, "estimate")),
        ]
        return [f"{fits[0].method} in {k} clusters, with and without their doubtful rows"], listing


def cluster_regression(
    x: Any,
    y: Any,
    clusters: int | TclustFit,
    *,
    threshold: float = 0.1,
    method: Callable[..., RegressionFit] = m_regression,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
    **settings: Any,
) -> ClusterRegression:
    """Regress y on x in each cluster, and again without its doubtful rows, to see what they do.

    Parameters
    ----------
    x : array or table of shape (n, p)
    y : array of shape (n,)
    clusters : int or TclustFit
        A fit of these rows, or the k for `tclust` to find in x and y together, with `settings`.
    threshold : float
        As in `TclustFit.doubtful`.
    method : callable
        A regression, such as `mm_regression`.
    weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 600))
    >>> y = np.where(np.arange(600) < 400, x, 9 - x) + noise / 2
    >>> ra.cluster_regression(x, y, 2).without_doubtful.coef.round()
    array([[ 1.],
           [-1.]])
    """
    problem = pose_regression(x, y, True, weights, nan_policy, backend)
    be, xp, rows = problem.be, problem.be.xp, problem.x
    if rows.ndim > 2:
        raise ValueError("cluster_regression takes one table at a time, not a batch.")
    if not isinstance(clusters, TclustFit):
        names = problem.columns and problem.columns + problem.attached
        clusters = tclust(
            Input(be, rows, names),
            clusters,
            weights=problem.weights,
            nan_policy=nan_policy,
            **settings,
        )
    elif settings:
        raise ValueError(f"The clusters are given, so {', '.join(settings)} cannot apply.")
    elif tuple(clusters.labels.shape) != (problem.length,):
        raise ValueError(f"The clusters must be those of the same {problem.length:,} rows.")
    inside = memberships(be, be.asarray(clusters.labels), clusters.k, rows.dtype)
    inside = inside if problem.weights is None else inside * problem.weights
    sure = xp.where(be.asarray(clusters.doubtful(threshold)), 0.0, inside)
    fits = (
        method(rows[:, :-1], rows[:, -1], weights=mass, nan_policy=nan_policy)._with_columns(
            problem.columns
        )
        for mass in (inside, sure)
    )
    return ClusterRegression(clusters, *fits)
