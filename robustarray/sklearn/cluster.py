"""Clusterings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar, Self

from sklearn.base import ClusterMixin

from robustarray import cluster
from robustarray.sklearn.base import Wrapper, parameters


@parameters
class Clusterer(ClusterMixin, Wrapper):  # type: ignore[misc]
    """Has `labels_`, `cluster_centers_` and `objective_`."""

    n_clusters: int = field(default=3, kw_only=False)
    _function: ClassVar[Callable[..., Any]]

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> Self:
        rows, settings = self._training_data(X), self._settings("n_clusters")
        self.fit_ = fit = self._call(
            type(self)._function, rows, self.n_clusters, weights=weights, **settings
        )
        self.labels_, self.cluster_centers_, self.objective_ = (
            fit.labels,
            fit.centers,
            float(fit.objective),
        )
        return self

    def predict(self, X: Any) -> Any:
        rows = self._new_rows(X)
        return self.fit_.predict(rows)


@parameters
class KMeans(Clusterer):
    """`robustarray.kmeans` as a scikit-learn clusterer.

    Examples
    --------
    >>> from robustarray.sklearn import KMeans
    >>> KMeans(2).fit([[v] for v in [*range(20), *range(90, 100)]]).predict([[9], [95]])
    array([0, 1])
    """

    n_starts: int = 20
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(cluster.kmeans)


@parameters
class PAM(Clusterer):
    """`robustarray.pam` as a scikit-learn clusterer.

    Examples
    --------
    >>> from robustarray.sklearn import PAM
    >>> PAM(2).fit([[v] for v in [*range(20), *range(90, 100)]]).predict([[9], [95]])
    array([0, 1])
    """

    metric: str = "euclidean"
    n_starts: int = 8
    sample_size: int = 10_000
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(cluster.pam)


@parameters
class Hierarchical(Clusterer):
    """`robustarray.hierarchical` as a scikit-learn clusterer.

    Examples
    --------
    >>> from robustarray.sklearn import Hierarchical
    >>> Hierarchical(2).fit([[v] for v in [*range(20), *range(90, 100)]]).predict([[9], [95]])
    array([0, 1])
    """

    linkage: str = "ward"
    metric: str = "euclidean"
    backend: str | None = None
    _function = staticmethod(cluster.hierarchical)


@parameters
class TCLUST(Clusterer):
    """`robustarray.tclust` as a scikit-learn clusterer.

    Examples
    --------
    >>> from robustarray.sklearn import TCLUST
    >>> TCLUST(2).fit([[v] for v in [*range(20), *range(90, 100)]]).predict([[9], [95]])
    array([0, 1])
    """

    trim: float = 0.05
    eigenvalue_ratio: float = 12
    equal_proportions: bool = False
    n_starts: int = 500
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(cluster.tclust)
