"""Where a search begins: random subsets, and directions in which the data splits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core.frame import search_noise
from robustarray._core.order import median, support_size, trim
from robustarray._core.rows import Ellipsoids, Rows, factorise, rounding
from robustarray._core.table import Count, Table

# How many must be expected to hold no outlier, at the breakdown point.
ENOUGH_CLEAN_STARTS = 7
MAX_PURSUIT_SEEDS = 48
MAX_PURSUIT_STEPS = 40
# A few singular starts cost less than growing them; they still step towards their hyperplane.
TOLERATED_SINGULAR_SHARE = 0.1


def draw_keys(rng: np.random.Generator, subsets: int, length: int) -> Any:
    """Draw a random order of the rows for each subset. A longer draw extends a shorter one."""
    return np.ascontiguousarray(rng.random((length, subsets), dtype=np.float32).T)


def random_subsets(be: Backend, sample: Table, keys: Array, size: Count) -> Array:
    """Mark the `size` present rows with the smallest ``keys (b or 1, k, n)``."""
    if sample.weights is not None:
        keys = be.xp.where(sample.weights > 0, keys, 2.0)
    return be.cast(trim(be, keys, size, None), sample.columns.dtype)


def flat_axes(be: Backend, moments: Array, whitener: Array, noise: Array) -> Array:
    """Mark the axes of a fit, ``(..., p)``, along which there is nothing but noise."""
    xp = be.xp
    padding = whitener @ noise + whitener * rounding(be, moments)[..., None, :]
    return (xp.sum(padding * whitener, axis=-1) > 0.3)[..., 1:]


def elemental_starts(be: Backend, rows: Rows, keys: Array) -> Ellipsoids:
    """Fit random subsets of p + 1 rows, grown where needed to the rank of the whole sample."""
    xp, sample = be.xp, rows.table
    noise = search_noise(be, sample.columns)

    def fit(subsets: Array) -> tuple[Ellipsoids, Array]:
        moments = rows.moments(subsets)
        starts = factorise(be, moments, noise)
        floor = rounding(be, moments) + be.diagonal(noise)
        flat = floor * be.diagonal(starts.whitener) ** 2 > 0.1
        return starts, xp.count_nonzero(flat, axis=-1)

    def is_common(singular: Array) -> Array:
        count = xp.count_nonzero(singular, axis=-1, keepdims=True)
        return count > int(TOLERATED_SINGULAR_SHARE * keys.shape[1])

    starts, flat = fit(random_subsets(be, sample, keys, sample.width))

    def grown() -> Ellipsoids:
        unavoidable = fit(sample.weigh(xp.ones_like(sample.columns[:, :1, :])))[1]
        growing = is_common(flat > unavoidable)

        def grow(state: tuple[Ellipsoids, Array, Array]) -> Any:
            _, flat, sizes = state
            singular = growing & (flat > unavoidable)
            singular = (singular[..., None] & (2 * sizes < sample.count))[..., 0]
            sizes = xp.where(singular[..., None], sizes + (sizes + 1) // 2, sizes)
            return (*fit(random_subsets(be, sample, every_key, sizes)), sizes), xp.any(singular)

        every_key = xp.broadcast_to(keys, (*flat.shape, sample.length))
        sizes = xp.full_like(flat[..., None], sample.width)
        return be.when(
            xp.any(growing), lambda: be.repeat(grow, (starts, flat, sizes), 12)[0], starts
        )

    return be.when(xp.any(is_common(flat > 0)), grown, starts)


def splitting_directions(be: Backend, sample: Table) -> Array:
    """Pursue directions ``(b, k, p + 1)`` in which a sample of (1, z) is skewed or bimodal.

    A shifted cluster shows in such a direction at any p, when random subsets are never clean.
    These are the fixed-point iterations of FastICA (Hyvarinen, 1999), which are affine
    equivariant because they start from rows.
    """
    xp, u = be.xp, sample.columns
    weights = sample.weigh(xp.ones_like(u[:, :1, :]))
    moments = Rows(be, sample).moments(weights)
    whitener = factorise(be, moments, search_noise(be, u)).whitener[:, 0, 1:, :]
    z = whitener @ u
    weighted = (z * (weights / xp.sum(weights, axis=-1, keepdims=True))).mT
    skew = be.squared_norms(z)[:, None, :] @ weighted
    # Rows of a padded sample come first, and at least p + 2 are present.
    seeds = z[..., : min(MAX_PURSUIT_SEEDS, sample.width)].mT
    directions = xp.concat([skew, seeds], axis=1)
    count = directions.shape[1]

    def unit(vectors: Array) -> Array:
        return vectors / xp.sqrt(be.squared_norms(vectors.mT) + 1e-30)[..., None]

    def step(_: Any, both: Array) -> Array:
        projections = both @ z
        squares = projections * projections
        skewed = squares[:, :count, :] @ weighted
        bimodal = (squares[:, count:, :] * projections[:, count:, :]) @ weighted
        return unit(xp.concat([skewed, 3 * both[:, count:, :] - bimodal], axis=1))

    both = unit(xp.concat([directions, directions], axis=1))
    return be.count_up(min(MAX_PURSUIT_STEPS, 2 + sample.width), step, both) @ whitener


def starts_beside(be: Backend, keys: Array, width: int) -> Callable[[Rows], Ellipsoids] | None:
    """Give the deterministic starts, unless some random ones are all but sure to be clean."""
    clean = keys.shape[0] * keys.shape[1] * 0.5 ** (width + 1)
    return None if clean >= ENOUGH_CLEAN_STARTS else partial(deterministic_starts, be)


def whole_sample_start(be: Backend, rows: Rows) -> Ellipsoids:
    u = rows.table.columns
    return factorise(
        be, rows.moments(rows.table.weigh(be.xp.ones_like(u[:, :1, :]))), search_noise(be, u)
    )


def deterministic_starts(be: Backend, rows: Rows) -> Ellipsoids:
    """Fit the pilot frame's ball, the whole sample, and central slabs across likely splits."""
    xp, sample = be.xp, rows.table
    u, half = sample.columns, support_size(sample.count, sample.width - 1)
    across = splitting_directions(be, sample) @ u
    slabs = xp.abs(across - median(be, across, sample.weights, sample.count))
    ball = be.squared_norms(u)[:, None, :]
    subsets = trim(be, xp.concat([ball, slabs], axis=1), half, sample.weights)
    subsets = xp.concat([subsets, sample.weigh(xp.ones_like(ball))], axis=1)
    return factorise(be, rows.moments(subsets), search_noise(be, u))
