"""Robust multivariate statistics on NumPy, CuPy and JAX."""

from robustarray._backend import config, set_backend
from robustarray._core.status import FitWarning, Status
from robustarray.scatter import (
    Hyperplane,
    MCDFit,
    ScatterFit,
    StahelDonohoFit,
    classical,
    mcd,
    stahel_donoho,
)

__version__ = "0.1.0"

__all__ = [
    "FitWarning",
    "Hyperplane",
    "MCDFit",
    "ScatterFit",
    "StahelDonohoFit",
    "Status",
    "classical",
    "config",
    "mcd",
    "set_backend",
    "stahel_donoho",
]
