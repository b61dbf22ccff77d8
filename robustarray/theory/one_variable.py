"""Influence functions of the one-variable estimators at the standard normal.

Examples
--------
>>> from robustarray import theory
>>> theory.median([-3.0, 0.5]).round(4), theory.mad([-3.0, 0.5]).round(4)
(array([-1.2533,  1.2533]), array([ 1.1664, -1.1664]))
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from robustarray._core import options
from robustarray._core.rho import limits_for_breakdown, truncated_moments
from robustarray.theory import multivariate
from robustarray.theory.normal import density
from robustarray.univariate import LocationScale
from robustarray.univariate.location import TUNING
from robustarray.univariate.pairwise import QN_CONSISTENCY, SN_CONSISTENCY
from robustarray.univariate.scale import NORMAL_MAD, TAU_SCALE_LIMIT


def median(at: Any) -> Any:
    """Give the influence of values on the median."""
    return np.sign(at) * np.sqrt(np.pi / 2)


def mad(at: Any) -> Any:
    """Give the influence of values on the normalised MAD."""
    return np.sign(np.abs(at) - NORMAL_MAD) / (4 * NORMAL_MAD * density(NORMAL_MAD))


def trimmed_mean(at: Any, *, proportion: float = 0.1) -> Any:
    """Give the influence of values on the trimmed mean."""
    edge = ndtri(1 - options.number("proportion", proportion, 0, 0.5, "[)"))
    return np.clip(at, -edge, edge) / (1 - 2 * proportion)


def winsorized_mean(at: Any, *, proportion: float = 0.1) -> Any:
    """Give the influence of values on the winsorized mean."""
    edge = ndtri(1 - options.number("proportion", proportion, 0, 0.5, "()"))
    return np.where(np.abs(at) <= edge, at, np.sign(at) * (edge + proportion / density(edge)))


def m_location(at: Any, *, psi: str = "huber", tuning: float | None = None) -> Any:
    """Give the influence of values on an M-estimate of location."""
    limit = tuning or TUNING[options.choice("psi", psi, TUNING)]
    if psi == "huber":
        return np.clip(at, -limit, limit) / (2 * ndtr(limit) - 1)
    slope = np.dot([1, -6, 5], truncated_moments(1, limit**2, 3))
    return np.maximum(1 - np.square(at) / limit**2, 0) ** 2 * at / slope


def m_scale(at: Any, *, breakdown: float = 0.5) -> Any:
    """Give the influence of values on the bisquare M-scale."""
    limit = limits_for_breakdown(1, options.breakdown(breakdown))[1]
    rho = 1 - np.maximum(1 - np.square(at) / limit, 0) ** 3
    return (rho - breakdown) / np.dot([0, 6, -12, 6], truncated_moments(1, limit, 4))


def tau_scale(at: Any) -> Any:
    """Give the influence of values on the tau scale."""
    limit = (TAU_SCALE_LIMIT * NORMAL_MAD) ** 2
    inside, second = truncated_moments(1, limit, 2)
    mean = limit * (second + 1 - inside)
    return (np.minimum(np.square(at), limit) - mean + 2 * limit * (1 - inside) * mad(at)) / (
        2 * mean
    )


def qn(at: Any) -> Any:
    """Give the influence of values on Qn (Rousseeuw and Croux, 1993)."""
    gap = 1 / QN_CONSISTENCY
    within = ndtr(np.add(at, gap)) - ndtr(np.subtract(at, gap))
    return (0.25 - within) / (gap * density(gap / 2**0.5) / 2**0.5)


def sn(at: Any) -> Any:
    """Give the influence of values on Sn (Rousseeuw and Croux, 1993)."""
    quartile, gap = NORMAL_MAD, 1 / SN_CONSISTENCY
    near, far = density(quartile - gap), density(quartile + gap)
    outer = np.sign(np.abs(at) - quartile) * (near - far) / (4 * density(quartile))
    inner = sum(np.sign(np.abs(np.add(at, side * quartile)) - gap) for side in (-1, 1)) / 4
    return SN_CONSISTENCY * (outer + inner) / (near + far)


def univariate_mcd(
    at: Any, *, support_fraction: float | None = None, reweight: bool = True
) -> LocationScale:
    """Give the influence of values on the MCD's location and scale."""
    rows = np.reshape(at, (-1, 1))
    location, variance = multivariate.mcd(
        rows, support_fraction=support_fraction, reweight=reweight
    )
    return LocationScale(location[:, 0], variance[:, 0, 0] / 2)
