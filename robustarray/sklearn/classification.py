"""Discriminant analysis, and logistic regression."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets

from robustarray.discriminant import lda, qda
from robustarray.regression import glm
from robustarray.sklearn.base import Wrapper, parameters


class Classifier(ClassifierMixin, Wrapper):  # type: ignore[misc]
    def _labelled(self, X: Any, y: Any) -> tuple[Any, Any]:
        rows, labels = self._training_data(X, y)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two.")
        return rows, labels

    def predict_proba(self, X: Any) -> Any:
        rows = self._new_rows(X)
        return self.fit_.predict_proba(rows)

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


@parameters
class Discriminant(Classifier):
    """Has `classes_`, `means_`, `priors_` and `covariance_`."""

    method: Any = "mcd"
    priors: Any = None
    support_fraction: float | None = None
    random_state: Any = None
    backend: str | None = None

    def _fit(self, function: Any, X: Any, y: Any, weights: Any) -> Any:
        self.fit_ = fit = self._call(
            function, *self._labelled(X, y), weights=weights, **self._settings()
        )
        # A class may have had no weight.
        self.classes_ = self.classes_[np.isin(self.classes_, fit.classes)]
        self.means_, self.priors_ = fit.centers, fit.priors
        return fit


@parameters
class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Discriminant):  # type: ignore[misc]
    """`robustarray.lda` as a scikit-learn classifier and transformer.

    It also has `scalings_` and `explained_variance_ratio_`.

    Examples
    --------
    >>> import robustarray as ra
    >>> from robustarray.sklearn import LinearDiscriminantAnalysis
    >>> x, y = ra.datasets.contaminated_normal(100, 2, share=0.4, shift=9)
    >>> LinearDiscriminantAnalysis().fit(x, y).score(x, y)
    1.0
    """

    approach: str = "B"

    def fit(self, X: Any, y: Any, *, weights: Any = None) -> Self:
        fit = self._fit(lda, X, y, weights)
        self.covariance_, self.scalings_ = fit.covariance, fit.directions
        self.explained_variance_ratio_ = fit.explained_variance_ratio
        self._n_features_out = fit.directions.shape[1]
        return self

    def transform(self, X: Any) -> Any:
        rows = self._new_rows(X)
        return self.fit_.transform(rows)


@parameters
class QuadraticDiscriminantAnalysis(Discriminant):
    """`robustarray.qda` as a scikit-learn classifier.

    Examples
    --------
    >>> import robustarray as ra
    >>> from robustarray.sklearn import QuadraticDiscriminantAnalysis
    >>> x, y = ra.datasets.contaminated_normal(100, 2, share=0.4, shift=9)
    >>> QuadraticDiscriminantAnalysis().fit(x, y).score(x, y)
    1.0
    """

    method: Any = "auto"

    def fit(self, X: Any, y: Any, *, weights: Any = None) -> Self:
        self.covariance_ = self._fit(qda, X, y, weights).covariances
        return self


@parameters
class GLMClassifier(Classifier):
    """`robustarray.glm` of the binomial family, as a scikit-learn classifier of two classes.

    Examples
    --------
    >>> import robustarray as ra
    >>> from robustarray.sklearn import GLMClassifier
    >>> x, y = ra.datasets.contaminated_normal(500, 2, share=0.4, shift=1)
    >>> GLMClassifier().fit(x, y).predict([[-1, -1], [2, 2]])
    array([False,  True])
    """

    tuning: float = 1.345
    fit_intercept: bool = True
    backend: str | None = None

    def fit(self, X: Any, y: Any, *, weights: Any = None) -> Self:
        rows, labels = self._labelled(X, y)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported; y has {len(self.classes_)} classes."
            )
        events = labels == self.classes_[1]
        self.fit_ = fit = self._call(
            glm, rows, events, family="binomial", weights=weights, **self._settings()
        )
        self.coef_, self.intercept_ = fit.coef[None], fit.intercept[None]
        return self

    def predict_proba(self, X: Any) -> Any:
        rows = self._new_rows(X)
        chances = self.fit_.predict(rows)
        return np.column_stack([1 - chances, chances])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
