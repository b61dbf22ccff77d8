"""Influence functions of the measures of association, and of their maximum, at the normal."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robustarray._core import options
from robustarray.dependence.measures import MEASURES
from robustarray.theory.multivariate import m_scatter
from robustarray.theory.normal import density

NODES = 200


class MaximumInfluence(NamedTuple):
    value: Any  # (m,)
    x_weights: Any  # (m, p)


def _from_below(limit: Any, function: Any) -> Any:
    """Integrate ``function(t)`` against the normal density, up to each limit."""
    nodes, weights = special.roots_legendre(NODES)
    half = (np.clip(limit, -9, 9)[:, None] + 9) / 2
    t = half * (nodes + 1) - 9
    return (half * density(t) * function(t)) @ weights


def _influence(measure: str, u: Any, v: Any, r: float) -> Any:
    cdf, rest = special.ndtr, (1 - r * r) ** 0.5
    if measure == "pearson":
        return u * v - r * (u * u + v * v) / 2
    if measure == "huber":
        shape = m_scatter(np.column_stack([u, (v - r * u) / rest])).covariance
        return rest * rest * r * (shape[:, 0, 0] - shape[:, 1, 1]) / 2 + rest**3 * shape[:, 0, 1]
    if measure == "quadrant":
        return np.sign(u * v) - 2 / np.pi * np.arcsin(r)
    if measure == "kendall":
        both = _from_below(u, lambda t: cdf((v[:, None] - r * t) / rest))
        return 2 * (4 * both - 2 * cdf(u) - 2 * cdf(v) + 1 - 2 / np.pi * np.arcsin(r))
    above = sum(0.5 - _from_below(w, lambda t: cdf(r * t / (2 - r * r) ** 0.5)) for w in (u, v))
    return 12 * (cdf(u) * cdf(v) + above) - 9 - 18 / np.pi * np.arcsin(r / 2)


def _checked(at: Any, correlation: float, measure: str) -> tuple[Any, float]:
    options.choice("measure", measure, MEASURES)
    return np.atleast_2d(np.asarray(at, dtype=float)), options.number(
        "correlation", correlation, -1, 1, "()"
    )


def association(at: Any, correlation: float, *, measure: str = "spearman") -> Any:
    """Give the influence of points ``(m, 2)`` on a measure, at a standard bivariate normal.

    Examples
    --------
    >>> from robustarray import theory
    >>> theory.association([[9.0, 9.0], [9.0, -9.0]], 0, measure="kendall").round(6)
    array([ 2., -2.])
    """
    points, r = _checked(at, correlation, measure)
    return _influence(measure, points[:, 0], points[:, 1], r)


def max_association(at: Any, correlation: float, *, measure: str = "spearman") -> MaximumInfluence:
    """Give the influence of rows ``(m, p + 1)`` on the maximum (Alfons, Croux and Filzmoser, 2017).

    The p columns of x and the last one, y, are standard normal, and only x's first is correlated
    with y. The quadrant's weights have no influence function.

    Examples
    --------
    >>> from robustarray import theory
    >>> theory.max_association([[0.0, 2.0, 1.0]], 0.5, measure="pearson").x_weights.round(6)
    array([[0., 4.]])
    """
    options.choice("measure", measure, [name for name in MEASURES if name != "quadrant"])
    points, r = _checked(at, options.number("correlation", correlation, 0, 1, "()"), measure)
    u, v, step = points[:, 0], points[:, -1], 1e-5
    slope = (_influence(measure, u + step, v, r) - _influence(measure, u - step, v, r)) / (2 * step)
    growth = {"kendall": 2 / np.pi / (1 - r * r) ** 0.5, "spearman": 6 / np.pi / (4 - r * r) ** 0.5}
    weights = points[:, :-1] * (slope / (r * growth.get(measure, 1.0)))[:, None]
    weights[:, 0] = 0
    return MaximumInfluence(_influence(measure, u, v, r), weights)
