"""Order statistics on NumPy without a full sort."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from robustarray._backend.base import Array

MIN_LENGTH_BRACKETED = 8192
BRACKET_SAMPLE = 2048
BRACKET_MARGIN = 0.05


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


def weighted(
    values: Array,
    ranks: tuple[Any, ...],
    weights: Array,
    by_sorting: Callable[..., tuple[Array, ...]],
) -> tuple[Array, ...]:
    """Select by weight, sorting only the values that a sample places near the answer."""
    if values.shape[-1] < MIN_LENGTH_BRACKETED:
        return by_sorting(values, ranks, weights)
    shape = (*values.shape[:-1], 1)
    wanted = np.concatenate([np.broadcast_to(rank, shape) for rank in ranks], axis=-1)
    weights = np.broadcast_to(weights, values.shape)
    found = np.empty(wanted.shape, values.dtype)
    probe = slice(None, None, values.shape[-1] // BRACKET_SAMPLE)
    for row in np.ndindex(values.shape[:-1]):
        v, w, masses = values[row], weights[row], wanted[row].astype(np.float64)
        shares = masses[[0, -1]] / w.sum() + [-BRACKET_MARGIN, BRACKET_MARGIN]
        low, high = by_sorting(v[probe], tuple(shares * w[probe].sum()), w[probe])
        near = np.flatnonzero((v >= low) & (v <= high))
        rest = masses - (w * (v < low)).sum(dtype=np.float64)
        if rest[0] > 0 and rest[-1] <= w[near].sum(dtype=np.float64):
            v, w, masses = v[near], w[near], rest
        found[row] = np.concatenate(by_sorting(v, tuple(masses), w))
    return tuple(np.split(found, len(ranks), axis=-1))
