"""Derivatives of the measures of association, and of the weights that maximise them.

A measure is its own formula over a linearised sample. The weights follow the root of its gradient,
which needs second derivatives; where a measure has none, a smooth likeness stands in for it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from robustarray._backend import Array
from robustarray._backend.autodiff import constant, gradient, jacobian
from robustarray._core.linearised import Linearised, carrying, change, following_root
from robustarray._core.table import Table
from robustarray.dependence.bivariate import Association, standard_table
from robustarray.dependence.grid import Grid
from robustarray.dependence.huber import Plane, huber_plane, refitted, whitening, within_reach
from robustarray.dependence.maximum import MaxAssociation
from robustarray.dependence.measures import INDICES, made_consistent
from robustarray.scatter.huber import huber_constants

HARMONICS = 12

# From two standardised variables (2, n) to their association.
Measure = Callable[[Array], Array]


def _standardised(sample: Linearised, values: Array) -> tuple[Array, Array]:
    """Give the columns over constant scales, about constant centres; and those scales."""
    rows = Table(constant(values)[None], sample.weights[None], sample.count[None])
    standard, scale = standard_table(sample.be, rows)
    return standard.columns[0] + change(values) / scale[0], scale[0]


def _huber(sample: Linearised, start: Array) -> Measure:
    """Give Huber's correlation near these two variables, right to second order."""
    be, xp = sample.be, sample.be.xp
    rows = Table(constant(start)[None], sample.weights[None], sample.count[None])
    found = huber_plane(be, rows)[0]
    solution = constant(xp.concat(found, axis=-1))[0, 0]
    cutoff, factor = huber_constants(be, be.arange(3)[2], 2, start.dtype)

    def excess(unknowns: Array, pair: Array) -> Array:
        u = within_reach(be, pair)
        squared = be.squared_norms(whitening(be, Plane(*unknowns[:, None])) @ u)
        # The weights have a corner, and rows that cross it bend the estimate.
        corner = sample.kernel(squared - cutoff, 3 * sample.narrowing[0]) * change(squared) ** 2
        weights = cutoff / xp.maximum(squared, cutoff) - corner / (2 * cutoff)
        shares = sample.shares[0]
        moved = refitted(u @ (shares * xp.sqrt(weights)), (u * shares * weights) @ u.T, factor)
        return xp.concat(moved) - unknowns

    inverse = constant(xp.linalg.inv(jacobian(excess)(solution, constant(start))))

    def measure(pair: Array) -> Array:
        unknowns = solution
        for _ in range(2):
            unknowns = unknowns - inverse @ change(excess(unknowns, pair))
        return unknowns[3] / xp.sqrt(unknowns[2] * unknowns[4])

    return measure


def _smooth_ranks(sample: Linearised, name: str) -> Measure:
    """Replace the sign of each difference by a short Fourier series, whose terms separate."""
    be, xp, shares = sample.be, sample.be.xp, sample.shares[0]
    odd = be.cast(2 * be.arange(HARMONICS) + 1, shares.dtype)[:, None]
    taper = xp.tile(4 / (math.pi * odd) * xp.exp(-((odd / HARMONICS) ** 2)), (2, 1))

    def waves(values: Array) -> tuple[Array, Array]:
        """Give two sets of terms, whose product for two rows is the sign of their difference."""
        phases = odd * (xp.tanh(values / 2) * (0.45 * math.pi))
        sines, cosines = xp.sin(phases), xp.cos(phases)
        return taper * xp.concat([sines, -cosines]), xp.concat([cosines, sines])

    def measure(pair: Array) -> Array:
        if name == "quadrant":
            return xp.prod(xp.tanh(pair / sample.narrowing), axis=0) @ shares
        (first, its), (second, theirs) = waves(pair[0]), waves(pair[1])
        if name == "kendall":
            return xp.sum((first * shares) @ second.T * ((its * shares) @ theirs.T))
        return ((its @ shares) @ first * ((theirs @ shares) @ second)) @ shares

    return measure


def _value(sample: Linearised, pair: Array, name: str, consistent: bool) -> Array:
    if name in ("huber", "pearson"):
        pair = _standardised(sample, pair)[0]
    if name == "huber":
        return _huber(sample, pair)(pair)
    value = sample.be.cast(INDICES[name](sample.over(pair[1:]))(pair[:1])[0], pair.dtype)
    return made_consistent(sample.be.xp, name, value) if consistent else value


def association(
    sample: Linearised, fit: Association, *, measure: str, consistent: bool
) -> Association:
    return replace(
        fit, value=carrying(fit.value, _value(sample, sample.values, measure, consistent))
    )


def max_association(
    sample: Linearised,
    fit: MaxAssociation,
    *,
    grid: Grid,
    pairs: int | None,
    consistent: bool,
    **_: Any,
) -> MaxAssociation:
    if pairs is not None:
        raise NotImplementedError(
            "max_association has no derivative with n_pairs. Use sensitivity_curve."
        )
    xp, width, name = sample.be.xp, len(fit.x_weights), grid.measure
    z, scale = _standardised(sample, sample.values)
    is_x = sample.be.arange(len(z)) < width
    sides = sample.be.cast(xp.stack([is_x, ~is_x]), z.dtype)
    found = sides * (xp.concat([fit.x_weights, fit.y_weights]) * scale[:, 0])
    found = found / xp.max(xp.abs(found), axis=-1, keepdims=True)
    start, spread = _standardised(sample, xp.sum(found[..., None] * z, axis=1))
    found = found / spread
    unit = found / xp.linalg.vector_norm(found, axis=-1, keepdims=True)

    if name == "pearson":
        measure: Measure = lambda pair: INDICES[name](sample.over(pair[1:]))(pair[:1])[0]  # noqa: E731
    else:
        measure = _huber(sample, start) if name == "huber" else _smooth_ranks(sample, name)

    def objective(offset: Array) -> Array:
        # No measure changes with the weights' lengths, so those are held by a penalty.
        along = unit @ offset
        return measure(start + (sides * (offset - along @ unit)) @ z) - along @ along

    offset = following_root(sample.be, gradient(objective), xp.zeros(len(z), dtype=z.dtype))
    moved = (found + sides * offset) / scale.T
    moved = moved / constant(xp.max(xp.abs(moved), axis=-1, keepdims=True))
    moved = moved / xp.linalg.vector_norm(moved, axis=-1, keepdims=True)
    return replace(
        fit,
        value=carrying(fit.value, _value(sample, start, name, consistent)),
        x_weights=carrying(fit.x_weights, moved[0, :width]),
        y_weights=carrying(fit.y_weights, moved[1, width:]),
    )
