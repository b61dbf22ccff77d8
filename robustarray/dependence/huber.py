"""The correlation of Huber's bivariate M-estimate, for many mixtures of the same columns at once.

It is `m_scatter`'s at p = 2. Every mixture's distances and moments are linear in the products of
the columns, so a step for all of them is two matrix products.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.frame import RESOLUTION
from robustarray._core.rows import LiftedRows, Rows
from robustarray._core.table import Table, as_float
from robustarray.scatter.huber import huber_constants, huber_iterate, scatter_about

# A row's pull has long stopped changing this far out, and its products would lose digits.
FAR, FAR_IN_FLOAT32 = 1e4, 100.0
# A mixture this many of its own steps behind the strongest will not overtake it.
CATCHING_UP = 10
TOLERANCE, MAX_STEPS = 1e-5, 25


class Plane(NamedTuple):
    """A location and scatter of (score, y), each entry of shape ``(b, k, 1)``."""

    mean_x: Array
    mean_y: Array
    xx: Array
    xy: Array
    yy: Array

    def correlation(self, be: Backend) -> Array:
        return be.clamp(self.xy / be.xp.sqrt(self.xx * self.yy), -1.0, 1.0)[..., 0]


def within_reach(be: Backend, z: Array) -> Array:
    """Give (1, z), with far rows drawn in along their own direction."""
    xp, far = be.xp, FAR_IN_FLOAT32 if z.dtype == be.xp.float32 else FAR
    squares = be.clamp(be.squared_norms(z), far * far, float("inf"))[..., None, :]
    return xp.concat([xp.ones_like(squares), z * (far / xp.sqrt(squares))], axis=-2)


def refitted(pull: Array, sums: Array, factor: Array | float) -> Plane:
    """Give the next fit from the sums of (1, x, y) for the mean and of their products."""
    mean = pull[..., 1:] / pull[..., :1]
    scatter = scatter_about(mean[..., None], sums) * factor
    return Plane(
        mean[..., :1], mean[..., 1:], scatter[..., 0, :1], scatter[..., 0, 1:], scatter[..., 1, 1:]
    )


def whitening(be: Backend, fit: Plane) -> Array:
    """Give the map ``(..., 2, 3)`` from (1, x, y) to where a fit is the unit ball."""
    xp, tiny = be.xp, 100 * float(be.xp.finfo(fit.xx.dtype).eps)
    yy = fit.yy + tiny * tiny
    slope, across = fit.xy / yy, 1 / xp.sqrt(yy)
    along = 1 / xp.sqrt(xp.abs(fit.xx - slope * fit.xy) + tiny * (fit.xx + tiny))
    rows = (
        [-fit.mean_y * across, 0 * across, across],
        [(slope * fit.mean_y - fit.mean_x) * along, along, -slope * along],
    )
    return xp.stack([xp.concat(row, axis=-1) for row in rows], axis=-2)


def huber_plane(be: Backend, table: Table) -> tuple[Plane, Array]:
    """Fit two standard columns to full precision, and tell whether the fit still moves."""
    u = be.blocks(
        partial(within_reach, be),
        (table.columns,),
        axis=-1,
        item_bytes=5 * be.nbytes(table.columns[..., 0]),
    )
    noise = be.eye(3, u.dtype) * max(RESOLUTION, 2 * float(be.xp.finfo(u.dtype).eps)) ** 2
    found = huber_iterate(be, Rows(be, table._replace(columns=u)), noise)
    return refitted(found.moments[..., 0, :], found.moments, 1.0), found.moving


def huber_planes(be: Backend, table: Table, mix: Array, start: Array | None) -> tuple[Plane, Array]:
    """Fit the scores ``mix (b, k, m) @ columns`` against y, the last of m + 1 standard columns.

    Also gives the rows' weights ``(b, k, n)``, one row of which can `start` a like fit. Only the
    fits that may end the strongest are converged, and to five digits.
    """
    xp, z, (members, count, size) = be.xp, table.columns, mix.shape
    u = within_reach(be, z)
    rows, identity = LiftedRows(be, table._replace(columns=u)), be.eye(size + 2, z.dtype)
    ends = (
        xp.broadcast_to(identity[j : j + 1 or None, :], (members, count, 1, size + 2))
        for j in (0, -1)
    )
    picks = xp.concat([next(ends), (mix @ identity[1:-1, :])[..., None, :], next(ends)], axis=-2)
    cutoff, factor = huber_constants(be, be.arange(3)[2], 2, z.dtype)
    factor = factor / xp.reshape(as_float(be, table.count, z), (-1, 1, 1, 1))

    def fit_to(weights: Array) -> Plane:
        pull = (picks @ (table.weigh(xp.sqrt(weights)) @ u.mT)[..., None])[..., 0]
        return refitted(pull, picks @ rows.sums(table.weigh(weights)) @ picks.mT, factor)

    def step(state: tuple[Plane, Array]) -> tuple[Any, Array]:
        old = state[0]
        white = whitening(be, old) @ picks
        squared = rows.squared_distances(xp.concat([white[..., :1, :], white], axis=-2))
        weights = cutoff / xp.maximum(squared, cutoff)
        new = fit_to(weights)
        value = new.correlation(be)
        change = xp.maximum(
            xp.abs(value - old.correlation(be)),
            ((xp.abs(new.xx - old.xx) + xp.abs(new.yy - old.yy)) / (new.xx + new.yy))[..., 0] / 100,
        )
        size = xp.abs(value)
        lead = xp.max(xp.where(xp.isnan(size), 0.0, size), axis=-1, keepdims=True)
        moving = change > xp.maximum((lead - size) / CATCHING_UP, TOLERANCE)
        # On an exact line, only rounding is left to move.
        moving &= 1 - size > 100 * float(xp.finfo(z.dtype).eps)
        return (new, weights), xp.any(moving)

    start = (
        10 / be.clamp(be.squared_norms(u)[:, None, :], 10.0, float("inf"))
        if start is None
        else start
    )
    first = fit_to(start)
    unknown = xp.broadcast_to(start, (members, count, table.length))
    return be.repeat(step, (first, unknown), MAX_STEPS)
