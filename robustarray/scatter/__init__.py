"""Estimators of multivariate location and scatter."""

from robustarray.scatter.automatic import robust_covariance
from robustarray.scatter.bisquare import BisquareFit, mm_scatter, s_scatter
from robustarray.scatter.classical_moments import classical
from robustarray.scatter.deterministic import det_mcd
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.forward import ForwardSearchFit, forward_search
from robustarray.scatter.huber import m_scatter
from robustarray.scatter.hyperplanes import Hyperplane
from robustarray.scatter.minimum_determinant import mcd
from robustarray.scatter.minimum_volume import mve
from robustarray.scatter.pairwise import gk, ogk
from robustarray.scatter.projection import StahelDonohoFit, stahel_donoho
from robustarray.scatter.regularised import MRCDFit, mrcd
from robustarray.scatter.subsets import SubsetFit

__all__ = [
    "BisquareFit",
    "ForwardSearchFit",
    "Hyperplane",
    "MRCDFit",
    "ScatterFit",
    "StahelDonohoFit",
    "SubsetFit",
    "classical",
    "det_mcd",
    "forward_search",
    "gk",
    "m_scatter",
    "mcd",
    "mm_scatter",
    "mrcd",
    "mve",
    "ogk",
    "robust_covariance",
    "s_scatter",
    "stahel_donoho",
]
