"""JAX: compiled kernels and structured loops."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial, reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from robustarray._backend import autodiff, jax_selection
from robustarray._backend.base import MAX_POISSON_TERMS, Array, Backend, along
from robustarray._backend.progress import tracked
from robustarray._backend.trees import tree_leaves, tree_map

T = TypeVar("T")

MAX_SIZE_ELIMINATED_TOGETHER = 16
# On arrays this small, a sort or a needless branch costs less than compiling a way round it.
MAX_SIZE_SORTED = 30_000
# XLA's larger CPU buffers are mapped afresh on each use, which costs more than filling them.
CPU_BLOCK_BYTES = 24 * 2**20
# These iterate on all their entries until the slowest has converged, so they get a few at a time.
ITERATED, ITERATED_TOGETHER = ("betainc", "gammaincc"), 256
# XLA's older CPU emitters compile our kernels in two thirds of the time, and run as fast.
QUICK_COMPILATION = {"xla_cpu_use_fusion_emitters": False}


def _apply(backend: Backend, kernel: Any, options: Any, arrays: Any) -> Any:
    return kernel(backend, *arrays, **dict(options))


@cache
def _compiler(quick: bool) -> Any:
    compiler = partial(jax.jit, compiler_options=QUICK_COMPILATION if quick else None)
    if quick:
        try:
            compiler(lambda: 0).lower().compile()
        except jax.errors.JaxRuntimeError:
            # XLA promises nothing about its options.
            return _compiler(False)
    return compiler(_apply, static_argnums=(0, 1, 2))


class JaxBackend(Backend):
    name = "jax"

    def describe(self) -> str:
        devices = ", ".join(f"{device} ({device.device_kind})" for device in jax.devices())
        return f"{jax.__version__}, on {devices}; the widest float is {self.default_float}"

    def adopt(self, host: Array) -> Array:
        if host.dtype == np.float64 and self.default_float != np.float64:
            raise ValueError(
                "JAX would narrow this float64 data to float32. Call "
                "jax.config.update('jax_enable_x64', True) first, or convert the data to "
                "float32 yourself."
            )
        # Whole numbers go straight to floats, since int64 would wrap around in int32.
        return jnp.asarray(host, None if host.dtype.kind == "f" else self.default_float)

    def to_host(self, array: Array) -> Any:
        return np.asarray(array)

    @property
    def default_float(self) -> Any:
        return jnp.result_type(float)

    @property
    def index_dtype(self) -> Any:
        return jnp.result_type(int)

    def is_traced(self, value: Any) -> bool:
        return isinstance(value, jax.core.Tracer)

    def run(self, kernel: Callable[..., T], /, *arrays: Any, **options: Any) -> T:
        # Only an outermost `jit` takes options. Within another, even a new array is traced.
        nested = any(map(self.is_traced, [*tree_leaves(arrays), jnp.arange(1)]))
        compiled = _compiler(not (self.on_gpu or nested))
        # GPUs otherwise multiply float32 matrices with ten-bit mantissas.
        with jax.default_matmul_precision("highest"):
            result: T = compiled(self, kernel, tuple(options.items()), arrays)
        return result

    def holding_float64(self) -> AbstractContextManager[None]:
        return jax.enable_x64(True)  # type: ignore[no-any-return]

    def certainly(self, condition: Array) -> bool:
        return False

    def when(
        self, needed: Array, compute: Callable[[], T], default: T, *, cheap: bool = False
    ) -> T:
        if cheap and all(jnp.size(leaf) <= MAX_SIZE_SORTED for leaf in tree_leaves(default)):
            return compute()
        result: T = lax.cond(needed, compute, lambda: default)
        return result

    def known(self, size: Array, bound: int) -> int:
        return bound

    def repeat(
        self, step: Callable[[T], tuple[T, Array]], state: T, limit: int, label: str | None = None
    ) -> T:
        start: Any = (state, jnp.asarray(True), 0)
        result: T = lax.while_loop(
            lambda carry: carry[1] & (carry[2] < limit),
            lambda carry: (*step(carry[0]), carry[2] + 1),
            start,
        )[0]
        return result

    def count_up(self, stop: int, step: Callable[[Any, T], T], state: T) -> T:
        result: T = lax.fori_loop(0, stop, step, state)
        return result

    def collect(
        self, step: Callable[[T], tuple[T, Any]], state: T, count: int, label: str | None = None
    ) -> tuple[T, Any]:
        last, outputs = lax.scan(lambda carry, _: step(carry), state, length=count)
        return last, outputs

    def constant(self, value: T) -> T:
        hidden: T = autodiff.constant(value)
        return hidden

    def with_derivative(
        self, exact: Callable[..., T], linearised: Callable[..., T], *inputs: Any
    ) -> T:
        result: T = autodiff.with_derivative(exact, linearised, *inputs)
        return result

    def block_length(self, length: int, item_bytes: int, *, nested: bool = False) -> int:
        room = self.budget if self.on_gpu or nested else min(self.budget, CPU_BLOCK_BYTES)
        return max(1, room // item_bytes)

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
        # Reverse mode then recomputes a block, and need not keep every block's temporaries.
        def compute(start: Any, count: int = size) -> Any:
            part = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=count, axis=axis)
            return function(*tree_map(part, arrays))

        if combine is not None:
            whole = (length - 1) // size
            return lax.scan(
                lambda total, start: (tree_map(combine, total, jax.checkpoint(compute)(start)), ()),
                compute(whole * size, length - whole * size),
                jnp.arange(whole) * size,
            )[0]

        # The last block overlaps its neighbour, so that one shape is compiled.
        starts = [min(start, length - size) for start in range(0, length, size)]
        if not any(map(self.is_traced, tree_leaves(arrays))) and label is not None:
            steps = tracked(starts, label, len(starts))
            pieces = [tree_map(lambda a: a.block_until_ready(), compute(start)) for start in steps]
            repeated = len(starts) * size - length
            pieces[-1] = tree_map(lambda a: a[along(axis, slice(repeated, None))], pieces[-1])
            return tree_map(lambda *parts: jnp.concatenate(parts, axis), *pieces)

        def allocate(piece: Any) -> Array:
            shape = list(piece.shape)
            shape[axis] = length
            return jnp.zeros(shape, piece.dtype)

        traced_once = jax.jit(jax.checkpoint(compute))

        def write(whole: Any, start: Array) -> Any:
            place = partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=axis)
            return tree_map(place, whole, traced_once(start)), ()

        offsets = jnp.asarray(starts)
        empty = tree_map(allocate, jax.eval_shape(traced_once, offsets[0]))
        return lax.scan(write, empty, offsets)[0]

    def sort(self, values: Array) -> Array:
        return jax_selection.sort(values)

    def order(self, values: Array, *, stable: bool = False) -> tuple[Array, Array]:
        if self.on_gpu or values.dtype.kind != "f" or self.index_dtype != np.int64:
            return super().order(values, stable=stable)
        return jax_selection.order(values)

    def running_max(self, values: Array) -> Array:
        return lax.cummax(values, values.ndim - 1)

    def select(
        self,
        values: Array,
        ranks: tuple[Any, ...],
        weights: Array | None = None,
        *,
        magnitudes: bool = False,
        scratch: bool = False,
    ) -> tuple[Array, ...]:
        if weights is None and values.size <= MAX_SIZE_SORTED:
            return super().select(lax.stop_gradient(values), ranks)
        return jax_selection.select(values, ranks, weights)

    def clamp(self, values: Array, low: float, high: float) -> Array:
        # Unlike `minimum`, this passes a whole derivative to a value that equals a bound.
        return jnp.where(values < low, low, jnp.where(values > high, high, values))

    def search_sorted(self, ordered: Array, targets: Array) -> Array:
        search = reduce(lambda f, _: jax.vmap(f), ordered.shape[:-1], jnp.searchsorted)
        return search(ordered, targets).astype(int)

    def _eliminated(self, matrices: Array, floor: Array) -> Array:
        """Give `inverse_cholesky` by a loop of fixed shapes, which is compiled once."""
        xp, size = self.xp, matrices.shape[-1]
        index = self.arange(size)

        # Row k ends as row k of the answer, and the rows below hold the Schur complement.
        def eliminate(k: Any, work: Array) -> Array:
            row = work[..., k, :]
            inverse_root = 1 / xp.sqrt(xp.maximum(row[..., k], floor[..., k]))[..., None]
            factors = xp.where(index > k, row * inverse_root, 0.0)
            row = (xp.where(index == k, 1.0, row) * inverse_root)[..., None, :]
            rest = xp.where(index == k, 0.0, work) - factors[..., None] * row
            return xp.where((index == k)[:, None], row, rest)

        return xp.tril(self.count_up(size, eliminate, matrices))

    def inverse_cholesky(self, matrices: Array, floor: Array) -> Array:
        eliminate = partial(self._eliminated, matrices, floor)
        if matrices.shape[-1] <= MAX_SIZE_ELIMINATED_TOGETHER:
            return eliminate()
        identity = jnp.broadcast_to(self.eye(matrices.shape[-1], matrices.dtype), matrices.shape)
        factor = jnp.linalg.cholesky(matrices)
        inverse = lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
        return self.when(jnp.any(jnp.isnan(inverse)), eliminate, inverse)

    def special(self, name: str, *arrays: Array) -> Array:
        function, shape = getattr(special, name), jnp.broadcast_shapes(*map(jnp.shape, arrays))
        size = math.prod(shape)
        if self.on_gpu or name not in ITERATED or size <= 4 * ITERATED_TOGETHER:
            return function(*arrays)

        def in_runs(array: Array) -> Array:
            flat = jnp.broadcast_to(array, shape).ravel()
            padded = jnp.pad(flat, (0, -size % ITERATED_TOGETHER), mode="edge")
            return padded.reshape(-1, ITERATED_TOGETHER)

        found = lax.map(lambda run: function(*run), tuple(map(in_runs, arrays)))
        return found.ravel()[:size].reshape(shape)

    def poisson(self, count: Array, mean: Array) -> tuple[Array, Array]:
        return self.when(
            jnp.any(count > MAX_POISSON_TERMS),
            partial(super().poisson, count, mean),
            self._few_events(count, mean, MAX_POISSON_TERMS),
        )

    def _beta_tail(self, top: Array, bottom: Array, ratio: Array) -> Array:
        # JAX's incomplete beta loses digits as `bottom` grows, just as Bartlett's limit gains them.
        switch = math.cbrt(10 / float(np.finfo(self.default_float).eps))
        far = (bottom > switch) & (bottom > 10 * top)
        limit = self.chi2_tail(top, (bottom + top / 2 - 1) * jnp.log1p(ratio))
        exact = super()._beta_tail(top, jnp.where(far, switch, bottom), ratio)
        return jnp.where(far, limit, exact)
