"""One hard reweighting step, which gives a high-breakdown fit its efficiency back."""

from __future__ import annotations

from robustarray._backend import Array, Backend
from robustarray._core.frame import Frame
from robustarray._core.rows import Rows
from robustarray.scatter.assembly import Shape, shape_of, total_mass


def refit(
    be: Backend, rows: Rows, frame: Frame, kept: Array, rank: Array, support: Array
) -> tuple[Array, Shape]:
    """Fit the `kept` weights, with the raw `support` added where they alone would lose `rank`."""
    xp = be.xp
    shape = shape_of(be, frame, rows.moments(kept))
    collapsed = (shape.rank < rank) | (total_mass(be, kept) < 1)

    def with_support() -> tuple[Array, Shape]:
        wider = xp.where(collapsed, xp.maximum(kept, support), kept)
        return wider, shape_of(be, frame, rows.moments(wider))

    return be.when(xp.any(collapsed), with_support, (kept, shape))
