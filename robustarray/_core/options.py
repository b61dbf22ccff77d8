"""Checks on keyword options. Each returns a plain, hashable Python value."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from robustarray._backend import backend_of

T = TypeVar("T")


def _static(name: str, value: Any) -> Any:
    if getattr(value, "shape", None) != ():
        return value
    be = backend_of(value)
    if be.is_traced(value):
        raise ValueError(
            f"{name} is traced, but options must be static under jit, vmap and grad. "
            "Bind it with functools.partial, or list it in static_argnames."
        )
    return be.to_host(value).item()


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    value = _static(name, value)
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        limits = f"of at least {least}" if math.isinf(most) else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, low: float, high: float, ends: str = "[]") -> float:
    """Check a number against an interval whose `ends` are written as in mathematics."""
    value = _static(name, value)
    if isinstance(value, Real) and not isinstance(value, bool):
        real = float(value)
        if low < real < high or (real, ends[0]) == (low, "[") or (real, ends[1]) == (high, "]"):
            return real
    raise ValueError(f"{name} must be a number in {ends[0]}{low}, {high}{ends[1]}, not {value!r}.")


def flag(name: str, value: Any) -> bool:
    value = _static(name, value)
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: T, allowed: Collection[Any]) -> T:
    if not isinstance(value, str | None) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
    return value


def support_fraction(value: float | None) -> float | None:
    return None if value is None else number("support_fraction", value, 0.5, 1)


def breakdown(value: float) -> float:
    return number("breakdown", value, 0.001, 0.5)


def subset_settings(fraction: float | None, reweight: bool) -> dict[str, Any]:
    return {"fraction": support_fraction(fraction), "reweight": flag("reweight", reweight)}
