"""The Forward Search's test for outliers (Riani, Atkinson and Cerioli, 2009).

A curve is held with the subset size m as its index. The device never needs a quantile: a
distance is above the envelope of level g just when its chance of being exceeded is below 1 - g.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robustarray._backend import Array, Backend
from robustarray._core.calibration import truncation_factor


def envelope(level: float, m: Any, n: int, p: int) -> Any:
    """Give a quantile of the minimum distance outside a subset of m of n clean rows."""
    tail = special.betaincinv(n - m, m + 1, 1 - level)
    ratio = 1 / special.betaincinv((m - p) / 2, p / 2, tail) - 1
    inner = special.gammaincinv(p / 2, m / n)
    return np.sqrt(m / n / special.gammainc(p / 2 + 1, inner) * (m * m - 1) / m * ratio)


class Verdict(NamedTuple):
    signal: Array  # (b, 1); -1 if there is none
    clean_size: Array


class _Curve:
    def __init__(self, be: Backend, distances: Array, width: int) -> None:
        self.be, self.width = be, width
        self.values = be.cast(distances, be.default_float)

    def chance(self, values: Array, m: Array, n: Array) -> Array:
        """Give the chance that a search of n clean rows exceeds `values` at size m."""
        be, xp, p = self.be, self.be.xp, self.width
        defined = (m > p) & (m < n) & ~xp.isnan(values)
        m, n = (be.cast(size, values.dtype) for size in (m, n))
        m, n = xp.where(defined, m, p + 1.0), xp.where(defined, n, p + 2.0)
        factor = truncation_factor(be, m / n, be.arange(1)[0] + p, p) * (m * m - 1) / m
        ratio = xp.where(defined, values * values / factor, 0.0)
        tail = be.ratio_tail(xp.full_like(m, p), m - p, ratio)
        chance = be.ratio_tail(2 * (m + 1), 2 * (n - m), (1 - tail) / tail)
        return xp.where(defined, chance, xp.nan)


def _shifted(be: Backend, values: Array, by: int) -> Array:
    """Give the entry `by` places further on, repeating the ends."""
    index = be.clamp(be.arange(values.shape[-1]) + by, 0, values.shape[-1] - 1)
    return be.xp.take(values, index, axis=-1)


def _first(be: Backend, holds: Array, m: Array, otherwise: Array) -> Array:
    return be.xp.min(be.xp.where(holds, m, otherwise), axis=-1, keepdims=True)


def _signal(curve: _Curve, m: Array, n: Array, start: Array) -> Array:
    """Find the first size at which the curve leaves the envelopes for all n rows, or n."""
    be, xp, values = curve.be, curve.be.xp, curve.values
    chance = xp.where(m >= start, curve.chance(values, m, n), xp.nan)
    before, after = _shifted(be, chance, -1), xp.where(m < n - 1, _shifted(be, chance, 1), xp.nan)
    worse, better = xp.maximum(before, after), xp.minimum(before, after)
    extreme = curve.chance(values, xp.broadcast_to(n - 1, values.shape), n) < 0.01

    low = be.running_total(chance > 0.99)
    confirmed = (
        ~(curve.chance(values, m, m + 1) > 0.99)
        | (xp.count_nonzero(chance < 1e-4, axis=-1, keepdims=True) >= 10)
        | ((chance < 1e-5) & (worse < 1e-5))
        | (_shifted(be, low, 31) - low >= 2)
    )
    central = (((chance < 1e-4) & (worse < 1e-4)) | (chance < 1e-5)) & confirmed
    final = ((chance < 1e-3) & (better < 1e-3) & (worse < 0.01)) | (chance < 1e-5)
    final = xp.where(m == n - 1, chance < 0.01, xp.where(m == n - 2, chance < 1e-3, final))
    final_length = be.cast(xp.floor(13 * xp.sqrt(be.cast(n, values.dtype) / 200)), n.dtype)
    found = xp.where(m >= n - final_length, final, central) | extreme
    return _first(be, found & (m >= xp.minimum(start + 2, n - 1)) & (m < n), m, n)


def _resuperimposed(curve: _Curve, m: Array, n: Array, signal: Array) -> Array:
    """Find the clean size: one short of the least sample whose envelopes the curve breaks."""
    be, xp, values = curve.be, curve.be.xp, curve.values
    watched = m >= signal - 1
    stop = n + 1
    for lag in (1, 2, 3):
        breaks = watched & (m + lag <= n) & (curve.chance(values, m, m + lag) < 0.01)
        stop = xp.minimum(stop, _first(be, breaks, m + lag, n + 1))

    # Envelopes fall as the sample grows, so the first earlier break can be bisected for.
    def narrow(bracket: tuple[Array, Array]) -> tuple[Any, Array]:
        low, high = bracket
        middle = (low + high) // 2
        chance = curve.chance(xp.where(watched & (m < middle - 3), values, xp.nan), m, middle)
        breaks = xp.any(chance < 1e-3, axis=-1, keepdims=True)
        low, high = (
            xp.where(breaks, low, xp.minimum(middle + 1, high)),
            xp.where(breaks, middle, high),
        )
        return (low, high), xp.any(low < high)

    stop = xp.minimum(be.repeat(narrow, (xp.minimum(signal, stop), stop), 32)[1], n)

    # A peak and then a dip below the envelopes is a second group joining; it began at the peak.
    chance = xp.where(watched, curve.chance(values, m, stop), xp.nan)
    broken = _first(be, chance < xp.where(m >= stop - 3, 0.01, xp.full_like(chance, 1e-3)), m, n)
    dip = _first(be, (m > broken) & (chance > 0.99), m, n)
    heights = xp.where((m >= signal) & (m < dip), values, -1.0)
    peak = _first(be, heights == xp.max(heights, axis=-1, keepdims=True), m, n)
    return xp.where((broken < stop - 1) & (dip < n), peak, stop - 1)


def verdict(be: Backend, distances: Array, n: Array, width: int) -> Verdict:
    """Test ``distances (b, length)``, the curves of members with ``n (b, 1)`` rows."""
    xp = be.xp
    m = xp.broadcast_to(be.arange(distances.shape[-1]), distances.shape)
    start = be.clamp(n // 5 * 3 + n % 5 * 3 // 5, width + 1, distances.shape[-1])
    curve = _Curve(be, xp.where(m >= start, distances, xp.nan), width)
    signal = _signal(curve, m, n, start)
    clean = be.when(
        xp.any(signal < n), lambda: xp.where(signal < n, _resuperimposed(curve, m, n, signal), n), n
    )
    return Verdict(xp.where(signal < n, signal, -1), clean)
