"""Replacements for scikit-learn's own two classes, which they extend."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn import covariance

from robustarray._core.status import warn
from robustarray.scatter import mcd
from robustarray.sklearn.base import Wrapper, parameters
from robustarray.sklearn.covariance import precision_of, squared_distances


@parameters
class MinCovDet(Wrapper, covariance.MinCovDet):  # type: ignore[misc]
    """scikit-learn's `MinCovDet`, fitted by `robustarray.mcd`.

    A `support_fraction` below one half counts as the default. With fewer than p + 2 rows the
    support is all of them, and `fit_` is None.

    Examples
    --------
    >>> from robustarray.sklearn import MinCovDet
    >>> MinCovDet().fit([[1], [2], [3], [4], [100]]).support_
    array([ True,  True,  True,  True, False])
    """

    store_precision: bool = True
    assume_centered: bool = False
    support_fraction: float | None = None
    random_state: Any = None
    backend: str | None = None

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> Self:
        self._validate_params()
        rows, self.fit_ = self._training_data(X), None
        (length, width), settings = (
            rows.shape,
            self._settings("store_precision", "assume_centered", "contamination"),
        )
        if length < width + 2:
            warn(f"{length} rows of {width} columns leave none to trim, so this fit is not robust.")
            self.raw_support_ = np.ones(length, bool)
        else:
            settings["support_fraction"] = self.support_fraction and max(0.5, self.support_fraction)
            self.fit_ = self._call(mcd, rows, weights=weights, **settings)
            if self.fit_.rank == 0:
                raise ValueError(
                    "The covariance matrix of the support data is equal to 0, try to increase "
                    "support_fraction"
                )
            self.raw_support_ = self.fit_.support
        if self.fit_ is None or self.assume_centered:
            return self._from_support(rows)
        fit, raw = self.fit_, self.fit_.raw
        self.raw_location_, self.raw_covariance_ = (
            raw.location,
            raw.covariance / raw.reference.inflation,
        )
        self.location_, self.covariance_ = fit.location, fit.covariance
        self.precision_ = precision_of(fit) if self.store_precision else None
        self.support_, self.dist_ = (
            fit.robustness_weights > 0,
            squared_distances(fit, rows, fitted=True),
        )
        return self

    def _from_support(self, rows: Any) -> Self:
        """Leave to scikit-learn's own steps the fits that `mcd` does not define."""
        raw = covariance.EmpiricalCovariance(assume_centered=self.assume_centered).fit(
            rows[self.raw_support_]
        )
        self.raw_location_, self.raw_covariance_ = raw.location_, raw.covariance_
        self.location_, self.support_, self.dist_ = (
            raw.location_,
            self.raw_support_,
            raw.mahalanobis(rows),
        )
        self._set_covariance(raw.covariance_)
        if self.fit_ is not None:
            self.correct_covariance(rows)
            self.reweight_covariance(rows)
        return self

    def mahalanobis(self, X: Any) -> Any:
        """Give squared distances."""
        rows = self._new_rows(X)
        if self.fit_ is not None and np.array_equal(self.covariance_, self.fit_.covariance):
            return squared_distances(self.fit_, rows)
        return super().mahalanobis(X)


@parameters
class EllipticEnvelope(MinCovDet, covariance.EllipticEnvelope):  # type: ignore[misc]
    """scikit-learn's `EllipticEnvelope`, fitted by `robustarray.mcd`.

    Examples
    --------
    >>> from robustarray.sklearn import EllipticEnvelope
    >>> EllipticEnvelope(contamination=0.2).fit_predict([[1], [2], [3], [4], [100]])
    array([ 1,  1,  1,  1, -1])
    """

    contamination: float = 0.1

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> Self:
        super().fit(X, weights=weights)
        counted = slice(None) if weights is None else np.asarray(weights) > 0
        self.offset_ = np.quantile(-self.dist_[counted], self.contamination)
        return self
