"""The result that every estimator of location and scatter returns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np

from robustarray._backend import Array, Backend, record, static_field, tree_map
from robustarray._core import options
from robustarray._core.inputs import Names, column_labels, convert
from robustarray._core.multiplicity import CONTROLS, rejections
from robustarray._core.result import Result
from robustarray._core.status import Status
from robustarray._core.table import Table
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
    weights : array of shape (..., n), or None
        The case weights, scaled to a mean of one, and zero for omitted rows.
    status : integer array of shape (...)
        `Status` codes.
    columns : tuple of str, or None
        The column names, if the input had any.
    method : str
        The name of the function that made the fit.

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
    weights: Array | None = None
    metric: Metric
    reference: Reference
    method: str = static_field(default="")

    def with_outcome(self, status: Array, table: Table) -> Self:
        weights = None if table.weights is None else table.weights[:, 0, :]
        stages = {name: fit.with_outcome(status, table) for name, fit in self._earlier_fits()}
        return replace(self, status=status, weights=weights, **stages)

    def with_columns(self, columns: Names) -> Self:
        stages = {name: fit.with_columns(columns) for name, fit in self._earlier_fits()}
        return replace(self, columns=columns, **stages)

    def _earlier_fits(self) -> list[tuple[str, Any]]:
        return [(name, part) for name, part in vars(self).items() if isinstance(part, ScatterFit)]

    @property
    def rank(self) -> Array:
        """The dimension of the fit: p, or less for an exact fit."""
        return self._backend.xp.count_nonzero(~self.metric.flat, axis=-1)

    def __getitem__(self, member: int | slice | tuple[int | slice, ...]) -> Self:
        index = member if isinstance(member, tuple) else (member,)
        # JAX would clamp an index that is out of range.
        np.broadcast_to(0, self.batch_shape)[index]
        selected: Self = tree_map(lambda array: array[(*index, ...)], self)
        return selected

    def _new_rows(self, x: Any) -> Array:
        """Read new rows as ``(..., m, p)``, matching a table's columns by name."""
        width = self.location.shape[-1]
        rows = convert(x, self._backend, "x", dtype=self.location.dtype, wanted=self.columns).values
        if rows.ndim == 1:
            rows = rows[:, None] if width == 1 else rows[None, :]
        if rows.ndim == 0 or rows.shape[-1] != width or rows.shape[-2] == 0:
            raise ValueError(f"x must have shape (..., rows, {width}), not {tuple(rows.shape)}.")
        return rows

    def mahalanobis(self, x: Any) -> Array:
        """Give the distances, not squared, of new rows ``(..., m, p)``."""
        return self._backend.run(_distances, self._new_rows(x), self.location, self.metric)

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

    def __repr__(self) -> str:
        if not hasattr(self.status, "dtype"):
            return f"<{type(self).__name__} {self.method}>"
        batch = f"{' x '.join(map(str, self.batch_shape))} fits of " if self.batch_shape else ""
        size = f"{self.distances.shape[-1]:,} rows x {self.location.shape[-1]} columns"
        return f"<{type(self).__name__} {self.method}: {batch}{size}, {self._status_text()}>"

    def _flags_title(self) -> str:
        return "Outliers at alpha = 0.025"

    def summary(self) -> str:
        """Describe the fit in a few lines of text."""
        host = self._backend.to_host
        flagged = host(self.outliers())
        counted = np.ones_like(flagged) if self.weights is None else host(self.weights) > 0
        share = (flagged & counted).sum() / max(1, counted.sum())
        lines = [
            repr(self)[1:-1].split(" ", 1)[1],
            f"{self._flags_title()}: {(flagged & counted).sum():,} ({share:.1%})",
        ]
        if not self.batch_shape:
            if int(self.status) != Status.OK:
                lines.append(self._explain(Status(int(self.status))))
            location, spread = host(self.location), np.sqrt(np.diagonal(host(self.covariance)))
            labels = column_labels(self.columns, len(location))
            width = max(len("column"), *map(len, labels))
            lines.append(f"{'column':<{width}} {'location':>12} {'scale':>12}")
            for label, centre, scale in zip(labels, location, spread, strict=True):
                lines.append(f"{label:<{width}} {centre:>12.6g} {scale:>12.6g}")
        return "\n".join(lines)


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
