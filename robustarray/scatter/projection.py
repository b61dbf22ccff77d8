"""The Stahel-Donoho estimator (Stahel, 1981; Donoho, 1982)."""

from __future__ import annotations

from typing import Any, NamedTuple

from robustarray._backend import Array, Backend, record
from robustarray._core import options
from robustarray._core.calibration import (
    REWEIGHTING_LEVEL,
    chi2_at_share,
    cutoff_at_level,
    freedom_of,
    small_sample,
)
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import Frame, framed, into_frame, pilot_frame
from robustarray._core.order import median, order_statistic, support_size
from robustarray._core.rows import Rows
from robustarray._core.sample import Sample
from robustarray._core.table import Count, Table, as_float, present_rows, sample_rows
from robustarray.scatter.assembly import (
    MAX_COLUMNS,
    Shape,
    fit_fields,
    place,
    shape_of,
)
from robustarray.scatter.directions import (
    DirectionDraws,
    draw_directions,
    first_directions,
    row_directions,
)
from robustarray.scatter.distances import Reference, nan_where_incomplete
from robustarray.scatter.exact_fits import Solution, nearly_flat, or_exact_fit
from robustarray.scatter.fit import ScatterFit

MAX_DIRECTIONS = 200_000
FULL_WEIGHT_LEVEL = 0.95
# Weights fall from one to zero between the cutoff and this multiple of it.
REJECTION_RATIO = 1.25
# Past this many projections, float32 halves the time and errs far less than the choice of
# directions does.
MAX_WIDE_PROJECTIONS = 2**19


class Projections(NamedTuple):
    """``axes @ u`` is a row's robust z-score in each direction, for u the row in `frame`."""

    frame: Frame
    axes: Array  # (..., k, p + 1)


@record
class StahelDonohoFit(ScatterFit):
    """A `ScatterFit` with each row's outlyingness.

    Attributes
    ----------
    outlyingness : array of shape (..., n)
        The largest robust z-score of each row over the directions tried.
    full_weight_cutoff : array of shape (...)
        The outlyingness up to which a row keeps its whole weight.
    """

    outlyingness: Array
    full_weight_cutoff: Array
    projections: Projections

    def outlyingness_of(self, x: Any) -> Array:
        """Give the outlyingness of new rows ``(..., m, p)``, in the fitted directions."""
        rows = self._rows_like(x, self.location)
        return self._backend.run(_new_outlyingness, rows, self.projections)


def stahel_donoho(
    x: Any,
    *,
    n_directions: int | None = None,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> StahelDonohoFit:
    """Fit a mean and covariance that downweight rows which stand out in some projection.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
        At least p + 2 rows. Leading axes are independent problems.
    n_directions : int, optional
        Directions to project on. The default is 1,000, or 25 for each column if that is more.
    weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(1000, 3))
    >>> x[:300] += 8
    >>> fit = ra.stahel_donoho(x)
    >>> float(fit.robustness_weights[:300].max()), bool(fit.outliers()[:300].all())
    (0.0, True)
    """
    seed = options.whole_number("seed", seed, 0)
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    if n_directions is None:
        n_directions = 2 if problem.width == 1 else max(1000, 25 * problem.width)
    n_directions = options.whole_number("n_directions", n_directions, 2, MAX_DIRECTIONS)
    draws = draw_directions(seed, n_directions, problem.length, problem.width)
    work_bytes = 8 * n_directions * (min(problem.length, 300) + problem.width**2)
    estimator = Estimator(
        _stahel_donoho, "robustarray.scatter.projection_derivatives:stahel_donoho"
    )
    return solve(problem, estimator, draws, work_bytes=work_bytes, total=n_directions)


def normal_spread(be: Backend, count: Count, size: Count, like: Array) -> Array:
    """Give the `size`-th smallest of `count` absolute standard normal values."""
    share = as_float(be, size, like) / (as_float(be, count, like) + 1)
    return be.xp.sqrt(chi2_at_share(be, share, be.arange(2)[1], 1))


def _standardised_axes(be: Backend, table: Table, directions: Array) -> Array:
    """Scale and shift ``directions (b, k, p)`` to give robust z-scores of a table of (1, z)."""
    xp, z = be.xp, table.columns[:, 1:, :]
    # Tyler's (1994) order statistic: unlike the MAD, it is not zero across p rows' own plane.
    size = support_size(table.count, table.width - 1)
    normal_scale = normal_spread(be, table.count, size, directions)
    length = xp.sqrt(be.squared_norms(directions.mT))[..., None]
    directions = xp.where((length > 0) & (length < xp.inf), directions / length, 0.0)
    # On a hyperplane the scale is rounding error, and the rows on it must still score low.
    least_scale = 1e-4 if directions.dtype == xp.float32 else 1e-5

    def standardise(block: Array) -> Array:
        values = be.cast(block, z.dtype) @ z
        centre = median(be, values, table.weights, table.count, scratch=True)
        spread = order_statistic(
            be, be.magnitude(values, centre), size, table.weights, scratch=True
        )
        scale = be.clamp(be.cast(spread, block.dtype) / normal_scale, least_scale, float("inf"))
        return xp.concat([-be.cast(centre, block.dtype), block], axis=-1) / scale

    each = (
        z.shape[0]
        * table.length
        * be.itemsize(z)
        * (1 if table.weights is None or table.length > 2000 else 4)
    )
    return be.blocks(standardise, (directions,), axis=1, item_bytes=each, label="Projecting")


def largest_scores(be: Backend, axes: Array, u: Array) -> Array:
    """Give each row's largest absolute score, ``(..., 1, n)``."""
    xp, narrow_axes = be.xp, be.cast(axes, u.dtype)

    def largest(block: Array) -> Array:
        return xp.max(be.magnitude(narrow_axes @ block), axis=-2, keepdims=True)

    row_bytes = be.nbytes(narrow_axes[..., 0])
    scores = be.blocks(largest, (u,), axis=-1, item_bytes=row_bytes, label="Scoring")
    return be.cast(scores, axes.dtype)


def _for_projecting(be: Backend, u: Array, directions: int) -> Array:
    if u.dtype == be.xp.float32 or directions * u.shape[-1] <= MAX_WIDE_PROJECTIONS:
        return u
    return be.blocks(
        lambda block: be.cast(be.bounded(be.copy(block), 1e25), be.xp.float32),
        (u,),
        axis=-1,
        item_bytes=2 * be.nbytes(u[..., 0]),
    )


def _new_outlyingness(be: Backend, rows: Array, projections: Projections) -> Array:
    def score(block: Array) -> Array:
        u = into_frame(be, projections.frame, block)
        return nan_where_incomplete(be, largest_scores(be, projections.axes, u)[..., 0, :], block)

    row_bytes = be.nbytes(projections.axes[..., 0])
    return be.blocks(score, (rows.mT,), axis=-1, item_bytes=row_bytes)


def fading_weights(be: Backend, outlyingness: Array, cutoff: Array) -> Array:
    """Fall smoothly from one at the cutoff to zero a quarter further out."""
    t = be.clamp((outlyingness / cutoff - 1) / (REJECTION_RATIO - 1), 0.0, 1.0)
    return 1 - t * t * (3 - 2 * t)


def normal_size(sample: Sample, distances: Array, rank: Array, width: int) -> Array:
    """Find the factor that gives the inner rows' squared distances their chi-square mean.

    It is measured, since how many clean rows the weights reject depends on the directions.
    """
    be, xp = sample.be, sample.be.xp
    distances = xp.where(distances < 1e6, distances, 1e6)
    cutoff, truncation = cutoff_at_level(be, REWEIGHTING_LEVEL, rank, width, distances.dtype)
    freedom = freedom_of(be, rank, distances.dtype)
    factor = truncation
    for _ in range(2):
        inner = sample.below(distances, xp.sqrt(factor * cutoff), 0.7)
        mean = sample.mean(inner * distances * distances) / sample.mean(inner)
        factor = xp.where(rank > 0, truncation * mean / freedom, 1.0)
    return factor


def _mass(be: Backend, table: Table, outlyingness: Array, cutoff: Array) -> Array:
    # However the directions fall, a support's worth of rows keeps its full weight.
    size = support_size(table.count, table.width)
    cutoff = be.xp.maximum(cutoff, order_statistic(be, outlyingness, size, table.weights))
    return table.weigh(fading_weights(be, outlyingness, cutoff))


def _project(
    be: Backend,
    table: Table,
    frame: Frame,
    rows: Rows,
    pilot: Table,
    draws: DirectionDraws,
    total: int,
) -> tuple[Array, Array, Array]:
    """Give the axes, each row's outlyingness, and the rank of a first fit.

    That fit, from hyperplanes, shows which way each row sticks out, which at large p no affordable
    number of random directions would. The other half of the directions are those.
    """
    xp = be.xp
    projected = rows.table._replace(columns=_for_projecting(be, rows.table.columns, total))
    if table.weights is not None:
        projected = projected._replace(weights=be.cast(table.weights, projected.columns.dtype))

    def project(directions: Array) -> tuple[Array, Array]:
        axes = _standardised_axes(be, projected, directions)
        return axes, largest_scores(be, axes, projected.columns)

    sample = pilot._replace(columns=into_frame(be, frame, pilot.columns))
    small = sample_rows(be, present_rows(be, rows.table), draws.small)
    axes, outlyingness = project(first_directions(be, frame, pilot, sample, small, draws, total))
    first = shape_of(
        be, frame, rows.moments(_mass(be, table, outlyingness, be.asarray(1.0, axes.dtype)))
    )
    more_axes, more = project(row_directions(be, first, sample, total - axes.shape[1]))
    return xp.concat([axes, more_axes], axis=1), xp.maximum(outlyingness, more), first.rank


def _stahel_donoho(
    be: Backend, table: Table, draws: DirectionDraws, *, total: int
) -> StahelDonohoFit:
    xp = be.xp
    pilot = sample_rows(be, present_rows(be, table), draws.pilot)
    frame = pilot_frame(be, table, pilot)
    rows = Rows(be, framed(be, frame, table))
    axes, outlyingness, rank = _project(be, table, frame, rows, pilot, draws, total)
    size = support_size(table.count, table.width)
    count, h = as_float(be, table.count, axes), as_float(be, size, axes)
    factors = small_sample(be, "stahel_donoho", count, h, rank)
    cutoff = cutoff_at_level(be, FULL_WEIGHT_LEVEL, rank, table.width, axes.dtype)[0]
    cutoff = xp.sqrt(cutoff * be.clamp(factors["cutoff"], 1.0, float("inf")))
    mass = _mass(be, table, outlyingness, cutoff)
    shape = shape_of(be, frame, rows.moments(mass))
    del rows
    # Rounding, or a row too near for a projection to tell, can keep the fit off its hyperplane.
    thin = xp.any(nearly_flat(be, frame, shape.moments, shape.whitener) & ~shape.flat, axis=-1)

    def on_hyperplane() -> tuple[Frame, Shape, Array]:
        solution = Solution(frame, shape.moments, mass)
        found = or_exact_fit(be, table, solution, draws.pilot, suspected=thin)
        return found.frame, shape_of(be, found.frame, found.moments), found.mass

    final, shape, mass = be.when(xp.any(thin), on_hyperplane, (frame, shape, mass))
    placed = place(be, table, final, shape)
    normal = normal_size(Sample(be, table), placed.distances, shape.rank, table.width)
    reference = Reference(normal * factors["size"], normal * factors["stretch"], None)
    return StahelDonohoFit(
        **fit_fields(be, table, placed, mass, reference),
        method="stahel_donoho",
        outlyingness=xp.where(xp.isnan(placed.distances), xp.nan, outlyingness)[:, 0, :],
        full_weight_cutoff=cutoff[:, 0, 0],
        projections=Projections(frame, axes),
    )
