"""Mid-ranks and discordant pairs along the last axis, with ties and case weights.

Sums are in the widest float, and are linear in the weights, which JAX may differentiate.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from robustarray._backend import Array, Backend, tree_map
from robustarray.univariate.ordered import totals_before

# Within runs this short, comparing all pairs beats merging.
RUN = 16


class Sorted(NamedTuple):
    """Values in order. `weights` is None for ones."""

    order: Array
    is_new: Array  # whether a value differs from the one before it
    weights: Array | None


def pick(be: Backend, values: Array, order: Array) -> Array:
    """Reorder values that may be shared along the last axis but one."""
    if values.shape[-2] == order.shape[-2]:
        return be.gather(values, order)
    flat = be.xp.reshape(order, (*order.shape[:-2], 1, -1))
    return be.xp.reshape(be.gather(values, flat), order.shape)


def changes(be: Backend, values: Array) -> Array:
    return be.xp.concat(
        [values[..., :1] == values[..., :1], values[..., 1:] != values[..., :-1]], axis=-1
    )


def in_order(be: Backend, values: Array, weights: Array | None, *, stable: bool = False) -> Sorted:
    order, ordered = be.order(be.constant(values), stable=stable)
    return Sorted(
        order, changes(be, ordered), None if weights is None else pick(be, weights, order)
    )


def run_starts(be: Backend, is_new: Array) -> Array:
    """Give the position at which each entry's run of ties begins."""
    xp, places = be.xp, be.cast(be.arange(is_new.shape[-1]), be.xp.int32)
    if be.certainly(xp.all(is_new)):
        return xp.broadcast_to(places, is_new.shape)
    return be.running_max(be.cast(is_new, xp.int32) * places)


def mid_ranks(be: Backend, rows: Sorted) -> Array:
    """Give, in order, the weight below each value and half of that at it, less half of all."""
    xp, length = be.xp, rows.is_new.shape[-1]
    if rows.weights is None and be.certainly(xp.all(rows.is_new)):
        plain = be.cast(be.arange(length), be.default_float) - (length - 1) / 2
        return xp.broadcast_to(plain, rows.is_new.shape)
    first = run_starts(be, rows.is_new)
    is_last = xp.concat([rows.is_new[..., 1:], rows.is_new[..., :1]], axis=-1)
    after = xp.flip(run_starts(be, xp.flip(is_last, axis=-1)), axis=-1)
    if rows.weights is None:
        return be.cast(first - after, be.default_float) / 2
    before = totals_before(be, rows.weights)
    return (be.gather(before, first) + be.gather(before, length - after) - before[..., -1:]) / 2


def all_pairs(be: Backend, rows: Sorted) -> Array:
    """Sum the products of weights over all pairs."""
    xp, wide, length = be.xp, be.default_float, rows.order.shape[-1]
    if rows.weights is None:
        return xp.full_like(rows.order[..., 0], length * (length - 1) / 2, dtype=wide)
    return be.dot(be.cast(rows.weights, wide), totals_before(be, rows.weights)[..., :-1])


def tied_pairs(be: Backend, is_new: Array, weights: Array | None) -> Array:
    """Sum the products of weights over the pairs within runs."""
    xp, first = be.xp, run_starts(be, is_new)
    if weights is None:
        length = is_new.shape[-1]
        return length * (length - 1) / 2 - xp.sum(first, axis=-1, dtype=be.default_float)
    before = totals_before(be, weights)
    return xp.sum(
        be.cast(weights, before.dtype) * (before[..., :-1] - be.gather(before, first)), axis=-1
    )


def inversions(be: Backend, ranks: Array, weights: Array | None) -> Array:
    """Sum the products of weights over pairs in which the earlier of int32 `ranks` is the larger.

    Each level of a merge sort is one sort of short rows, whose last bit marks the second half.
    """
    xp, wide, (*batch, length) = be.xp, be.default_float, ranks.shape
    levels = max(0, (length - 1) // RUN).bit_length()
    run = -(-length // 2**levels)

    def padded(values: Array, value: int) -> Array:
        filling = xp.full(
            (*batch, run * 2**levels - length), value, dtype=values.dtype, device=be.device
        )
        return xp.concat([values, filling], axis=-1)

    ranks = padded(ranks, length)
    mass = None if weights is None else padded(be.cast(weights, wide), 0)

    is_later = (be.arange(run)[:, None] < be.arange(run))[..., None]

    def within_runs(short: Array, mass: Array | None) -> Array:
        short = be.copy(short)
        is_inverted = (short[..., :, None, :] > short[..., None, :, :]) & is_later
        if mass is None:
            return be.cast(be.count(xp.reshape(is_inverted, (*batch, -1)))[..., 0], wide)
        smaller = xp.sum(be.cast(is_inverted, wide) * mass[..., None, :, :], axis=-2)
        return xp.sum(smaller * mass, axis=(-2, -1))

    runs = tree_map(lambda values: xp.reshape(values, (*batch, -1, run)).mT, (ranks, mass))
    each = math.prod(batch) * run * run * (2 if mass is None else 16)
    total = be.blocks(within_runs, runs, axis=-1, item_bytes=each, combine=xp.add)

    def across_halves(merged: Array, mass: Array | None) -> Array:
        """Count the pairs with one entry in each half of a row of ``merged (..., rows, width)``."""
        rows, width = merged.shape[-2:]
        places = be.arange(width)
        is_second = be.cast(places >= width // 2, merged.dtype)
        if mass is None:
            # Each inversion moves an entry of the second half one place forward.
            marks = xp.sum(be.sort_integers(merged + is_second) & 1, axis=-2, dtype=merged.dtype)
            return be.dot(be.cast(rows * is_second - marks, wide), be.cast(places, wide))
        order, keys = be.order(merged + is_second)
        own = be.gather(mass, order)
        second = own * be.cast(keys & 1, wide)
        return xp.sum((own - second) * be.running_total(second), axis=(-2, -1))

    ranks = 2 * ranks
    for level in range(levels):
        width = 2 * run * 2**level
        halves = [None if a is None else xp.reshape(a, (*batch, -1, width)) for a in (ranks, mass)]
        each = math.prod(batch) * width * (12 if mass is None else 48)
        total += be.blocks(across_halves, tuple(halves), axis=-2, item_bytes=each, combine=xp.add)
    return total
