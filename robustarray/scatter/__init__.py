"""Estimators of multivariate location and scatter."""

from robustarray.scatter.classical_moments import classical
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.hyperplanes import Hyperplane
from robustarray.scatter.minimum_determinant import MCDFit, mcd
from robustarray.scatter.projection import StahelDonohoFit, stahel_donoho

__all__ = [
    "Hyperplane",
    "MCDFit",
    "ScatterFit",
    "StahelDonohoFit",
    "classical",
    "mcd",
    "stahel_donoho",
]
