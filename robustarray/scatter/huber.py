"""Huber's M-estimator of location and scatter (Maronna, 1976)."""

from __future__ import annotations

from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core.calibration import cutoff_at_level, freedom_of, small_sample
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import data_noise, draw_pilot, framed, pilot_frame
from robustarray._core.rows import Ellipsoids, Rows, moments_of, unit_ball
from robustarray._core.starts import flat_axes
from robustarray._core.table import Table, as_float, sample_rows
from robustarray.scatter.assembly import MAX_COLUMNS, fit_fields, place, shape_of, total_mass
from robustarray.scatter.distances import Reference
from robustarray.scatter.exact_fits import Solution, nearly_flat, or_exact_fit
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.iteration import Iterate, settle

LEVEL = 0.9


def m_scatter(
    x: Any, *, weights: Any = None, nan_policy: str = "raise", backend: str | None = None
) -> ScatterFit:
    """Fit a mean and covariance in which rows beyond the 90% ellipsoid are pulled back to it.

    It is efficient and unique, but resists less than 1 / (p + 1) of clustered outliers. The
    parameters are those of `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, shifted = ra.datasets.contaminated_normal(1000, 2, share=0.03, shift=1e6)
    >>> bool(ra.m_scatter(x).outliers()[shifted].all())
    True
    """
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    estimator = Estimator(_m_scatter, "robustarray.scatter.smooth_derivatives:m_scatter")
    return solve(problem, estimator, draw_pilot(problem.length, problem.width))


def huber_constants(be: Backend, rank: Array, width: int, dtype: Any) -> tuple[Array, Array]:
    """Give the squared distance at which rows begin to fade, and the consistency factor."""
    cutoff, truncation = cutoff_at_level(be, LEVEL, rank, width, dtype)
    return cutoff, 1 / (LEVEL / truncation + (1 - LEVEL) * cutoff / freedom_of(be, rank, dtype))


def huber_weights(be: Backend, squared: Array, rank: Array, width: int) -> tuple[Array, Array]:
    """Give the scatter's weights, whose roots are the location's, and their consistency factor."""
    cutoff, factor = huber_constants(be, rank, width, squared.dtype)
    return cutoff / be.xp.maximum(squared, cutoff), factor


def scatter_about(mean: Array, sums: Array) -> Array:
    """Move sums of the products of (1, z) to sums of squares about ``mean (..., p, 1)``."""
    crossed = sums[..., 1:, :1] * mean.mT
    return sums[..., 1:, 1:] - crossed - crossed.mT + sums[..., :1, :1] * mean * mean.mT


def huber_iterate(be: Backend, rows: Rows, noise: Array) -> Iterate:
    """Solve the equations on rows of (1, z), from the unit ball."""
    xp, table = be.xp, rows.table
    count = as_float(be, table.count, noise)

    def update(squared: Array, fit: Ellipsoids, old: Array) -> tuple[Array, Array, Array]:
        rank = xp.count_nonzero(~flat_axes(be, old, fit.whitener, noise), axis=-1, keepdims=True)
        weights, factor = huber_weights(be, squared, rank, rows.dimension)
        pull, mass = table.weigh(xp.sqrt(weights)), table.weigh(weights)
        mean = (pull @ table.columns.mT / total_mass(be, pull))[..., 1:, None]
        scatter = scatter_about(mean, rows.sums(mass))
        moments = moments_of(be, mean, scatter * (factor / count)[..., None])
        return moments, mass, moments

    ball = unit_ball(be, table)
    return settle(be, rows, noise, ball, ball, update)


def _m_scatter(be: Backend, table: Table, offsets: Array) -> ScatterFit:
    xp = be.xp
    frame = pilot_frame(be, table, sample_rows(be, table, offsets))
    noise = data_noise(be, frame)
    count = as_float(be, table.count, noise)
    found = huber_iterate(be, Rows(be, framed(be, frame, table, radial=True)), noise)
    # When it collapses onto a hyperplane, it does so too slowly to get all the way.
    collapsing = xp.any(nearly_flat(be, frame, found.moments, found.fit.whitener), axis=-1)
    solution = Solution(frame, found.moments, found.mass)
    frame, moments, mass = be.when(
        xp.any(collapsing),
        lambda: or_exact_fit(be, table, solution, offsets, suspected=collapsing),
        solution,
    )
    shape = shape_of(be, frame, moments)
    stretch = small_sample(be, "m_scatter", count, count, shape.rank)["stretch"]
    reference = Reference(xp.ones_like(stretch), stretch, count)
    placed = place(be, table, frame, shape)
    return ScatterFit(
        **fit_fields(be, table, placed, mass, reference, found.moving), method="m_scatter"
    )
