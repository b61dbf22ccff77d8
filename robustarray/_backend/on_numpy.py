"""NumPy: cache-sized blocks on threads, partitioning, and work in place."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from robustarray._backend import numpy_selection
from robustarray._backend.base import Array, Backend
from robustarray._backend.threads import single_threaded_blas, thread_count, threaded_map

T = TypeVar("T")

CACHE_BYTES = 2 * 2**20
# Several small problems share one block, so that they share Python's overhead too.
NESTED_BYTES = 24 * 2**20
MAX_SIZE_ELIMINATED_TOGETHER = 40


class NumpyBackend(Backend):
    name = "numpy"

    def asarray(self, value: Any, dtype: Any = None) -> Array:
        return np.asarray(value, dtype)

    def to_host(self, array: Array) -> Any:
        return np.asarray(array)

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.astype(dtype, copy=False)

    @contextmanager
    def computing(self) -> Iterator[None]:
        with single_threaded_blas(), super().computing():
            yield

    def block_length(self, length: int, item_bytes: int, *, nested: bool = False) -> int:
        threads = thread_count()
        room = min(NESTED_BYTES if nested else CACHE_BYTES, self.budget // threads)
        count = math.ceil(length / max(1, room // item_bytes))
        if count > 1 or nested:
            count = threads * math.ceil(count / threads)
        return max(1, math.ceil(length / count))

    def _map(self, function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        return threaded_map(function, items)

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
            if not np.all((weights == 0) | (weights == 1)):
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

    def take_rows(self, columns: Array, index: Array) -> Array:
        if len(columns) > 1:
            index = np.broadcast_to(index[:, 0], (len(columns), index.shape[-1]))
            return columns[np.arange(len(columns))[:, None], :, index].mT
        # `take` is the quicker, but would first copy all of a strided array.
        if columns.flags.c_contiguous:
            return columns.take(index[0, 0], axis=-1)
        return columns[0].T[index[0, 0]].T[None]

    def clamp(self, values: Array, low: float, high: float) -> Array:
        return np.minimum(np.maximum(values, low), high)

    def bounded(self, scratch: Array, limit: float) -> Array:
        # Two reductions cost less than two passes that write.
        if -limit <= scratch.min() and scratch.max() <= limit:
            return scratch
        return np.fmax(np.fmin(scratch, limit, out=scratch), -limit, out=scratch)

    def centred(self, columns: Array, centre: Array) -> Array:
        return np.subtract(columns, centre, order="C")

    def magnitude(self, scratch: Array, centre: Array | None = None) -> Array:
        if centre is not None:
            scratch -= centre
        return np.abs(scratch, out=scratch)

    def squared_norms(self, columns: Array) -> Array:
        return np.einsum("...ij,...ij->...j", columns, columns)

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
