"""The minimum covariance determinant estimator (Rousseeuw, 1984)."""

from __future__ import annotations

from functools import partial
from typing import Any

from robustarray._backend import Backend
from robustarray._core import options
from robustarray._core.concentration import (
    VERY_LONG,
    concentrate,
    concentrated_starts,
    converge_support,
    sample_support,
)
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import Frame, data_noise, refined
from robustarray._core.order import support_size
from robustarray._core.rows import Ellipsoids, Rows
from robustarray._core.search import Draws, Stage, draw_search, search_bytes, staged_search
from robustarray._core.starts import starts_beside
from robustarray._core.table import Count, Table
from robustarray.scatter.assembly import MAX_COLUMNS
from robustarray.scatter.subsets import SubsetFit, subset_fit

STAGES = (Stage(1, 4, 10), Stage(1, 12, 6), Stage(2, 8, 1), Stage(3, 4, 1, beyond=VERY_LONG))
DERIVATIVE = "robustarray.scatter.derivatives:mcd"


def mcd(
    x: Any,
    *,
    support_fraction: float | None = None,
    n_starts: int = 500,
    reweight: bool = True,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> SubsetFit:
    """Fit the h rows whose covariance has the least determinant, then all rows near that fit.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
        At least p + 2 rows. Leading axes are independent problems.
    support_fraction : float from 0.5 to 1, optional
        h is this share of the rows, rounded down, and at least ``(n + p + 1) // 2``. That is the
        default, and resists the most outliers; 0.75 is more efficient and copes better with ties.
    n_starts : int
        Random subsets to start from, rounded up to a multiple of five.
    reweight : bool
        Whether to refit on the rows within the raw fit's 97.5% cutoff.
    weights : array of shape (..., n), optional
        Case weights. Only their proportions matter; a row of zero weight may hold anything.
    seed : int
        The same seed gives the same subsets on every backend.
    nan_policy : {"raise", "omit"}
        Whether rows with NaN or infinity are refused or left out of the fit.
    backend : {"numpy", "cupy", "jax"}, optional
        Where to compute. By default, where the data is.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(1000, 3))
    >>> x[:300] += 8
    >>> fit = ra.mcd(x)
    >>> bool(np.abs(fit.location).max() < 0.1), bool(fit.outliers()[:300].all())
    (True, True)
    """
    settings = options.subset_settings(support_fraction, reweight)
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    draws = draw_search(seed, n_starts, problem.length, problem.width)
    work_bytes = search_bytes(draws, problem.width)
    return solve(problem, Estimator(_mcd, DERIVATIVE), draws, work_bytes=work_bytes, **settings)


def _mcd(
    be: Backend, table: Table, draws: Draws, *, fraction: float | None, reweight: bool
) -> SubsetFit:
    size = support_size(table.count, table.width, fraction)

    def improve(rows: Rows, fits: Ellipsoids, steps: int) -> Ellipsoids:
        return concentrate(be, rows, fits, sample_support(be, size, table, rows.table), steps)

    frame, found = staged_search(
        be,
        table,
        draws,
        STAGES,
        random_starts=partial(concentrated_starts, be, table, size),
        other_starts=starts_beside(be, draws.keys, table.width),
        improve=improve,
    )
    return converged_fit(be, table, frame, found, size, method="mcd", reweight=reweight)


def converged_fit(
    be: Backend, table: Table, frame: Frame, found: Ellipsoids, size: Count, **settings: Any
) -> SubsetFit:
    """Converge the first candidate on all rows, in the frame where it is the unit ball."""
    frame = refined(be, frame, found.whitener[:, 0, ...])
    support_of = partial(converge_support, be, size=size, noise=data_noise(be, frame))
    return subset_fit(be, table, frame, support_of, size, **settings)
