"""Estimators of one variable's centre."""

from __future__ import annotations

import math
from typing import Any

from robustarray._backend import Array
from robustarray._core import options
from robustarray._core.order import share_of
from robustarray._core.rho import bisquare_room
from robustarray._core.sample import Sample
from robustarray._core.table import as_float
from robustarray.univariate.reduction import reduce_axis
from robustarray.univariate.scale import NORMAL_MAD, standardise

# Each gives 95% efficiency at the normal.
TUNING = {"huber": 1.345, "bisquare": 4.685}


def median_of(sample: Sample) -> Array:
    return sample.median(sample.values)


def median(
    x: Any,
    *,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give the median: the midpoint, where half the weight lies on each side of a gap.

    Parameters
    ----------
    x : array or table
    axis : int or None
        The axis to reduce. None takes all values together.
    weights : array, optional
        Case weights, along the axis or of the shape of x. Only their proportions matter.
    nan_policy : {"raise", "omit"}
        Whether NaN and infinity are refused, or left out of their own slice.
    backend : {"numpy", "cupy", "jax"}, optional
        Where to compute. By default, where the data is.

    Examples
    --------
    >>> import robustarray as ra
    >>> ra.median([[1, 10], [2, 30], [9, 20]])
    array([ 2., 20.])
    >>> float(ra.median([1, 2, 9], weights=[1, 1, 3]))
    9.0
    """
    return reduce_axis(median_of, x, axis, weights, nan_policy, backend)


def _clipped_mean(sample: Sample, *, proportion: float, trimmed: bool) -> Array:
    xp, values = sample.be.xp, sample.values
    cut = share_of(sample.count, proportion)
    low = sample.order_statistic(values, cut, above=True)
    high = sample.order_statistic(values, sample.count - cut)
    centre = sample.fixed(low / 2 + high / 2)
    mean = sample.mean(xp.minimum(xp.maximum(values, low), high) - centre)
    if not trimmed:
        return centre + mean
    share = as_float(sample.be, cut, mean) / as_float(sample.be, sample.count, mean)
    return centre + (mean - share * ((low - centre) + (high - centre))) / (1 - 2 * share)


def _proportion(value: float) -> float:
    return min(options.number("proportion", value, 0, 0.5, "[)"), 0.49997)


def trimmed_mean(
    x: Any,
    *,
    proportion: float = 0.1,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give the mean without the lowest and the highest ``floor(proportion * n)`` values.

    The other parameters are those of `median`.

    Examples
    --------
    >>> import robustarray as ra
    >>> float(ra.trimmed_mean([1, 2, 3, 7, 100], proportion=0.2))
    4.0
    """
    settings = {"proportion": _proportion(proportion), "trimmed": True}
    return reduce_axis(_clipped_mean, x, axis, weights, nan_policy, backend, **settings)


def winsorized_mean(
    x: Any,
    *,
    proportion: float = 0.1,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give the mean once the values that `trimmed_mean` drops equal the nearest that it keeps.

    Examples
    --------
    >>> import robustarray as ra
    >>> float(ra.winsorized_mean([1, 2, 3, 7, 100], proportion=0.2))
    4.2
    """
    settings = {"proportion": _proportion(proportion), "trimmed": False}
    return reduce_axis(_clipped_mean, x, axis, weights, nan_policy, backend, **settings)


def _m_location(sample: Sample, *, psi: str, tuning: float) -> Array:
    be = sample.be
    centre, spread, scores = standardise(sample)
    limit = tuning / NORMAL_MAD

    def equation(shift: Array) -> tuple[Array, Array]:
        residuals = be.clamp(scores - shift, -limit, limit)
        if psi == "huber":
            inside = be.cast(be.xp.abs(residuals) < limit, residuals.dtype)
            return sample.mean(residuals), sample.mean(inside)
        room = bisquare_room(be, residuals * residuals / limit**2)
        return sample.mean(residuals * room * room), sample.mean(room * (5 * room - 4))

    return centre + spread * sample.root(equation, be.xp.zeros_like(centre))


def m_location(
    x: Any,
    *,
    psi: str = "huber",
    tuning: float | None = None,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give an M-estimate of location, from the median and with the MAD as its scale.

    It is the median when the MAD is zero.

    Parameters
    ----------
    psi : {"huber", "bisquare"}
        Huber's function caps a far value's pull; the bisquare takes it away.
    tuning : float, optional
        Where that happens, in MADs. The defaults, 1.345 and 4.685, give 95% efficiency.
    x, axis, weights, nan_policy, backend
        As in `median`.

    Examples
    --------
    >>> import robustarray as ra
    >>> round(float(ra.m_location([1, 2, 3, 4, 100], psi="bisquare")), 6)
    2.5
    """
    default = TUNING[options.choice("psi", psi, TUNING)]
    tuning = default if tuning is None else options.number("tuning", tuning, 0, math.inf, "()")
    return reduce_axis(_m_location, x, axis, weights, nan_policy, backend, psi=psi, tuning=tuning)
