"""The rows that a kernel fits, and random samples of them."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core.status import Status, first_problem

# A Python int when every row is present, and otherwise integers of shape (b, 1, 1).
Count: TypeAlias = Any

# Above this, the products that place a stratum would overflow 32 bits.
MAX_SAMPLE = 46_000


class Table(NamedTuple):
    """A batch of problems, with rows on the last axis, where vector loops are long.

    The weights sum to `count`, the number of positive ones; None means all ones.
    """

    columns: Array  # (b, p, n)
    weights: Array | None  # (b, 1, n)
    count: Count

    @property
    def length(self) -> int:
        return int(self.columns.shape[-1])

    @property
    def width(self) -> int:
        return int(self.columns.shape[-2])

    def weigh(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights


def as_float(be: Backend, count: Count, like: Array) -> Array:
    """Turn a count into a float array that promotes nothing."""
    if isinstance(count, int | float):
        return be.asarray(float(count), like.dtype)
    return be.cast(count, like.dtype)


def admit(
    be: Backend, x: Array, weights: Array | None, *, omit: bool, min_rows: int
) -> tuple[Table, Array]:
    """Apply the NaN policy to ``x (b, n, p)`` and normalise ``weights (b, n)``.

    Returns the table and each member's status so far.
    """
    xp = be.xp
    members, length, width = x.shape
    row_bytes = members * width * be.itemsize(x)
    finite = be.blocks(
        lambda rows: xp.all(xp.isfinite(rows), axis=(1, 2)),
        (x,),
        axis=1,
        item_bytes=row_bytes,
        combine=xp.logical_and,
    )
    clean = be.certainly(xp.all(finite))
    if weights is None and (clean or not omit):
        return Table(x.mT, None, length), first_problem(be, (~finite, Status.NON_FINITE))

    if weights is None:
        weights = xp.ones_like(x[..., 0])
    valid = (weights >= 0) & (weights < xp.inf)
    if not be.certainly(xp.all(valid)):
        weights = xp.where(valid, weights, 0.0)
    if not clean:
        complete = be.blocks(
            lambda rows: xp.all(xp.isfinite(rows), axis=-1), (x,), axis=1, item_bytes=row_bytes
        )
        finite = xp.all(complete | (weights == 0), axis=-1) | omit
        weights = xp.where(complete, weights, 0.0)
    table = with_weights(be, x.mT, weights[:, None, :])
    status = first_problem(
        be,
        (~xp.all(valid, axis=-1), Status.INVALID_WEIGHTS),
        (~finite, Status.NON_FINITE),
        (table.count[:, 0, 0] < min_rows, Status.TOO_FEW_ROWS),
    )
    if be.certainly(xp.all(table.weights == 1)):
        return Table(x.mT, None, length), status
    return table, status


def with_weights(be: Backend, columns: Array, weights: Array) -> Table:
    """Scale weights to a mean of one. Equal weights become exactly one."""
    xp = be.xp
    top = xp.max(weights, axis=-1, keepdims=True)
    # A compiler may multiply by the reciprocal, and so miss one.
    weights = (
        weights / top
        if be.certainly(xp.all(top > 0))
        else xp.where(weights == top, 1.0, weights / top)
    )
    count = be.count(weights > 0)
    total = xp.sum(weights, axis=-1, keepdims=True, dtype=be.default_float)
    factor = xp.where(be.cast(count, total.dtype) == total, 1.0, as_float(be, count, total) / total)
    # A member with no weight at all is reported, but must still pass through the kernel.
    return Table(columns, weights * be.cast(factor, weights.dtype), xp.where(top > 0, count, 0))


def present_rows(be: Backend, table: Table) -> Table:
    """Forget how large the positive weights are."""
    if table.weights is None:
        return table
    return table._replace(weights=be.cast(table.weights > 0, table.columns.dtype))


def draw_offsets(rng: np.random.Generator, size: int, groups: int = 1) -> Any:
    """Draw what `sample_rows` needs. A longer draw begins with the shorter one."""
    return (rng.random((min(size, MAX_SAMPLE), groups)).T * 2**30).astype(np.int32)


def sample_rows(be: Backend, table: Table, offsets: Array) -> Table:
    """Take samples of ``size`` rows for ``offsets (groups, size)``, as ``b * groups`` members.

    A member with no more rows than that gives them all, with their weights. A larger one gives
    one row from each of `size` strata of equal weight, so sorted files are sampled fairly.
    Rows are indexed by rank among those present, so padding changes nothing.
    """
    xp = be.xp
    members, length = table.columns.shape[0], table.length
    groups, size = offsets.shape
    if table.weights is None and size >= length and groups == 1:
        return table
    count = be.asarray(table.count)
    slot = be.arange(size + 1)
    edges = slot * (count // size) + slot * (count % size) // size
    span = be.clamp(edges[..., 1:] - edges[..., :-1], 1, length)
    ranks = xp.where(count > size, edges[..., :-1] + be.cast(offsets, span.dtype) % span, slot[:-1])
    index = xp.reshape(ranks, (-1, 1, groups * size))

    def by_group(values: Array) -> Array:
        split = xp.reshape(values, (members, -1, groups, size))
        return xp.reshape(xp.permute_dims(split, (0, 2, 1, 3)), (members * groups, -1, size))

    if table.weights is None:
        return Table(by_group(be.take_rows(table.columns, index)), None, size)

    sampled = count > size
    mass = be.running_total(xp.where(sampled, table.weights, xp.sign(table.weights)))
    present = index < count
    index = be.clamp(be.search_sorted(mass, be.cast(index, mass.dtype) + 0.5), 0, length - 1)
    weights = be.gather(table.weights, index)
    weights = by_group(xp.where(present, xp.where(sampled, xp.sign(weights), weights), 0.0))
    columns = by_group(be.take_rows(table.columns, index))
    if be.certainly(xp.all(weights == 1)):
        return Table(columns, None, size)
    count = xp.count_nonzero(weights, axis=-1, keepdims=True)
    return Table(xp.where(weights > 0, columns, 0.0), weights, count)
