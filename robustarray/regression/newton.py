"""Roots of ``sum(score * u) = 0``, by reweighted least squares and then by Newton's steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from robustarray._backend import Array, Backend, tree_map
from robustarray.regression.design import Design

# Newton's steps begin after one this short, and are given up at one this long.
NEAR, TOO_FAR = 0.1, 1.0
# After a step this short, the curvature has hardly changed.
SAME_CURVATURE = 0.003


class Terms(NamedTuple):
    """What each row adds, before its case weight."""

    score: Array
    weight: Array  # a positive stand-in for the slope, with which no step overshoots
    slope: Array  # minus the score's derivative in the linear predictor


class Root(NamedTuple):
    coefficients: Array
    scale: Array  # (b, 1, 1)
    moving: Array  # (b, 1, 1)


class _State(NamedTuple):
    trial: Array
    accepted: Array
    scale: Array
    gap: Array  # the share by which the scale last asked to change
    pace: Array  # the part of that which it may
    length: Array  # of the step from `accepted` to `trial`
    by_newton: Array
    near: Array  # the length below which Newton's step is tried
    inverse: Array
    moving: Array


def find_root(
    be: Backend,
    design: Design,
    start: Root,
    terms: Callable[..., Terms],
    per_row: tuple[Array | None, ...],
    *,
    limit: int,
    rescale: Callable[[Array, Array], Array] | None = None,
    is_near: bool = False,
    shorten: Callable[[Array], Array] | None = None,
) -> Root:
    """Iterate from a start.

    ``terms(predictor, scale, *per_row)`` serves a block of rows. ``rescale(predictor, scale)``
    sees them all, before each step. Steps are measured in units of the scale, unless there is a
    way to `shorten` them.
    """
    xp, table = be.xp, design.rows.table
    eps = float(xp.finfo(design.noise.dtype).eps)
    tolerance = max(1e-9, 300 * eps)

    def step(old: _State) -> tuple[_State, Array]:
        predictor = design.times(old.trial)
        scale, gap, pace = old.scale, old.gap, old.pace
        if rescale is not None:
            scale = rescale(predictor, old.scale)
            gap = (scale - old.scale) / scale
            # A scale and a line that depend on each other can swing for ever, unless damped.
            swings = (gap * old.gap < 0) & (xp.abs(gap) > 0.6 * xp.abs(old.gap)) & old.by_newton
            pace = be.clamp(xp.where(swings, pace / 2, pace * 1.05), 0.01, 1.0)
            scale = scale - (1 - pace) * (scale - old.scale)
        bold = old.length < old.near

        def weighed(predictor: Array, weights: Array | None, *own: Array) -> tuple[Array, Array]:
            score, weight, slope = terms(predictor, scale, *own)
            curvature = slope if be.certainly(xp.all(bold)) else xp.where(bold, slope, weight)
            return (score, curvature) if weights is None else (score * weights, curvature * weights)

        arrays = predictor, table.weights, *per_row
        score, curvature = be.blocks(weighed, arrays, axis=-1, item_bytes=20 * be.nbytes(scale))
        inverse, sound = be.when(
            xp.any(old.moving & ~(old.by_newton & (old.length < SAME_CURVATURE))),
            lambda: design.inverse(design.gram(curvature)),
            (old.inverse, old.moving),
        )
        move = design.mean(score) @ inverse
        unit = scale if shorten is None else 1.0
        length = xp.sqrt(be.squared_norms(move.mT))[..., None] / unit
        worse = (
            old.by_newton
            & ~(length < 1.2 * old.length + 3 * xp.abs(gap))
            & (length > 1e3 * tolerance)
        )
        failed = worse | (bold & ~(sound & (length < TOO_FAR)))
        accepted = xp.where(worse, old.accepted, old.trial)
        move = xp.where(xp.isfinite(length), move if shorten is None else shorten(move), 0.0)
        rounding = 16 * eps * (1 + xp.max(xp.abs(old.trial), axis=-1, keepdims=True)) / unit
        settled = (length <= tolerance + rounding) & (
            xp.abs(gap) <= 10 * tolerance + rounding * unit / scale
        )
        # Newton's steps can go back and forth for ever, so each that does not shrink costs trust.
        circling = bold & (failed | (length > xp.where(old.by_newton, 0.9 * old.length, old.near)))
        new = _State(
            xp.where(failed, accepted, old.trial + move),
            accepted,
            scale,
            gap,
            pace,
            xp.where(failed, xp.inf, length),
            bold & ~failed,
            xp.where(circling, old.near / 2, old.near),
            inverse,
            old.moving & (failed | ~settled),
        )
        if not be.certainly(xp.all(old.moving)):
            new = tree_map(lambda ours, theirs: xp.where(old.moving, ours, theirs), new, old)
        return new, xp.any(new.moving)

    first, size = xp.full_like(start.scale, 0.99 * NEAR if is_near else xp.inf), table.width
    unknown = xp.zeros((start.scale.shape[0], size, size), dtype=first.dtype, device=be.device)
    here, ones = start.coefficients, xp.ones_like(first)
    state = _State(
        here, here, start.scale, 0 * ones, ones, first, ones < 0, NEAR * ones, unknown, ones > 0
    )
    found = be.repeat(step, state, limit, "Refining")
    return Root(found.trial, found.scale, found.moving)
