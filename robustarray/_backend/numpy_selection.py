"""Order statistics on NumPy without a full sort."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from robustarray._backend.base import Array

MIN_LENGTH_BRACKETED, MIN_SIZE_BRACKETED = 600, 10_000
# Sorting a share of the values this small costs less than another pass over them all.
SMALL_ERROR, MAX_CORRECTIONS = 0.012, 2

Sorting = Callable[..., tuple[Array, ...]]


def common_ranks(ranks: tuple[Any, ...], length: int) -> list[int] | None:
    """Return the ranks as numbers, unless they differ from row to row."""
    common = []
    for rank in ranks:
        if not isinstance(rank, int):
            if rank.size > 1 and rank.min() != rank.max():
                return None
            rank = int(rank.flat[0])
        common.append(min(max(rank, 1), length))
    return common


def partitioned(scratch: Array, ranks: list[int], magnitudes: bool) -> tuple[Array, ...]:
    """Select in place, one rank at a time: only a single rank takes NumPy's vectorised path."""
    # The bits of floats that are not negative sort as integers do, and a third faster.
    keys = scratch.view(f"i{scratch.itemsize}") if magnitudes else scratch
    found: list[Array] = []
    settled = 0
    for rank in ranks:
        if found and rank == settled:
            found.append(found[-1])
        elif rank == settled + 1:
            found.append(scratch[..., settled:].min(axis=-1, keepdims=True))
        else:
            keys[..., settled:].partition(rank - settled - 1, axis=-1)
            found.append(scratch[..., rank - 1 : rank].copy())
            settled = rank
    if magnitudes and found[0].min() < 0:
        return partitioned(scratch, ranks, magnitudes=False)
    return tuple(found)


def barrier(weights: Array) -> Array:
    """Give the lower bound that sends absent rows to the end and leaves the others alone."""
    infinity = weights.dtype.type(np.inf)
    return np.where(weights > 0, -infinity, infinity)


def _mass_where(chosen: Array, weights: Array) -> Array:
    """Sum ``weights (1 or k, n)`` where ``chosen (k, n)`` holds, a few rows at a time."""
    dtype = weights.dtype if chosen.shape[1] < 2**17 else np.float64
    step = max(1, 2**18 // chosen.shape[1])
    weights, sums = weights.astype(dtype, copy=False), []
    for start in range(0, len(chosen), step):
        ones = chosen[start : start + step].view(np.int8).astype(dtype)
        sums.append(
            np.dot(ones, weights[0])
            if len(weights) == 1
            else np.vecdot(ones, weights[start : start + step])
        )
    return np.concatenate(sums, dtype=np.float64)[:, None]


def _window(values: Array, wanted: Array, weights: Array) -> tuple[Array, ...]:
    """Give likely ends for the answers, and a guess within or just below them, with its mass.

    A sorted probe gives the first guess and the density, and each exact mass corrects it.
    """
    count, length = values.shape
    probe = np.sort(values[:, :: max(2, round(length ** (1 / 3)))])
    size, rows, aim = probe.shape[1], np.arange(count)[:, None], wanted[:, :1]
    total = np.fmax(weights.sum(axis=1, keepdims=True), 1e-30)

    def probed(place: Array) -> Array:
        return probe[rows, np.fmin(np.fmax(place, 0), size - 1).astype(np.intp)]

    place, reach = aim * size / total, 2.5 * size**0.5
    before, after = np.fmax(place - reach, 0), np.fmin(place + reach, size - 1)
    slope = (probed(after) - probed(before)) / ((after - before) * total / size)
    guess = probed(place)
    mass = _mass_where(values <= guess, weights)
    for _ in range(MAX_CORRECTIONS):
        if np.abs(aim - mass).max() < SMALL_ERROR * total.min():
            break
        moved = (guess + (aim - mass) * slope).astype(values.dtype)
        moved = np.where(np.isfinite(moved), moved, guess)
        its_mass = _mass_where(values <= moved, weights)
        slope = np.fmax(slope, np.fmin((moved - guess) / (its_mass - mass), 3 * slope))
        guess, mass = moved, its_mass

    # Among ties the density says little, so the window reaches the next probed value at least.
    passed, each = np.count_nonzero(probe <= guess, axis=1, keepdims=True), total / length
    over, under = mass - aim, wanted[:, -1:] - mass
    down, up = (slope * (1.3 * gap + 6 * np.sqrt(gap * each) + 24 * each) for gap in (over, under))
    low = np.where(passed > 1, np.fmin(guess - down, probed(passed - 1)), -np.inf)
    high = np.where(passed < size - 1, np.fmax(guess + up, probed(passed)), np.inf)
    low = np.where(over < 0, np.nextafter(guess, np.inf), low).astype(values.dtype)
    return low, np.where(under <= 0, guess, high).astype(values.dtype), guess, mass


def _bracketed(values: Array, wanted: Array, weights: Array, by_sorting: Sorting) -> Array:
    """Select ``wanted (k, ranks)``, which lie close together, from ``values (k, n)``."""
    count, length = values.shape
    low, high, guess, mass = _window(values, wanted, weights)
    inside = values >= low
    inside &= values <= high
    flat = np.flatnonzero(inside)
    ends = flat.searchsorted(length * np.arange(count + 1))
    # A row of ties has a wide window, and is sorted apart so as not to widen all.
    widths = np.diff(ends)
    is_wide = widths > 4 * np.sort(widths)[count // 2] + 64
    slots = ends[:-1, None] + np.arange(max(1, widths[~is_wide].max()))
    used, flat = slots < ends[1:, None], (flat if flat.size else ends[:1]).take(slots, mode="clip")
    near = np.where(used, values.take(flat), np.inf)
    own = (
        weights.take(
            flat if len(weights) == count else flat - length * np.arange(count)[:, None],
            mode="clip",
        )
        * used
    )
    rest = wanted - (mass - (own * (near <= guess)).sum(axis=1, keepdims=True, dtype=np.float64))
    found = np.concatenate(by_sorting(near, tuple(rest.T[..., None]), own), axis=1)
    missed = is_wide | (rest[:, 0] <= 0) | (rest[:, -1] > own.sum(axis=1, dtype=np.float64))
    if missed.any():
        theirs = weights[missed] if len(weights) == count else weights
        ranks = tuple(wanted[missed].T[..., None])
        found[missed] = np.concatenate(by_sorting(values[missed], ranks, theirs), axis=1)
    return found


def weighted(
    values: Array, ranks: tuple[Any, ...], weights: Array, by_sorting: Sorting
) -> tuple[Array, ...]:
    """Select by weight, sorting only the values that a first guess places near the answer."""
    shape, length = (*values.shape[:-1], 1), values.shape[-1]
    if length < MIN_LENGTH_BRACKETED or values.size < MIN_SIZE_BRACKETED:
        return by_sorting(values, ranks, weights)
    wanted = np.concatenate(
        [np.broadcast_to(rank, shape) for rank in ranks], axis=-1, dtype=np.float64
    )
    if weights.size > length:
        weights = np.broadcast_to(weights, values.shape)
    values, weights = (np.ascontiguousarray(a).reshape(-1, length) for a in (values, weights))
    found = _bracketed(values, wanted.reshape(-1, len(ranks)), weights, by_sorting)
    return tuple(column.reshape(shape) for column in found.T)
