"""Regressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin

from robustarray.dependence import association_regression
from robustarray.regression import glm, lts, m_regression, mm_regression
from robustarray.sklearn.base import Wrapper, parameters


class Regressor(RegressorMixin, Wrapper):  # type: ignore[misc]
    """Has `coef_`, `intercept_`, `scale_` and `outliers_`."""

    _function: ClassVar[Callable[..., Any]]

    def fit(self, X: Any, y: Any, *, weights: Any = None) -> Self:
        return self._fit(X, y, weights=weights)

    def _fit(self, X: Any, y: Any, **per_row: Any) -> Self:
        data = self._training_data(X, y, y_numeric=True)
        self.fit_ = fit = self._call(type(self)._function, *data, **per_row, **self._settings())
        self.coef_, self.intercept_, self.scale_ = fit.coef, float(fit.intercept), float(fit.scale)
        return self

    @property
    def outliers_(self) -> Any:
        return self.fit_.outliers()

    def predict(self, X: Any) -> Any:
        rows = self._new_rows(X)
        return self.fit_.predict(rows)


@parameters
class MRegressor(Regressor):
    """`robustarray.m_regression` as a scikit-learn regressor.

    Examples
    --------
    >>> from robustarray.sklearn import MRegressor
    >>> x, y = [[v] for v in range(12)], [5, 7, 4, 6, 5, 900, 3, 6, 5, 4, 7, 5]
    >>> bool(MRegressor().fit(x, y).outliers_[5])
    True
    """

    psi: str = "huber"
    tuning: float | None = None
    fit_intercept: bool = True
    backend: str | None = None
    _function = staticmethod(m_regression)


@parameters
class LTSRegressor(Regressor):
    """`robustarray.lts` as a scikit-learn regressor.

    Examples
    --------
    >>> from robustarray.sklearn import LTSRegressor
    >>> x, y = [[v] for v in range(12)], [5, 7, 4, 6, 5, 900, 3, 6, 5, 4, 7, 5]
    >>> bool(LTSRegressor().fit(x, y).outliers_[5])
    True
    """

    support_fraction: float | None = None
    n_starts: int = 500
    reweight: bool = True
    fit_intercept: bool = True
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(lts)


@parameters
class MMRegressor(Regressor):
    """`robustarray.mm_regression` as a scikit-learn regressor.

    Examples
    --------
    >>> from robustarray.sklearn import MMRegressor
    >>> x, y = [[v] for v in range(12)], [5, 7, 4, 6, 5, 900, 3, 6, 5, 4, 7, 5]
    >>> bool(MMRegressor().fit(x, y).outliers_[5])
    True
    """

    efficiency: float = 0.95
    breakdown: float = 0.5
    n_starts: int = 500
    fit_intercept: bool = True
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(mm_regression)


@parameters
class AssociationRegressor(Regressor):
    """`robustarray.association_regression` as a scikit-learn regressor.

    Examples
    --------
    >>> from robustarray.sklearn import AssociationRegressor
    >>> x, y = [[v] for v in range(12)], [5, 7, 4, 6, 5, 900, 3, 6, 5, 4, 7, 5]
    >>> bool(AssociationRegressor().fit(x, y).outliers_[5])
    True
    """

    measure: str = "spearman"
    n_angles: int = 25
    n_cycles: int = 10
    random_state: Any = None
    backend: str | None = None
    _function = staticmethod(association_regression)


@parameters
class GLMRegressor(Regressor):
    """`robustarray.glm` as a scikit-learn regressor.

    Examples
    --------
    >>> from robustarray.sklearn import GLMRegressor
    >>> x, y = [[v] for v in range(12)], [5, 7, 4, 6, 5, 900, 3, 6, 5, 4, 7, 5]
    >>> bool(GLMRegressor().fit(x, y).outliers_[5])
    True
    """

    family: str = "poisson"
    link: str | None = None
    tuning: float = 1.345
    fit_intercept: bool = True
    backend: str | None = None
    _function = staticmethod(glm)

    def fit(self, X: Any, y: Any, *, offset: Any = None, weights: Any = None) -> Self:
        return self._fit(X, y, offset=offset, weights=weights)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        rows = self._new_rows(X)
        return self.fit_.predict(rows, offset=offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
