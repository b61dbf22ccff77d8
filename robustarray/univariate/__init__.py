"""Estimators of one variable's location and scale."""

from robustarray.univariate.location import m_location, median, trimmed_mean, winsorized_mean
from robustarray.univariate.pairwise import qn, sn
from robustarray.univariate.scale import m_scale, mad, tau_scale
from robustarray.univariate.shortest_half import LocationScale, univariate_mcd

__all__ = [
    "LocationScale",
    "m_location",
    "m_scale",
    "mad",
    "median",
    "qn",
    "sn",
    "tau_scale",
    "trimmed_mean",
    "univariate_mcd",
    "winsorized_mean",
]
