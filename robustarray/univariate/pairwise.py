"""Qn and Sn (Rousseeuw and Croux, 1993): scales that need no centre."""

from __future__ import annotations

import math
from typing import Any

from scipy import special

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.sample import Sample
from robustarray._core.table import Count
from robustarray.univariate.differences import select_difference
from robustarray.univariate.ordered import Ordered, in_order, windows
from robustarray.univariate.reduction import reduce_axis

QN_CONSISTENCY = float(1 / (math.sqrt(2) * special.ndtri(5 / 8)))
SN_CONSISTENCY = 1.1926
# Croux and Rousseeuw (1992): factors for n = 2 to 9, then a in n / (n + a) for even and odd n.
QN_SMALL_SAMPLE = (0.399, 0.994, 0.512, 0.844, 0.611, 0.857, 0.669, 0.872), (3.8, 1.4)
SN_SMALL_SAMPLE = (0.743, 1.851, 0.954, 1.351, 0.993, 1.198, 1.005, 1.131), (0.0, -0.9)


def _small_sample_factor(be: Backend, count: Count, like: Array, factors: Any) -> Array:
    xp, count = be.xp, be.asarray(count)
    listed, shifts = (be.asarray(part, like.dtype) for part in factors)
    flat = xp.reshape(count, (-1,))
    n = be.cast(flat, like.dtype)
    tabled = xp.take(listed, be.clamp(flat - 2, 0, 7))
    return xp.reshape(xp.where(flat < 10, tabled, n / (n + xp.take(shifts, flat % 2))), count.shape)


def qn_of(sample: Sample, *, small_sample: bool = False) -> Array:
    be = sample.be
    n, half = (be.cast(be.asarray(c), be.default_float) for c in (sample.count, sample.count // 2))
    share = half * (half + 1) / be.clamp(n * (n - 1), 1.0, math.inf)
    ordered = in_order(sample)
    gap = select_difference(be, ordered, sample.count, share)
    if type(sample) is not Sample:
        from robustarray.univariate.pairwise_derivatives import moving_difference

        gap = moving_difference(sample, gap)  # type: ignore[arg-type]
    if small_sample:
        gap = gap * _small_sample_factor(be, sample.count, gap, QN_SMALL_SAMPLE)
    return QN_CONSISTENCY * gap


def qn(
    x: Any,
    *,
    small_sample: bool = True,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give 2.2191 times the first quartile of the distances between pairs of values.

    Its efficiency is 82% and its breakdown point 50%. It is zero when a quarter of the pairs
    are tied.

    Parameters
    ----------
    small_sample : bool
        Whether to apply the factor that removes most of its bias at small n.
    x, axis, weights, nan_policy, backend
        As in `median`. A pair's weight is the product of its values' weights.

    Examples
    --------
    >>> import robustarray as ra
    >>> round(float(ra.qn([1, 2, 3, 4, 100], small_sample=False)), 4)
    2.2191
    """
    corrected = options.flag("small_sample", small_sample)
    return reduce_axis(qn_of, x, axis, weights, nan_policy, backend, small_sample=corrected)


def reach_to_half(be: Backend, ordered: Ordered, points: Array, mass: Count) -> Array:
    """Give each point's distance to the far end of the nearest run that holds `mass`."""
    xp, values, length = be.xp, ordered.values, ordered.values.shape[-1]

    def far_ends(last: Array, exists: Array) -> Array:
        return xp.where(exists, be.gather(values, last), xp.inf)

    ends = far_ends(*windows(be, ordered, mass))
    midpoints = values / 2 + ends / 2

    def reach(points: Array) -> Array:
        # Runs whose midpoint is below a point end too soon, and the others begin too late.
        turn = be.search_sorted(midpoints, points)
        earlier = xp.where(turn > 0, be.gather(values, be.clamp(turn - 1, 0, length)), -xp.inf)
        later = xp.where(turn < length, be.gather(ends, be.clamp(turn, 0, length - 1)), xp.inf)
        return xp.abs(xp.minimum(points - earlier, later - points))

    return be.blocks(reach, (points,), axis=-1, item_bytes=6 * be.nbytes(points[..., 0]))


def _sn(sample: Sample, *, small_sample: bool) -> Array:
    be, ordered = sample.be, in_order(sample)
    mass, rank = sample.count // 2 + 1, (sample.count + 1) // 2
    if type(sample) is Sample:
        # Look-ups are several times faster in ascending order.
        points = ordered.values
        points = (
            points if ordered.weights is None else be.xp.where(be.xp.isinf(points), 0.0, points)
        )
        ascending = Sample(be, (points, ordered.weights, sample.count))
        gap = ascending.order_statistic(reach_to_half(be, ordered, points, mass), rank)
    else:
        from robustarray.univariate.pairwise_derivatives import moving_reach

        reach = reach_to_half(be, ordered, sample.fixed(sample.values), mass)
        gap = sample.order_statistic(moving_reach(sample, reach), rank)  # type: ignore[arg-type]
    if small_sample:
        gap = gap * _small_sample_factor(be, sample.count, gap, SN_SMALL_SAMPLE)
    return SN_CONSISTENCY * gap


def sn(
    x: Any,
    *,
    small_sample: bool = True,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give 1.1926 times the median of each value's median distance to the others.

    Its efficiency is 58% and its breakdown point 50%. It is zero when most values are equal.
    The parameters are those of `qn`.

    Examples
    --------
    >>> import robustarray as ra
    >>> round(float(ra.sn([1, 2, 3, 4, 100], small_sample=False)), 4)
    2.3852
    """
    corrected = options.flag("small_sample", small_sample)
    return reduce_axis(_sn, x, axis, weights, nan_policy, backend, small_sample=corrected)
