"""Constants that make estimates consistent at the normal, and right in small samples.

They are tabulated on the host and read on the device, because a member's row count and rank
are known only there.
"""

from __future__ import annotations

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from scipy import special

from robustarray._backend import Array, Backend

GRID = 1024
REWEIGHTING_LEVEL = 0.975


def chi2_quantile(freedom: float, level: float) -> float:
    return float(2 * special.gammaincinv(freedom / 2, level))


def freedom_of(be: Backend, rank: Array, dtype: Any) -> Array:
    """Give a rank as degrees of freedom: a float, and one for a fit that is a single point."""
    return be.clamp(be.cast(rank, dtype), 1.0, float("inf"))


def bessel(be: Backend, rows: Array) -> Array:
    """Give the factor from a divisor of `rows` to one of ``rows - 1``."""
    rows = be.clamp(rows, 2.0, float("inf"))
    return rows / (rows - 1)


@cache
def _by_rank_and_share(width: int, what: str) -> Any:
    """Tabulate against the root of the trimmed share, in which both functions are smooth."""
    share = 1 - np.linspace(0, 1, GRID + 1)[:-1] ** 2
    rank = np.arange(1, width + 1)[:, None]
    half_quantile = special.gammaincinv(rank / 2, share)
    if what == "truncation":
        values = share / special.gammainc(rank / 2 + 1, half_quantile)
    else:
        values = 2 * np.where(share < 1, half_quantile, half_quantile[:, 1:2])
    return np.concatenate([np.ones((1, GRID)), values]).ravel()


def _interpolate(be: Backend, table: Any, rank: Array, share: Array) -> Array:
    xp = be.xp
    trimmed = xp.where(share <= 1, 1 - share, 0.0)
    place = be.clamp(xp.sqrt(trimmed) * GRID, 0.0, GRID - 1.001)
    below = xp.floor(place)
    index = rank * GRID + be.cast(below, rank.dtype)
    values = be.asarray(table, share.dtype)
    low, high = (
        xp.reshape(xp.take(values, xp.reshape(index + k, (-1,))), index.shape) for k in (0, 1)
    )
    return low + (place - below) * (high - low)


def truncation_factor(be: Backend, share: Array, rank: Array, width: int) -> Array:
    """Give the factor that makes the covariance of the innermost `share` of a normal consistent."""
    return _interpolate(be, _by_rank_and_share(width, "truncation"), rank, share)


def chi2_at_share(be: Backend, share: Array, rank: Array, width: int) -> Array:
    """Give the chi-square quantile at a level that depends on the member."""
    return _interpolate(be, _by_rank_and_share(width, "quantile"), rank, share)


@cache
def _by_rank(width: int, level: float) -> Any:
    rank = np.arange(1, width + 1)
    quantile = 2 * special.gammaincinv(rank / 2, level)
    factor = level / special.gammainc(rank / 2 + 1, quantile / 2)
    return np.concatenate([np.ones((1, 2)), np.column_stack([quantile, factor])])


def cutoff_at_level(
    be: Backend, level: float, rank: Array, width: int, dtype: Any
) -> tuple[Array, Array]:
    """Give the chi-square quantile at a fixed level, and its truncation factor."""
    quantile, factor = _by_rank(width, level).T
    return at_rank(be, quantile, rank, dtype), at_rank(be, factor, rank, dtype)


def at_rank(be: Backend, table: Any, rank: Array, dtype: Any) -> Array:
    """Read a host table that has an entry for each rank from zero."""
    xp = be.xp
    return xp.reshape(xp.take(be.asarray(table, dtype), xp.reshape(rank, (-1,))), rank.shape)


@cache
def simulated_curves(estimator: str) -> dict[str, Any]:
    """Load the polynomials that ``benchmarks/calibrate.py`` fitted to simulations."""
    stored = json.loads((files(__package__) / "curves" / f"{estimator}.json").read_text())
    return {key: value if key == "names" else np.array(value) for key, value in stored.items()}


def curve_coordinates(xp: Any, count: Array, size: Array, rank: Array) -> Array:
    """Place a problem by its scarcity of rows, its dimension and its trimmed share."""
    scarcity = xp.sqrt(xp.log1p((rank + 1) / (size - rank)))
    trimmed = xp.sqrt(xp.abs(1 - size / count))
    return xp.stack(xp.broadcast_arrays(scarcity, 1 / xp.sqrt(rank), trimmed), axis=-1)


def small_sample(
    be: Backend, estimator: str, count: Array, size: Array, rank: Array
) -> dict[str, Array]:
    """Give an estimator's simulated factors for `count` rows with a support of `size`."""
    xp, curves = be.xp, simulated_curves(estimator)
    dimension = freedom_of(be, rank, count.dtype)
    place = curve_coordinates(xp, count, xp.maximum(size, dimension + 1), dimension)
    # Polynomials are not trusted outside the simulated range.
    low, high = (be.asarray(curves[end], count.dtype) for end in ("low", "high"))
    place = xp.minimum(xp.maximum(place, low), high)
    terms = xp.prod(place[..., None, :] ** be.asarray(curves["powers"], count.dtype), axis=-1)
    factors = xp.exp(terms @ be.asarray(curves["coefficients"], count.dtype))
    return {name: factors[..., k] for k, name in enumerate(curves["names"])}
