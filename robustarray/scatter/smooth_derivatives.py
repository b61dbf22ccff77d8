"""Estimating equations of the M-, S- and MM-estimators, which have no boundary to smooth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from robustarray._backend import Array
from robustarray._backend.autodiff import constant
from robustarray._core.linearised import Linearised, carrying
from robustarray._core.rho import bisquare_room
from robustarray.scatter.bisquare import BisquareFit
from robustarray.scatter.derivatives import Offset, Terms, moved, scatter_root, whitened
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.huber import huber_weights


def _root(
    sample: Linearised, fit: ScatterFit, terms: Callable[..., Terms], shared: Any = ()
) -> Offset:
    """Solve equations that are written for the distances of the finished fit."""
    unit = sample.be.xp.sqrt(fit.reference.inflation)
    offset = scatter_root(sample, whitened(sample, fit) / unit, terms, shared=shared)
    return offset._replace(location=offset.location * unit)


def m_scatter(sample: Linearised, fit: ScatterFit) -> ScatterFit:
    be, xp, width = sample.be, sample.be.xp, len(fit.location)

    def terms(squared: Array, *_: Any) -> Terms:
        weights, factor = huber_weights(be, squared, fit.rank, width)
        return Terms(xp.sqrt(weights), weights * factor, xp.ones_like(weights))

    result = moved(sample, fit, _root(sample, fit, terms))
    distances = xp.where(xp.isfinite(result.distances), result.distances, 0.0)
    weights = huber_weights(be, be.clamp(distances, 0.0, 1e9) ** 2, fit.rank, width)[0]
    return replace(result, robustness_weights=carrying(fit.robustness_weights, weights))


def _bisquare(
    sample: Linearised, fit: BisquareFit, size_equation: Callable[..., Array], shared: Any = ()
) -> tuple[BisquareFit, Offset]:
    """Follow a bisquare fit, whose weights fix its location and shape but not its size."""
    be, xp = sample.be, sample.be.xp

    def terms(squared: Array, unknowns: Array, shared: Any) -> Terms:
        room = bisquare_room(be, squared / fit.tuning**2)
        weights = room * room
        balance = weights * squared / xp.maximum(fit.rank, 1)
        return Terms(weights, weights, balance + size_equation(room, unknowns[-1], shared))

    offset = _root(sample, fit, terms, shared)
    result = moved(sample, fit, offset)
    scaled = xp.where(result.distances < fit.tuning, result.distances, fit.tuning) / fit.tuning
    weights = carrying(fit.robustness_weights, (1 - scaled * scaled) ** 2)
    return replace(result, robustness_weights=weights), offset


def _s_estimate(sample: Linearised, fit: BisquareFit) -> tuple[BisquareFit, Offset]:
    level = constant(sample.mean(fit.robustness_weights**1.5))[0, 0]
    return _bisquare(sample, fit, lambda room, *_: room**3 - level)


def s_scatter(sample: Linearised, fit: BisquareFit) -> BisquareFit:
    return _s_estimate(sample, fit)[0]


def mm_scatter(sample: Linearised, fit: BisquareFit) -> BisquareFit:
    assert fit.initial is not None
    initial, offset = _s_estimate(sample, fit.initial)
    growth = sample.be.xp.trace(offset.scatter)
    result = _bisquare(sample, fit, lambda _, ours, theirs: ours - theirs, growth)[0]
    return replace(result, initial=initial)
