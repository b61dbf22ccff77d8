"""Influence functions of affine equivariant estimators at the standard normal.

With s the squared length of x, each is ``L(s) x`` for the location and
``A(s) (x x' - s I / p) + Z(s) I`` for the scatter.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robustarray._core import options
from robustarray._core.calibration import REWEIGHTING_LEVEL, chi2_quantile
from robustarray._core.rho import limits_for_breakdown, limits_for_efficiency, truncated_moments
from robustarray.scatter.bisquare import efficiency_target
from robustarray.scatter.huber import LEVEL as HUBER_LEVEL


class ScatterInfluence(NamedTuple):
    location: Any  # (m, p)
    covariance: Any  # (m, p, p)


def _points(at: Any) -> tuple[Any, Any, int]:
    x = np.atleast_2d(np.asarray(at, dtype=float))
    return x, np.sum(x * x, axis=1), x.shape[1]


def _equivariant(x: Any, location: Any, shape: Any, size: Any) -> ScatterInfluence:
    identity, s = np.eye(x.shape[1]), np.sum(x * x, axis=1)
    diagonal = size - shape * s / x.shape[1]
    scatter = (shape[:, None] * x)[:, :, None] * x[:, None, :] + diagonal[:, None, None] * identity
    return ScatterInfluence(location[:, None] * x, scatter)


def classical(at: Any) -> ScatterInfluence:
    """Give the influence of rows ``(m, p)`` on the mean and the covariance.

    Examples
    --------
    >>> from robustarray import theory
    >>> theory.classical([[2.0, 1.0]]).covariance[0]
    array([[3., 2.],
           [2., 0.]])
    """
    x, s, p = _points(at)
    return _equivariant(x, np.ones_like(s), np.ones_like(s), s / p - 1)


def mcd(
    at: Any, *, support_fraction: float | None = None, reweight: bool = True
) -> ScatterInfluence:
    """Give the influence of rows ``(m, p)`` on the MCD (Croux and Haesbroeck, 1999).

    Examples
    --------
    >>> from robustarray import theory
    >>> theory.mcd([[1.0, 0.5]], support_fraction=0.75, reweight=False).location.round(3)
    array([[2.479, 1.239]])
    """
    x, s, p = _points(at)
    share = min(options.support_fraction(support_fraction) or 0.5, 1 - 1e-12)
    edge = chi2_quantile(p, share)
    second, fourth = special.chdtr([p + 2, p + 4], edge)
    inside = s <= edge
    location, shape = inside / second, inside / fourth
    size = ((s - edge) * inside + share * edge) / (p * second) - 1
    if reweight:
        level = REWEIGHTING_LEVEL
        edge = chi2_quantile(p, level)
        second, fourth = special.chdtr([p + 2, p + 4], edge)
        inside = s <= edge
        location = (1 - second / level) * location + inside / level
        shape = (1 - fourth / second) * shape + inside / second
        flux = p / 2 * (level - second)
        size = (
            inside * (s / (p * second) - 1 / level)
            + flux * (edge / (p * second) - 1 / level) * size
        )
    return _equivariant(x, location, shape, size)


def m_scatter(at: Any) -> ScatterInfluence:
    """Give the influence of rows ``(m, p)`` on Huber's M-estimator."""
    x, s, p = _points(at)
    edge = chi2_quantile(p, HUBER_LEVEL)
    second, fourth = special.chdtr([p + 2, p + 4], edge)
    weights = edge / np.maximum(s, edge)
    far_roots = np.sqrt(2 * edge) * special.poch(p / 2, 0.5) * special.chdtrc(p + 1, edge)
    location = p * np.sqrt(weights) / (p * second + far_roots)
    shape = (p + 2) * weights / ((p + 2) * fourth + edge * (1 - second))
    size = (weights * s - p * second - (1 - HUBER_LEVEL) * edge) / (p * second)
    return _equivariant(x, location, shape, size)


def _bisquare(at: Any, breakdown: float, gentler: float) -> ScatterInfluence:
    """Take the size from the S-estimator, and the rest from weights with a `gentler` limit."""
    x, s, p = _points(at)
    limit = limits_for_breakdown(p, options.breakdown(breakdown))[p]
    rho = 1 - np.maximum(1 - s / limit, 0) ** 3
    size = (rho - breakdown) / (3 * np.dot([0, 1, -2, 1], truncated_moments(p, limit, 4)))
    limit = max(limit, gentler)
    weights, moments = np.maximum(1 - s / limit, 0) ** 2, truncated_moments(p, limit, 5)
    location = p * weights / (limit * np.dot([1, -2, 1], moments[1:4]))
    shape = p * (p + 2) * weights / (limit**2 * np.dot([1, -2, 1], moments[2:]))
    return _equivariant(x, location, shape, size)


def s_scatter(at: Any, *, breakdown: float = 0.5) -> ScatterInfluence:
    """Give the influence of rows ``(m, p)`` on the bisquare S-estimator (Lopuhaa, 1989)."""
    return _bisquare(at, breakdown, 0.0)


def mm_scatter(
    at: Any, *, efficiency: float = 0.95, efficiency_of: str = "shape", breakdown: float = 0.5
) -> ScatterInfluence:
    """Give the influence of rows ``(m, p)`` on the MM-estimator."""
    p, target = _points(at)[2], efficiency_target(efficiency, efficiency_of)
    return _bisquare(at, breakdown, limits_for_efficiency(p, *target)[p])


class ComponentInfluence(NamedTuple):
    eigenvalues: Any  # (m, p)
    loadings: Any  # (m, p, p)


def pca(at: Any, variances: Any, *, method: str = "mcd", **settings: Any) -> ComponentInfluence:
    """Give the influence of rows ``(m, p)`` on the components (Croux and Haesbroeck, 2000).

    The normal has independent columns with these falling `variances`. `method` names a function
    of this module, and `settings` are its options.

    Examples
    --------
    >>> from robustarray import theory
    >>> theory.pca([[3.0, 0.0]], [4.0, 1.0], method="classical").eigenvalues
    array([[ 5., -1.]])
    """
    scatters: dict[str, Any] = {
        f.__name__: f for f in (classical, mcd, m_scatter, s_scatter, mm_scatter)
    }
    scatter, variances = (
        scatters[options.choice("method", method, scatters)],
        np.asarray(variances, float),
    )
    if np.any(np.diff(np.append(variances, 0)) >= 0):
        raise ValueError("variances must be positive, and each below the one before.")
    spreads, gaps = np.sqrt(variances), variances - variances[:, None]
    change = scatter(_points(at)[0] / spreads, **settings).covariance * np.outer(spreads, spreads)
    return ComponentInfluence(change.diagonal(0, 1, 2), change / np.where(gaps == 0, np.inf, gaps))
