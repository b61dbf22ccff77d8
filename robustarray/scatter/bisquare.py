"""Bisquare S-estimators (Davies, 1987) and MM-estimators (Tatsuoka and Tyler, 2000)."""

from __future__ import annotations

from functools import partial
from typing import Any

from robustarray._backend import Array, Backend, record
from robustarray._core import options
from robustarray._core.calibration import at_rank, chi2_at_share, freedom_of, small_sample
from robustarray._core.concentration import concentrated_starts
from robustarray._core.driver import Estimator, Problem, pose, solve
from robustarray._core.frame import Frame, data_noise, framed, refined
from robustarray._core.order import support_size
from robustarray._core.rho import bisquare_room, limits_for_breakdown, limits_for_efficiency
from robustarray._core.rows import Ellipsoids, Rows, unit_ball
from robustarray._core.sample import Sample, log_m_scale
from robustarray._core.scale_descent import SCALE_STAGES, descend_scale, reweigh
from robustarray._core.search import Draws, draw_search, search_bytes, staged_search
from robustarray._core.starts import starts_beside, whole_sample_start
from robustarray._core.table import Table, as_float
from robustarray.scatter import pairwise
from robustarray.scatter.assembly import MAX_COLUMNS, Shape, fit_fields, place, shape_of
from robustarray.scatter.distances import Reference
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.iteration import Iterate, settle


@record
class BisquareFit(ScatterFit):
    """A `ScatterFit` whose weights are ``(1 - (distances / tuning) ** 2) ** 2``, or zero.

    Attributes
    ----------
    tuning : array of shape (...)
        The distance at which a row loses all weight.
    initial : BisquareFit or None
        For `mm_scatter`, the S-estimate that gave it its start and its determinant.
    """

    tuning: Array
    initial: BisquareFit | None = None


def s_scatter(
    x: Any,
    *,
    breakdown: float = 0.5,
    start: str = "search",
    n_starts: int = 500,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> BisquareFit:
    """Fit the scatter of least determinant under which the distances have a unit M-scale.

    Its efficiency grows with p, and its resistance to clusters of outliers fades.

    Parameters
    ----------
    breakdown : float from 0.001 to 0.5
        The share of far outliers resisted. It is at most two thirds of ``1 - p / n``, since any
        p rows lie on a hyperplane.
    start : {"search", "ogk"}
        Whether to search from random subsets, or only to descend from the raw `ogk` fit.
    x, n_starts, weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, shifted = ra.datasets.contaminated_normal(500, 3, share=0.2, shift=8)
    >>> float(ra.s_scatter(x).robustness_weights[shifted].max())
    0.0
    """
    from_ogk = options.choice("start", start, ("search", "ogk")) == "ogk"
    most = pairwise.MAX_COLUMNS if from_ogk else MAX_COLUMNS
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=most)
    return _solve(problem, "s_scatter", seed, n_starts, breakdown, None, from_ogk)


def mm_scatter(
    x: Any,
    *,
    efficiency: float = 0.95,
    efficiency_of: str = "shape",
    breakdown: float = 0.5,
    n_starts: int = 500,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> BisquareFit:
    """Keep the determinant of `s_scatter`, and refit location and shape with gentler weights.

    Parameters
    ----------
    efficiency : float from 0.5 to 0.999
        At the normal. Where the S-estimate has more already, as at large p, it is kept.
    efficiency_of : {"shape", "location"}
    x, breakdown, n_starts, weights, seed, nan_policy, backend
        As in `s_scatter`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, shifted = ra.datasets.contaminated_normal(500, 3, share=0.2, shift=8)
    >>> round(float(ra.mm_scatter(x).tuning), 4)
    6.0963
    """
    target = efficiency_target(efficiency, efficiency_of)
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    return _solve(problem, "mm_scatter", seed, n_starts, breakdown, target)


def efficiency_target(efficiency: float, of: str) -> tuple[float, str]:
    return options.number("efficiency", efficiency, 0.5, 0.999), options.choice(
        "efficiency_of", of, ("shape", "location")
    )


def _solve(
    problem: Problem,
    name: str,
    seed: int,
    starts: int,
    breakdown: float,
    target: Any,
    from_ogk: bool = False,
) -> BisquareFit:
    draws = draw_search(seed, starts, problem.length, problem.width)
    return solve(
        problem,
        Estimator(_bisquare, f"robustarray.scatter.smooth_derivatives:{name}"),
        draws,
        work_bytes=search_bytes(draws, problem.width),
        breakdown=options.breakdown(breakdown),
        target=target,
        from_ogk=from_ogk,
    )


def _search(be: Backend, table: Table, draws: Draws, breakdown: float, share: Array) -> Frame:
    """Give the frame in which the best S-estimate found on samples is the unit ball."""
    width = table.width
    frame, found = staged_search(
        be,
        table,
        draws,
        SCALE_STAGES,
        random_starts=partial(
            concentrated_starts, be, table, support_size(table.count, width, 1 - breakdown)
        ),
        other_starts=starts_beside(be, draws.keys, width) or partial(whole_sample_start, be),
        improve=partial(descend_scale, be, breakdown, share),
    )
    return refined(be, frame, found.whitener[:, 0, ...])


def _consistent_limit(
    be: Backend, breakdown: float, share: Array, rank: Array, width: int
) -> Array:
    """Give the squared constant at which rho has the mean `share` at the normal."""
    xp = be.xp
    limit = at_rank(be, limits_for_breakdown(width, breakdown), rank, share.dtype)

    def for_lowered_share() -> Array:
        levels = (be.cast(be.arange(256), share.dtype) + 0.5) / 256
        normal = Sample(be, (chi2_at_share(be, levels, rank, width), None, 256))
        logs = (log_m_scale(normal, normal.values, s, xp.log(limit)) for s in (share, breakdown))
        return limit * xp.exp(next(logs) - next(logs))

    return be.when(xp.any(share < breakdown), for_lowered_share, limit)


def _bisquare(
    be: Backend,
    table: Table,
    draws: Draws,
    *,
    breakdown: float,
    target: tuple[float, str] | None,
    from_ogk: bool,
) -> BisquareFit:
    xp, width = be.xp, table.width
    count = as_float(be, table.count, table.columns)
    share = be.clamp((1 - width / count) * (2 / 3), 1e-3, breakdown)
    if from_ogk:
        frame = pairwise.ogk_frame(be, table, draws.offsets[1])
    else:
        frame = _search(be, table, draws, breakdown, share)
    rows, noise = Rows(be, framed(be, frame, table)), data_noise(be, frame)

    def s_step(squared: Array, _: Ellipsoids, start: Array) -> tuple[Array, Array, Array]:
        mass, log_limit = reweigh(be, rows, squared, share, start)
        return rows.moments(mass), mass, log_limit

    def finish(found: Iterate, shape: Shape, inflation: Array, limit: Array, name: str) -> Any:
        size = as_float(be, support_size(table.count, width, 1 - breakdown), count)
        stretch = small_sample(be, name, count, size, shape.rank)["stretch"]
        placed = place(be, table, frame, shape)
        reference = Reference(inflation, inflation * stretch, None)
        fields = fit_fields(be, table, placed, found.mass, reference, found.moving)
        return {**fields, "method": name, "tuning": xp.sqrt(limit)[:, 0, 0]}

    ball = unit_ball(be, rows.table)
    first = settle(be, rows, noise, ball, xp.log(3 * width * ball[..., 0, :1]), s_step)
    shape = shape_of(be, frame, first.moments)
    limit = _consistent_limit(be, breakdown, share, shape.rank, width)
    inflation = xp.where(shape.rank > 0, xp.exp(first.memory) / limit, 1.0)
    initial = BisquareFit(**finish(first, shape, inflation, limit, "s_scatter"))
    if target is None:
        return initial

    efficient = at_rank(be, limits_for_efficiency(width, *target), shape.rank, limit.dtype)
    limit = xp.maximum(limit, efficient)
    rank = freedom_of(be, shape.rank, limit.dtype)

    def same_determinant(fit: Ellipsoids) -> Array:
        logs = [xp.log(be.diagonal(f.whitener))[..., 1:] for f in (fit, first.fit)]
        growth = xp.sum(xp.where(shape.flat, 0.0, logs[0] - logs[1]), axis=-1, keepdims=True)
        return inflation * xp.exp(2 * growth / rank)

    def mm_step(squared: Array, fit: Ellipsoids, _: None) -> tuple[Array, Array, None]:
        room = bisquare_room(be, squared / (same_determinant(fit) * limit))
        mass = table.weigh(room * room)
        return rows.moments(mass), mass, None

    last = settle(be, rows, noise, first.moments, None, mm_step)
    last = last._replace(moving=last.moving | first.moving)
    final = shape_of(be, frame, last.moments)
    return BisquareFit(
        **finish(last, final, same_determinant(last.fit), limit, "mm_scatter"), initial=initial
    )
