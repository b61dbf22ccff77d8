"""An order statistic of all pairwise differences, in O(n log n) time and O(n) memory.

The differences of sorted values form a matrix whose rows ascend. A window in each row holds those
that may still be the answer. Each round samples the windows, and narrows them to two sampled
differences that very likely bracket it (Monahan, 1984). Pairs are counted in floats, which
cannot overflow.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.table import Count
from robustarray.univariate.ordered import Ordered, totals_before

MAX_ROUNDS = 100
# The bracket's half-width, in the largest standard error that a sampled rank can have.
MARGIN = 2.0
GOLDEN = 0.6180339887498949


class _Search(NamedTuple):
    left: Array  # (b, 1, n)
    right: Array
    answer: Array  # (b, 1, 1)
    open: Array
    stalled: Array


def _sampled_pairs(be: Backend, left: Array, right: Array, size: int) -> tuple[Array, ...]:
    """Spread `size` pairs evenly over the windows, or list all of them if that is no more."""
    xp = be.xp
    before = totals_before(be, right - left)
    total = before[..., -1:]
    slot = be.cast(be.arange(size), total.dtype)
    # Even steps would fall at the same place in every row of a regular matrix.
    scattered = slot * GOLDEN
    scattered = xp.floor((slot + (scattered - xp.floor(scattered))) * (total / size))
    place = xp.where(total > size, scattered, slot)
    row = be.clamp(be.search_sorted(before[..., 1:], place + 0.5), 0, left.shape[-1] - 1)
    column = be.gather(left, row) + be.cast(place - be.gather(before, row), row.dtype)
    return row, be.clamp(column, 0, left.shape[-1] - 1), (place < total) | (total > size), total


def select_difference(be: Backend, ordered: Ordered, count: Count, share: Array) -> Array:
    """Find the least difference with `share` of the pairs' weight at or below it."""
    xp, values, weights = be.xp, ordered.values, ordered.weights
    length = values.shape[-1]
    size = max(length // 3, min(length * length // 2, 2000), 1)
    eps = float(xp.finfo(values.dtype).eps)
    end = xp.broadcast_to(be.cast(be.asarray(count), xp.int32), values.shape)
    diagonal = xp.minimum(be.cast(be.arange(length) + 1, xp.int32), end)
    finite = values if weights is None else xp.where(xp.isinf(values), 0.0, values)

    def mass(index: Array) -> Array:
        if weights is None:
            return xp.sum(index - diagonal, axis=-1, keepdims=True, dtype=be.default_float)
        pairs = ordered.mass_before(be, index) - ordered.mass_before(be, diagonal)
        return xp.sum(pairs * be.cast(weights, pairs.dtype), axis=-1, keepdims=True)

    target = share * mass(end)
    target = xp.round(target) if weights is None else target * (1 - 8 * eps)

    def narrow(search: _Search) -> tuple[Any, Array]:
        left, right = search.left, search.right
        row, column, real, total = _sampled_pairs(be, left, right, size)
        gaps = xp.where(real, be.gather(finite, column) - be.gather(finite, row), xp.inf)
        passed = mass(left)
        wanted = (target - passed) / (mass(right) - passed)
        listed = total <= size
        margin = xp.where(
            listed | search.stalled, 0.0, xp.full_like(wanted, MARGIN / 2 / size**0.5)
        )
        shares = [be.clamp(wanted + side * margin, 1e-30, 1.0) for side in (-1, 1)]
        if weights is None:
            drawn = be.clamp(total, 1.0, float(size))
            ranks = (be.cast(be.clamp(xp.round(s * drawn), 1.0, size), row.dtype) for s in shares)
            low, high = be.select(gaps, tuple(ranks), magnitudes=True)
        else:
            pairs = xp.where(real, be.gather(weights, row) * be.gather(weights, column), 0.0)
            drawn = xp.sum(pairs, axis=-1, keepdims=True, dtype=be.default_float)
            low, high = be.select(gaps, (shares[0] * drawn, shares[1] * drawn), pairs)
        answer = xp.where(search.open & (total > 0), low, search.answer)
        still_open = search.open & ~listed

        def bracket() -> _Search:
            # Rounding blurs a sum, so each end is widened to keep the pair that it came from.
            def edge(gap: Array, blur: float, least: float) -> Array:
                def within(own: Array, left: Array, right: Array) -> Array:
                    found = be.search_sorted(values, (xp.abs(own) * blur + own) + gap + least)
                    return xp.minimum(xp.maximum(be.cast(found, left.dtype), left), right)

                each = 4 * be.nbytes(gap)
                return be.blocks(within, (finite, left, right), axis=-1, item_bytes=each)

            first = edge(low * (1 - 2 * eps), -eps, 0.0)
            last = edge(
                high * (1 + 2 * eps), 2 * eps, float(xp.finfo(values.dtype).smallest_normal)
            )
            too_high, too_low = target <= mass(first), target > mass(last)
            new_left = xp.where(too_high, left, xp.where(too_low, last, first))
            new_right = xp.where(too_low, right, xp.where(too_high, first, last))
            remaining = xp.sum(new_right - new_left, axis=-1, keepdims=True, dtype=total.dtype)
            found = (low == high) & ~too_high & ~too_low
            return _Search(new_left, new_right, answer, still_open & ~found, remaining > total / 2)

        search = be.when(
            xp.any(still_open), bracket, search._replace(answer=answer, open=still_open)
        )
        return search, xp.any(search.open)

    nothing = xp.zeros_like(values[..., :1])
    start = _Search(diagonal, end, nothing, nothing == 0, nothing != 0)
    return xp.abs(be.repeat(narrow, start, MAX_ROUNDS).answer)
