"""The measures of association, each made ready for one y and then applied to many scores."""

from __future__ import annotations

import math
from collections.abc import Callable

from robustarray._backend import Array
from robustarray._core.sample import Sample
from robustarray.dependence import ranks

MEASURES = ("pearson", "spearman", "kendall", "quadrant", "huber")

# From scores (..., k, n) to their associations (..., k), which are NaN for a constant.
Index = Callable[[Array], Array]


def _pearson(y: Sample) -> Index:
    xp, centred = y.be.xp, y.values - y.mean(y.values)
    unit = centred / xp.sqrt(y.mean(centred * centred))

    def index(scores: Array) -> Array:
        scores = scores - y.mean(scores)
        return (y.mean(scores * unit) / xp.sqrt(y.mean(scores * scores)))[..., 0]

    return index


def _spearman(y: Sample) -> Index:
    be, xp, weights = y.be, y.be.xp, y.case_weights
    own = ranks.in_order(be, y.values, weights)
    theirs = be.unsorted(ranks.mid_ranks(be, own), own.order)

    def total(rows: Array | None, first: Array, second: Array) -> Array:
        return be.dot(first if rows is None else first * be.cast(rows, first.dtype), second)

    spread = total(weights, theirs, theirs)

    def index(scores: Array) -> Array:
        rows = ranks.in_order(be, scores, weights)
        ours = ranks.mid_ranks(be, rows)
        product = total(rows.weights, ours, ranks.pick(be, theirs, rows.order))
        return product / spread / xp.sqrt(total(rows.weights, ours, ours) / spread)

    return index


def _kendall(y: Sample) -> Index:
    """Give tau-b, by Knight's (1966) count of inversions."""
    be, xp = y.be, y.be.xp
    own = ranks.in_order(be, y.values, y.case_weights)
    levels, has_ties = ranks.run_starts(be, own.is_new), ~xp.all(own.is_new)
    pairs = ranks.all_pairs(be, own)
    untied = pairs - ranks.tied_pairs(be, own.is_new, own.weights)

    def index(scores: Array) -> Array:
        by_y = be.take_rows(scores, own.order)
        rows = ranks.in_order(be, by_y, own.weights, stable=True)
        sequence = be.when(
            has_ties,
            lambda: ranks.pick(be, levels, rows.order),
            be.cast(rows.order, levels.dtype),
            cheap=True,
        )

        def count_ties() -> tuple[Array, ...]:
            in_y = rows.is_new | ranks.changes(be, sequence)
            return tuple(
                ranks.tied_pairs(be, is_new, rows.weights) for is_new in (rows.is_new, in_y)
            )

        none = xp.zeros_like(scores[..., 0], dtype=pairs.dtype)
        in_x, in_both = be.when(~xp.all(rows.is_new), count_ties, (none, none), cheap=True)
        balance = untied - in_x + in_both - 2 * ranks.inversions(be, sequence, rows.weights)
        return balance / untied / xp.sqrt((pairs - in_x) / untied)

    return index


def _quadrant(y: Sample) -> Index:
    def signs(values: Array) -> Array:
        centre = y.median(values)
        spread = y.bandwidth_unit(values, centre)
        return y.below(centre, values, spread) - y.below(values, centre, spread)

    theirs = signs(y.values)
    return lambda scores: y.mean(signs(scores) * theirs)[..., 0]


INDICES = {"pearson": _pearson, "spearman": _spearman, "kendall": _kendall, "quadrant": _quadrant}


def made_consistent(xp: Array, measure: str, value: Array) -> Array:
    """Turn a measure into the correlation at which a bivariate normal has it."""
    if measure == "spearman":
        return 2 * xp.sin(value * (math.pi / 6))
    return xp.sin(value * (math.pi / 2)) if measure in ("kendall", "quadrant") else value
