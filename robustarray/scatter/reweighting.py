"""One hard reweighting step, which gives a high-breakdown fit its efficiency back."""

from __future__ import annotations

from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core.calibration import bessel
from robustarray._core.frame import Frame
from robustarray._core.rows import Rows
from robustarray._core.table import Table
from robustarray.scatter.assembly import Shape, fit_fields, place, shape_of, total_mass
from robustarray.scatter.distances import Reference


def refit(be: Backend, rows: Rows, frame: Frame, kept: Array, raw: Shape, support: Array) -> Any:
    """Fit the `kept` weights, with the raw `support` added where they alone would lose rank."""
    xp = be.xp
    shape = shape_of(be, frame, rows.moments(kept))
    collapsed = (shape.rank < raw.rank) | (total_mass(be, kept) < 1)

    def with_support() -> tuple[Array, Shape]:
        wider = xp.where(collapsed, xp.maximum(kept, support), kept)
        return wider, shape_of(be, frame, rows.moments(wider))

    return be.when(xp.any(collapsed), with_support, (kept, shape))


def reweighted_fields(
    be: Backend,
    table: Table,
    frame: Frame,
    shape: Shape,
    kept: Array,
    consistency: Array,
    factors: dict[str, Array],
    unconverged: Array | None = None,
) -> dict[str, Any]:
    inflation = consistency * factors["reweighted"] * bessel(be, total_mass(be, kept))
    reference = Reference(inflation, consistency * factors["stretch"], None)
    return fit_fields(be, table, place(be, table, frame, shape), kept, reference, unconverged)
