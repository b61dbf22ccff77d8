"""Scales built on deviations from the median."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array
from robustarray._core import options
from robustarray._core.calibration import chi2_quantile
from robustarray._core.order import share_of
from robustarray._core.rho import bisquare_room, limits_for_breakdown, truncated_moments
from robustarray._core.sample import Sample, log_m_scale
from robustarray.univariate.reduction import reduce_axis

NORMAL_MAD = chi2_quantile(1, 0.5) ** 0.5
TAU_LOCATION_LIMIT, TAU_SCALE_LIMIT = 4.5, 3.0
_CLIP = (TAU_SCALE_LIMIT * NORMAL_MAD) ** 2
# The mean of min(x ** 2, _CLIP) at the normal.
TAU_CONSISTENCY = float(_CLIP * (1 + np.dot([-1, 1], truncated_moments(1, _CLIP, 2))))


class Standardised(NamedTuple):
    centre: Array
    spread: Array  # zero where most values are tied
    scores: Array  # finite, and with a finite square


def scores_of(sample: Sample, deviations: Array, spread: Array) -> Array:
    be = sample.be
    unit = be.xp.where(spread > 0, spread, 1.0)
    limit = 1e15 if unit.dtype == be.xp.float32 else 1e100
    return be.bounded(deviations / unit, limit)


def standardise(sample: Sample) -> Standardised:
    """Centre by the median, and scale by the median absolute deviation."""
    centre = sample.median(sample.values)
    deviations = sample.values - centre
    spread = sample.median(sample.be.xp.abs(deviations), magnitudes=True)
    return Standardised(centre, spread, scores_of(sample, deviations, spread))


def mad_of(sample: Sample) -> Array:
    deviations = sample.be.magnitude(sample.values - sample.median(sample.values))
    return sample.median(deviations, magnitudes=True) / NORMAL_MAD


def mad(
    x: Any,
    *,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give the median absolute deviation from the median, times 1.4826.

    It is zero when most values are equal. The parameters are those of `median`.

    Examples
    --------
    >>> import robustarray as ra
    >>> round(float(ra.mad([1, 2, 3, 4, 100])), 4)
    1.4826
    """
    return reduce_axis(mad_of, x, axis, weights, nan_policy, backend)


def tau_of(sample: Sample) -> tuple[Array, Array]:
    """Give the location and the scale of Maronna and Zamar (2002)."""
    be = sample.be
    centre, spread, scores = standardise(sample)

    def weighed(scores: Array) -> tuple[Array, Array]:
        room = bisquare_room(be, scores * scores * TAU_LOCATION_LIMIT**-2)
        room *= room
        return room, room * scores

    total, shift = sample.means(weighed, scores)
    shift = shift / be.xp.where(total > 0, total, 1.0)

    def clipped(scores: Array) -> tuple[Array]:
        scores = be.clamp(scores - shift, -TAU_SCALE_LIMIT, TAU_SCALE_LIMIT)
        return (scores * scores,)

    variance = sample.means(clipped, scores)[0] / TAU_CONSISTENCY
    return centre + spread * shift, spread * be.xp.sqrt(be.xp.where(spread > 0, variance, 1.0))


def _tau_scale(sample: Sample) -> Array:
    return tau_of(sample)[1]


def tau_scale(
    x: Any,
    *,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give the tau scale: a standard deviation of values clipped at three raw MADs.

    Its efficiency is 83%, and it is zero when the MAD is. The parameters are those of `median`.

    Examples
    --------
    >>> import robustarray as ra
    >>> round(float(ra.tau_scale([1, 2, 3, 4, 100])), 3)
    1.744
    """
    return reduce_axis(_tau_scale, x, axis, weights, nan_policy, backend)


def _m_scale(sample: Sample, *, breakdown: float) -> Array:
    xp = sample.be.xp
    deviations = sample.values - sample.median(sample.values)
    # The equation has no positive root when this order statistic is zero.
    rank = sample.count - share_of(sample.count, breakdown)
    unit = sample.fixed(sample.order_statistic(xp.abs(deviations), rank))
    squared = xp.where(unit > 0, scores_of(sample, deviations, unit) ** 2, 1.0)
    log_limit = log_m_scale(sample, squared, breakdown, xp.full_like(unit, 1.5))
    return unit * xp.exp(log_limit / 2) / float(limits_for_breakdown(1, breakdown)[1]) ** 0.5


def m_scale(
    x: Any,
    *,
    breakdown: float = 0.5,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give the bisquare M-scale of the deviations from the median.

    Parameters
    ----------
    breakdown : float from 0.001 to 0.5
        The share of outliers resisted; less is more efficient. The scale is zero when no more
        than this share differs from the median.
    x, axis, weights, nan_policy, backend
        As in `median`.

    Examples
    --------
    >>> import robustarray as ra
    >>> round(float(ra.m_scale([1, 2, 3, 4, 100])), 2)
    1.86
    """
    breakdown = options.breakdown(breakdown)
    return reduce_axis(_m_scale, x, axis, weights, nan_policy, backend, breakdown=breakdown)
