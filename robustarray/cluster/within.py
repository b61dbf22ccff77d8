"""Outliers within each cluster, by that cluster's own robust fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustarray._backend import Array
from robustarray._core import options
from robustarray._core.driver import pose, refuse_bad_values
from robustarray._core.presentation import Listing, Tabulated
from robustarray._core.status import Status, as_step, warn
from robustarray.cluster.groups import gathered, group_counts, has_weight, read_labels
from robustarray.scatter.assembly import MAX_COLUMNS
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.named import scatter_named


@dataclass(frozen=True, eq=False, repr=False)
class ClusterOutliers(Tabulated):
    """Each row against the fit of its own cluster.

    Attributes
    ----------
    distances, p_values, outliers : arrays of shape (n,)
        NaN, NaN and False for a row with no cluster, or in one too small to fit.
    fits : dict
        Each label's `ScatterFit`, or None.
    """

    distances: Array
    p_values: Array
    outliers: Array
    fits: dict[Any, ScatterFit | None]
    _listing: Listing

    def _shown(self) -> tuple[list[str], Listing]:
        return [
            f"{sum(self._listing[2][1]):,} outliers within {len(self.fits)} clusters"
        ], self._listing


def cluster_outliers(
    x: Any,
    labels: Any,
    *,
    method: Any = "mcd",
    alpha: float = 0.025,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> ClusterOutliers:
    """Fit each cluster robustly, and flag the rows that lie far from their own.

    Parameters
    ----------
    x : array or table of shape (n, p)
    labels : array of shape (n,)
        As in `silhouette`. A cluster of fewer than p + 2 rows is not fitted, with a warning.
    method : str or callable
        Any estimator of scatter.
    alpha : float
        As in `ScatterFit.outliers`.
    weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> x[200:] = x[200:] / 10 + 20
    >>> x[-1] += 1
    >>> found = ra.cluster_outliers(x, ra.pam(x, 2).labels, alpha=1e-5)
    >>> np.flatnonzero(found.outliers)
    array([399])
    """
    scatter, alpha = scatter_named(method, seed), options.number("alpha", alpha, 0, 1, "()")
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    be = problem.be
    if problem.x.ndim > 2 or be.is_traced(problem.x):
        raise ValueError("cluster_outliers takes one table at a time, and does not run under jit.")
    refuse_bad_values(problem)
    read = read_labels(labels, "labels", problem, trimmed=True)
    names, counts = read.names.tolist(), group_counts(read, has_weight(problem))
    fits: dict[Any, ScatterFit | None] = dict.fromkeys(names)
    found = np.full((2, problem.length), np.nan)
    for group in np.flatnonzero(counts >= problem.width + 2):
        (part,) = gathered(problem, read, np.array([group]))
        with as_step():
            fit = scatter(part.x, weights=part.weights, nan_policy=nan_policy)[0]
        fits[names[group]] = fit._with_columns(problem.columns)
        found[:, part.index[0]] = be.to_host(fit.distances), be.to_host(fit.p_values())
    statuses = [Status.TOO_FEW_ROWS if f is None else Status(int(f.status)) for f in fits.values()]
    if troubled := [f"{name} ({s.name})" for name, s in zip(names, statuses, strict=True) if s]:
        warn(f"These clusters have no ordinary fit: {', '.join(troubled[:20])}.")
    flagged = found[1] < alpha
    listing = [
        ("cluster", names),
        ("rows", counts),
        ("outliers", group_counts(read, flagged)),
        ("status", [status.name for status in statuses]),
    ]
    distances, p_values = (be.asarray(values, problem.x.dtype) for values in found)
    return ClusterOutliers(distances, p_values, be.asarray(flagged), fits, listing)
