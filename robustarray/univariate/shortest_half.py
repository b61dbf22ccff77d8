"""The exact MCD of one variable: the run of sorted values with the least variance."""

from __future__ import annotations

from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.calibration import (
    REWEIGHTING_LEVEL,
    bessel,
    cutoff_at_level,
    small_sample,
    truncation_factor,
)
from robustarray._core.order import support_size
from robustarray._core.sample import Sample
from robustarray._core.table import Count, as_float
from robustarray.univariate.ordered import Ordered, in_order, windows
from robustarray.univariate.reduction import reduce_axis
from robustarray.univariate.scale import scores_of


class LocationScale(NamedTuple):
    location: Array
    scale: Array


def _best_run(be: Backend, ordered: Ordered, size: Count) -> tuple[Array, Array]:
    """Give the mean and variance of the tightest run that starts with a whole row.

    The values are centred at their median, which every run contains.
    """
    xp, values = be.xp, be.cast(ordered.values, be.default_float)
    last, exists = windows(be, ordered, size)
    mass, excess = as_float(be, size, values), None
    if ordered.before is not None:
        values = xp.where(xp.isinf(values), 0.0, values)
        excess = ordered.mass_before(be, last + 1) - ordered.before[..., :-1] - mass

    def run_means(terms: Array) -> Array:
        weighed = (
            terms if ordered.weights is None else terms * be.cast(ordered.weights, terms.dtype)
        )
        # Summing outwards from the median keeps far outliers from swamping the runs without them.
        total = be.gather(be.running_total(xp.where(values > 0, weighed, 0.0)), last)
        total += xp.flip(
            be.running_total(xp.flip(xp.where(values < 0, weighed, 0.0), axis=-1)), axis=-1
        )
        return (total if excess is None else total - excess * be.gather(terms, last)) / mass

    squares = run_means(values * values)
    mean = run_means(values)
    variance = xp.where(exists & (values <= 0), squares - mean * mean, xp.inf)
    best = xp.argmin(variance, axis=-1, keepdims=True)
    dtype = ordered.values.dtype
    return be.cast(be.gather(mean, best), dtype), be.cast(be.gather(variance, best), dtype)


def mcd_of(sample: Sample, *, fraction: float | None, reweight: bool) -> LocationScale:
    be, xp = sample.be, sample.be.xp
    size = support_size(sample.count, 1, fraction)
    size = (
        size - (size > sample.count) * 1
        if isinstance(size, int)
        else xp.minimum(size, sample.count)
    )
    centre = sample.fixed(sample.median(sample.values))
    unit = sample.fixed(sample.order_statistic(xp.abs(sample.values - centre), size))
    scores = scores_of(sample, sample.values - centre, unit)

    def best_run(sign: int) -> tuple[Array, Array]:
        return _best_run(
            be,
            in_order(Sample(be, (sample.fixed(sign * scores), sample.weights, sample.count))),
            size,
        )

    mean, variance = best_run(1)
    if sample.weights is not None:
        # The row that counts only in part may be at either end.
        mirrored, its_variance = best_run(-1)
        mean = xp.where(its_variance < variance * (1 - 1e-6), -mirrored, mean)

    count, h = as_float(be, sample.count, unit), as_float(be, size, unit)

    def support(mean: Array) -> Array:
        return sample.nearest(xp.abs(scores - mean), size)

    def variance_of(kept: Array, mean: Array) -> Array:
        return sample.mean(kept * (scores - mean) ** 2) / sample.mean(kept)

    mean = sample.stationary(mean, lambda m: sample.mean(support(m) * scores) * (count / h))
    rank = be.arange(2)[1]
    factors = small_sample(be, "mcd", count, h, rank)
    variance = xp.where(unit > 0, variance_of(support(mean), mean), 1.0)
    variance = variance * truncation_factor(be, h / count, rank, 1)
    inflation = factors["raw"] * bessel(be, h)
    if reweight:
        cutoff, truncation = cutoff_at_level(be, REWEIGHTING_LEVEL, rank, 1, unit.dtype)
        spread = xp.sqrt(variance)
        kept = sample.below(
            xp.abs(scores - mean), spread * xp.sqrt(cutoff * factors["cutoff"]), spread
        )
        mean = sample.mean(kept * scores) / sample.mean(kept)
        variance = xp.where(unit > 0, variance_of(kept, mean), 1.0)
        rows = sample.fixed(sample.mean(kept)) * count
        inflation = truncation * factors["reweighted"] * bessel(be, rows)
    return LocationScale(centre + unit * mean, unit * xp.sqrt(variance * inflation))


def univariate_mcd(
    x: Any,
    *,
    support_fraction: float | None = None,
    reweight: bool = True,
    axis: int | None = 0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> LocationScale:
    """Give the location and scale of `mcd` for each variable alone, found exactly.

    The scale is zero when the support's values are all equal.

    Parameters
    ----------
    support_fraction, reweight
        As in `mcd`.
    x, axis, weights, nan_policy, backend
        As in `median`.

    Examples
    --------
    >>> import robustarray as ra
    >>> location, scale = ra.univariate_mcd([1, 2, 3, 4, 100])
    >>> float(location)
    2.5
    """
    settings = options.subset_settings(support_fraction, reweight)
    found = reduce_axis(mcd_of, x, axis, weights, nan_policy, backend, **settings)
    return LocationScale(*found)
