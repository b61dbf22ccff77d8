"""Generators of synthetic data. Nothing here describes real people or policies."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from robustarray._core import options

__all__ = ["RATING_FACTORS", "MotorBook", "contaminated_normal", "motor_book"]

RATING_FACTORS = ("driver_age", "licence_years", "power_kw", "weight_kg", "value")


def contaminated_normal(
    n: int, p: int, *, share: float = 0.1, shift: float = 5.0, seed: int = 0
) -> tuple[Any, Any]:
    """Draw standard normal rows, and add `shift` to every column of a random `share` of them.

    Returns the rows and a mask of the shifted ones.

    Examples
    --------
    >>> from robustarray.datasets import contaminated_normal
    >>> x, shifted = contaminated_normal(100, 3, share=0.2)
    >>> x.shape, int(shifted.sum())
    ((100, 3), 20)
    """
    n, p = options.whole_number("n", n, 1), options.whole_number("p", p, 1)
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    shifted = rng.permutation(n) < round(options.number("share", share, 0, 1) * n)
    x[shifted] += shift
    return x, shifted


class MotorBook(NamedTuple):
    """A synthetic portfolio, with the truth about its errors."""

    columns: dict[str, Any]
    errors: Any  # the kind of error planted in each row, or ""


def motor_book(n: int = 100_000, *, error_share: float = 0.005, seed: int = 0) -> MotorBook:
    """Make a synthetic motor portfolio in which a share of the rows holds a keying error.

    Examples
    --------
    >>> from robustarray.datasets import motor_book
    >>> book = motor_book(1000)
    >>> list(book.columns)[:4], int((book.errors != "").sum())
    (['policy', 'region', 'driver_age', 'licence_years'], 5)
    """
    n = options.whole_number("n", n, 1)
    rng = np.random.default_rng(seed)
    age = np.round(20 + 62 * rng.beta(3.0, 3.6, n))
    licence = np.maximum(np.round(age - 18 - 9 * rng.beta(3.0, 4.0, n)), 0)
    power = np.round(35 + 150 * rng.beta(3.5, 6.0, n))
    weight = np.round(750 + 5.5 * power + rng.normal(0, 90, n))
    value = np.round(1500 + 150 * power + 4 * weight + rng.normal(0, 1900, n), -1)
    exposure = np.round(np.minimum(rng.uniform(0.05, 2.5, n), 1), 3)
    claims = rng.poisson(exposure * 0.1 * np.exp(0.8 * (age < 30) + 0.006 * (power - 90)))

    errors = np.full(n, "", dtype=object)
    count = round(options.number("error_share", error_share, 0, 1) * n)
    slip, unit, swap, pair = np.array_split(rng.permutation(n)[:count], 4)
    value[slip] *= 10
    errors[slip] = "value times 10"
    weight[unit] = np.round(weight[unit] / 10)
    errors[unit] = "weight lost a digit"
    power[swap], weight[swap] = weight[swap], power[swap]
    errors[swap] = "power and weight swapped"
    licence[pair] = age[pair] + 1
    errors[pair] = "licence older than driver"

    factors = dict(zip(RATING_FACTORS, (age, licence, power, weight, value), strict=True))
    columns = {
        "policy": np.arange(1, n + 1),
        "region": rng.choice(["north", "south", "east", "west"], n),
        **factors,
        "exposure": exposure,
        "claims": claims,
    }
    return MotorBook(columns, errors)
