"""Weighted order statistics and trimming, along the last axis."""

from __future__ import annotations

import math
from fractions import Fraction

from robustarray._backend import Array, Backend
from robustarray._core.table import Count


def _slack(be: Backend, mass: Count, weights: Array) -> tuple[Array, Array]:
    """Bracket a mass, so that rounding in a sum of weights cannot skip a row."""
    mass = be.cast(be.asarray(mass), be.default_float)
    slack = be.clamp(mass * (16 * float(be.xp.finfo(weights.dtype).eps)), 0.0, 0.25)
    return mass - slack, mass + slack + 1e-30


def order_statistic(
    be: Backend,
    values: Array,
    rank: Count,
    weights: Array | None,
    *,
    above: bool = False,
    magnitudes: bool = True,
    scratch: bool = False,
) -> Array:
    """Find the least value with weight `rank` at or below it, or with more if `above`."""
    rank = rank + int(above) if weights is None else _slack(be, rank, weights)[above]
    return be.select(values, (rank,), weights, magnitudes=magnitudes, scratch=scratch)[0]


def median(
    be: Backend,
    values: Array,
    weights: Array | None,
    count: Count,
    *,
    magnitudes: bool = False,
    scratch: bool = False,
) -> Array:
    """Find the median, the midpoint where half the weight lies on each side of a gap."""
    ranks = ((count + 1) // 2, count // 2 + 1)
    if weights is not None:
        ranks = _slack(be, be.cast(be.asarray(count), be.default_float) / 2, weights)
    low, high = be.select(values, ranks, weights, magnitudes=magnitudes, scratch=scratch)
    return low if low is high else low / 2 + high / 2


def trim(be: Backend, distances: Array, size: Count, weights: Array | None) -> Array:
    """Weigh the closest rows that hold `size` of the weight, the boundary row in part.

    Ties go to the earlier row.
    """
    xp, dtype = be.xp, distances.dtype
    cutoff = order_statistic(be, distances, size, weights)
    inside = distances <= cutoff
    kept = be.cast(inside, dtype)

    def shed_ties(total: Array, each: Array | float) -> Array:
        tied = be.cast(distances == cutoff, dtype) * each
        excess = total - be.cast(be.asarray(size), total.dtype)
        through = be.running_total(tied)
        shed = be.cast(excess - (through[..., -1:] - through), dtype)
        return kept - xp.minimum(be.clamp(shed, 0.0, float("inf")), tied)

    if weights is None:
        if isinstance(size, int):
            expected = size * math.prod(cutoff.shape)
        else:
            expected = xp.sum(xp.broadcast_to(size, cutoff.shape))
        return be.when(
            xp.count_nonzero(inside) != expected,
            lambda: shed_ties(xp.sum(kept, axis=-1, keepdims=True, dtype=be.default_float), 1.0),
            kept,
            cheap=True,
        )

    kept = kept * weights
    total = xp.sum(kept, axis=-1, keepdims=True, dtype=be.default_float)
    boundary = (distances == cutoff) & (weights > 0)
    excess = be.cast(total - be.cast(be.asarray(size), total.dtype), dtype)
    return be.when(
        xp.count_nonzero(boundary) != math.prod(cutoff.shape),
        lambda: shed_ties(total, weights),
        kept - be.cast(boundary, dtype) * be.clamp(excess, 0.0, float("inf")),
        cheap=True,
    )


def share_of(count: Count, share: float) -> Count:
    """Take ``floor(share * count)`` in integers, so that every backend agrees."""
    top, bottom = Fraction(share).limit_denominator(40_000).as_integer_ratio()
    return count // bottom * top + count % bottom * top // bottom


def larger(first: Count, second: Count) -> Count:
    """Take the larger count, of Python ints and arrays alike."""
    return (first + second + abs(first - second)) // 2


def support_size(count: Count, width: int, fraction: float | None = None) -> Count:
    """Give the rows in a support: the size with the highest breakdown point, or more."""
    least = (count + width + 1) // 2
    return least if fraction is None else larger(least, share_of(count, fraction))
