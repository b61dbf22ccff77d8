"""Estimators of scatter by name, for the methods that are built on any of them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from robustarray._core import options
from robustarray._core.inputs import Input
from robustarray.scatter.bisquare import mm_scatter, s_scatter
from robustarray.scatter.classical_moments import classical
from robustarray.scatter.deterministic import det_mcd
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.forward import forward_search
from robustarray.scatter.huber import m_scatter
from robustarray.scatter.minimum_determinant import mcd
from robustarray.scatter.minimum_volume import mve
from robustarray.scatter.pairwise import gk, ogk
from robustarray.scatter.projection import stahel_donoho
from robustarray.scatter.regularised import mrcd

Scatter = Callable[..., ScatterFit]

_SEEDED: list[Scatter] = [mcd, mve, stahel_donoho, s_scatter, mm_scatter, forward_search]
_SEEDLESS: list[Scatter] = [classical, det_mcd, mrcd, gk, ogk, m_scatter]
ESTIMATORS: dict[str, Scatter] = {f.__name__: f for f in _SEEDED + _SEEDLESS}
ESTIMATORS["iterated_ogk"] = partial(s_scatter, start="ogk")


def _plain(estimator: Scatter, x: Any, **shared: Any) -> ScatterFit:
    """Give a user's own function a bare array."""
    fit = estimator(x.values if isinstance(x, Input) else x, **shared)
    if not isinstance(fit, ScatterFit):
        raise ValueError(f"method must return a ScatterFit, not a {type(fit).__name__}.")
    return fit


def scatter_named(
    method: Any, seed: int, support_fraction: float | None = None, others: Collection[str] = ()
) -> Scatter:
    """Give a function of ``(x, weights=, nan_policy=)``. `others` are the caller's own methods."""
    seed = options.whole_number("seed", seed, 0)
    if callable(method):
        estimator: Scatter = method if method in ESTIMATORS.values() else partial(_plain, method)
    else:
        estimator = ESTIMATORS[options.choice("method", method, [*others, *ESTIMATORS])]
    bound: dict[str, Any] = {"seed": seed} if estimator in _SEEDED else {}
    if support_fraction is not None:
        if estimator not in (mcd, det_mcd, mve, mrcd):
            raise ValueError(f"support_fraction does not apply to the method {method!r}.")
        bound["support_fraction"] = support_fraction
    return partial(estimator, **bound)
