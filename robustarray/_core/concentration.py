"""Concentration steps (Rousseeuw and Van Driessen, 1999), run to a fixed point on all rows."""

from __future__ import annotations

from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.frame import search_noise
from robustarray._core.order import order_statistic, trim
from robustarray._core.rows import Ellipsoids, Rows, normalised, unit_ball
from robustarray._core.search import choose, descend
from robustarray._core.starts import elemental_starts
from robustarray._core.table import Count, Table, as_float

MAX_STEPS = 200
# On long tables, only the rows near the support's edge are stepped between passes over all.
MIN_LENGTH_FOR_BAND = 20_000
# Past this, a start from the largest sample saves more passes than it costs.
VERY_LONG = 200_000


class Support(NamedTuple):
    kept: Array  # (b, 1, n): each row's weight in the support
    moments: Array
    fit: Ellipsoids
    moving: Array  # (b, 1)


def concentrate(
    be: Backend, rows: Rows, fits: Ellipsoids, size: Count, steps: int, noise: Array | None = None
) -> Ellipsoids:
    """Refit candidates on their `size` closest rows, up to `steps` times.

    A row in a subset draws the fit towards itself, so plain steps stall at poor subsets when
    rows are few. Here such a row is judged by its distance from the fit without it.
    """
    xp, sample = be.xp, rows.table
    noise = search_noise(be, sample.columns) if noise is None else noise
    per_row = 1 / as_float(be, size, noise)

    def step(old: Ellipsoids, kept: Array) -> tuple[Ellipsoids, Array]:
        distances = rows.squared_distances(old.whitener)
        if not be.certainly(kept is nothing):
            pull = distances * kept
            pull *= per_row
            pull += 1
            distances *= pull
        kept = trim(be, distances, size, sample.weights)
        return rows.fit(rows.moments(kept), noise), kept

    shape = (*fits.objective.shape, sample.length)
    nothing = xp.broadcast_to(be.asarray(0.0, noise.dtype), shape)
    return descend(be, step, fits, nothing, steps)


def sample_support(be: Backend, size: Count, table: Table, sample: Table) -> Count:
    """Give a sample the same share of its rows as the support has of the table's."""
    if isinstance(size, int):
        return -(-size * sample.count // table.count)
    xp = be.xp
    share = be.cast(size, be.default_float) / be.cast(table.count, be.default_float)
    share = xp.repeat(share, sample.columns.shape[0] // share.shape[0], axis=0)
    rows = share * as_float(be, sample.count, share)
    return be.cast(xp.ceil(rows * (1 - 4 * float(xp.finfo(rows.dtype).eps))), size.dtype)


def concentrated_starts(
    be: Backend, table: Table, size: Count, rows: Rows, keys: Array
) -> Ellipsoids:
    """Make random starts on a sample, and step each twice towards a support of `size`."""
    starts = elemental_starts(be, rows, keys)
    return concentrate(be, rows, starts, sample_support(be, size, table, rows.table), 2)


def _settle_band(
    be: Backend, rows: Rows, distances: Array, size: Count, state: Support, noise: Array
) -> Ellipsoids:
    """Step the rows nearest the boundary, holding all others where they are."""
    xp, table = be.xp, rows.table
    gaps = xp.abs(distances - order_statistic(be, distances, size, table.weights))
    gaps = xp.where(xp.isnan(gaps), xp.inf, gaps)
    if table.weights is not None:
        gaps = xp.where(table.weights > 0, gaps, xp.inf)
    # Longer tables start from a larger sample's fit, so fewer of their rows will cross.
    length = table.length // (10 if table.length > VERY_LONG else 5)
    index = be.positions(trim(be, gaps, length, None) > 0, length)
    weights = None if table.weights is None else be.gather(table.weights, index)
    band = rows.over(Table(be.take_rows(table.columns, index), weights, length))
    kept = be.gather(state.kept, index)
    if weights is None:
        room = xp.count_nonzero(kept, axis=-1, keepdims=True)
    else:
        room = xp.sum(kept, axis=-1, keepdims=True)
    total = be.cast(be.asarray(size), kept.dtype)[..., None]

    def step(fit: Ellipsoids, before: tuple[Array, Array]) -> tuple[Ellipsoids, Any]:
        kept = trim(be, band.squared_distances(fit.whitener), room, weights)
        sums = before[1] + band.sums(kept - before[0])
        return band.fit(normalised(sums), noise), (kept, sums)

    settled = descend(be, step, state.fit, (kept, state.moments * total), MAX_STEPS)
    return choose(be, state.moving & (settled.objective < state.fit.objective), settled, state.fit)


def converge_support(
    be: Backend, rows: Rows, size: Count, noise: Array, whitener: Array | None = None
) -> Support:
    """Concentrate from a fit, by default the unit ball, until the determinant stops falling."""
    xp, table = be.xp, rows.table
    width, length = table.width, table.length
    tolerance = 4 * width * float(xp.finfo(table.columns.dtype).eps)

    def step(old: Support) -> tuple[Support, Array]:
        distances = rows.squared_distances(old.fit.whitener)
        kept = trim(be, distances, size, table.weights)
        moments = rows.moments(kept)
        fit = rows.fit(moments, noise)
        new = Support(kept, moments, fit, fit.objective < old.fit.objective - tolerance)
        again = xp.any(new.moving)
        if length >= MIN_LENGTH_FOR_BAND:
            fit = be.when(again, lambda: _settle_band(be, rows, distances, size, new, noise), fit)
        return new._replace(fit=fit), again

    ball = unit_ball(be, table)
    unknown = xp.full_like(ball[..., 0, 0], xp.inf)
    fit = Ellipsoids(ball if whitener is None else whitener, unknown)
    start = Support(table.columns[:, :1, :], ball, fit, unknown > 0)
    return be.repeat(step, start, MAX_STEPS, "Refining")
