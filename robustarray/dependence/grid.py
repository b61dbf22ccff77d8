"""The alternating grid search (Alfons, Croux and Filzmoser, 2017), a step's angles at once.

Turning towards one column at a time crawls where columns are correlated. So the published search
is followed by a few cycles that turn towards uncorrelated mixtures of them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from robustarray._backend import Array, Backend, tree_map
from robustarray._core.frame import fading_moments, search_noise
from robustarray._core.rows import factorise
from robustarray._core.sample import Sample
from robustarray._core.search import choose
from robustarray._core.starts import flat_axes
from robustarray._core.table import Table
from robustarray.dependence.huber import huber_planes
from robustarray.dependence.measures import INDICES

LEAST_GAIN = 1e-6
MAX_ALTERNATIONS = 10
# A phase ends after this many cycles in a row without that gain.
PATIENCE = 2
# Where the measure is smooth, as on many rows, the second phase does the later cycles' work.
SMOOTH_FROM_ROWS, CYCLES_IF_SMOOTH = 1000, 4
SECOND_REACH, SECOND_SHRINKAGE, SECOND_CYCLES = 0.4, 0.4, 6

# From two columns (b, 2, n), their mixtures (b, k, 2) and a hint to associations (b, k) and hints.
Judge = Callable[[Array, Array, Any], tuple[Array, Any]]


class Grid(NamedTuple):
    measure: str
    n_angles: int
    n_cycles: int


class Side(NamedTuple):
    weights: Array  # (b, 1, p)
    score: Array  # (b, 1, n)


class Axes(NamedTuple):
    """The mixtures of one side's columns that its weights turn towards."""

    weights: Array  # (b, p, p)
    scores: Array  # (b, p, n)
    order: Array  # (b, p)
    covariance: Array | None = None  # (b, p, p): the columns', if the mixtures are uncorrelated


class Search(NamedTuple):
    x: Side
    y: Side
    value: Array  # (b, 1): the association's size
    hint: Any  # Huber's weights of the rows


def judge_against(be: Backend, measure: str, y: Table) -> Judge:
    xp, dtype = be.xp, y.columns.dtype

    def by_huber(pair: Array, mix: Array, hint: Any) -> tuple[Array, Any]:
        # The search needs five digits, so float32 serves it, at twice the speed.
        columns, weights, mix, hint = tree_map(
            lambda array: be.cast(array, xp.float32),
            (be.bounded(xp.concat([pair, y.columns], axis=1), 1e15), y.weights, mix, hint),
        )
        table = Table(columns, weights, y.count)
        plane, hints = huber_planes(be, table, mix, hint)
        return be.cast(plane.correlation(be), dtype), hints

    if measure == "huber":
        return by_huber
    index = INDICES[measure](Sample(be, y))

    def by_scores(pair: Array, mix: Array, _: Any) -> tuple[Array, Any]:
        def measure_block(mix: Array) -> Array:
            return be.cast(index(mixed(be, mix, pair)), dtype)

        each = 10 * be.nbytes(y.columns)
        return be.blocks(measure_block, (mix,), axis=1, item_bytes=each), None

    return by_scores


def mixed(be: Backend, weights: Array, columns: Array) -> Array:
    """Give ``weights @ columns``. A matrix product could round equal rows apart, and untie them."""

    def add(j: Any, total: Array) -> Array:
        total += weights[..., j, None] * columns[:, j, None, :]
        return total

    return be.count_up(
        columns.shape[1] - 1,
        lambda j, total: add(j + 1, total),
        weights[..., :1] * columns[:, :1, :],
    )


def _sizes(be: Backend, values: Array) -> Array:
    return be.xp.where(be.xp.isfinite(values), be.xp.abs(values), 0.0)


def column_associations(be: Backend, measure: str, columns: Array, y: Table) -> Array:
    """Measure each of ``columns (b, p, n)`` against y, giving ``(b, p)``."""
    xp = be.xp
    if measure != "huber":
        index, each = INDICES[measure](Sample(be, y)), 10 * be.nbytes(y.columns)
        values = be.blocks(
            lambda block: be.cast(index(block), columns.dtype), (columns,), axis=1, item_bytes=each
        )
    else:
        judge, alone = judge_against(be, measure, y), xp.ones_like(columns[:, :1, :1])

        def one_column(j: Array) -> tuple[Array, Array]:
            return j + 1, judge(xp.take(columns, j, axis=1), alone, None)[0][:, 0]

        values = be.collect(one_column, be.arange(1), columns.shape[1])[1].mT
    return xp.where(xp.isfinite(values), values, 0.0)


def _column(be: Backend, columns: Array, index: Array) -> Array:
    """Pick one column ``index (b, 1)`` of each member, as ``(b, 1, n)``."""
    xp, (members, width, length) = be.xp, columns.shape
    flat = index[:, 0] + width * be.arange(members)
    return xp.take(xp.reshape(columns, (-1, length)), flat, axis=0)[:, None, :]


def _swept(
    be: Backend,
    judge: Judge,
    axes: Axes,
    angles: Array,
    state: tuple[Side, Array, Any],
) -> tuple[Side, Array, Any]:
    """Turn the weights towards each axis in order, keeping what gains."""
    xp, (members, width, _) = be.xp, axes.scores.shape
    mix = xp.broadcast_to(
        xp.stack([xp.cos(angles), xp.sin(angles)], axis=-1), (members, angles.shape[0], 2)
    )

    if axes.covariance is not None:
        # Earlier turns may have all but cancelled the weights, which would distort the angles.
        side, value, hint = state
        spread = xp.sqrt(xp.abs(side.weights @ axes.covariance @ side.weights.mT))
        spread = xp.where(spread > 0, spread, 1.0)
        state = Side(side.weights / spread, side.score / spread), value, hint

    def turn(step: Any, state: tuple[Side, Array, Any]) -> tuple[Side, Array, Any]:
        side, value, hint = state
        j = axes.order[:, step][:, None]
        axis, column = _column(be, axes.weights, j), _column(be, axes.scores, j)
        values, hints = judge(xp.concat([side.score, column], axis=1), mix, hint)
        best = xp.argmax(_sizes(be, values), axis=-1, keepdims=True)
        gained, pair = _sizes(be, be.gather(values, best)), _column(be, mix, best)
        turned = Side(
            *(
                pair[..., :1] * a + pair[..., 1:] * b
                for a, b in zip(side, (axis, column), strict=True)
            )
        )
        hints = tree_map(lambda each: _column(be, each, best), hints)
        return choose(
            be,
            gained > value + 4 * float(xp.finfo(value.dtype).eps),
            (turned, gained, hints),
            state,
        )

    return be.count_up(width, turn, state)


def _uncorrelated(be: Backend, table: Table, axes: Axes) -> Axes:
    """Whiten plain axes. One that the others determine becomes zero."""
    xp = be.xp
    u = xp.concat([xp.ones_like(axes.scores[:, :1, :]), axes.scores], axis=1)
    moments, noise = fading_moments(be, table._replace(columns=u)), search_noise(be, u)
    whitener = factorise(be, moments, noise).whitener
    weights = xp.where(flat_axes(be, moments, whitener, noise).mT, 0.0, whitener[:, 0, 1:, 1:])
    covariance = moments[:, 0, 1:, 1:] - moments[:, 0, 1:, :1] * moments[:, 0, :1, 1:]
    return Axes(weights, mixed(be, weights, axes.scores), axes.order, covariance)


def _first_columns(
    be: Backend, table: Table, x: Array, y: Array, measure: str
) -> tuple[Search, Any]:
    """Start at the columns that are, on average, most associated with the other side's."""
    xp = be.xp

    def for_response(j: Array) -> tuple[Array, Array]:
        response = table._replace(columns=xp.take(y, j, axis=1))
        return j + 1, xp.abs(column_associations(be, measure, x, response))

    sizes = xp.moveaxis(be.collect(for_response, be.arange(1), y.shape[1])[1], 0, 1)
    both = []
    for axis, columns in ((1, x), (2, y)):
        order = xp.argsort(-xp.mean(sizes, axis=axis), axis=-1, stable=True)
        identity = xp.broadcast_to(be.eye(order.shape[1], x.dtype), (*order.shape, order.shape[1]))
        both.append(Axes(be.copy(identity), columns, order))
    first, second = (
        Side(*(_column(be, part, axes.order[:, :1]) for part in axes[:2])) for axes in both
    )
    value = be.gather(_column(be, sizes, both[1].order[:, :1])[:, 0, :], both[0].order[:, :1])
    hint = None
    if measure == "huber":
        judge = judge_against(be, measure, table._replace(columns=second.score))
        hint = judge(first.score, xp.ones_like(value[..., None]), None)[1]
    return Search(first, second, value, hint), both


def grid_search(be: Backend, table: Table, x: Array, y: Array, grid: Grid) -> tuple[Side, Side]:
    """Find the weights of standard columns ``x (b, p, n)`` and ``y (b, q, n)``."""
    xp = be.xp

    def against(score: Array) -> Judge:
        return judge_against(be, grid.measure, table._replace(columns=score))

    fixed_judge = against(y) if y.shape[1] == 1 else None
    alternates = min(x.shape[1], y.shape[1]) > 1

    def phase(
        start: Search, both: Any, angles: Array, shrinkage: float, cycles: Array, patience: int
    ) -> Search:
        def cycle(state: tuple[Search, Array, Array, Array]) -> tuple[Any, Array]:
            before, angles, idle, left = state

            def alternate(state: tuple[Search, Array]) -> tuple[Any, Array]:
                old, active = state
                first, second, value, hint = old
                if x.shape[1] > 1:
                    judge = fixed_judge or against(second.score)
                    first, value, hint = _swept(be, judge, both[0], angles, (first, value, hint))
                if y.shape[1] > 1:
                    second, value, hint = _swept(
                        be, against(first.score), both[1], angles, (second, value, hint)
                    )
                new = choose(be, active, Search(first, second, value, hint), old)
                active = active & (new.value > old.value + LEAST_GAIN)
                return (new, active), xp.any(active)

            rounds = MAX_ALTERNATIONS if alternates else 1
            after = be.repeat(alternate, (before, left > 0), rounds)[0]
            idle = xp.where(after.value > before.value + LEAST_GAIN, 0, idle + 1)
            left = xp.where(idle < patience, left - 1, 0)
            return (after, angles * shrinkage, idle, left), xp.any(left > 0)

        idle = xp.zeros_like(both[0].order[:, :1])
        first = start, angles, idle, idle + be.cast(cycles, idle.dtype)
        return be.repeat(cycle, first, max(grid.n_cycles, SECOND_CYCLES), "Searching")[0]

    found, both = _first_columns(be, table, x, y, grid.measure)
    steps = be.cast(be.arange(grid.n_angles), x.dtype)
    is_smooth = xp.reshape(be.asarray(table.count), (-1, 1)) > (
        0 if grid.measure == "huber" else SMOOTH_FROM_ROWS
    )
    # Alternation crawls between two pairs that are nearly as strong, and needs every cycle.
    few = grid.n_cycles if alternates else min(grid.n_cycles, CYCLES_IF_SMOOTH)
    cycles = xp.where(is_smooth, be.asarray(few), grid.n_cycles)
    found = phase(found, both, (steps / grid.n_angles - 0.5) * math.pi, 0.5, cycles, PATIENCE)

    half = 2 * math.ceil(grid.n_angles / 5)
    angles = (steps[:half] * 2 - (half - 1)) * (SECOND_REACH / (half - 1))
    both = [_uncorrelated(be, table, axes) for axes in both]
    found = phase(found, both, angles, SECOND_SHRINKAGE, be.asarray(SECOND_CYCLES), SECOND_CYCLES)
    return found.x, found.y
