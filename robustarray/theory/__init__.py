"""Influence functions at the standard normal in closed form, and a sample to check them on.

Each function has its estimator's name and options, and takes points in place of data.
"""

from robustarray.theory.correlation import association, max_association
from robustarray.theory.multivariate import (
    ScatterInfluence,
    classical,
    m_scatter,
    mcd,
    mm_scatter,
    pca,
    s_scatter,
)
from robustarray.theory.normal import efficiency, normal_sample
from robustarray.theory.one_variable import (
    m_location,
    m_scale,
    mad,
    median,
    qn,
    sn,
    tau_scale,
    trimmed_mean,
    univariate_mcd,
    winsorized_mean,
)

__all__ = [
    "ScatterInfluence",
    "association",
    "classical",
    "efficiency",
    "m_location",
    "m_scale",
    "m_scatter",
    "mad",
    "max_association",
    "mcd",
    "median",
    "mm_scatter",
    "normal_sample",
    "pca",
    "qn",
    "s_scatter",
    "sn",
    "tau_scale",
    "trimmed_mean",
    "univariate_mcd",
    "winsorized_mean",
]
