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
    return be.running_max(
        be.cast(is_new, be.xp.int32) * be.cast(be.arange(is_new.shape[-1]), be.xp.int32)
    )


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

    ranks, places = 2 * ranks, be.cast(be.arange(ranks.shape[-1]), ranks.dtype)
    advances = xp.zeros_like(ranks)
    for level in range(levels):
        half = run * 2**level
        place = places - places // (2 * half) * (2 * half)
        is_second = be.cast(place >= half, ranks.dtype)
        keys = xp.reshape(ranks + is_second, (*batch, -1, 2 * half))
        if mass is None:
            # Each inversion moves an entry of the second half one place forward.
            is_second = is_second - (xp.reshape(be.sort_integers(keys), ranks.shape) & 1)
            is_second *= place
            advances += is_second
        else:
            order, keys = be.order(keys)
            own = be.gather(xp.reshape(mass, keys.shape), order)
            second = own * be.cast(keys & 1, wide)
            total += xp.sum((own - second) * be.running_total(second), axis=(-2, -1))
    return total + xp.sum(be.cast(advances, wide), axis=-1)
