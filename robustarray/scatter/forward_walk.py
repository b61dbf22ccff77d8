"""The Forward Search's steps: a subset grows, and each fit chooses the next from all rows."""

from __future__ import annotations

from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.calibration import truncation_factor
from robustarray._core.order import trim
from robustarray._core.rows import Rows, factorise
from robustarray._core.sample import Sample
from robustarray._core.starts import flat_axes
from robustarray._core.table import Count, as_float
from robustarray.scatter.orthogonalised import pair_variances

MAX_ROWS_FOR_UNIT_STEPS = 1000
BLOCKS = 150
# A fit from the start of a block is noisier than the search's own would be. This much shrinkage
# keeps the test's size near that of unit steps (python -m benchmarks.studies size).
STALE_FIT = 8


class Schedule(NamedTuple):
    """The subset holds ``first + k * block`` rows at step k, or all of them."""

    first: int
    block: Count
    steps: int
    widest: int


class Walk(NamedTuple):
    curves: Array  # (b, k, n), indexed by the subset's size
    # These two are None unless the walk was recorded.
    moments: Array  # (b, steps, p + 1, p + 1)
    entered: Array  # (b, 1, n)


def most_steps(length: int, first: int, block: int | None) -> int:
    """Bound the steps of a table of this length, however many of its rows are present."""
    if block is not None:
        return -((first - length) // block) + 1
    unit_steps = min(length, MAX_ROWS_FOR_UNIT_STEPS) - first
    return max(unit_steps, BLOCKS * (length > MAX_ROWS_FOR_UNIT_STEPS)) + 1


def schedule_for(be: Backend, count: Count, length: int, first: int, block: int | None) -> Schedule:
    """Plan enough steps for every member, each in blocks that suit its own count."""
    most = most_steps(length, first, block)
    if block is not None:
        return Schedule(first, block, most, block)
    widest = 1 if length <= MAX_ROWS_FOR_UNIT_STEPS else -(-length // BLOCKS)
    if isinstance(count, int):
        return schedule_for(be, count, length, first, widest)
    blocks = be.xp.where(count <= MAX_ROWS_FOR_UNIT_STEPS, 1, -(-count // BLOCKS))
    needed = be.xp.max(-((first - count) // blocks)) + 1
    return Schedule(first, blocks, be.known(needed, most), widest)


def bivariate_scores(sample: Sample) -> Array:
    """Sum each row's robust squared distances over all pairs of median/MAD-scaled columns."""
    be, xp, z = sample.be, sample.be.xp, sample.values
    identity = xp.broadcast_to(be.eye(z.shape[1], z.dtype), (*z.shape[:2], z.shape[1]))
    sums, differences = pair_variances(
        sample, identity, lambda pairs: pairs.median(be.magnitude(pairs.values), magnitudes=True)
    )
    r = be.clamp((sums - differences) / (sums + differences + 1e-30), -1 + 1e-6, 1 - 1e-6)
    inverse = (1 - identity) / (1 - r * r)
    form = identity * (xp.sum(inverse, axis=-1, keepdims=True) + 1e-6) - r * inverse
    return be.clamp(xp.sum(z * (form @ z), axis=1, keepdims=True), 0.0, float("inf"))


def _growth(be: Backend, m: Array, count: Array, width: int) -> Array:
    """Give what the squared minimum distance at size m would be, relative to chi-square."""
    rank = be.arange(1)[0] + width
    spare = be.clamp(m - width, 1.0, float("inf"))
    return truncation_factor(be, m / count, rank, width) * (m * m - 1) / (m * spare)


def walk(
    be: Backend, rows: Rows, noise: Array, order: Array, plan: Schedule, *, recorded: bool
) -> Walk:
    """Search from the rows that come first in each ``order (b, k, n)``.

    A start that is singular follows that order for a while, until it has full rank.
    """
    xp, table = be.xp, rows.table
    width, count = table.width - 1, be.asarray(table.count)

    def step(state: tuple[Array, ...]) -> tuple[Any, Any]:
        size, distances, starting, entered = state
        kept = trim(be, distances, size, table.weights)
        moments = rows.moments(kept)
        whitener = factorise(be, moments, noise).whitener
        distances = rows.squared_distances(whitener)
        outside = kept == 0 if table.weights is None else (kept == 0) & (table.weights > 0)
        beyond = xp.where(outside, distances, xp.inf)
        nearest = (
            xp.min(beyond, axis=-1, keepdims=True)
            if plan.widest == 1
            else be.sort(beyond)[..., : plan.widest] + 0.0
        )
        if recorded:
            entered = xp.where(kept > 0, xp.where(entered > 0, entered, size), 0)

        def grow_start() -> tuple[Array, Array]:
            singular = xp.any(flat_axes(be, moments, whitener, noise), axis=-1, keepdims=True)
            still = starting & singular & (size < 5 * plan.first) & (2 * size < count)
            return xp.where(still, order, distances), still

        distances, starting = be.when(
            xp.any(starting), grow_start, (distances, starting), cheap=True
        )
        state = xp.minimum(size + plan.block, count), distances, starting, entered
        return state, (nearest, moments[:, 0, ...] if recorded else None)

    size = xp.minimum(xp.zeros_like(order[:, :1, :1], dtype=count.dtype) + plan.first, count)
    entered = xp.zeros_like(order, dtype=count.dtype) if recorded else None
    state, (nearest, moments) = be.collect(
        step, (size, order, order[..., :1] == order[..., :1], entered), plan.steps, "Searching"
    )

    # Within a block the curve is read from the fit at its start, rescaled to each size.
    m = be.arange(table.length)
    done = be.clamp(m - plan.first, 0, table.length)
    index = be.clamp(
        done // plan.block * plan.widest + done % plan.block, 0, plan.steps * plan.widest - 1
    )
    listed = xp.reshape(xp.permute_dims(nearest, (1, 2, 0, 3)), (*order.shape[:2], -1))
    squared = be.gather(listed, xp.broadcast_to(index, order.shape))
    sizes, fitted, n = (as_float(be, c, squared) for c in (m, m - done % plan.block, count))
    squared = (
        squared
        * ((fitted - 1) / fitted)
        * (_growth(be, sizes, n, width) / _growth(be, fitted, n, width))
    )
    squared = squared / (1 + STALE_FIT * width * (sizes - fitted) / (sizes * fitted))
    curves = xp.where((m >= plan.first) & (m < count), xp.sqrt(squared), xp.nan)
    return Walk(curves, xp.moveaxis(moments, 0, 1) if recorded else None, state[3])


def subset_of_size(
    be: Backend, rows: Rows, noise: Array, moments: Array, order: Array, plan: Schedule, size: Array
) -> Array:
    """Recover the subset of ``size (b, 1, 1)`` rows from the last fit before it."""
    xp = be.xp
    members, steps, q, _ = moments.shape
    before = be.clamp((size - 1 - plan.first) // plan.block, 0, steps - 1)
    index = xp.reshape(before, (-1,)) + steps * be.arange(members)
    chosen = xp.take(xp.reshape(moments, (-1, q, q)), index, axis=0)[:, None, ...]
    distances = rows.squared_distances(factorise(be, chosen, noise).whitener)
    return trim(be, xp.where(size > plan.first, distances, order), size, rows.table.weights)
