"""The minimum covariance determinant estimator (Rousseeuw, 1984)."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Self

from robustarray._backend import Array, Backend, record
from robustarray._core import options
from robustarray._core.calibration import (
    REWEIGHTING_LEVEL,
    bessel,
    cutoff_at_level,
    small_sample,
    truncation_factor,
)
from robustarray._core.concentration import concentrate, converge_support
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import Frame, data_noise, framed, refined
from robustarray._core.inputs import Names
from robustarray._core.order import support_size
from robustarray._core.rows import Ellipsoids, Rows
from robustarray._core.search import MAX_STARTS, Draws, Stage, draw_search, staged_search
from robustarray._core.starts import deterministic_starts, elemental_starts
from robustarray._core.table import Count, Table, as_float
from robustarray.scatter.assembly import (
    MAX_COLUMNS,
    fit_fields,
    place,
    shape_of,
    total_mass,
)
from robustarray.scatter.distances import Reference
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.reweighting import refit, reweighted_fields

STAGES = (Stage(0, 2, 50), Stage(1, 4, 10), Stage(1, 12, 6), Stage(2, 8, 1), Stage(3, 4, 1))
# With this many clean random starts expected at the breakdown point, no others are needed.
ENOUGH_CLEAN_STARTS = 7


@record
class MCDFit(ScatterFit):
    """A `ScatterFit` with the subset behind it.

    Attributes
    ----------
    support : boolean array of shape (..., n)
        The h rows whose covariance has the least determinant found.
    objective : array of shape (...)
        The log determinant of their covariance with divisor h - 1, before any factor;
        minus infinity for an exact fit.
    raw : ScatterFit
        The fit to the support, before reweighting.
    reweighting_cutoff : array of shape (...), or None
        The distance from the raw fit up to which rows were kept.
    """

    support: Array
    objective: Array
    raw: ScatterFit
    reweighting_cutoff: Array | None

    def with_outcome(self, status: Array, table: Table) -> Self:
        raw = self.raw.with_outcome(status, table)
        return replace(self, status=status, weights=raw.weights, raw=raw)

    def with_columns(self, columns: Names) -> Self:
        return replace(self, columns=columns, raw=self.raw.with_columns(columns))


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
) -> MCDFit:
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
    n_starts = options.whole_number("n_starts", n_starts, 1, MAX_STARTS)
    seed = options.whole_number("seed", seed, 0)
    settings = {"fraction": options.support_fraction(support_fraction)}
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    draws = draw_search(seed, n_starts, problem.length, problem.width)
    work_bytes = 8 * draws.keys.size + 16 * n_starts * (problem.width + 1) ** 2
    reweight = options.flag("reweight", reweight)
    estimator = Estimator(_mcd, "robustarray.scatter.derivatives:mcd")
    return solve(problem, estimator, draws, work_bytes=work_bytes, reweight=reweight, **settings)


def sample_support(be: Backend, size: Count, table: Table, sample: Table) -> Count:
    """Give a sample the same share of its rows as the support has of the table's."""
    if isinstance(size, int):
        return -(-size * sample.count // table.count)
    xp = be.xp
    share = be.cast(size, be.default_float) / be.cast(table.count, be.default_float)
    share = xp.repeat(share, sample.columns.shape[0] // share.shape[0], axis=0)
    rows = share * as_float(be, sample.count, share)
    return be.cast(xp.ceil(rows * (1 - 4 * float(xp.finfo(rows.dtype).eps))), size.dtype)


def _mcd(
    be: Backend, table: Table, draws: Draws, *, fraction: float | None, reweight: bool
) -> MCDFit:
    size = support_size(table.count, table.width, fraction)

    def improve(rows: Rows, fits: Ellipsoids, steps: int) -> Ellipsoids:
        return concentrate(be, rows, fits, sample_support(be, size, table, rows.table), steps)

    clean_starts = draws.keys.shape[0] * draws.keys.shape[1] * 0.5 ** (table.width + 1)
    frame, found = staged_search(
        be,
        table,
        draws,
        STAGES,
        random_starts=partial(elemental_starts, be),
        other_starts=None
        if clean_starts >= ENOUGH_CLEAN_STARTS
        else partial(deterministic_starts, be),
        improve=improve,
    )
    return finish_mcd(be, table, refined(be, frame, found.whitener[:, 0, ...]), size, reweight)


def finish_mcd(be: Backend, table: Table, frame: Frame, size: Count, reweight: bool) -> MCDFit:
    """Converge from the frame's unit ball on all rows, then size and reweight the fit."""
    xp = be.xp
    rows = Rows(be, framed(be, frame, table))
    support = converge_support(be, rows, size, data_noise(be, frame))
    shape = shape_of(be, frame, support.moments)
    placed = place(be, table, frame, shape)

    # Within an exact fit's hyperplane, the support is a larger share of fewer rows.
    h = as_float(be, size, placed.distances)
    count = xp.broadcast_to(as_float(be, table.count, h), shape.rank.shape)

    def count_on_plane() -> Array:
        on_plane = total_mass(be, table.weigh(be.cast(placed.distances < xp.inf, h.dtype)))
        return xp.where(shape.rank < table.width, xp.maximum(on_plane, h), count)

    count = be.when(xp.any(shape.flat), count_on_plane, count)
    factors = small_sample(be, "mcd", count, h, shape.rank)
    consistency = truncation_factor(be, h / count, shape.rank, table.width)
    inflation = consistency * factors["raw"] * bessel(be, h)
    rank = be.cast(shape.rank, h.dtype)
    worth = rank + (h - rank) * factors["raw_freedom"]
    reference = Reference(inflation, consistency * factors["raw_stretch"], worth)
    fields = fit_fields(be, table, placed, support.kept, reference, support.moving)
    raw = ScatterFit(**fields, method="mcd (raw)")

    limit = None
    if reweight:
        cutoff, truncation = cutoff_at_level(
            be, REWEIGHTING_LEVEL, shape.rank, table.width, h.dtype
        )
        reach = xp.sqrt(cutoff * factors["cutoff"] * consistency)
        limit = (reach / xp.sqrt(inflation))[:, 0, 0]
        kept = table.weigh(be.cast(placed.distances <= reach, h.dtype))
        kept, final = refit(be, rows, frame, kept, shape, support.kept)
        fields = reweighted_fields(
            be, table, frame, final, kept, truncation, factors, support.moving
        )

    log_determinant = -2 * xp.sum(xp.log(be.diagonal(placed.metric.whitener)), axis=-1)
    objective = log_determinant + table.width * xp.reshape(xp.log(bessel(be, h)), (-1,))
    return MCDFit(
        **fields,
        method="mcd",
        support=support.kept[:, 0, :] > 0,
        objective=xp.where(shape.rank[:, 0, 0] < table.width, -xp.inf, objective),
        raw=raw,
        reweighting_cutoff=limit,
    )
