"""An estimator chosen from the shape of the data."""

from __future__ import annotations

from typing import Any

from robustarray._core.driver import pose
from robustarray.scatter.assembly import MAX_COLUMNS
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.minimum_determinant import mcd
from robustarray.scatter.regularised import mrcd

# Past this, random subsets are never clean and cost most of the time; see docs/estimators.md.
MAX_COLUMNS_FOR_MANY_STARTS = 30


def starts_for(width: int) -> int:
    return 500 if width <= MAX_COLUMNS_FOR_MANY_STARTS else 25


def robust_covariance(
    x: Any,
    *,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> ScatterFit:
    """Fit with an estimator that suits the shape of x. The result's `method` says which.

    That is `mrcd` below p + 2 rows, and otherwise `mcd`, with 25 random starts beside its
    deterministic ones past 30 columns. The parameters are those of `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(100, 20))
    >>> ra.robust_covariance(x).method, ra.robust_covariance(x[:15]).method
    ('mcd', 'mrcd')
    """
    problem = pose(x, weights, nan_policy, backend, spare_rows=None, max_columns=MAX_COLUMNS)
    shared = {"weights": weights, "nan_policy": nan_policy, "backend": backend}
    if problem.length < problem.width + 2:
        return mrcd(x, **shared)
    return mcd(x, n_starts=starts_for(problem.width), seed=seed, **shared)
