"""Robust regression: linear, and generalised linear."""

from robustarray.regression.by_cluster import ClusterRegression, cluster_regression
from robustarray.regression.fit import NestedTest, RegressionFit
from robustarray.regression.glm_fit import GLMFit
from robustarray.regression.least_trimmed import LTSFit, lts
from robustarray.regression.m_estimate import m_regression
from robustarray.regression.mm_estimate import MMFit, mm_regression
from robustarray.regression.quasi_likelihood import glm

__all__ = [
    "ClusterRegression",
    "GLMFit",
    "LTSFit",
    "MMFit",
    "NestedTest",
    "RegressionFit",
    "cluster_regression",
    "glm",
    "lts",
    "m_regression",
    "mm_regression",
]
