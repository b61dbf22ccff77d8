"""Order statistics on JAX by counting, since its sorts are slow on a CPU."""

from __future__ import annotations

from functools import partial, reduce
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from robustarray._backend.base import Array

# Long rows start from a small probe's quantiles and then interpolate, before they bisect.
MIN_LENGTH_INTERPOLATED, PROBE, INTERPOLATED_STEPS = 4000, 64, 16
MIN_SIZE_INTERPOLATED, FOLDS = 100_000, 8


def _flip_negatives(bits: Array) -> Array:
    """Map a float's bits to an integer that sorts as the float does, and back."""
    return jnp.where(bits < 0, np.iinfo(bits.dtype).min - bits, bits)


def _sort_keys(values: Array) -> Array:
    return _flip_negatives(lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}"))


def _values(keys: Array, dtype: Any) -> Array:
    return lax.bitcast_convert_type(_flip_negatives(keys), dtype)


def sort(values: Array) -> Array:
    # Integers sort several times faster than floats do on a CPU.
    return _values(lax.sort(_sort_keys(values), is_stable=False), values.dtype)


def order(values: Array) -> tuple[Array, Array]:
    """Sort stably, by one sort of integers whose lowest bits are the positions."""
    places = 2 ** values.shape[-1].bit_length() - 1
    keys = _sort_keys(lax.stop_gradient(values).astype(jnp.float64))
    found = lax.sort(keys & ~places | jnp.arange(values.shape[-1]), is_stable=False) & places
    ranked = jnp.take_along_axis(keys, found, axis=-1)
    found = lax.cond(
        jnp.any(ranked[..., 1:] < ranked[..., :-1]),
        lambda: jnp.argsort(keys, stable=True),
        lambda: found,
    )
    return found, jnp.take_along_axis(values, found, axis=-1)


def select(values: Array, ranks: tuple[Any, ...], weights: Array | None) -> tuple[Array, ...]:
    keys, dtype, length = _sort_keys(lax.stop_gradient(values)), values.dtype, values.shape[-1]
    top, is_long = (
        np.iinfo(keys.dtype).max,
        length >= MIN_LENGTH_INTERPOLATED and keys.size >= MIN_SIZE_INTERPOLATED,
    )

    def folded(term: Any, join: Any, reduction: Any) -> Array:
        """Reduce ``term(keys, weights)``. XLA writes out what it reduces, so join slices first."""
        size = length // FOLDS if is_long else length
        edges = [*range(0, length - size + 1, size), length - length % size, length]
        *parts, rest = (
            term(keys[..., a:b], None if weights is None else weights[..., a:b])
            for a, b in pairwise(edges)
        )
        total = reduction(reduce(join, parts), axis=-1, keepdims=True)
        return join(total, reduction(rest, axis=-1, keepdims=True)) if length % size else total

    def mass_up_to(key: Array) -> Array:
        # XLA sums pairwise, so float32 serves for as long as it can count.
        wide = (
            jnp.int32
            if weights is None
            else jnp.result_type(float)
            if length > 2**22
            else weights.dtype
        )
        return folded(
            lambda own, mass: jnp.where(own <= key, 1 if mass is None else mass, 0).astype(wide),
            jnp.add,
            partial(jnp.sum, dtype=wide),
        )

    def extreme(side: int, bound: Any = None) -> Array:
        """Give the largest key up to a bound, for a side of 1, or the least past it, for -1."""

        def allowed(own: Array, mass: Array | None) -> Array:
            counts = True if bound is None else own <= bound if side > 0 else own > bound
            return jnp.where(counts if mass is None else counts & (mass > 0), own, -side * top)

        return folded(allowed, *((jnp.maximum, jnp.max) if side > 0 else (jnp.minimum, jnp.min)))

    def narrowed(rank: Array, low: Array, high: Array, guided: bool) -> Array:
        masses = guesses = None
        if guided:
            total = length if weights is None else jnp.sum(weights, axis=-1, keepdims=True)
            masses = (
                jnp.zeros_like(low, dtype),
                jnp.zeros_like(low, dtype) + jnp.asarray(total, dtype),
            )
            probe = lax.sort(keys[..., :: length // PROBE][..., :PROBE], is_stable=False)
            places = jnp.clip(
                (rank / masses[1] * PROBE).astype(jnp.int32) + jnp.array([-9, 9]), 0, PROBE - 1
            )
            guesses = jnp.take_along_axis(probe, places, axis=-1)

        def step(state: Any) -> Any:
            low, high, masses, done = state
            middle = (low & high) + ((low ^ high) >> 1)
            if guesses is not None:
                share = (rank + 0.3 - masses[0]) / (masses[1] - masses[0])
                between = (1 - share) * _values(low, dtype) + share * _values(high, dtype)
                aimed = jnp.where(
                    done < 2,
                    guesses[..., jnp.minimum(done, 1), None],
                    _sort_keys(between.astype(dtype)),
                )
                middle = jnp.where(
                    (done < INTERPOLATED_STEPS) & (low <= aimed) & (aimed < high), aimed, middle
                )
            mass = mass_up_to(middle)
            enough = mass >= rank
            low = jnp.where(enough, low, jnp.minimum(middle + 1, high))
            if weights is None:
                low = jnp.where(mass == rank, middle, low)
            if guesses is not None:
                mass = mass.astype(dtype)
                masses = jnp.where(enough, masses[0], mass), jnp.where(enough, mass, masses[1])
            return low, jnp.where(enough, middle, high), masses, done + 1

        return lax.while_loop(
            lambda state: jnp.any(state[0] < state[1]), step, (low, high, masses, 0)
        )[1]

    # Short rows are searched between the infinities, which compiles faster than their own ends.
    infinity = jnp.full((*keys.shape[:-1], 1), np.array(np.inf, dtype).view(keys.dtype))
    is_plain = weights is None and not is_long
    high = infinity if is_plain else extreme(1)
    found: list[Array] = []
    for rank in ranks:
        if found:
            # A median's second rank is nearly always the first value again, or the next.
            following = jnp.minimum(extreme(-1, found[-1]), high)
            low = jnp.where(mass_up_to(found[-1]) >= rank, found[-1], following)
            key = narrowed(rank, low, jnp.where(mass_up_to(low) >= rank, low, high), False)
        else:
            key = narrowed(rank, -infinity if is_plain else extreme(-1), high, is_long)
        # An exact count stops the search between two values.
        found.append(extreme(1, key) if weights is None else key)
    return tuple(_values(key, dtype) for key in found)
