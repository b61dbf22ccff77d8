"""Tricube-weighted polynomials about many targets, for many series, in blocks.

Neighbouring targets share a band of the sorted points, so their sums are matrix products. Series
with the same x share those products' left side too.
"""

from __future__ import annotations

from typing import NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.table import Count
from robustarray.univariate.ordered import totals_before

TARGETS_PER_BLOCK = 48


class Kernel(NamedTuple):
    degree: int
    min_spread: float


class Windows(NamedTuple):
    """Sorted targets in blocks, with each one's reach and each block's band."""

    targets: Array  # (g, blocks, size)
    reach: Array  # (g, blocks, size)
    starts: Array  # (g, blocks, 1)
    width: int
    length: int  # the targets, less the padding of the last block


def windows_of(be: Backend, x: Array, targets: Array, nearest: Count, most: int) -> Windows:
    """Find each target's `nearest` points in sorted ``x (g, n)``; absent ones are infinite.

    `most` bounds the width of a band, for a backend that cannot wait to measure it.
    One below n says that the targets are the points themselves.
    """
    xp, (groups, count), length = be.xp, x.shape, targets.shape[-1]
    size = max(1, min(TARGETS_PER_BLOCK, length, 2 * TARGETS_PER_BLOCK * length // count))
    nearest = xp.reshape(be.asarray(nearest), (-1, 1))
    padded = be.clamp(be.arange(-(-length // size) * size), 0, length - 1)
    targets = xp.take(targets, padded, axis=-1)
    # A window moves on once the target passes the midpoint of its first point and the next one.
    ahead = xp.broadcast_to(be.arange(count) + nearest, x.shape)
    following = xp.where(ahead < count, be.gather(x, be.clamp(ahead, 0, count - 1)), xp.inf)
    first = be.search_sorted(x / 2 + following / 2, targets)
    if most < count:
        # Among ties, each window then holds its own target, so a band is at most two windows.
        first = xp.maximum(first, padded - nearest + 1)
    first = be.clamp(first, 0, count - 1)
    last = be.clamp(first + nearest - 1, 0, count - 1)
    reach = xp.maximum(targets - be.gather(x, first), be.gather(x, last) - targets)
    first, last = (xp.reshape(ends, (groups, -1, size)) for ends in (first, last))
    shape = first.shape
    width = be.known(xp.max(last[..., -1] - first[..., 0]) + 1, min(most, count))
    starts = be.clamp(first[..., :1], 0, count - width)
    return Windows(xp.reshape(targets, shape), xp.reshape(reach, shape), starts, width, length)


def _at_target(be: Backend, moments: list[Array], products: list[Array], least: Array) -> Array:
    """Evaluate at zero the polynomial with these sums of u ** k and of u ** k * y.

    It loses a degree for each that the weighted points are too few to support.
    """
    xp, tiny = be.xp, float(be.xp.finfo(least.dtype).eps) ** 0.7
    share = 1 / moments[0]
    mean, second, level = moments[1] * share, moments[2] * share, products[0] * share
    variance = second - mean * mean
    sloped = variance > tiny * second + least
    variance = xp.where(sloped, variance, 1.0)
    covariance = products[1] * share - mean * level
    value = level - xp.where(sloped, covariance / variance * mean, 0.0)
    if len(products) == 2:
        return value
    third, fourth = moments[3] * share, moments[4] * share
    # What is left of u ** 2 after its own regression on 1 and u.
    lean = (third - mean * second) / variance
    rest = fourth - second * second - lean * lean * variance
    curved = sloped & (rest > tiny * fourth)
    bend = (products[2] * share - second * level - lean * covariance) / xp.where(curved, rest, 1.0)
    return value + xp.where(curved, bend * (lean * mean - second), 0.0)


def local_fits(
    be: Backend, x: Array, y: Array, mass: Array, windows: Windows, kernel: Kernel
) -> Array:
    """Smooth ``y (g, m, n)`` under weights. A target with no weight in reach gets NaN."""
    xp, (groups, series, count) = be.xp, y.shape
    sides = be.copy(xp.reshape(xp.concat([mass, mass * y], axis=1).mT, (-1, 2 * series)))
    present = xp.isfinite(x)
    extent = xp.max(xp.where(present, x, x[:, :1]), axis=-1, keepdims=True) - x[:, :1]
    flat_x = xp.reshape(xp.where(present, x, x[:, :1]), (-1,))
    inverse = xp.where(windows.reach > 0, 1 / windows.reach, 0.0)
    least = (kernel.min_spread * extent[..., None] * inverse) ** 2

    def fit(targets: Array, inverse: Array, least: Array, starts: Array) -> Array:
        index = xp.reshape(starts + be.arange(windows.width), (-1,))
        band = xp.reshape(xp.take(flat_x, index), (-1, 1, windows.width))
        own = xp.reshape(xp.take(sides, index, axis=0), (-1, windows.width, 2 * series))
        u = band - targets[..., None]
        u *= inverse[..., None]
        terms, sums = be.tricube(u), []
        for power in range(2 * kernel.degree + 1):
            if power:
                terms *= u
            sums.append(terms @ (own if power <= kernel.degree else own[..., :series]))
        moments = [total[..., :series] for total in sums]
        products = [total[..., series:] for total in sums[: kernel.degree + 1]]
        return _at_target(be, moments, products, least[..., None])

    starts = windows.starts + count * be.arange(groups)[:, None, None]
    arrays = tuple(
        xp.reshape(a, (-1, a.shape[-1])) for a in (windows.targets, inverse, least, starts)
    )
    each = windows.width * (12 * windows.targets.shape[-1] + 2 * series) * be.itemsize(y)
    fits = be.blocks(fit, arrays, axis=0, item_bytes=each)
    fits = xp.reshape(fits, (groups, -1, series))[:, : windows.length, :].mT
    targets, reach = (xp.reshape(a, (groups, 1, -1))[..., : windows.length] for a in windows[:2])
    return be.when(
        xp.any(reach == 0),
        lambda: xp.where(reach == 0, tie_means(be, x, y, mass, targets), fits),
        fits,
    )


def tie_means(be: Backend, x: Array, y: Array, mass: Array, targets: Array) -> Array:
    """Average all points whose x is the target's, however many more than a window they are."""
    xp, count = be.xp, x.shape[-1]
    low = be.search_sorted(x, targets[:, 0, :])
    high = count - be.search_sorted(-xp.flip(x, axis=-1), -targets[:, 0, :])

    def between(terms: Array) -> Array:
        totals = totals_before(be, terms)
        return be.cast(
            be.take_rows(totals, high[:, None, :]) - be.take_rows(totals, low[:, None, :]), y.dtype
        )

    weight = between(mass)
    return xp.where(weight > 1e-9, between(mass * y) / weight, xp.nan)
