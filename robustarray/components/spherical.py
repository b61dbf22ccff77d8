"""Spherical components (Locantore and others, 1999): the axes of the rows' directions."""

from __future__ import annotations

from robustarray._backend import Array, Backend
from robustarray._core.sample import Sample
from robustarray._core.table import Table
from robustarray.components.axes import Axes, axes_about, out_of_frame, standardised, weighted_mean
from robustarray.univariate.scale import mad_of

MAX_STEPS = 500


def _lengths(be: Backend, centred: Array) -> Array:
    return be.xp.sqrt(be.squared_norms(centred) + 1e-20)[:, None, :]


def _spatial_median(be: Backend, table: Table) -> Array:
    """Take Weiszfeld's steps, from the mean of the rows' directions so as to start at no row."""
    xp, z = be.xp, table.columns
    tolerance = float(xp.finfo(z.dtype).eps) ** 0.65

    def step(centre: Array) -> tuple[Array, Array]:
        moved = weighted_mean(be, z, table.weigh(1 / _lengths(be, z - centre)))
        return moved, xp.any(xp.abs(moved - centre) > tolerance)

    start = weighted_mean(be, z, table.weigh(1 / (1 + _lengths(be, z))))
    return be.repeat(step, start, MAX_STEPS)


def spherical(be: Backend, table: Table, offsets: Array, *, correlation: bool) -> Axes:
    xp = be.xp
    frame, z = standardised(be, table, offsets, correlation)
    centre = _spatial_median(be, z)
    centred = z.columns - centre
    lengths = _lengths(be, centred)
    vectors = axes_about(be, centred / lengths, table.weigh(xp.ones_like(lengths)))[1]
    values = mad_of(Sample(be, z._replace(columns=vectors.mT @ centred)))[..., 0] ** 2
    order = xp.argsort(-values, axis=-1, stable=True)
    vectors = be.take_rows(vectors, order[:, None, :])
    return out_of_frame(be, frame, centre, be.gather(values, order), vectors, correlation)
