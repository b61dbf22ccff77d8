"""Estimators of scatter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.covariance import EmpiricalCovariance

from robustarray import scatter
from robustarray.sklearn.base import Wrapper, parameters


def squared_distances(fit: scatter.ScatterFit, x: Any, *, fitted: bool = False) -> Any:
    """Measure rows. Those off an exact fit are huge and in order, where ours are infinite."""
    distances = fit.distances if fitted else fit.mahalanobis(x)
    if fit.metric.flat.any():
        graded = replace(fit, metric=fit.metric._replace(flat=np.zeros_like(fit.metric.flat)))
        distances = np.where(np.isinf(distances), graded.mahalanobis(x), distances)
    return np.minimum(distances, np.finfo(distances.dtype).max ** 0.5 / 4) ** 2


def precision_of(fit: scatter.ScatterFit) -> Any:
    whitener = fit.metric.whitener[~fit.metric.flat]
    return whitener.T @ whitener


class ScatterEstimator(Wrapper, EmpiricalCovariance):  # type: ignore[misc]
    """Has `location_`, `covariance_`, `precision_`, `support_` and `dist_`, as `MinCovDet` has."""

    _function: ClassVar[Callable[..., Any]]
    store_precision = True

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> Self:
        rows = self._training_data(X)
        self.fit_ = fit = self._call(
            type(self)._function, rows, weights=weights, **self._settings()
        )
        self.location_, self.covariance_, self.precision_ = (
            fit.location,
            fit.covariance,
            precision_of(fit),
        )
        self.support_, self.dist_ = (
            fit.robustness_weights > 0,
            squared_distances(fit, rows, fitted=True),
        )
        return self

    def mahalanobis(self, X: Any) -> Any:
        """Give squared distances, as scikit-learn does."""
        rows = self._new_rows(X)
        return squared_distances(self.fit_, rows)


@parameters
class DetMCD(ScatterEstimator):
    """`robustarray.det_mcd` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import DetMCD
    >>> DetMCD().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    support_fraction: float | None = None
    reweight: bool = True
    backend: str | None = None
    _function = staticmethod(scatter.det_mcd)


@parameters
class MVE(ScatterEstimator):
    """`robustarray.mve` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import MVE
    >>> MVE().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    support_fraction: float | None = None
    n_starts: int = 500
    reweight: bool = True
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(scatter.mve)


@parameters
class MRCD(ScatterEstimator):
    """`robustarray.mrcd` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import MRCD
    >>> MRCD().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    support_fraction: float = 0.5
    max_condition: float = 50
    regularisation: float | None = None
    backend: str | None = None
    _function = staticmethod(scatter.mrcd)


@parameters
class StahelDonoho(ScatterEstimator):
    """`robustarray.stahel_donoho` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import StahelDonoho
    >>> StahelDonoho().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    n_directions: int | None = None
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(scatter.stahel_donoho)


@parameters
class GK(ScatterEstimator):
    """`robustarray.gk` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import GK
    >>> GK().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    backend: str | None = None
    _function = staticmethod(scatter.gk)


@parameters
class OGK(ScatterEstimator):
    """`robustarray.ogk` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import OGK
    >>> OGK().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    n_passes: int = 2
    reweight: bool = True
    backend: str | None = None
    _function = staticmethod(scatter.ogk)


@parameters
class MScatter(ScatterEstimator):
    """`robustarray.m_scatter` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import MScatter
    >>> MScatter().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    backend: str | None = None
    _function = staticmethod(scatter.m_scatter)


@parameters
class SScatter(ScatterEstimator):
    """`robustarray.s_scatter` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import SScatter
    >>> SScatter().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    breakdown: float = 0.5
    start: str = "search"
    n_starts: int = 500
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(scatter.s_scatter)


@parameters
class MMScatter(ScatterEstimator):
    """`robustarray.mm_scatter` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import MMScatter
    >>> MMScatter().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    efficiency: float = 0.95
    efficiency_of: str = "shape"
    breakdown: float = 0.5
    n_starts: int = 500
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(scatter.mm_scatter)


@parameters
class ForwardSearch(ScatterEstimator):
    """`robustarray.forward_search` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import ForwardSearch
    >>> ForwardSearch().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    block_size: int | None = None
    backend: str | None = None
    _function = staticmethod(scatter.forward_search)


@parameters
class RobustCovariance(ScatterEstimator):
    """`robustarray.robust_covariance` as a scikit-learn estimator.

    Examples
    --------
    >>> from robustarray.sklearn import RobustCovariance
    >>> RobustCovariance().fit([[v] for v in range(20)]).mahalanobis([[9], [99]]) > 9
    array([False,  True])
    """

    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(scatter.robust_covariance)
