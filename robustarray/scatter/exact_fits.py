"""A look for an exact fit, on behalf of estimators whose own steps do not lead to one."""

from __future__ import annotations

from typing import NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.calibration import REWEIGHTING_LEVEL, cutoff_at_level
from robustarray._core.concentration import concentrate, converge_support
from robustarray._core.frame import (
    SEARCH_NOISE,
    Frame,
    data_noise,
    framed,
    framed_for_search,
    refined,
)
from robustarray._core.order import support_size
from robustarray._core.rows import Ellipsoids, Rows
from robustarray._core.table import Table, sample_rows
from robustarray.scatter.assembly import place, shape_of

STEPS = 12


class OnPlane(NamedTuple):
    found: Array  # (b, 1)
    frame: Frame
    moments: Array  # of the rows on the hyperplane, in `frame`
    kept: Array  # (b, 1, n)

    def instead_of(self, be: Backend, frame: Frame, moments: Array) -> tuple[Frame, Array]:
        xp, found = be.xp, self.found[..., None]
        transform = xp.where(found, self.frame.transform, frame.transform)
        return frame._replace(transform=transform), xp.where(
            found[..., None], self.moments, moments
        )


def rows_on_hyperplane(
    be: Backend, table: Table, frame: Frame, whitener: Array, offsets: Array
) -> OnPlane:
    """Concentrate from a fit on a sample; if that flattens, see whether a support's worth does."""
    xp = be.xp
    sample = Rows(be, framed_for_search(be, frame, sample_rows(be, table, offsets)))
    start = be.cast(whitener, xp.float32)
    half = support_size(sample.table.count, table.width)
    fit = concentrate(be, sample, Ellipsoids(start, start[..., 0, 0]), half, STEPS)
    thin = xp.any(be.diagonal(fit.whitener) ** 2 * SEARCH_NOISE > 0.01, axis=-1)

    def look() -> OnPlane:
        near = refined(be, frame, fit.whitener[:, 0, ...])
        rows = Rows(be, framed(be, near, table))
        size = support_size(table.count, table.width)
        shape = shape_of(be, near, converge_support(be, rows, size, data_noise(be, near)).moments)
        distances = place(be, table, near, shape).distances
        # The support's own moments are too small by a factor of up to seven.
        cutoff = cutoff_at_level(be, REWEIGHTING_LEVEL, shape.rank, table.width, distances.dtype)[0]
        kept = table.weigh(be.cast(distances <= xp.sqrt(7 * cutoff), distances.dtype))
        return OnPlane(thin & xp.any(shape.flat, axis=-1), near, rows.moments(kept), kept)

    nothing = xp.zeros_like(table.columns[:, :1, :])
    return be.when(xp.any(thin), look, OnPlane(thin, frame, whitener, nothing))
