"""Pairwise robust covariances (Gnanadesikan and Kettenring, 1972), and their orthogonalisation.

These are formulas over a `Sample` of standardised columns, so they also give derivatives.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array
from robustarray._core.frame import RESOLUTION
from robustarray._core.sample import Sample
from robustarray.univariate.scale import tau_of

Statistic = Callable[[Sample], Any]


class Axes(NamedTuple):
    """``(directions @ x - centres) / spreads`` has roughly uncorrelated, standard rows."""

    directions: Array  # (..., p, p)
    centres: Array  # (..., p, 1)
    spreads: Array  # (..., p, 1), zero along an exact fit
    # Only in a derivative: covariance between the axes that tied eigenvectors did not take up.
    leftover: Array | None = None


def _projection_bytes(sample: Sample) -> int:
    return 3 * sample.be.nbytes(sample.values[..., 0, :])


def along(sample: Sample, directions: Array, statistic: Statistic = tau_of) -> Any:
    """Apply a statistic to the projections on ``directions (..., k, p)``."""
    return sample.be.blocks(
        lambda block: statistic(sample.over(block @ sample.values)),
        (directions,),
        axis=-2,
        item_bytes=_projection_bytes(sample),
    )


def is_flat(axes: Axes) -> Array:
    return axes.spreads <= RESOLUTION


def standard_directions(sample: Sample, axes: Axes) -> Array:
    return axes.directions / sample.be.xp.where(is_flat(axes), 1.0, axes.spreads)


def column_axes(sample: Sample) -> Axes:
    be, values = sample.be, sample.values
    width = values.shape[-2]
    identity = be.xp.broadcast_to(be.eye(width, values.dtype), (*values.shape[:-1], width))
    return Axes(identity, *along(sample, identity))


@lru_cache(maxsize=8)
def _pair_layout(width: int) -> tuple[Any, ...]:
    """List a square's cells, sums above its diagonal and differences below, and the way back."""
    first, second = np.nonzero(~np.eye(width, dtype=bool))
    place = np.zeros((width, width), np.int32)
    place[first, second] = np.arange(len(first))
    back = np.concatenate([(half + half.T).ravel() for half in (np.triu(place), np.tril(place))])
    return first[:, None], second[:, None], np.sign(second - first)[:, None], back


def pair_variances(sample: Sample, directions: Array, spread: Statistic) -> tuple[Array, Array]:
    """Give the squared spread of each sum and each difference of two projections, as matrices."""
    be, xp, width = sample.be, sample.be.xp, directions.shape[-2]
    if width == 1:
        return xp.ones_like(directions), xp.ones_like(directions)

    def measure(i: Array, j: Array, sign: Array) -> Array:
        one, other = xp.take(directions, i[:, 0], axis=-2), xp.take(directions, j[:, 0], axis=-2)
        return spread(sample.over((one + be.cast(sign, one.dtype) * other) @ sample.values)) ** 2

    *pairs, back = map(be.asarray, _pair_layout(width))
    found = be.blocks(
        measure, tuple(pairs), axis=-2, item_bytes=_projection_bytes(sample), label="Pairs"
    )
    both = xp.reshape(
        xp.take(found[..., 0], back, axis=-1), (*directions.shape[:-2], 2, width, width)
    )
    return both[..., 0, :, :], both[..., 1, :, :]


def tau_pairs(sample: Sample, axes: Axes) -> tuple[Array, Array]:
    return pair_variances(sample, standard_directions(sample, axes), lambda pairs: tau_of(pairs)[1])


def correlations(sample: Sample, axes: Axes, sums: Array, differences: Array) -> Array:
    xp, flat = sample.be.xp, is_flat(axes)
    identity = sample.be.eye(sums.shape[-1], sums.dtype)
    return xp.where((identity == 1) | flat | flat.mT, identity, (sums - differences) / 4)


def orthogonalise(sample: Sample, axes: Axes, matrix: Array) -> Axes:
    """Turn to the eigenvectors of pairwise correlations, and measure them afresh."""
    be, xp, width = sample.be, sample.be.xp, matrix.shape[-1]
    # An eigenvalue of its own keeps each flat axis out of the others' mixtures.
    apart = be.eye(width, matrix.dtype) * (be.cast(be.arange(width), matrix.dtype) + 2 * width)
    vectors, leftover = sample.eigenvectors(matrix - xp.where(is_flat(axes), apart, 0.0))
    directions = vectors.mT @ standard_directions(sample, axes)
    centres, spreads = along(sample, directions)
    return Axes(directions, centres, spreads, leftover)


def ogk_axes(sample: Sample, passes: int) -> Axes:
    """Run the passes of Maronna and Zamar (2002)."""
    axes = column_axes(sample)
    for _ in range(passes):
        axes = orthogonalise(sample, axes, correlations(sample, axes, *tau_pairs(sample, axes)))
    return axes


def location_and_scatter(sample: Sample, axes: Axes) -> tuple[Array, Array]:
    be, xp = sample.be, sample.be.xp
    identity = be.eye(axes.spreads.shape[-2], axes.spreads.dtype)
    back = be.solve(axes.directions, xp.broadcast_to(identity, axes.directions.shape))
    inner = identity * axes.spreads**2 + (0.0 if axes.leftover is None else axes.leftover)
    return back @ axes.centres, back @ inner @ back.mT


def squared_distances(sample: Sample, axes: Axes) -> Array:
    """Measure the rows, ``(..., 1, n)``. Those off a flat axis come out very far."""
    be, spreads = sample.be, sample.be.clamp(axes.spreads, RESOLUTION, float("inf"))

    def measure(values: Array) -> Array:
        scores = be.bounded((axes.directions @ values - axes.centres) / spreads, 1e15)
        squared = be.squared_norms(scores)
        if axes.leftover is not None:
            squared -= be.xp.sum(
                scores * (axes.leftover / (spreads * spreads.mT) @ scores), axis=-2
            )
        return squared[..., None, :]

    return be.blocks(measure, (sample.values,), axis=-1, item_bytes=3 * be.nbytes(axes.spreads))
