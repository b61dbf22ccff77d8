"""Partitions of the rows into clusters, and checks on them."""

from robustarray.cluster.choosing import KChoice, LikelihoodCurves, choose_k, tclust_curves
from robustarray.cluster.fit import ClusterFit
from robustarray.cluster.linkage import HierarchicalFit, hierarchical
from robustarray.cluster.means import kmeans
from robustarray.cluster.medoids import MedoidFit, pam
from robustarray.cluster.separation import silhouette
from robustarray.cluster.trimmed import tclust
from robustarray.cluster.trimmed_fit import TclustFit
from robustarray.cluster.within import ClusterOutliers, cluster_outliers

__all__ = [
    "ClusterFit",
    "ClusterOutliers",
    "HierarchicalFit",
    "KChoice",
    "LikelihoodCurves",
    "MedoidFit",
    "TclustFit",
    "choose_k",
    "cluster_outliers",
    "hierarchical",
    "kmeans",
    "pam",
    "silhouette",
    "tclust",
    "tclust_curves",
]
