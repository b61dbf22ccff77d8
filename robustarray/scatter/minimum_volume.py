"""The minimum volume ellipsoid estimator (Rousseeuw, 1985)."""

from __future__ import annotations

from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.concentration import (
    Support,
    concentrated_starts,
    converge_support,
    sample_support,
)
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import SEARCH_NOISE, data_noise, is_thin, refined, search_noise
from robustarray._core.order import support_size, trim
from robustarray._core.rows import Ellipsoids, Rows, factorise, log_determinant, unit_ball
from robustarray._core.search import Draws, Stage, choose, draw_search, search_bytes, staged_search
from robustarray._core.starts import starts_beside
from robustarray._core.table import Count, Table
from robustarray.scatter.assembly import MAX_COLUMNS
from robustarray.scatter.subsets import SubsetFit, subset_fit

STAGES = (Stage(1, 6, 8), Stage(1, 16, 3), Stage(2, 10, 1))


def mve(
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
    """Fit the smallest ellipsoid found that covers h rows, then all rows near that fit.

    The raw fit converges slowly with n and has no influence function, so prefer `mcd`, whose
    parameters it shares.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, shifted = ra.datasets.contaminated_normal(500, 3, share=0.3, shift=8)
    >>> bool(ra.mve(x).outliers()[shifted].all())
    True
    """
    settings = options.subset_settings(support_fraction, reweight)
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    draws = draw_search(seed, n_starts, problem.length, problem.width)
    work_bytes = search_bytes(draws, problem.width)
    return solve(problem, Estimator(_mve, None), draws, work_bytes=work_bytes, **settings)


def _shrink(be: Backend, rows: Rows, fits: Ellipsoids, size: Count, steps: int) -> Ellipsoids:
    """Move weight to the edge of the covered rows (Titterington, 1976); keep the least volume."""
    xp, sample = be.xp, rows.table
    noise, width = search_noise(be, sample.columns), sample.width - 1

    def step(_: Any, state: tuple[Ellipsoids, Array, Array]) -> tuple[Ellipsoids, Array, Array]:
        least, whitener, emphasis = state
        squared = rows.squared_distances(whitener)
        kept = trim(be, squared, size, sample.weights)
        edge = xp.max(xp.sign(kept) * squared, axis=-1, keepdims=True) + SEARCH_NOISE
        volume = width * xp.log(edge[..., 0]) + log_determinant(be, whitener)
        least = choose(be, volume < least.objective, Ellipsoids(whitener, volume), least)
        emphasis = emphasis * be.clamp((1 + squared) / (1 + edge), 0.0, 1.0)
        emphasis = emphasis / xp.max(emphasis * xp.sign(kept), axis=-1, keepdims=True)
        emphasis = be.clamp(emphasis, 1e-3, 1.0)
        return least, factorise(be, rows.moments(kept * emphasis), noise).whitener, emphasis

    unknown = fits._replace(objective=xp.full_like(fits.objective, xp.inf))
    even = xp.ones_like(fits.objective[..., None] * sample.columns[:, :1, :])
    return be.count_up(steps, step, (unknown, fits.whitener, even))[0]


def _mve(
    be: Backend, table: Table, draws: Draws, *, fraction: float | None, reweight: bool
) -> SubsetFit:
    xp, size = be.xp, support_size(table.count, table.width, fraction)

    def improve(rows: Rows, fits: Ellipsoids, steps: int) -> Ellipsoids:
        return _shrink(be, rows, fits, sample_support(be, size, table, rows.table), steps)

    def random_starts(rows: Rows, keys: Array) -> Ellipsoids:
        return improve(rows, concentrated_starts(be, table, size, rows, keys), 2)

    frame, found = staged_search(
        be,
        table,
        draws,
        STAGES,
        random_starts=random_starts,
        other_starts=starts_beside(be, draws.keys, table.width),
        improve=improve,
    )
    frame = refined(be, frame, found.whitener[:, 0, ...])
    # An ellipsoid too thin for the search to measure needs full precision. If it is flat, its
    # volume and its rows' determinant are both zero, so concentration finds the same hyperplane.
    thin, noise = is_thin(be, found.whitener)[:, :1], data_noise(be, frame)

    def support_of(rows: Rows) -> Support:
        ball = unit_ball(be, rows.table)
        kept = trim(be, rows.squared_distances(ball), size, table.weights)
        covered = Support(kept, ball, Ellipsoids(ball, ball[..., 0, 0]), ball[..., 0, 0] < 0)
        return be.when(
            xp.any(thin),
            lambda: choose(be, thin, converge_support(be, rows, size, noise), covered),
            covered,
        )

    return subset_fit(be, table, frame, support_of, size, method="mve", reweight=reweight)
