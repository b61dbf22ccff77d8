"""The minimum regularised covariance determinant estimator (Boudt and others, 2020)."""

from __future__ import annotations

from typing import Any

from robustarray._backend import Array, Backend, record
from robustarray._core import options
from robustarray._core.calibration import bessel, truncation_factor
from robustarray._core.concentration import concentrate, converge_support
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import SEARCH_LIMIT, column_frame, into_frame
from robustarray._core.order import share_of, trim
from robustarray._core.rows import Ellipsoids, Rows, factorise, log_determinant
from robustarray._core.sample import Sample
from robustarray._core.search import best
from robustarray._core.table import Table, as_float
from robustarray.scatter.assembly import fit_fields, place, shape_of
from robustarray.scatter.distances import Reference
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.pairwise import MAX_COLUMNS
from robustarray.scatter.six_starts import six_distances
from robustarray.univariate.pairwise import qn_of
from robustarray.univariate.scale import NORMAL_MAD, standardise

MAX_ROWS = 100_000
LEAST_REGULARISATION = 1e-6
STEPS = 50


@record
class MRCDFit(ScatterFit):
    """A `ScatterFit` shrunk towards a diagonal matrix.

    Its p-values are approximate: each row's distance from the fit without it is raised to the
    power 2 / 3, standardised by the median and MAD of those, and set against Student's law.

    Attributes
    ----------
    support : boolean array of shape (..., n)
    regularisation : array of shape (...)
        The weight of the diagonal target.
    objective : array of shape (...)
        The log determinant of `covariance`.
    """

    support: Array
    regularisation: Array
    objective: Array
    # The median and the spread of the held-out distances, raised to the power 2 / 3.
    centre: Array
    spread: Array
    own_share: Array  # of a row with unit weight in the regularised covariance

    def _calibrated(self, be: Backend, distances: Array, fitted: bool) -> Array:
        xp = be.xp
        if fitted:
            distances = _held_out(be, distances, self._mass * self.own_share[..., None])
        score = (distances ** (2 / 3) - self.centre[..., None]) / self.spread[..., None]
        assert self.reference.size is not None
        rows = self.reference.size[..., None]
        # The median and MAD are estimates, so the score is more like Student's than normal.
        freedom = 0.37 * rows
        tail = be.ratio_tail(
            xp.ones_like(rows), freedom, score * score / (freedom * (1 + 1.6 / rows))
        )
        return xp.where(score > 0, tail / 2, 1 - tail / 2)


def _held_out(be: Backend, distances: Array, own: Array) -> Array:
    """Take each row out of the covariance, by Sherman and Morrison's formula."""
    taken = be.xp.where(own > 0, own * distances * distances, 0.0)
    return distances / be.xp.sqrt(be.clamp(1 - taken, 1e-6, 1.0))


def mrcd(
    x: Any,
    *,
    support_fraction: float = 0.5,
    max_condition: float = 50,
    regularisation: float | None = None,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> MRCDFit:
    """Fit the h rows whose covariance, shrunk towards a diagonal, has the least determinant.

    It is meant for p near or above n. It is never singular, so it reports no exact fit.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
        From 4 to 100,000 rows, and up to 500 columns.
    support_fraction : float from 0.5 to 1
        h is this share of the rows, rounded up.
    max_condition : float
        The starts are shrunk until their condition number, in units of Qn, is this.
    regularisation : float, optional
        The weight of the target, in place of the one that `max_condition` leads to.
    weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, shifted = ra.datasets.contaminated_normal(40, 60, share=0.2, shift=3)
    >>> bool(ra.mrcd(x).outliers()[shifted].all())
    True
    """
    settings = {
        "fraction": options.support_fraction(support_fraction) or 0.5,
        "condition": options.number("max_condition", max_condition, 1, 1e6, "(]"),
        "rho": regularisation
        if regularisation is None
        else options.number("regularisation", regularisation, LEAST_REGULARISATION, 1, "[)"),
    }
    problem = pose(x, weights, nan_policy, backend, spare_rows=None, max_columns=MAX_COLUMNS)
    if problem.length > MAX_ROWS:
        raise ValueError(
            f"mrcd's limit is {MAX_ROWS:,} rows, and x has {problem.length:,}. Use mcd."
        )
    work_bytes = 400 * problem.width * (problem.length + problem.width)
    return solve(problem, Estimator(_mrcd, None), work_bytes=work_bytes, **settings)


def _qn(sample: Sample) -> Array:
    return qn_of(sample, small_sample=True)


def _needed_regularisation(
    be: Backend, moments: Array, consistency: Array, condition: float
) -> Array:
    """For each start, find the weight of the identity that brings its condition number down."""
    mean = moments[..., 1:, :1]
    values = be.xp.linalg.eigvalsh(moments[..., 1:, 1:] - mean * mean.mT) * consistency
    excess = be.clamp(values[..., -1] - condition * values[..., 0], 0.0, 1e6)
    return be.clamp(excess / (excess + condition - 1), LEAST_REGULARISATION, 1.0)


def _mrcd(
    be: Backend, table: Table, _: None, *, fraction: float, condition: float, rho: float | None
) -> MRCDFit:
    xp, width = be.xp, table.width
    present = (
        table
        if table.weights is None
        else table._replace(columns=xp.where(table.weights > 0, table.columns, 0.0))
    )
    frame = column_frame(be, table, present)
    spreads = _qn(
        Sample(be, table._replace(columns=into_frame(be, frame, table.columns)[:, 1:, :]))
    )
    frame = frame._replace(scale=frame.scale * xp.where(spreads > 0, spreads, 1.0))
    rows = Rows(be, table._replace(columns=into_frame(be, frame, table.columns, SEARCH_LIMIT)))
    sample = Sample(be, table._replace(columns=rows.table.columns[:, 1:, :]))

    size = table.count - share_of(table.count, 1 - fraction)
    count, h = as_float(be, table.count, spreads), as_float(be, size, spreads)
    consistency = truncation_factor(be, h / count, be.arange(1)[0] + width, width)
    starts = rows.moments(trim(be, six_distances(sample, _qn), size, table.weights))
    needed = _needed_regularisation(be, starts, consistency * bessel(be, h), condition)
    # A start that needs far more than the others probably holds outliers.
    ordered = be.sort(needed)
    sound = needed <= be.clamp((ordered[:, 2:3] + ordered[:, 3:4]) / 2, 0.1, 1.0)
    weight = xp.max(xp.where(sound, needed, 0.0), axis=-1, keepdims=True)[..., None]
    weight = weight if rho is None else xp.full_like(weight, rho)

    # rho I + (1 - rho) c S is a multiple of S + ridge I, which is how the search regularises.
    inflation = (1 - weight) * consistency * bessel(be, h)
    ridge = (weight / inflation)[..., None] * xp.where(
        be.arange(width + 1) > 0, be.eye(width + 1, h.dtype), 0.0
    )
    found = concentrate(be, rows, factorise(be, starts, ridge), size, STEPS, ridge)
    found = best(be, Ellipsoids(found.whitener, xp.where(sound, found.objective, xp.inf)), 1)
    support = converge_support(be, rows, size, ridge, found.whitener)

    placed = place(be, table, frame, shape_of(be, frame, support.moments + ridge))
    reference = Reference(inflation, inflation, count)
    fields = fit_fields(be, table, placed, support.kept, reference, support.moving)
    own_share = inflation / (h - 1)
    held_out = _held_out(be, fields["distances"][:, None, :], support.kept * own_share)
    centre, spread, _ = standardise(sample.over(be.bounded(held_out ** (2 / 3), 1e30)))
    return MRCDFit(
        **fields,
        method="mrcd",
        support=support.kept[:, 0, :] > 0,
        regularisation=weight[:, 0, 0],
        objective=log_determinant(be, fields["metric"].whitener),
        centre=centre[:, 0, 0],
        spread=be.clamp(spread[:, 0, 0] / NORMAL_MAD, 1e-6, float("inf")),
        own_share=own_share[:, 0, 0],
    )
