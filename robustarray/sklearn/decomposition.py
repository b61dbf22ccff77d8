"""Principal components."""

from __future__ import annotations

from dataclasses import field
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from robustarray.components import pca
from robustarray.sklearn.base import Wrapper, parameters


@parameters
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Wrapper):  # type: ignore[misc]
    """`robustarray.pca` as a scikit-learn transformer.

    It has `components_`, `mean_`, `explained_variance_`, `explained_variance_ratio_` and
    `n_components_`.

    Examples
    --------
    >>> import robustarray as ra
    >>> from robustarray.sklearn import PCA
    >>> PCA(2).fit_transform(ra.datasets.contaminated_normal(100, 4)[0]).shape
    (100, 2)
    """

    n_components: int | float | str | None = field(default=None, kw_only=False)
    method: Any = "robpca"
    correlation: bool = False
    support_fraction: float | None = None
    random_state: Any = None
    backend: str | None = None

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> Self:
        self.fit_ = fit = self._call(
            pca, self._training_data(X), weights=weights, **self._settings()
        )
        self.components_, self.mean_ = fit.loadings.T, fit.location
        self.explained_variance_, self.explained_variance_ratio_ = (
            fit.eigenvalues,
            fit.explained_variance_ratio,
        )
        self.n_components_ = self._n_features_out = fit.n_components
        return self

    def transform(self, X: Any) -> Any:
        rows = self._new_rows(X)
        return self.fit_.transform(rows)

    def inverse_transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.fit_.inverse_transform(getattr(X, "to_numpy", lambda: X)())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
