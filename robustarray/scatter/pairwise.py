"""Scatter from pairs of columns: GK, and its positive definite form OGK."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.calibration import cutoff_at_level, small_sample
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import Frame, column_frame, data_noise, draw_pilot, framed, refined
from robustarray._core.rows import Rows, factorise, moments_of
from robustarray._core.sample import Sample
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table, as_float, sample_rows
from robustarray.scatter import orthogonalised as pairs
from robustarray.scatter.assembly import Shape, fit_fields, place, shape_of
from robustarray.scatter.distances import Reference
from robustarray.scatter.exact_fits import rows_on_hyperplane
from robustarray.scatter.fit import ScatterFit

# Every pair of columns is a pass over the rows.
MAX_COLUMNS = 500
LEVEL = 0.9


def gk(
    x: Any, *, weights: Any = None, nan_policy: str = "raise", backend: str | None = None
) -> ScatterFit:
    """Fit each covariance from the tau scales of the sum and the difference of two columns.

    The matrix need not be positive definite. Then the status is `Status.INDEFINITE`, and the
    distances are those of one pass of `ogk`. The parameters are those of `mcd`.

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


def _fit(
    be: Backend, table: Table, frame: Frame, shape: Shape, mass: Array, size: Array, name: str
) -> ScatterFit:
    count = as_float(be, table.count, size)
    stretch = size * small_sample(be, name, count, count, shape.rank)["stretch"]
    reference = Reference(
        size, stretch, None if name == "ogk" else count * 0.7 + 0.3 * (table.width + 2)
    )
    fields = fit_fields(be, table, place(be, table, frame, shape), mass, reference)
    return ScatterFit(**fields, method=name.replace("_raw", " (raw)"))


def _unweighted_fit(
    be: Backend,
    table: Table,
    frame: Frame,
    standard: Table,
    moments: Array,
    offsets: Array,
    name: str,
) -> ScatterFit:
    """Finish a fit that gave no row a weight of its own."""
    xp = be.xp
    whitener = factorise(be, moments, data_noise(be, frame)).whitener
    on_plane = rows_on_hyperplane(be, table, frame, whitener, offsets)
    frame, moments = on_plane.instead_of(be, frame, moments)
    everything = table.weigh(xp.ones_like(standard.columns[:, :1, :]))
    mass = xp.where(on_plane.found[..., None], on_plane.kept, everything)
    return _fit(
        be,
        table,
        frame,
        shape_of(be, frame, moments),
        mass,
        xp.ones_like(moments[..., 0, :1]),
        name,
    )


def _gk(be: Backend, table: Table, offsets: Array) -> ScatterFit:
    xp = be.xp
    frame, standard, sample = _standard_sample(be, table, offsets)
    axes, matrix, covariance = gk_moments(sample)
    indefinite = xp.linalg.eigvalsh(matrix)[:, :1, None] < 1e-10

    def repaired() -> Array:
        definite = pairs.location_and_scatter(sample, pairs.orthogonalise(sample, axes, matrix))[1]
        return xp.where(indefinite, definite, covariance)

    moments = moments_of(be, axes.centres, be.when(xp.any(indefinite), repaired, covariance))
    fit = _unweighted_fit(be, table, frame, standard, moments[:, None, ...], offsets, "gk")
    shown = indefinite & (fit.status == int(Status.OK))[:, None, None]
    return replace(
        fit,
        status=first_problem(
            be, (shown[:, 0, 0], Status.INDEFINITE), (xp.ones_like(shown[:, 0, 0]), fit.status)
        ),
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
    centre, scatter = pairs.location_and_scatter(sample, axes)
    moments = moments_of(be, centre, scatter * size)[:, None, ...]
    if not reweight:
        return _unweighted_fit(be, table, frame, standard, moments, offsets, "ogk_raw")

    cutoff, truncation = cutoff_at_level(be, LEVEL, rank, width, size.dtype)
    kept = table.weigh(be.cast(squared < size * cutoff, size.dtype))
    raw = factorise(be, moments, data_noise(be, frame) + 1e-6 * be.eye(width + 1, size.dtype))
    on_plane = rows_on_hyperplane(be, table, frame, raw.whitener, offsets)
    del standard, sample
    frame = refined(be, frame, raw.whitener[:, 0, ...])
    rows = Rows(be, framed(be, frame, table))

    # So few rows may pass that they alone lie on a hyperplane; then none can be spared.
    kept = xp.where(
        xp.count_nonzero(kept, axis=-1, keepdims=True) > width + 1,
        kept,
        table.weigh(xp.ones_like(kept)),
    )
    frame, moments = on_plane.instead_of(be, frame, rows.moments(kept))
    kept = xp.where(on_plane.found[..., None], on_plane.kept, kept)
    return _fit(be, table, frame, shape_of(be, frame, moments), kept, truncation, "ogk")
