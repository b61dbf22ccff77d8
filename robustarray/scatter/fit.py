"""The result that every estimator of location and scatter returns."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, record
from robustarray._core import options
from robustarray._core.inputs import column_labels
from robustarray._core.multiplicity import CONTROLS, rejections
from robustarray._core.presentation import Listing, counted
from robustarray._core.result import Result
from robustarray._core.status import Status
from robustarray.scatter.distances import (
    Metric,
    Reference,
    calibrated_p_values,
    chi2_p_values,
    mahalanobis,
)
from robustarray.scatter.hyperplanes import Hyperplane, hyperplanes_of


@record
class ScatterFit(Result):
    """A location, a scatter matrix and each row's distance from them.

    Arrays are of the input's kind, with its batch axes in front. ``fit[i]`` is one member.

    Attributes
    ----------
    location : array of shape (..., p)
    covariance, correlation : arrays of shape (..., p, p)
        Consistent at the normal. A column without variance has zero correlations.
    distances : array of shape (..., n)
        Mahalanobis distances, not squared: infinity off an exact fit's hyperplane, and NaN for
        an incomplete row.
    robustness_weights : array of shape (..., n)
        From 0 to 1: how much of its case weight each row kept.
    status, weights, columns, method
        As in every `Result`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(500, 2))
    >>> x[:3] += 10
    >>> fit = ra.mcd(x)
    >>> np.flatnonzero(fit.outliers(0.01, control="family"))
    array([0, 1, 2])
    >>> fit.mahalanobis([[0.0, 0.0], [10.0, 0.0]]).round()
    array([ 0., 10.])
    """

    location: Array
    covariance: Array
    correlation: Array
    distances: Array
    robustness_weights: Array
    metric: Metric
    reference: Reference

    @property
    def rank(self) -> Array:
        """The dimension of the fit: p, or less for an exact fit."""
        return self._backend.xp.count_nonzero(~self.metric.flat, axis=-1)

    def mahalanobis(self, x: Any) -> Array:
        """Give the distances, not squared, of new rows ``(..., m, p)``."""
        rows = self._rows_like(x, self.location)
        return self._backend.run(_distances, rows, self.location, self.metric)

    def p_values(self, x: Any = None, *, calibrated: bool = True) -> Array:
        """Give the chance that a clean normal row lies as far out as each row does.

        Parameters
        ----------
        x : array or table, optional
            New rows to test in place of the fitted ones.
        calibrated : bool
            False gives the textbook chi-square test, which flags too much in small samples.
        """
        new = None if x is None else self.mahalanobis(x)
        calibrated = options.flag("calibrated", calibrated)
        return self._backend.run(_p_values, self, new, calibrated=calibrated)

    def outliers(
        self, alpha: float = 0.025, control: str | None = None, *, calibrated: bool = True
    ) -> Array:
        """Flag the fitted rows that are too far out.

        Parameters
        ----------
        alpha : float
            The error rate.
        control : {None, "fdr", "family"}
            What `alpha` bounds: the share of clean rows flagged, the expected share of flags
            that are false (Benjamini and Hochberg), or the chance of any false flag (Sidak).
        calibrated : bool
            As in `p_values`.
        """
        return self._backend.run(
            _outliers,
            self.p_values(calibrated=calibrated),
            self.weights,
            alpha=options.number("alpha", alpha, 0, 1, "()"),
            control=options.choice("control", control, CONTROLS),
        )

    @property
    def _mass(self) -> Array:
        """Each row's weight in the fit, case weight included."""
        kept = self.robustness_weights
        return kept if self.weights is None else kept * self.weights

    def _calibrated(self, be: Backend, distances: Array, fitted: bool) -> Array:
        return calibrated_p_values(
            be, distances, self.rank, self.reference, self._mass, fitted=fitted
        )

    def hyperplanes(self) -> list[Hyperplane]:
        """List the equations that the rows of an exact fit satisfy; none for any other fit."""
        if self.batch_shape:
            raise ValueError("This fit is a batch. Choose a member first: fit[i].hyperplanes().")
        parts = (self.location, self.covariance, *self.metric)
        location, covariance, whitener, flat = map(self._backend.to_host, parts)
        labels = column_labels(self.columns, len(location))
        return hyperplanes_of(location, covariance, whitener, flat, labels)

    def _explain(self, status: Status) -> str:
        if status != Status.EXACT_FIT:
            return super()._explain(status)
        distances = self._backend.to_host(self.distances)
        if self.weights is not None:
            distances = distances[self._backend.to_host(self.weights) > 0]
        return (
            f"Exact fit: {np.isfinite(distances).sum():,} of {len(distances):,} rows satisfy "
            f"{' and '.join(map(str, self.hyperplanes()))}. The scatter is singular, and any "
            "other row is at an infinite distance."
        )

    def _size(self) -> str:
        return f"{self.distances.shape[-1]:,} rows x {counted(self.location.shape[-1], 'column')}"

    def _flags_title(self) -> str:
        return "Outliers at alpha = 0.025"

    def _notes(self) -> list[str]:
        flagged = self.outliers()
        counted = flagged if self.weights is None else flagged[self.weights > 0]
        return [
            f"{self._flags_title()}: {counted.sum():,} ({counted.sum() / max(1, counted.size):.1%})"
        ]

    def _brief_estimates(self) -> Listing:
        return self._estimates()[:3]

    def _estimates(self) -> Listing:
        labels = column_labels(self.columns, len(self.location))
        return [
            ("column", labels),
            ("location", self.location),
            ("scale", np.sqrt(np.diagonal(self.covariance))),
            *zip(labels, self.covariance, strict=True),
        ]

    def _per_row(self) -> Listing:
        return [
            ("distance", self.distances),
            ("p_value", self.p_values()),
            ("outlier", self.outliers()),
            ("robustness_weight", self.robustness_weights),
        ]


def _distances(be: Backend, rows: Array, location: Array, metric: Metric) -> Array:
    return mahalanobis(be, rows.mT, location, metric)


def _p_values(be: Backend, fit: ScatterFit, new: Array | None, *, calibrated: bool) -> Array:
    distances = fit.distances if new is None else new
    if not calibrated:
        return chi2_p_values(be, distances, fit.rank)
    return fit._calibrated(be, distances, fitted=new is None)


def _outliers(
    be: Backend, p_values: Array, weights: Array | None, *, alpha: float, control: str | None
) -> Array:
    return rejections(be, p_values, None if weights is None else weights > 0, alpha, control)
