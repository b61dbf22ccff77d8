"""Every primitive in terms of the Array API alone. Libraries override what they do better."""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from scipy import special

from robustarray._backend.progress import tracked
from robustarray._backend.trees import tree_leaves, tree_map

Array: TypeAlias = Any
T = TypeVar("T")

CPU_BUDGET = 128 * 2**20
GPU_BUDGET = 2 * 2**30
MIN_FREEDOM_FOR_NORMAL_LIMIT = 1000
MAX_POISSON_TERMS = 6


def along(axis: int, part: slice) -> tuple[Any, ...]:
    """Build the index that slices one axis."""
    if axis < 0:
        return (..., part, *[slice(None)] * (-axis - 1))
    return (*[slice(None)] * axis, part, ...)


@dataclass(frozen=True)
class Backend:
    """An array namespace, a device, and the operations that the standard lacks."""

    xp: Any
    device: Any = None
    on_gpu: bool = False
    # A field, so that a compiled kernel is not reused under another budget.
    chosen_budget: int | None = None

    name: ClassVar[str] = "array-api"

    def describe(self) -> str:
        """Name the library's version and its devices."""
        return str(self.xp.__name__)

    # Arrays and transfers

    def asarray(self, value: Any, dtype: Any = None) -> Array:
        return self.xp.asarray(value, dtype=dtype, device=self.device)

    def adopt(self, host: Array) -> Array:
        """Move a user's NumPy array here without losing precision."""
        return self.asarray(host)

    def to_host(self, array: Array) -> Any:
        return np.from_dlpack(array, device="cpu")

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, device=self.device)

    def eye(self, size: int, dtype: Any) -> Array:
        return self.xp.eye(size, dtype=dtype, device=self.device)

    def diagonal(self, matrices: Array) -> Array:
        return self.xp.linalg.diagonal(matrices)

    @property
    def default_float(self) -> Any:
        return self.xp.float64

    @property
    def index_dtype(self) -> Any:
        return self.xp.int64

    def cast(self, array: Array, dtype: Any) -> Array:
        return array if array.dtype == dtype else self.xp.astype(array, dtype)

    def copy(self, array: Array) -> Array:
        """Copy to an array that may be overwritten, with a contiguous last axis."""
        return array + 0

    def by_rows(self, matrix: Array) -> Array:
        """Give a matrix whose rows are quick to read one at a time."""
        return matrix

    def itemsize(self, array: Array) -> int:
        return 4 if array.dtype == self.xp.float32 else 8

    def nbytes(self, array: Array) -> int:
        return int(math.prod(array.shape)) * self.itemsize(array)

    def is_traced(self, value: Any) -> bool:
        return False

    # Control flow

    def run(self, kernel: Callable[..., T], /, *arrays: Any, **options: Any) -> T:
        """Call ``kernel(self, *arrays, **options)``, compiled where the library can."""
        with self.computing():
            return kernel(self, *arrays, **options)

    def holding_float64(self) -> AbstractContextManager[None]:
        """Allow float64 arrays for a while, whatever the library's own setting."""
        return nullcontext()

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Set the library up for our kernels."""
        # Overflow is expected in rows that are about to be trimmed.
        with np.errstate(all="ignore"):
            yield

    def certainly(self, condition: Array) -> bool:
        """Tell whether a condition is known, at no cost, to hold. Only for short cuts."""
        return not self.on_gpu and bool(condition)

    def when(
        self, needed: Array, compute: Callable[[], T], default: T, *, cheap: bool = False
    ) -> T:
        """Return ``compute()``, or `default` as a short cut if it is not `needed`.

        A `cheap` computation costs a GPU less than the stall of asking.
        """
        return compute() if (cheap and self.on_gpu) or bool(needed) else default

    def known(self, size: Array, bound: int) -> int:
        """Turn a size that depends on the data into a number, or into its `bound` if need be."""
        return max(1, min(int(size), bound))

    def repeat(
        self, step: Callable[[T], tuple[T, Array]], state: T, limit: int, label: str | None = None
    ) -> T:
        """Apply ``state, again = step(state)`` once, and up to `limit` times while `again`.

        A further step must leave a finished state alone: batch members share the loop.
        """
        # Each look at the flag stalls a GPU.
        stride = 3 if self.on_gpu else 1
        for done in tracked(range(1, limit + 1), label):
            state, again = step(state)
            if done == limit or (done % stride == 0 and not bool(again)):
                break
        return state

    def count_up(self, stop: int, step: Callable[[Any, T], T], state: T) -> T:
        """Apply ``state = step(index, state)`` for each index below `stop`."""
        for index in range(stop):
            state = step(index, state)
        return state

    def collect(
        self, step: Callable[[T], tuple[T, Any]], state: T, count: int, label: str | None = None
    ) -> tuple[T, Any]:
        """Apply ``state, output = step(state)`` `count` times, and stack the outputs on axis 0."""
        outputs = []
        for _ in tracked(range(count), label, count):
            state, output = step(state)
            outputs.append(output)
        return state, tree_map(lambda *parts: self.xp.stack(parts), *outputs)

    def constant(self, value: T) -> T:
        """Hide a value from differentiation."""
        return value

    def with_derivative(
        self, exact: Callable[..., T], linearised: Callable[..., T], *inputs: Any
    ) -> T:
        """Return ``exact(x, weights, draws)``; see `autodiff.with_derivative`."""
        return exact(*inputs)

    # Bounded memory

    @property
    def budget(self) -> int:
        return self.chosen_budget or (GPU_BUDGET if self.on_gpu else CPU_BUDGET)

    def block_length(self, length: int, item_bytes: int, *, nested: bool = False) -> int:
        """Choose how many items a block holds. `nested` blocks are split again inside."""
        return max(1, self.budget // item_bytes)

    def blocks(
        self,
        function: Callable[..., T],
        arrays: tuple[Any, ...],
        *,
        axis: int,
        item_bytes: int,
        combine: Callable[[Array, Array], Array] | None = None,
        nested: bool = False,
        label: str | None = None,
    ) -> T:
        """Apply a function to slices of `arrays`, each item needing `item_bytes` of work space.

        The results are joined along the same axis, or folded with `combine`.
        """
        first = arrays[0]
        length = (first if hasattr(first, "shape") else tree_leaves(first)[0]).shape[axis]
        size = self.block_length(length, max(1, item_bytes), nested=nested)
        if size >= length:
            return function(*arrays)
        size = math.ceil(length / math.ceil(length / size))
        result: T = self._sliced(function, arrays, axis, length, size, combine, label)
        return result

    def _each(self, function: Callable[[int], None], count: int, label: str | None) -> None:
        for index in tracked(range(count), label, count):
            function(index)

    def _sliced(
        self,
        function: Callable[..., Any],
        arrays: tuple[Any, ...],
        axis: int,
        length: int,
        size: int,
        combine: Callable[[Array, Array], Array] | None,
        label: str | None,
    ) -> Any:
        parts = [along(axis, slice(a, min(a + size, length))) for a in range(0, length, size)]

        results: dict[int, Any] = {}
        first_done = threading.Lock()

        def allocate(piece: Array) -> Array:
            shape = list(piece.shape)
            shape[axis] = length
            return self.xp.empty(tuple(shape), dtype=piece.dtype, device=self.device)

        def compute(index: int) -> None:
            pieces = function(*tree_map(lambda array: array[parts[index]], arrays))
            if combine is not None:
                results[index] = pieces
                return
            with first_done:
                if not results:
                    results[0] = tree_map(allocate, pieces)
            for target, piece in zip(tree_leaves(results[0]), tree_leaves(pieces), strict=True):
                target[parts[index]] = piece

        self._each(compute, len(parts), label)
        if combine is None:
            return results[0]
        return reduce(partial(tree_map, combine), (results[index] for index in range(len(parts))))

    # Selection, along the last axis. Values hold no NaN.

    def sort(self, values: Array) -> Array:
        return self.xp.sort(values, axis=-1, stable=False)

    def sort_integers(self, scratch: Array) -> Array:
        return self.xp.sort(scratch, axis=-1, stable=False)

    def order(self, values: Array, *, stable: bool = False) -> tuple[Array, Array]:
        """Give the positions that sort values, and the sorted values."""
        order = self.xp.argsort(values, axis=-1, stable=stable)
        return order, self.gather(values, order)

    def unsorted(self, ordered: Array, order: Array) -> Array:
        """Put values back where they stood before `order` sorted them."""
        return self.gather(ordered, self.xp.argsort(order, axis=-1, stable=False))

    def running_max(self, values: Array) -> Array:
        xp, reach = self.xp, 1
        while reach < values.shape[-1]:
            later = xp.maximum(values[..., reach:], values[..., :-reach])
            values, reach = xp.concat([values[..., :reach], later], axis=-1), 2 * reach
        return values

    def select(
        self,
        values: Array,
        ranks: tuple[Any, ...],
        weights: Array | None = None,
        *,
        magnitudes: bool = False,
        scratch: bool = False,
    ) -> tuple[Array, ...]:
        """For each rank, find the least value with that much weight at or below it.

        Without weights, ranks are integers that count from 1. Ranks ascend, and are numbers or
        arrays that broadcast to the results' shape, ``(..., 1)``. `magnitudes` hints that the
        answers are not negative; `scratch` allows unweighted values to be reordered in place.
        """
        xp = self.xp
        last = values.shape[-1] - 1
        shape = (*values.shape[:-1], 1)
        if weights is None:
            ordered = self.sort(values)
            return tuple(
                ordered[..., rank - 1 : rank]
                if isinstance(rank, int)
                else self.gather(ordered, xp.broadcast_to(self.clamp(rank - 1, 0, last), shape))
                for rank in ranks
            )
        order, ordered = self.order(values)
        below = self.running_total(self.gather(xp.broadcast_to(weights, values.shape), order))

        def find(rank: Array) -> Array:
            short = below < xp.minimum(self.asarray(rank, below.dtype), below[..., -1:])
            place = self.count(short)
            return self.gather(ordered, self.clamp(place, 0, last))

        return tuple(find(rank) for rank in ranks)

    def count(self, mask: Array) -> Array:
        """Count along the last axis, which stays."""
        return self.xp.count_nonzero(mask, axis=-1, keepdims=True)

    def running_total(self, values: Array) -> Array:
        """Accumulate in the widest float, since float32 stops counting at 2**24."""
        return self.xp.cumulative_sum(self.cast(values, self.default_float), axis=-1)

    def search_sorted(self, ordered: Array, targets: Array) -> Array:
        """Count the entries of ``ordered (..., n)`` below each of ``targets (..., m)``."""
        xp, length = self.xp, ordered.shape[-1]
        count = xp.zeros_like(targets, dtype=self.index_dtype)
        for power in reversed(range(length.bit_length())):
            trial = self.clamp(count + 2**power, 1, length)
            count = xp.where(self.gather(ordered, trial - 1) < targets, trial, count)
        return count

    def positions(self, mask: Array, size: int) -> Array:
        """Index the true entries of each row of a mask that has exactly `size` of them."""
        seen = self.running_total(mask)
        wanted = self.cast(self.arange(size) + 1, seen.dtype)
        found = self.search_sorted(seen, self.xp.broadcast_to(wanted, (*mask.shape[:-1], size)))
        return self.clamp(found, 0, mask.shape[-1] - 1)

    def gather(self, values: Array, index: Array) -> Array:
        return self.xp.take_along_axis(values, self.cast(index, self.index_dtype), axis=-1)

    def take_rows(self, columns: Array, index: Array) -> Array:
        """Pick ``index (b, 1, m)`` from each column of ``columns (b, p, n)``."""
        shape = (*columns.shape[:-1], index.shape[-1])
        return self.gather(columns, self.xp.broadcast_to(index, shape))

    # Arithmetic

    def clamp(self, values: Array, low: float, high: float) -> Array:
        """Clip; on CuPy the standard `clip` is built from masks that stall the device."""
        kind = float if self.xp.isdtype(values.dtype, "real floating") else int
        values = self.xp.maximum(values, kind(low))
        return values if high == math.inf else self.xp.minimum(values, kind(high))

    def bounded(self, scratch: Array, limit: float) -> Array:
        """Clip to ``[-limit, limit]``, perhaps in place. NaN goes to one of the ends."""
        return self.clamp(self.xp.where(self.xp.isnan(scratch), limit, scratch), -limit, limit)

    def centred(self, columns: Array, centre: Array) -> Array:
        """Subtract ``centre (..., p, 1)``, into a new array of any layout."""
        return columns - centre

    def affine(
        self, matrix: Array, columns: Array, centre: Array, scale: Array, limit: float
    ) -> Array:
        """Give ``matrix @ (1, s)`` for ``s = (columns - centre) / scale``, `bounded` by `limit`."""
        standard = self.bounded((columns - centre) / scale, limit)
        return matrix[..., 1:] @ standard + matrix[..., :1]

    def weighted_gram(self, columns: Array, weights: Array) -> Array:
        """Sum the outer products of ``columns (b, q, n)`` under each of ``weights (b, k, n)``."""
        columns = columns[:, None, ...]
        return (columns * weights[..., None, :]) @ columns.mT

    def dot(self, first: Array, second: Array) -> Array:
        """Sum products along the last axis."""
        return self.xp.sum(first * second, axis=-1)

    def powers(self, values: Array, count: int) -> Array:
        """Stack the powers from zero, on a new first axis."""
        found = accumulate([values] * (count - 1), operator.mul, initial=self.xp.ones_like(values))
        return self.xp.stack(list(found))

    def tricube(self, values: Array) -> Array:
        room = self.clamp(1 - self.xp.abs(values) * values * values, 0.0, 1.0)
        return room * room * room

    def cross_sums(self, first: Array, second: Array) -> Array:
        """Give ``first @ second.mT``, for long rows and a small result."""
        return first @ second.mT

    def magnitude(self, scratch: Array, centre: Array | None = None) -> Array:
        """Take absolute deviations from `centre` or from zero, perhaps in place."""
        return self.xp.abs(scratch if centre is None else scratch - centre)

    def root(self, scratch: Array) -> Array:
        """Take the square roots of absolute values, perhaps in place."""
        return self.xp.sqrt(self.xp.abs(scratch))

    def least(self, costs: Array) -> tuple[Array, Array]:
        """Give the minimum over the last axis but one, and the first index that has it."""
        return self.xp.min(costs, axis=-2), self.xp.argmin(costs, axis=-2)

    def squared_norms(self, columns: Array) -> Array:
        """Sum squares over the last axis but one."""
        return self.xp.sum(columns * columns, axis=-2)

    def inverse_cholesky(self, matrices: Array, floor: Array) -> Array:
        """Find lower triangular W with ``W @ matrices @ W.mT`` the identity.

        Pivots are raised to ``floor (..., q)``, so no member can fail or spoil another.
        """
        xp, size = self.xp, matrices.shape[-1]
        identity = xp.broadcast_to(self.eye(size, matrices.dtype), matrices.shape)
        # Eliminating in [matrices, identity] leaves W on the right, in five operations a row.
        work, rows = xp.concat([matrices, identity], axis=-1), []
        for k in range(size):
            row = work[..., :1, 1:] / xp.sqrt(
                xp.maximum(work[..., :1, :1], floor[..., k, None, None])
            )
            rows.append(row[..., -size:])
            if k < size - 1:
                work = work[..., 1:, 1:] - row[..., : size - k - 1].mT * row
        return xp.concat(rows, axis=-2)

    def solve(self, matrices: Array, right: Array) -> Array:
        """Solve like-batched systems. A singular one may give any value, but must not raise."""
        try:
            return self.xp.linalg.solve(matrices, right)
        except np.linalg.LinAlgError:
            singular = self.xp.linalg.slogdet(matrices).sign[..., None, None] == 0
            identity = self.eye(matrices.shape[-1], matrices.dtype)
            return self.xp.linalg.solve(self.xp.where(singular, identity, matrices), right)

    def special(self, name: str, *arrays: Array) -> Array:
        """Apply a function of `scipy.special`, giving the type of the last argument."""
        values = getattr(special, name)(*(self.to_host(array) for array in arrays))
        return self.asarray(values, arrays[-1].dtype)

    def poisson(self, count: Array, mean: Array) -> tuple[Array, Array]:
        """Give the chances of at most a whole `count` and of just that, zero if it is negative."""
        xp, whole = self.xp, self.clamp(count, 0.0, math.inf)
        density = xp.exp(whole * xp.log(mean) - mean - self.special("gammaln", whole + 1))
        through = self.special("gammaincc", whole + 1, mean)
        return xp.where(count >= 0, through, 0.0), xp.where(count >= 0, density, 0.0)

    def _few_events(self, count: Array, mean: Array, terms: int) -> tuple[Array, Array]:
        """Give `poisson` for counts up to `terms`, at a tenth of the incomplete gamma's cost."""
        term = self.xp.exp(-mean)
        through, density = term * (count >= 0), term * (count == 0)
        for events in range(1, terms + 1):
            term *= mean * (count >= events)
            term /= events
            through += term
            density += term * (count == events)
        return through, density

    def normal_quantile(self, level: Array) -> Array:
        return self.special("ndtri", level)

    def chi2_tail(self, freedom: Array, value: Array) -> Array:
        """Give the chance that a chi-square variable exceeds `value`."""
        return self.special("gammaincc", freedom / 2, value / 2)

    def ratio_tail(self, top: Array, bottom: Array, ratio: Array) -> Array:
        """Give the chance that chi-square(top) over chi-square(bottom) exceeds `ratio`."""
        xp, dtype = self.xp, ratio.dtype
        top, bottom, ratio = (self.cast(a, self.default_float) for a in (top, bottom, ratio))
        # The incomplete beta grows slow with both freedoms, as Paulson's (1942) limit grows exact.
        large = xp.minimum(top, bottom) > MIN_FREEDOM_FOR_NORMAL_LIMIT
        tail = self._beta_tail(xp.where(large, 2.0, top), xp.where(large, 2.0, bottom), ratio)

        def with_limit() -> Array:
            root = self.clamp(ratio * bottom / top, 0.0, 1e30) ** (1 / 3)
            a, b = 2 / (9 * top), 2 / (9 * bottom)
            score = ((1 - b) * root - (1 - a)) / xp.sqrt(a + root * root * b)
            return xp.where(large, self.special("ndtr", -score), tail)

        return self.cast(self.when(xp.any(large), with_limit, tail, cheap=True), dtype)

    def _beta_tail(self, top: Array, bottom: Array, ratio: Array) -> Array:
        return self.special("betainc", bottom / 2, top / 2, 1 / (1 + ratio))
