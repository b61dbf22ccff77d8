"""Plots of fits, drawn with Matplotlib. Each takes ``ax=`` and returns the axes."""

from robustarray._backend.choice import require

require("matplotlib", "plot")

from robustarray.plot.components import biplot, outlier_map, scores, scree
from robustarray.plot.forward_search import forward, random_starts
from robustarray.plot.groups import (
    choice_of_k,
    clusters,
    dendrogram,
    discriminant,
    discriminant_factors,
    silhouette,
)
from robustarray.plot.regression import fitted, residual_map
from robustarray.plot.scatter import chi2_qq, distance_distance, distances, tolerance_ellipse
from robustarray.plot.sensitivity import breakdown, influence_check

__all__ = [
    "biplot",
    "breakdown",
    "chi2_qq",
    "choice_of_k",
    "clusters",
    "dendrogram",
    "discriminant",
    "discriminant_factors",
    "distance_distance",
    "distances",
    "fitted",
    "forward",
    "influence_check",
    "outlier_map",
    "random_starts",
    "residual_map",
    "scores",
    "scree",
    "silhouette",
    "tolerance_ellipse",
]
