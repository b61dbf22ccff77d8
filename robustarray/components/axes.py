"""All the principal axes of a table, before any are dropped."""

from __future__ import annotations

from functools import partial

from robustarray._backend import Array, Backend, record
from robustarray._core.calibration import bessel
from robustarray._core.frame import Frame, column_frame, round_frame, standard_scores
from robustarray._core.result import Result
from robustarray._core.spectra import descending_eigen
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table, sample_rows
from robustarray.scatter.assembly import total_mass
from robustarray.scatter.fit import ScatterFit
from robustarray.univariate.scale import NORMAL_MAD


@record
class Axes(Result):
    """``(x - location) / scale`` has the variances `values` along the columns of `vectors`."""

    location: Array  # (..., p)
    scale: Array  # (..., p)
    values: Array  # (..., r), with r the lesser of n and p
    vectors: Array  # (..., p, r)


def axes_of_scatter(be: Backend, fit: ScatterFit, *, correlation: bool) -> Axes:
    xp, variance = be.xp, be.diagonal(fit.covariance)
    scale = (
        xp.sqrt(xp.where(variance > 0, variance, 1.0)) if correlation else xp.ones_like(variance)
    )
    values, vectors = descending_eigen(
        be, fit.covariance / (scale[..., None] * scale[..., None, :])
    )
    # A singular scatter is no trouble unless a kept component has no variance.
    status = xp.where(fit.status == int(Status.EXACT_FIT), int(Status.OK), fit.status)
    return Axes(
        status=status,
        weights=fit.weights,
        location=fit.location,
        scale=scale,
        values=values if fit.method == "gk" else be.clamp(values, 0.0, float("inf")),
        vectors=vectors,
    )


def standardised(
    be: Backend, table: Table, offsets: Array, correlation: bool
) -> tuple[Frame, Table]:
    """Centre by the medians, and scale by each column's MAD or all by the largest."""
    frame = (column_frame if correlation else round_frame)(
        be, table, sample_rows(be, table, offsets)
    )
    frame = frame._replace(scale=frame.scale / NORMAL_MAD)
    columns = be.blocks(
        partial(standard_scores, be, frame),
        (table.columns,),
        axis=-1,
        item_bytes=3 * be.nbytes(frame.centre),
    )
    return frame, table._replace(columns=columns)


def weighted_mean(be: Backend, columns: Array, mass: Array) -> Array:
    return columns @ mass.mT / total_mass(be, mass)


def axes_about(be: Backend, centred: Array, mass: Array) -> tuple[Array, Array]:
    """Decompose the covariance of ``centred (b, p, n)``, by the smaller of two products."""
    xp, total = be.xp, total_mass(be, mass)
    shares = mass * (bessel(be, total) / total)
    if centred.shape[-2] <= centred.shape[-1]:
        return descending_eigen(be, be.weighted_gram(centred, shares)[:, 0, ...])
    weighed = centred * xp.sqrt(shares)
    values, vectors = descending_eigen(be, weighed.mT @ weighed)
    vectors = weighed @ vectors
    lengths = xp.sqrt(be.squared_norms(vectors))[:, None, :]
    return values, vectors / xp.where(lengths > 0, lengths, 1.0)


def out_of_frame(
    be: Backend, frame: Frame, centre: Array, values: Array, vectors: Array, correlation: bool
) -> Axes:
    xp, scale = be.xp, frame.scale[..., 0]
    values = be.clamp(values, 0.0, float("inf")) * (1.0 if correlation else scale[:, :1] ** 2)
    return Axes(
        status=first_problem(be, (~xp.all(xp.isfinite(values), axis=-1), Status.OUT_OF_RANGE)),
        location=frame.centre[..., 0] + scale * centre[..., 0],
        scale=scale if correlation else xp.ones_like(scale),
        values=values,
        vectors=vectors,
    )


def wide_classical(be: Backend, table: Table, offsets: Array, *, correlation: bool) -> Axes:
    """Give the axes of the plain covariance, without forming it."""
    xp = be.xp
    frame, z = standardised(be, table, offsets, correlation)
    mass = table.weigh(xp.ones_like(z.columns[:, :1, :]))
    centre = weighted_mean(be, z.columns, mass)
    centred = z.columns - centre
    if correlation:
        variance = weighted_mean(be, centred * centred, mass) * bessel(be, total_mass(be, mass))
        spread = xp.sqrt(xp.where(variance > 0, variance, 1.0))
        frame = frame._replace(scale=frame.scale * spread)
        centre, centred = centre / spread, centred / spread
    return out_of_frame(be, frame, centre, *axes_about(be, centred, mass), correlation)
