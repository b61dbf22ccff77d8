"""The result that every regression returns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robustarray._backend import Array, Backend, record, static_field
from robustarray._core import options
from robustarray._core.calibration import REWEIGHTING_LEVEL, chi2_quantile
from robustarray._core.inputs import column_labels
from robustarray._core.presentation import Listing, counted
from robustarray._core.result import Result
from robustarray._core.status import Status


class NestedTest(NamedTuple):
    """Wald's chi-square test that some coefficients are zero."""

    statistic: Array
    freedom: int
    p_value: Array


@record
class RegressionFit(Result):
    """A linear model, ``intercept + x @ coef``.

    Attributes
    ----------
    coef, standard_errors : arrays of shape (..., p)
    intercept, intercept_standard_error : arrays of shape (...)
        Zero if no intercept was fitted.
    covariance : array of shape (..., p + 1, p + 1)
        That of the intercept and the coefficients.
    scale : array of shape (...)
        The errors' standard deviation at the normal. It is zero for an exact fit.
    residuals : array of shape (..., n)
        NaN for an incomplete row.
    robustness_weights : array of shape (..., n)
        From 0 to 1: how much of its case weight each row kept.
    objective : array of shape (...)
        What the estimator minimises; see its function.
    """

    coef: Array
    intercept: Array
    covariance: Array
    scale: Array
    residuals: Array
    robustness_weights: Array
    objective: Array
    fit_intercept: bool = static_field(default=True)

    @property
    def standard_errors(self) -> Array:
        return self._errors[..., 1:]

    @property
    def intercept_standard_error(self) -> Array:
        return self._errors[..., 0]

    @property
    def _errors(self) -> Array:
        # Where a coefficient runs off to infinity, rounding can leave its variance negative.
        xp, variances = self._backend.xp, self._backend.diagonal(self.covariance)
        return xp.sqrt(xp.where(variances < 0, xp.inf, variances))

    def predict(self, x: Any) -> Array:
        """Give the fitted values of new rows ``(..., m, p)``."""
        return self._backend.run(_linear, self._rows_like(x, self.coef), self.coef, self.intercept)

    def outliers(self, alpha: float = 0.025) -> Array:
        """Flag residuals that a normal error passes with chance `alpha`, or off an exact fit."""
        limit = chi2_quantile(1, 1 - options.number("alpha", alpha, 0, 1, "()")) ** 0.5
        return self._backend.xp.abs(self.residuals) > limit * self.scale[..., None]

    def nested_test(self, drop: Any) -> NestedTest:
        """Test whether the model without some columns would do, from this fit's covariance.

        Parameters
        ----------
        drop : names or positions of columns, or a RegressionFit
            A smaller fit stands for the named columns that it lacks.

        Examples
        --------
        >>> import numpy as np, robustarray as ra
        >>> x = np.random.default_rng(0).normal(size=(200, 4))
        >>> fit = ra.mm_regression(x[:, :3], x[:, 0] + x[:, 3])
        >>> bool(fit.nested_test([1, 2]).p_value > 0.05), bool(fit.nested_test(0).p_value < 1e-9)
        (True, True)
        """
        labels = column_labels(self.columns, self.coef.shape[-1])
        if isinstance(drop, RegressionFit):
            if not (self.columns and drop.columns and set(drop.columns) < set(labels)):
                raise ValueError("The smaller fit must have some of this fit's columns, by name.")
            drop = [name for name in labels if name not in drop.columns]
        known = {key: j for j, name in enumerate(labels) for key in (j, name)}
        asked: list[Any] = [drop] if isinstance(drop, str | int | np.integer) else list(drop)
        if not asked or any(key not in known for key in asked):
            raise ValueError(f"drop must name or number some of {', '.join(labels)}, not {drop!r}.")
        chosen = tuple(sorted({known[key] for key in asked}))
        statistic, p_value = self._backend.run(_wald, self.coef, self.covariance, chosen=chosen)
        return NestedTest(statistic, len(chosen), p_value)

    def _explain(self, status: Status) -> str:
        if status != Status.EXACT_FIT:
            return super()._explain(status)
        fit = self.to_numpy()
        residuals = fit.residuals if fit.weights is None else fit.residuals[fit.weights > 0]
        return (
            f"Exact fit: {np.count_nonzero(residuals == 0):,} of {len(residuals):,} rows lie on "
            "the fitted plane, so the scale and the standard errors are zero."
        )

    def _size(self) -> str:
        return f"{self.residuals.shape[-1]:,} rows x {counted(self.coef.shape[-1], 'column')}"

    def _notes(self) -> list[str]:
        flagged = self.outliers() if self.weights is None else self.outliers()[self.weights > 0]
        share = flagged.sum() / max(1, flagged.size)
        scale = [] if self.batch_shape else [f"Scale: {self.scale:.6g}"]
        return [
            *scale,
            f"Outliers at alpha = {1 - REWEIGHTING_LEVEL:.3f}: {flagged.sum():,} ({share:.1%})",
        ]

    def _freedom(self) -> float:
        rows = len(self.residuals) if self.weights is None else np.count_nonzero(self.weights)
        return float(rows - len(self.coef) - self.fit_intercept)

    def _estimates(self) -> Listing:
        shown = slice(int(not self.fit_intercept), None)
        terms = ("intercept", *column_labels(self.columns, len(self.coef)))[shown]
        estimates = np.append(self.intercept, self.coef)[shown]
        errors = self._errors[shown]
        with np.errstate(all="ignore"):
            ratios = estimates / errors
        reach = special.stdtrit(self._freedom(), 0.975) * errors
        return [
            ("term", terms),
            ("estimate", estimates),
            ("standard_error", errors),
            ("statistic", ratios),
            ("p_value", 2 * special.stdtr(self._freedom(), -np.abs(ratios))),
            ("low_95", estimates - reach),
            ("high_95", estimates + reach),
        ]

    def _per_row(self) -> Listing:
        return [
            ("residual", self.residuals),
            ("outlier", self.outliers()),
            ("robustness_weight", self.robustness_weights),
        ]


def _linear(be: Backend, rows: Array, coef: Array, intercept: Array) -> Array:
    return (rows @ coef[..., None])[..., 0] + intercept[..., None]


def _wald(be: Backend, coef: Array, covariance: Array, *, chosen: tuple[int, ...]) -> Any:
    xp, index = be.xp, be.asarray(chosen)
    block = xp.take(xp.take(covariance, index + 1, axis=-1), index + 1, axis=-2)
    errors = xp.sqrt(be.diagonal(block))[..., None]
    ratios = xp.take(coef, index, axis=-1)[..., None] / errors
    statistic = xp.sum(ratios * be.solve(block / (errors * errors.mT), ratios), axis=(-2, -1))
    return statistic, be.chi2_tail(xp.full_like(statistic, len(chosen)), statistic)
