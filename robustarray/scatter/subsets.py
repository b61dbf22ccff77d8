"""From a best subset to a sized and reweighted fit: the ending of MCD and MVE."""

from __future__ import annotations

from collections.abc import Callable

from robustarray._backend import Array, Backend, record
from robustarray._core.calibration import (
    REWEIGHTING_LEVEL,
    bessel,
    chi2_at_share,
    cutoff_at_level,
    small_sample,
    truncation_factor,
)
from robustarray._core.concentration import Support
from robustarray._core.frame import Frame, framed
from robustarray._core.order import order_statistic
from robustarray._core.rows import Rows, log_determinant
from robustarray._core.table import Count, Table, as_float
from robustarray.scatter.assembly import fit_fields, place, shape_of, total_mass
from robustarray.scatter.distances import Reference
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.reweighting import refit


@record
class SubsetFit(ScatterFit):
    """A `ScatterFit` that was found through a subset of h rows, and then reweighted.

    Attributes
    ----------
    support : boolean array of shape (..., n)
        The h rows.
    objective : array of shape (...)
        For `mcd` and `det_mcd`, the log determinant of their covariance with divisor h - 1. For
        `mve`, that of the raw scatter sized to just cover them. Minus infinity for an exact fit.
    raw : ScatterFit
        The fit to the support, before reweighting.
    reweighting_cutoff : array of shape (...), or None
        The distance from the raw fit up to which rows were kept.
    """

    support: Array
    objective: Array
    raw: ScatterFit
    reweighting_cutoff: Array | None


def subset_fit(
    be: Backend,
    table: Table,
    frame: Frame,
    support_of: Callable[[Rows], Support],
    size: Count,
    *,
    method: str,
    reweight: bool,
) -> SubsetFit:
    """Size the support's fit to be consistent and unbiased at the normal, and reweight it.

    The framed rows are made here, so that they can be freed before the results are built.
    """
    xp, rows = be.xp, Rows(be, framed(be, frame, table))
    support = support_of(rows)
    shape = shape_of(be, frame, support.moments)
    placed = place(be, table, frame, shape)
    h = as_float(be, size, placed.distances)
    count = xp.broadcast_to(as_float(be, table.count, h), shape.rank.shape)

    # Within an exact fit's hyperplane, the support is a larger share of fewer rows.
    def count_on_plane() -> Array:
        on_plane = total_mass(be, table.weigh(be.cast(placed.distances < xp.inf, h.dtype)))
        return xp.where(shape.rank < table.width, xp.maximum(on_plane, h), count)

    count = be.when(xp.any(shape.flat), count_on_plane, count)
    factors = small_sample(be, method, count, h, shape.rank)
    if method == "mve":
        distances = xp.where(xp.isnan(placed.distances), xp.inf, placed.distances)
        extent = order_statistic(be, distances, size, table.weights) ** 2
        extent = xp.where(shape.rank > 0, extent, 1.0)
        consistency = extent / chi2_at_share(be, h / (count + 1), shape.rank, table.width)
    else:
        extent = bessel(be, h)
        consistency = truncation_factor(be, h / count, shape.rank, table.width)
    inflation = consistency * factors["raw"] * bessel(be, h)
    rank = be.cast(shape.rank, h.dtype)
    worth = rank + (h - rank) * factors["raw_freedom"]
    reference = Reference(inflation, consistency * factors["raw_stretch"], worth)
    limit = None
    if reweight:
        cutoff, truncation = cutoff_at_level(
            be, REWEIGHTING_LEVEL, shape.rank, table.width, h.dtype
        )
        reach = xp.sqrt(cutoff * factors["cutoff"] * consistency)
        limit = (reach / xp.sqrt(inflation))[:, 0, 0]
        kept = table.weigh(be.cast(placed.distances <= reach, h.dtype))
        kept, final = refit(be, rows, frame, kept, shape.rank, support.kept)
    del rows
    fields = fit_fields(be, table, placed, support.kept, reference, support.moving)
    raw = ScatterFit(**fields, method=f"{method} (raw)")
    if reweight:
        inflation = truncation * factors["reweighted"] * bessel(be, total_mass(be, kept))
        reference = Reference(inflation, truncation * factors["stretch"], None)
        fields = fit_fields(
            be, table, place(be, table, frame, final), kept, reference, support.moving
        )

    objective = log_determinant(be, placed.metric.whitener)
    objective = objective + table.width * xp.reshape(xp.log(extent), (-1,))
    return SubsetFit(
        **fields,
        method=method,
        support=support.kept[:, 0, :] > 0,
        objective=xp.where(shape.rank[:, 0, 0] < table.width, -xp.inf, objective),
        raw=raw,
        reweighting_cutoff=limit,
    )
