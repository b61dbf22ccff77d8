"""Estimating equations of the scatter estimators, from which JAX takes their derivatives.

Each function gets one member's finished fit, and returns it with fields that move as its solution
does. The search is never differentiated. All work is in the coordinates that whiten the fit, where
a change is an offset to the location and to the identity.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from robustarray._backend import Array
from robustarray._backend.autodiff import constant
from robustarray._core.frame import far_limit
from robustarray._core.linearised import (
    LEAST_STIFFNESS,
    Linearised,
    carrying,
    change,
    implicit_root,
    quotient,
)
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.subsets import SubsetFit

F = TypeVar("F", bound=ScatterFit)

MAX_COLUMNS = 100
# The standard deviation of a normal row's distance, whatever p is.
DISTANCE_SPREAD = 0.7
# A Jacobian is trusted once the rows near a boundary outnumber its unknowns this many times.
ROWS_PER_UNKNOWN = 8


class Offset(NamedTuple):
    location: Array  # (p,)
    scatter: Array  # (p, p)


class Terms(NamedTuple):
    """Weights in ``sum(a * (y - m)) = 0`` and ``sum(b * (y - m)(y - m)' - c * S) = 0``."""

    a: Array
    b: Array
    c: Array
    others: tuple[Array, ...] = ()  # each sums to zero, and fixes one more unknown


def whitened(sample: Linearised, fit: ScatterFit) -> Array:
    """Give the rows, ``(p, n)``, where the fit's weighted moments are the identity."""
    be = sample.be
    whitener = fit.metric.whitener * be.xp.sqrt(fit.reference.inflation)
    rows = whitener @ (sample.values - fit.location[:, None])
    limit = far_limit(be, rows.dtype) ** 0.5
    return be.clamp(be.xp.where(be.xp.isnan(rows), limit, rows), -limit, limit)


def squared_distances(sample: Linearised, rows: Array, offset: Offset) -> Array:
    """Measure whitened rows from an offset fit, to first order."""
    centred = rows - offset.location[:, None]
    return sample.be.xp.sum(centred * (centred - offset.scatter @ centred), axis=0, keepdims=True)


def root_of(sample: Linearised, squared: Array) -> Array:
    xp = sample.be.xp
    return xp.where(squared > 0, xp.sqrt(xp.where(squared > 0, squared, 1.0)), 0.0)


def moments_offset(sample: Linearised, rows: Array, kept: Array) -> Offset:
    """Follow the mean and covariance of whitened rows under robustness weights ``(1, n)``."""
    weighed = rows * (kept * sample.shares / sample.mean(kept))
    return Offset(change(sample.be.xp.sum(weighed, axis=-1)), change(weighed @ rows.mT))


def moved(sample: Linearised, fit: F, offset: Offset) -> F:
    """Give a fit whose fields follow an offset."""
    be, xp = sample.be, sample.be.xp
    whitener, inflation = fit.metric.whitener, fit.reference.inflation
    identity = be.eye(len(whitener), whitener.dtype)
    back = xp.linalg.solve(whitener.mT, identity).mT
    covariance = fit.covariance + back @ offset.scatter @ back.mT
    spread = root_of(sample, be.diagonal(covariance))
    distances = root_of(
        sample, squared_distances(sample, whitened(sample, fit), offset) / inflation
    )
    lower = xp.tril(offset.scatter) - identity * offset.scatter / 2
    return replace(
        fit,
        location=fit.location + back @ offset.location / xp.sqrt(inflation),
        covariance=covariance,
        correlation=carrying(fit.correlation, quotient(be, covariance, spread[:, None] * spread)),
        distances=carrying(fit.distances, distances[0]),
        metric=fit.metric._replace(whitener=whitener - lower @ whitener),
    )


@cache
def _coordinates(width: int, others: int) -> tuple[Any, ...]:
    """Lay out the unknowns orthonormally: location, upper triangle, others.

    Also gives the projections on the location and on the shape, which rotations leave in place.
    """
    i, j = np.triu_indices(width)
    size = width + len(i) + others
    on_location = np.diag(np.arange(size) < width).astype(float)
    trace = np.concatenate([np.zeros(width), i == j, np.zeros(others)]) / width**0.5
    on_shape = np.diag(np.arange(size) < size - others) - on_location - np.outer(trace, trace)
    return i, j, np.where(i == j, 1.0, 2**0.5), on_location, on_shape


def _steadied(sample: Linearised, slopes: Array, width: int, others: int, share: Array) -> Array:
    """Shrink a Jacobian that rests on few rows towards its average over rotations.

    That average is the whole Jacobian for elliptical data, and the shrinkage vanishes as n grows.
    Without it, a few hundred rows give a Jacobian that is often near singular by chance.
    """
    be, xp = sample.be, sample.be.xp
    parts = [be.asarray(part, slopes.dtype) for part in _coordinates(width, others)[3:]]
    rest = be.eye(len(slopes), slopes.dtype) - sum(parts)
    average = rest @ slopes @ rest
    for part in parts:
        stiffness = -xp.sum(part * slopes) / xp.maximum(xp.trace(part), 1)
        average -= part * xp.maximum(stiffness, LEAST_STIFFNESS * share)
    near = xp.reshape(sample.count * sample.narrowing, ()) / 1.5
    return average + (slopes - average) * (near / (near + ROWS_PER_UNKNOWN * len(slopes)))


def scatter_root(
    sample: Linearised,
    rows: Array,
    terms: Callable[..., Terms],
    *per_row: Array,
    others: int = 0,
    shared: Any = (),
    boundary_share: Array | None = None,
) -> Offset:
    """Follow the solution of equations that weigh each whitened row by its distance.

    ``terms(squared, unknowns, shared, *per_row)`` gives the weights of a block of rows, where
    `unknowns` are offsets to `others` more and, last, to the log determinant. A hard boundary
    states the `boundary_share` within it.
    """
    be, xp, width = sample.be, sample.be.xp, len(rows)
    if width > MAX_COLUMNS:
        raise ValueError(f"This derivative is limited to {MAX_COLUMNS} columns; x has {width}.")
    i, j, norms = _coordinates(width, others)[:3]
    norms, end = be.asarray(norms, rows.dtype), width + len(i)
    identity = be.asarray(i == j, rows.dtype)

    def sums(offset: Array, shared: Any, y: Array, shares: Array, *per_row: Array) -> Array:
        shift, stretch = offset[:width], offset[width:end]
        products = y[i] * y[j] * norms[:, None]
        squared = xp.sum(y * y, axis=0) - 2 * shift @ y - stretch @ products
        unknowns = xp.concat([offset[end:], (stretch @ identity)[None]])
        a, b, c, more = terms(squared, unknowns, shared, *(part[0] for part in per_row))
        a, b, c = a * shares[0], b * shares[0], c * shares[0]
        pull = constant(y @ b)
        crossed = (pull[i] * shift[j] + shift[i] * pull[j]) * norms
        return xp.concat(
            [
                y @ a - shift * xp.sum(a),
                products @ b - crossed - (identity + stretch) * xp.sum(c),
                *((term @ shares[0])[None] for term in more),
            ]
        )

    def condition(slopes: Array) -> Array:
        if boundary_share is None:
            return slopes
        return _steadied(sample, slopes, width, others, boundary_share)

    arrays = (rows, sample.shares, *per_row)
    found = implicit_root(be, sums, end + others, arrays, shared, condition)
    unpack = np.empty((width, width), int)
    unpack[i, j] = unpack[j, i] = np.arange(len(i))
    return Offset(found[:width], (found[width:end] / norms)[unpack])


def hard_weights(sample: Linearised, fit: ScatterFit, inside: Array) -> Array:
    """Give the fit's robustness weights, and `inside` for rows that had no case weight."""
    return sample.be.xp.where(sample.weights > 0, fit.robustness_weights, inside)


def reweighted(sample: Linearised, fit: F, distances: Array, cutoff: Array) -> F:
    """Follow a refit on the rows whose raw `distances`, which already move, are within `cutoff`."""
    xp = sample.be.xp
    gaps = cutoff - xp.where(xp.isfinite(distances), distances, 100 * cutoff)
    crossing = sample.crossing(gaps, DISTANCE_SPREAD * sample.narrowing)
    kept = hard_weights(sample, fit, gaps >= 0) + crossing
    return moved(sample, fit, moments_offset(sample, whitened(sample, fit), kept))


def classical(sample: Linearised, fit: ScatterFit) -> ScatterFit:
    everything = sample.be.xp.ones_like(sample.shares)
    return moved(sample, fit, moments_offset(sample, whitened(sample, fit), everything))


def mcd(sample: Linearised, fit: SubsetFit) -> SubsetFit:
    xp, raw = sample.be.xp, fit.raw
    rows = whitened(sample, raw)
    edge = xp.max(xp.where(fit.support, raw.distances, 0.0))
    kept = hard_weights(sample, raw, raw.distances <= edge)
    share, unit = constant(sample.mean(kept))[0, 0], xp.sqrt(raw.reference.inflation)
    half_width = DISTANCE_SPREAD * unit * sample.narrowing[0]

    def terms(squared: Array, unknowns: Array, _: Any, hard: Array) -> Terms:
        radius = unknowns[0]
        gaps = edge * unit + radius - root_of(sample, squared)
        # With no row trimmed there is no boundary, and its radius is left where it is.
        inside = hard + sample.crossing(gaps, xp.where(share < 1 - 1e-6, half_width, 0.0))
        return Terms(inside, inside, inside, (inside - share + 1e-6 * radius,))

    if sample.in_weights:
        offset = scatter_root(sample, rows, terms, kept, others=1, boundary_share=share)
    else:
        offset = moments_offset(sample, rows, kept)
    raw = moved(sample, raw, offset)
    fit = replace(fit, raw=raw, objective=fit.objective + xp.trace(offset.scatter))
    if fit.reweighting_cutoff is None:
        return moved(sample, fit, offset)
    return reweighted(sample, fit, raw.distances, fit.reweighting_cutoff)
