"""NumPy: blocks on threads, partitioning, and work in place."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np

from robustarray._backend import numpy_selection
from robustarray._backend.base import MAX_POISSON_TERMS, Array, Backend
from robustarray._backend.threads import single_threaded_blas, thread_count, threaded_each

# Smaller blocks suit the caches better, but their threads then spend the gain on the GIL.
BLOCK_BYTES = 6 * 2**20
ROWS_PER_LOOP = 128
# Several small problems share one block, so that they share Python's overhead too.
NESTED_BYTES = 24 * 2**20
MAX_SIZE_ELIMINATED_TOGETHER = 40


@lru_cache(maxsize=32)
def _identity(size: int, dtype: Any) -> Array:
    identity = np.eye(size, dtype=dtype)
    identity.flags.writeable = False
    return identity


@cache
def _keep_temporaries_mapped() -> None:
    """Free one large array. glibc then recycles all smaller ones without fresh page faults."""
    np.empty(31 * 2**20, np.uint8)


class NumpyBackend(Backend):
    name = "numpy"

    def describe(self) -> str:
        return f"{np.__version__}, on the CPU with {thread_count()} threads"

    def asarray(self, value: Any, dtype: Any = None) -> Array:
        return np.asarray(value, dtype)

    def to_host(self, array: Array) -> Any:
        return np.asarray(array)

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.astype(dtype, copy=False)

    def eye(self, size: int, dtype: Any) -> Array:
        return _identity(size, dtype)

    def diagonal(self, matrices: Array) -> Array:
        return matrices.diagonal(0, -2, -1)

    def copy(self, array: Array) -> Array:
        return array.copy()

    def by_rows(self, matrix: Array) -> Array:
        # Past the cache, each row of a narrow transpose would read all of it again.
        if matrix.strides[1] == matrix.itemsize or not 2**24 < matrix.nbytes <= self.budget:
            return matrix
        return self.blocks(
            lambda block: block, (matrix,), axis=1, item_bytes=8 * matrix[:, 0].nbytes
        )

    @contextmanager
    def computing(self) -> Iterator[None]:
        _keep_temporaries_mapped()
        with single_threaded_blas(), super().computing():
            yield

    def block_length(self, length: int, item_bytes: int, *, nested: bool = False) -> int:
        if length * item_bytes <= min(BLOCK_BYTES, self.budget // 64) and not nested:
            return length
        threads = thread_count()
        room = min(NESTED_BYTES if nested else BLOCK_BYTES, self.budget // threads)
        count = math.ceil(length / max(1, room // item_bytes))
        if count > 1 or nested:
            count = threads * math.ceil(count / threads)
        return max(1, math.ceil(length / count))

    def _each(self, function: Callable[[int], None], count: int, label: str | None) -> None:
        threaded_each(function, count, label)

    def sort_integers(self, scratch: Array) -> Array:
        scratch.sort()
        return scratch

    def order(self, values: Array, *, stable: bool = False) -> tuple[Array, Array]:
        length = values.shape[-1]
        if values.dtype.kind != "f" or length < 64 or values.size < 2000:
            return super().order(values, stable=stable)
        # Sorting integers is several times as fast, so the positions ride in their lowest bits.
        keys, places = (
            np.add(values, 0.0, dtype=np.float64).view(np.int64),
            2 ** length.bit_length() - 1,
        )
        keys ^= (keys >> 63) & (2**63 - 1)
        keys &= ~places
        keys |= np.arange(length)
        keys.sort()
        keys &= places
        ordered = self.gather(values, keys)
        if (ordered[..., 1:] < ordered[..., :-1]).any():
            # Values that differ only in those bits are nearly in order, which suits a stable sort.
            mended, ordered = super().order(ordered, stable=True)
            return self.gather(keys, mended), ordered
        return keys, ordered

    def unsorted(self, ordered: Array, order: Array) -> Array:
        values = np.empty(order.shape, ordered.dtype)
        np.put_along_axis(values, order, ordered, axis=-1)
        return values

    def count(self, mask: Array) -> Array:
        # With an axis, `count_nonzero` widens every entry to 64 bits.
        narrow = np.uint16 if mask.shape[-1] < 2**16 else np.uint32
        return mask.view(np.uint8).sum(axis=-1, dtype=narrow, keepdims=True).astype(np.intp)

    def running_total(self, values: Array) -> Array:
        return np.add.accumulate(values, -1, np.float64)

    def running_max(self, values: Array) -> Array:
        return np.maximum.accumulate(values, axis=-1)

    def select(
        self,
        values: Array,
        ranks: tuple[Any, ...],
        weights: Array | None = None,
        *,
        magnitudes: bool = False,
        scratch: bool = False,
    ) -> tuple[Array, ...]:
        if weights is not None:
            if any(np.any((w != 0) & (w != 1)) for w in (weights[..., :16], weights)):
                return numpy_selection.weighted(values, ranks, weights, super().select)
            values, scratch = np.maximum(values, numpy_selection.barrier(weights)), True
            ranks = tuple(np.ceil(rank).astype(np.intp) for rank in ranks)
        common = numpy_selection.common_ranks(ranks, values.shape[-1])
        if common is None:
            return super().select(values, ranks)
        return numpy_selection.partitioned(values if scratch else values.copy(), common, magnitudes)

    def search_sorted(self, ordered: Array, targets: Array) -> Array:
        found = np.empty(targets.shape, np.intp)
        for member in np.ndindex(targets.shape[:-1]):
            found[member] = ordered[member].searchsorted(targets[member])
        return found

    def positions(self, mask: Array, size: int) -> Array:
        found = np.flatnonzero(mask).reshape(-1, size)
        found -= np.arange(len(found))[:, None] * mask.shape[-1]
        return found.reshape(*mask.shape[:-1], size)

    def gather(self, values: Array, index: Array) -> Array:
        if (
            values.ndim > 1
            and math.prod(
                n for n, step in zip(values.shape[:-1], values.strides, strict=False) if step
            )
            == 1
            and values.shape[:-1] == index.shape[:-1]
        ):
            return values[(0,) * (values.ndim - 1)].take(index)
        if values.shape[:-1] != index.shape[:-1] or not values.flags.c_contiguous:
            return super().gather(values, index)
        starts = np.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
        return values.take(index + starts)

    def take_rows(self, columns: Array, index: Array) -> Array:
        if len(columns) > 1:
            index = np.broadcast_to(index[:, 0], (len(columns), index.shape[-1]))
            return columns[np.arange(len(columns))[:, None], :, index].mT
        # `take` is the quicker, but would first copy all of a strided array.
        if columns.flags.c_contiguous:
            return columns.take(index[0, 0], axis=-1)
        return columns[0].T[index[0, 0]].T[None]

    def clamp(self, values: Array, low: float, high: float) -> Array:
        if values.size > 2000 and values.dtype.kind == "f":
            # Unlike `maximum` with a scalar, this is vectorised.
            return values.clip(low, high)
        values = np.maximum(values, low)
        return values if high == math.inf else np.minimum(values, high)

    def bounded(self, scratch: Array, limit: float) -> Array:
        # Two reductions cost less than two passes that write.
        if -limit <= scratch.min() and scratch.max() <= limit:
            return scratch
        return np.fmax(np.fmin(scratch, limit, out=scratch), -limit, out=scratch)

    def centred(self, columns: Array, centre: Array) -> Array:
        rows, (width, length) = columns.mT, columns.shape[-2:]
        if not rows.flags.c_contiguous or centre.size != width or length < 4 * ROWS_PER_LOOP:
            return np.subtract(columns, centre, order="C")
        # Row-major data stays so, in long loops; the matrix product after it transposes for free.
        whole = length // ROWS_PER_LOOP * ROWS_PER_LOOP
        out = np.empty_like(rows)
        lines = (*rows.shape[:-2], -1, ROWS_PER_LOOP * width)
        line = np.tile(centre.ravel(), ROWS_PER_LOOP)
        np.subtract(
            rows[..., :whole, :].reshape(lines), line, out=out[..., :whole, :].reshape(lines)
        )
        np.subtract(rows[..., whole:, :], centre.ravel(), out=out[..., whole:, :])
        return out.mT

    def affine(
        self, matrix: Array, columns: Array, centre: Array, scale: Array, limit: float
    ) -> Array:
        mapped = (matrix[..., 1:] / scale.mT) @ self.centred(columns, centre)
        if not (-limit <= mapped.min() and mapped.max() <= limit):
            return super().affine(matrix, columns, centre, scale, limit)
        mapped += matrix[..., :1]
        return mapped

    def weighted_gram(self, columns: Array, weights: Array) -> Array:
        if weights.shape[:2] != (1, 1) or weights.size < 1000:
            return super().weighted_gram(columns, weights)
        # `dot` releases the GIL however small its result is, which `matmul` does not.
        u, w = columns[0], weights[0, 0]
        if np.count_nonzero(used := w != 0) < w.size // 4:
            index = np.flatnonzero(used)
            u, w = u[:, index], w[index]
        if w.size == 0 or w.min() < 0:
            return np.dot(u * w, u.T)[None, None]
        u = u * np.sqrt(w)
        return np.dot(u, u.T)[None, None]

    def dot(self, first: Array, second: Array) -> Array:
        return np.vecdot(first, second)

    def powers(self, values: Array, count: int) -> Array:
        found = np.empty((count, *values.shape), values.dtype)
        found[0] = 1
        for power in range(1, count):
            np.multiply(found[power - 1], values, out=found[power])
        return found

    def tricube(self, values: Array) -> Array:
        room = np.abs(values)
        np.minimum(room, 1, out=room)
        cubes = room * room
        room *= cubes
        np.subtract(1, room, out=room)
        np.multiply(room, room, out=cubes)
        room *= cubes
        return room

    def cross_sums(self, first: Array, second: Array) -> Array:
        if first.ndim == second.ndim == 3 and len(first) == len(second) == 1:
            return np.dot(first[0], second[0].T)[None]
        return first @ second.mT

    def magnitude(self, scratch: Array, centre: Array | None = None) -> Array:
        if centre is not None:
            scratch -= centre
        return np.abs(scratch, out=scratch)

    def root(self, scratch: Array) -> Array:
        return np.sqrt(np.abs(scratch, out=scratch), out=scratch)

    def least(self, costs: Array) -> tuple[Array, Array]:
        count, low = costs.shape[-2], costs.min(axis=-2)
        if count > 127:
            return low, costs.argmin(axis=-2)
        # `argmin` would transpose, and then loop over the few entries of each row.
        marks = (costs <= low[..., None, :]).view(np.int8)
        marks *= np.arange(count, 0, -1, dtype=np.int8)[:, None]
        return low, count - np.maximum(marks.max(axis=-2), 1)

    def squared_norms(self, columns: Array) -> Array:
        return np.einsum("...ij,...ij->...j", columns, columns)

    def poisson(self, count: Array, mean: Array) -> tuple[Array, Array]:
        terms = int(min(np.nan_to_num(count.max()), MAX_POISSON_TERMS))
        if terms == MAX_POISSON_TERMS and np.count_nonzero(count > terms) > count.size // 2:
            return super().poisson(count, mean)
        through, density = self._few_events(count, mean, terms)
        if (large := count > terms).any():
            through[large], density[large] = super().poisson(count[large], mean[large])
        return through, density

    def inverse_cholesky(self, matrices: Array, floor: Array) -> Array:
        size = matrices.shape[-1]
        if size > MAX_SIZE_ELIMINATED_TOGETHER or matrices.size < 8 * size**3:
            try:
                return np.linalg.inv(np.linalg.cholesky(matrices).mT).mT
            except np.linalg.LinAlgError:
                pass
        # With the members on the last axis, each operation is one long vector loop.
        work = matrices.reshape(-1, size, size).transpose(1, 2, 0).copy()
        least = floor.reshape(-1, size).T
        for k in range(size):
            row = work[k]
            root = np.sqrt(np.maximum(row[k], least[k]))
            row[k] = 1
            row /= root
            work[k + 1 :, k] = 0
            work[k + 1 :] -= row[k + 1 :, None] * row
            row[k + 1 :] = 0
        return np.ascontiguousarray(work.transpose(2, 0, 1)).reshape(matrices.shape)
