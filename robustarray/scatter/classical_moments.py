"""The sample mean and covariance."""

from __future__ import annotations

from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core.calibration import bessel
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import draw_pilot, framed_moments, pilot_frame
from robustarray._core.table import Table, as_float, sample_rows
from robustarray.scatter.assembly import MAX_COLUMNS, fit_fields, place, shape_of
from robustarray.scatter.distances import Reference
from robustarray.scatter.fit import ScatterFit


def classical(
    x: Any, *, weights: Any = None, nan_policy: str = "raise", backend: str | None = None
) -> ScatterFit:
    """Fit the mean and the covariance with divisor n - 1, which one outlier can ruin.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
    weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> fit = ra.classical([[1, 2], [2, 1], [3, 6]])
    >>> fit.location, fit.covariance.round(6)
    (array([2., 3.]), array([[1., 2.],
           [2., 7.]]))
    """
    problem = pose(x, weights, nan_policy, backend, spare_rows=1, max_columns=MAX_COLUMNS)
    estimator = Estimator(_classical, "robustarray.scatter.derivatives:classical")
    return solve(problem, estimator, draw_pilot(problem.length, problem.width))


def _classical(be: Backend, table: Table, offsets: Array) -> ScatterFit:
    xp = be.xp
    frame = pilot_frame(be, table, sample_rows(be, table, offsets))

    mass = table.weigh(xp.ones_like(table.columns[:, :1, :]))
    placed = place(be, table, frame, shape_of(be, frame, framed_moments(be, frame, table, mass)))
    inflation = bessel(be, as_float(be, table.count, mass))
    reference = Reference(inflation, xp.ones_like(inflation), None)
    return ScatterFit(**fit_fields(be, table, placed, mass, reference), method="classical")
