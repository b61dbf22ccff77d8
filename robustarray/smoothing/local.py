"""Tricube-weighted polynomials about many targets, for many series, in blocks.

Neighbouring targets share their points, so their sums are matrix products, and series with the
same x share those products' left side too. On each side of a target the kernel is a polynomial, so
the points that a whole block has on one side enter through a dozen moments.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robustarray._backend import Array, Backend
from robustarray.smoothing.windows import Blocks, Windows
from robustarray.univariate.ordered import totals_before


class Kernel(NamedTuple):
    degree: int
    min_spread: float


@cache
def _taylor(terms: int) -> Any:
    """Give T with ``z**m (1 - z**3)**3 = sum(T[m, k, j] * a**j * b**k)`` for ``z = a + b``."""
    size = 9 + terms
    k, j = np.ogrid[:size, :size]
    coefficients = np.zeros((terms, 2 * size))
    for m in range(terms):
        coefficients[m, m : m + 10 : 3] = 1, -3, 3, -1
    return (coefficients[:, j + k] * special.comb(j + k, k)).reshape(-1, size)


def _taken(be: Backend, values: Array, index: Array) -> Array:
    flat = be.clamp(be.xp.reshape(index, (-1,)), 0, values.shape[0] - 1)
    return be.xp.reshape(be.xp.take(values, flat, axis=0), (*index.shape, *values.shape[1:]))


def _fringe_sums(
    be: Backend, x: Array, sides: Array, block: Blocks, inverse: Array, width: int, terms: int
) -> Array:
    """Sum ``kernel * u**m * sides`` point by point, giving ``(blocks, m, targets, columns)``."""
    xp, index = be.xp, block.start + be.arange(width)
    index = xp.where(index >= block.low, index + (block.left - block.low), index)
    index = xp.where(index >= block.right, index + (block.high - block.right), index)
    own = xp.where((index < block.stop)[..., None], _taken(be, sides, index), 0.0)
    u = _taken(be, x, xp.minimum(index, block.stop - 1))[:, None, :] - block.targets[..., None]
    u *= inverse[..., None]
    weights, sums = be.tricube(u), []
    for power in range(terms):
        if power:
            weights *= u
        sums.append(weights @ own)
    return xp.stack(sums, axis=1)


def _core_sums(
    be: Backend, x: Array, sides: Array, block: Blocks, inverse: Array, width: int, terms: int
) -> Array:
    """Give the same sums over the core, from its moments about the block's two end targets."""
    xp, index, size, (count, targets) = (
        be.xp,
        block.low + be.arange(width),
        9 + terms,
        inverse.shape,
    )
    first, last, band = block.targets[:, :1], block.targets[:, -1:], _taken(be, x, index)
    is_left, is_right = index < block.left, (index >= block.right) & (index < block.high)
    ends = (
        be.gather(band, be.clamp(place - block.low, 0, width - 1))
        for place in (block.low, block.high - 1)
    )
    extents = be.clamp(xp.stack([first - next(ends), next(ends) - last], axis=1), 0.0, float("inf"))
    shrink = xp.where(extents > 0, 1 / extents, 0.0)
    gaps = xp.where(is_left, (first - band) * shrink[:, 0, :], (band - last) * shrink[:, 1, :])
    powers = xp.moveaxis(be.powers(be.clamp(gaps, 0.0, 1.0), size), 0, 1)
    own = _taken(be, sides, index).mT
    halves = [
        powers @ (own * be.cast(half, x.dtype)[:, None, :]).mT for half in (is_left, is_right)
    ]
    moments = xp.reshape(xp.stack(halves, axis=2), (count, 2 * size, -1))

    # Without a core on its side, a target may lie many reaches from the block's end.
    offsets = xp.stack([block.targets - first, last - block.targets], axis=1) * inverse[:, None, :]
    offsets, ratios = (
        be.powers(be.clamp(a, 0.0, 1.0), size) for a in (offsets, extents * inverse[:, None, :])
    )
    factors = be.asarray(_taylor(terms), x.dtype) @ xp.reshape(offsets, (size, -1))
    factors = xp.reshape(factors, (terms, *ratios.shape))
    factors *= ratios
    factors = xp.reshape(
        xp.permute_dims(factors, (2, 0, 1, 3, 4)), (count, terms, 2 * size, targets)
    )
    # Odd powers of u are negative on the left.
    signs = be.asarray([[(-1.0) ** m, 1.0] * size for m in range(terms)], x.dtype)
    return factors.mT @ (moments[:, None, ...] * signs[..., None])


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
    xp, (groups, series, _) = be.xp, y.shape
    sides = be.copy(xp.reshape(xp.concat([mass, mass * y], axis=1).mT, (-1, 2 * series)))
    present = xp.isfinite(x)
    extent = xp.max(xp.where(present, x, x[:, :1]), axis=-1, keepdims=True) - x[:, :1]
    flat_x = xp.reshape(xp.where(present, x, x[:, :1]), (-1,))
    least = xp.repeat(kernel.min_spread * extent, windows.blocks.start.shape[0] // groups, axis=0)
    terms = 2 * kernel.degree + 1

    def fit(block: Blocks, least: Array) -> Array:
        inverse = xp.where(block.reach > 0, 1 / block.reach, 0.0)
        sums = _fringe_sums(be, flat_x, sides, block, inverse, windows.fringe, terms)
        if windows.core:
            sums += _core_sums(be, flat_x, sides, block, inverse, windows.core, terms)
        moments = [sums[:, m, :, :series] for m in range(terms)]
        products = [sums[:, m, :, series:] for m in range(kernel.degree + 1)]
        return _at_target(be, moments, products, ((least * inverse) ** 2)[..., None])

    size = windows.blocks.targets.shape[-1]
    cells = (4 * size + 2 * series) * windows.fringe + (25 + 2 * series) * windows.core
    each = (cells + (200 + 20 * series) * size) * be.itemsize(y)
    fits = be.blocks(fit, (windows.blocks, least), axis=0, item_bytes=each, nested=True)
    fits = xp.reshape(fits, (groups, -1, series))[:, : windows.length, :].mT
    targets, reach = (
        xp.reshape(a, (groups, 1, -1))[..., : windows.length] for a in windows.blocks[:2]
    )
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
