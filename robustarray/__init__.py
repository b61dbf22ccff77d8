"""Robust multivariate statistics on NumPy, CuPy and JAX."""

from importlib import import_module
from typing import Any

from robustarray import (
    cluster,
    components,
    datasets,
    dependence,
    discriminant,
    regression,
    scatter,
    sensitivity,
    smoothing,
    theory,
    univariate,
)
from robustarray._backend import config, set_backend
from robustarray._core.status import FitWarning, Status
from robustarray.cluster import *  # noqa: F403
from robustarray.components import *  # noqa: F403
from robustarray.dependence import *  # noqa: F403
from robustarray.discriminant import *  # noqa: F403
from robustarray.regression import *  # noqa: F403
from robustarray.scatter import *  # noqa: F403
from robustarray.sensitivity import *  # noqa: F403
from robustarray.smoothing import *  # noqa: F403
from robustarray.univariate import *  # noqa: F403

__version__ = "0.2.0"

__all__ = ["FitWarning", "Status", "config", "datasets", "set_backend", "theory"]
__all__ += cluster.__all__
__all__ += components.__all__
__all__ += dependence.__all__
__all__ += discriminant.__all__
__all__ += regression.__all__
__all__ += smoothing.__all__
__all__ += scatter.__all__
__all__ += sensitivity.__all__
__all__ += univariate.__all__


def __getattr__(name: str) -> Any:
    """Import what needs an optional library only when it is asked for."""
    if name in ("book", "plot", "sklearn"):
        return import_module(f"{__name__}.{name}")
    if name in ("screen", "load", "risk_classes", "Screening", "RiskClasses"):
        return getattr(import_module(f"{__name__}.book"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
