"""Scatter from pairs of columns: GK, and its positive definite form OGK."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.calibration import cutoff_at_level, small_sample
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import (
    Frame,
    column_frame,
    draw_pilot,
    framed,
    framed_moments,
    refined,
    search_noise,
)
from robustarray._core.rows import Rows, factorise, moments_of
from robustarray._core.sample import Sample
from robustarray._core.status import Status
from robustarray._core.table import Table, as_float, sample_rows
from robustarray.scatter import orthogonalised as pairs
from robustarray.scatter.assembly import fit_fields, place, shape_of
from robustarray.scatter.distances import Reference
from robustarray.scatter.exact_fits import Solution, or_exact_fit
from robustarray.scatter.fit import ScatterFit

# Every pair of columns is a pass over the rows.
MAX_COLUMNS = 500
LEVEL = 0.9
# The error of pairwise correlations swamps an eigenvalue smaller than this.
LEAST_SAFE_EIGENVALUE = 1e-3
# In units of its raw MAD: the other columns explain over three quarters of its variance.
MIN_PRECISION_OF_DEPENDENT_COLUMN = 2.0


def gk(
    x: Any, *, weights: Any = None, nan_policy: str = "raise", backend: str | None = None
) -> ScatterFit:
    """Fit each covariance from the tau scales of the sum and the difference of two columns.

    The matrix need not be positive definite. Then the status is `Status.INDEFINITE`; then, and when
    it is nearly singular, the distances are those of one pass of `ogk`.
    The parameters are those of `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x = ra.theory.normal_sample(4096, 2) @ [[1.0, 0.6], [0.0, 0.8]]
    >>> round(float(ra.gk(x).correlation[0, 1]), 2)
    0.6
    """
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    estimator = Estimator(_gk, "robustarray.scatter.pairwise_derivatives:gk")
    return solve(problem, estimator, draw_pilot(problem.length, problem.width))


def ogk(
    x: Any,
    *,
    n_passes: int = 2,
    reweight: bool = True,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> ScatterFit:
    """Fit robust scales along the eigenvectors of `gk`, then all rows near that fit.

    It needs no search, but is only roughly affine equivariant.

    Parameters
    ----------
    n_passes : int from 1 to 10
        Each pass starts from the axes of the one before.
    reweight : bool
        Whether to refit on the rows within the raw fit's 90% cutoff.
    x, weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, shifted = ra.datasets.contaminated_normal(500, 3, share=0.2, shift=8)
    >>> bool(ra.ogk(x).outliers()[shifted].all())
    True
    """
    passes = options.whole_number("n_passes", n_passes, 1, 10)
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    return solve(
        problem,
        Estimator(_ogk, "robustarray.scatter.pairwise_derivatives:ogk", takes_settings=True),
        draw_pilot(problem.length, problem.width),
        passes=passes,
        reweight=options.flag("reweight", reweight),
    )


def gk_moments(sample: Sample) -> tuple[pairs.Axes, Array, Array]:
    """Give the columns' own axes, their pairwise correlations and their covariances."""
    be, xp = sample.be, sample.be.xp
    axes = pairs.column_axes(sample)
    sums, differences = pairs.tau_pairs(sample, axes)
    matrix = pairs.correlations(sample, axes, sums, differences)
    # Near one, noise in the larger variance swamps the smaller, but cancels from their ratio.
    ratio = (sums - differences) / xp.where(sums + differences > 0, sums + differences, 1.0)
    blend = be.clamp((xp.abs(ratio) - 0.98) * 100, 0.0, 1.0)
    matrix = matrix + blend * (1 - be.eye(matrix.shape[-1], matrix.dtype)) * (ratio - matrix)
    return axes, matrix, matrix * (axes.spreads * axes.spreads.mT)


def median_size(sample: Sample, squared: Array, rank: Array, width: int) -> Array:
    """Give the factor that puts the median squared distance at the chi-square's."""
    middle = sample.median(squared, magnitudes=True)
    normal = cutoff_at_level(sample.be, 0.5, rank, width, squared.dtype)[0]
    return sample.be.xp.where(middle > 1e-6, middle / normal, 1.0)


def _standard_sample(be: Backend, table: Table, offsets: Array) -> tuple[Frame, Table, Sample]:
    frame = column_frame(be, table, sample_rows(be, table, offsets))
    standard = framed(be, frame, table)
    return frame, standard, Sample(be, standard._replace(columns=standard.columns[:, 1:, :]))


def ogk_frame(be: Backend, table: Table, offsets: Array) -> Frame:
    """Give the frame in which the raw fit of two passes is the unit ball."""
    frame, standard, sample = _standard_sample(be, table, offsets)
    moments = moments_of(be, *pairs.location_and_scatter(sample, pairs.ogk_axes(sample, 2)))
    return refined(be, frame, factorise(be, moments, search_noise(be, standard.columns)).whitener)


def _fit(be: Backend, table: Table, solution: Solution, size: Array, name: str) -> ScatterFit:
    frame, moments, mass = solution
    shape, count = shape_of(be, frame, moments), as_float(be, table.count, size)
    stretch = size * small_sample(be, name, count, count, shape.rank)["stretch"]
    # Without weights to tell, a fit from tau scales is worth about 70% of the spare rows.
    worth = None if name == "ogk" else 0.7 * count + 0.3 * (table.width + 2)
    fields = fit_fields(
        be, table, place(be, table, frame, shape), mass, Reference(size, stretch, worth)
    )
    return ScatterFit(**fields, method=name.replace("_raw", " (raw)"))


def _unweighted_fit(
    be: Backend,
    table: Table,
    frame: Frame,
    centre: Array,
    scatter: Array,
    offsets: Array,
    name: str,
) -> ScatterFit:
    """Finish a fit that gave no row a weight of its own."""
    everything = table.weigh(be.xp.ones_like(table.columns[:, :1, :]))
    solution = Solution(frame, moments_of(be, centre, scatter)[:, None, ...], everything)
    return _fit(
        be,
        table,
        or_exact_fit(be, table, solution, offsets),
        be.xp.ones_like(centre[:, :1, :]),
        name,
    )


def _gk(be: Backend, table: Table, offsets: Array) -> ScatterFit:
    xp = be.xp
    frame, _, sample = _standard_sample(be, table, offsets)
    axes, matrix, covariance = gk_moments(sample)
    least = xp.linalg.eigvalsh(matrix)[:, :1, None]
    unsafe = least < LEAST_SAFE_EIGENVALUE

    def repaired() -> Array:
        definite = pairs.location_and_scatter(sample, pairs.orthogonalise(sample, axes, matrix))[1]
        return xp.where(unsafe, definite, covariance)

    measured = be.when(xp.any(unsafe), repaired, covariance)
    fit = _unweighted_fit(be, table, frame, axes.centres, measured, offsets, "gk")
    shown = unsafe & (fit.status == int(Status.OK))[:, None, None]
    indefinite = (shown & (least <= 0))[:, 0, 0]
    return replace(
        fit,
        status=xp.where(indefinite, int(Status.INDEFINITE), fit.status),
        covariance=xp.where(shown, covariance * (frame.scale * frame.scale.mT), fit.covariance),
        correlation=xp.where(shown, matrix, fit.correlation),
    )


def _ogk(be: Backend, table: Table, offsets: Array, *, passes: int, reweight: bool) -> ScatterFit:
    xp, width = be.xp, table.width
    frame, standard, sample = _standard_sample(be, table, offsets)
    axes = pairs.ogk_axes(sample, passes)
    squared = pairs.squared_distances(sample, axes)
    rank = xp.count_nonzero(~pairs.is_flat(axes), axis=-2, keepdims=True)
    size = median_size(sample, squared, rank, width)
    if not reweight:
        centre, scatter = pairs.location_and_scatter(sample, axes)
        return _unweighted_fit(be, table, frame, centre, scatter * size, offsets, "ogk_raw")

    cutoff, truncation = cutoff_at_level(be, LEVEL, rank, width, size.dtype)
    # So few rows may pass that they alone lie on a hyperplane; then none can be spared.
    inside = squared < size * cutoff
    inside |= (
        xp.count_nonzero(table.weigh(be.cast(inside, size.dtype)), axis=-1, keepdims=True)
        <= width + 1
    )
    kept = table.weigh(be.cast(inside, size.dtype))
    solution = Solution(frame, Rows(be, standard).moments(kept), kept)
    precision = be.squared_norms(pairs.standard_directions(sample, axes))
    dependent = (
        xp.any(precision > MIN_PRECISION_OF_DEPENDENT_COLUMN, axis=-1, keepdims=True)
        | (rank < width)[:, 0, :]
    )

    def with_care() -> Solution:
        """Sum the moments again in whitened coordinates, and look for a hyperplane."""
        whitener = factorise(be, solution.moments, search_noise(be, standard.columns)).whitener
        near = refined(be, frame, whitener[:, 0, ...])
        again = Solution(near, framed_moments(be, near, table, kept), kept)
        return or_exact_fit(be, table, again, offsets, suspected=dependent)

    return _fit(be, table, be.when(xp.any(dependent), with_care, solution), truncation, "ogk")
