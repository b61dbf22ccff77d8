"""The results of `lda` and `qda`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, record, static_field
from robustarray._core.driver import blank_failures
from robustarray._core.inputs import column_labels
from robustarray._core.presentation import Listing, counted
from robustarray._core.result import Result
from robustarray._core.status import Status
from robustarray.cluster.trimmed_fit import Normals, log_densities, normal_distances
from robustarray.scatter.distances import nan_where_incomplete


@record
class DiscriminantFit(Result):
    """A rule that gives rows to classes.

    Attributes
    ----------
    classes : tuple
        The labels of y, sorted.
    centers : array of shape (..., k, p)
    priors : array of shape (..., k)
    posteriors : array of shape (..., n, k)
        Each fitted row's chance of each class.
    labels : array of shape (..., n)
        The likeliest class of each fitted row, as `predict` gives it.
    distances : array of shape (..., n)
        Each row's Mahalanobis distance from the class that y gave it.
    objective : array of shape (...)
        The share of the fitted rows that the rule gives to another class than y does.
    """

    centers: Array
    priors: Array
    posteriors: Array
    distances: Array
    objective: Array
    classes: tuple[Any, ...] = static_field(default=())

    def _scores(self, be: Backend, columns: Array) -> Array:
        """Give the log of prior times density, ``(..., k, n)``, but for a term in each row."""
        raise NotImplementedError

    def predict_proba(self, x: Any) -> Array:
        """Give the posterior chances of new rows, ``(..., m, k)``."""
        return self._backend.run(posteriors_of, self, self._rows_like(x, self.centers))

    def _named(self, posteriors: Array) -> Array:
        be, xp, names = self._backend, self._backend.xp, np.array(self.classes)
        codes = xp.where(xp.isnan(posteriors[..., 0]), -1, xp.argmax(posteriors, axis=-1))
        if names.dtype.kind in "iuf":
            names = np.append(names, np.nan if names.dtype.kind == "f" else min(names[0], 0) - 1)
            return xp.reshape(
                xp.take(be.asarray(names), xp.reshape(codes % len(names), (-1,))), codes.shape
            )
        codes = be.to_host(codes)
        return (np.array([*self.classes, None]) if (codes < 0).any() else names)[codes]

    def predict(self, x: Any) -> Array:
        """Give the likeliest class of new rows. Labels that are not numbers come as NumPy's.

        An incomplete row gets -1 (or one below the least label), NaN or None.
        """
        return self._named(self.predict_proba(x))

    @property
    def labels(self) -> Array:
        return self._named(self.posteriors)

    def _size(self) -> str:
        rows, width = self.distances.shape[-1], self.centers.shape[-1]
        return f"{rows:,} rows x {counted(width, 'column')}, {len(self.classes)} classes"

    def _notes(self) -> list[str]:
        return [f"Fitted rows given to another class: {np.mean(self.objective):.1%}"]

    def _estimates(self) -> Listing:
        labels = column_labels(self.columns, self.centers.shape[-1])
        return [
            ("class", self.classes),
            ("prior", self.priors),
            *zip(labels, self.centers.T, strict=True),
        ]

    def _per_row(self) -> Listing:
        chances = zip((f"p({name})" for name in self.classes), self.posteriors.T, strict=True)
        return [("class", self.labels), *chances, ("distance", self.distances)]


def posteriors_of(be: Backend, fit: DiscriminantFit, rows: Array) -> Array:
    xp = be.xp

    def chances(columns: Array) -> Array:
        scores = fit._scores(be, columns)
        odds = xp.exp(scores - xp.max(scores, axis=-2, keepdims=True))
        total = xp.sum(odds, axis=-2)
        return odds / nan_where_incomplete(be, total, columns)[..., None, :]

    return be.blocks(chances, (rows.mT,), axis=-1, item_bytes=2 * be.nbytes(fit.centers)).mT


@record
class LDAFit(DiscriminantFit):
    """A `DiscriminantFit` whose classes share one covariance.

    Attributes
    ----------
    covariance : array of shape (..., p, p)
    location : array of shape (..., p)
        The mean of the centers under the priors.
    coef, intercept : arrays of shapes (..., k, p) and (..., k)
        The likeliest class has the largest ``coef @ x + intercept``.
    directions : array of shape (..., p, d)
        The ``d = min(k - 1, p)`` discriminant coordinates, each of unit variance within classes.
    explained_variance_ratio : array of shape (..., d)
        Their shares of the variance between the centers.
    """

    covariance: Array
    location: Array
    coef: Array
    baseline: Array  # (..., k): the scores at `location`, which an offset cannot swamp
    directions: Array
    explained_variance_ratio: Array

    @property
    def intercept(self) -> Array:
        return self.baseline - self._backend.xp.sum(
            self.coef * self.location[..., None, :], axis=-1
        )

    def _scores(self, be: Backend, columns: Array) -> Array:
        return self.coef @ be.centred(columns, self.location[..., None]) + self.baseline[..., None]

    def transform(self, x: Any) -> Array:
        """Give the discriminant coordinates of rows, ``(..., m, d)``."""
        rows = self._rows_like(x, self.centers)
        return self._backend.run(_coordinates, rows, self.location, self.directions)

    def _explain(self, status: Status) -> str:
        if status == Status.EXACT_FIT:
            return (
                "Exact fit: within classes, a column is constant or determined on most rows. It "
                "decides the class where the centers differ in it, and is otherwise ignored."
            )
        return super()._explain(status)


def _coordinates(be: Backend, rows: Array, location: Array, directions: Array) -> Array:
    return (rows - location[..., None, :]) @ directions


@record
class QDAFit(DiscriminantFit):
    """A `DiscriminantFit` in which each class has its own covariance.

    Attributes
    ----------
    covariances : array of shape (..., k, p, p)
    """

    covariances: Array
    normals: Normals

    def _scores(self, be: Backend, columns: Array) -> Array:
        return log_densities(be, self.normals, normal_distances(be, self.normals, columns))


def with_fitted_rows(be: Backend, fit: Any, x: Array, codes: Array) -> Any:
    """Classify the fitted rows, and erase the members that have no answer."""
    xp = be.xp
    posteriors = posteriors_of(be, fit, x)
    counted = be.cast((codes >= 0) & ~xp.isnan(posteriors[..., 0]), x.dtype)
    mass = counted if fit.weights is None else counted * fit.weights
    wrong = be.cast(be.cast(be.least(-posteriors.mT)[1], codes.dtype) != codes, x.dtype)
    objective = xp.sum(mass * wrong, axis=-1) / xp.sum(mass, axis=-1)
    distances = xp.where(codes >= 0, fit.distances, xp.nan)
    return blank_failures(
        be, replace(fit, posteriors=posteriors, objective=objective, distances=distances)
    )
