"""Regression through the projection of greatest association."""

from __future__ import annotations

from typing import Any

from robustarray._backend import Array, Backend, record
from robustarray._core.driver import blank_failures, checked
from robustarray._core.presentation import Listing
from robustarray._core.status import as_step
from robustarray.dependence.maximum import MaxAssociation, max_association, pose_pair
from robustarray.regression import RegressionFit, mm_regression

# Two coefficients need few starts.
LINE_STARTS = 100


@record
class AssociationRegression(RegressionFit):
    """A `RegressionFit` whose `coef` is a multiple of `x_weights`.

    Its covariance and standard errors are NaN, since the search has none to give.

    Attributes
    ----------
    value, x_weights, y_weights
        As in `MaxAssociation`.
    """

    value: Array
    x_weights: Array
    y_weights: Array

    def _estimates(self) -> Listing:
        return super()._estimates()[:2]

    def _notes(self) -> list[str]:
        return ([] if self.batch_shape else [f"Association: {self.value:.6g}"]) + super()._notes()


def association_regression(
    x: Any,
    y: Any,
    *,
    measure: str = "spearman",
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
    **settings: Any,
) -> AssociationRegression:
    """Take the direction of `max_association`, and fit y to that score by `mm_regression`.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
    y : array of shape (..., n)
    measure, weights, nan_policy, backend, **settings
        As in `max_association`.
    seed : int

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = 5 + 3 * x[:, 0] - 4 * x[:, 1] + x[:, 2] / 10
    >>> y[:2] = 900
    >>> ra.association_regression(x[:, :2], y).coef.round(1)
    array([ 3., -4.])
    """
    problem = pose_pair(x, y, weights, nan_policy, backend)
    if len(problem.attached) > 1 or settings.get("n_pairs"):
        raise ValueError("A regression has one column of y. For several, use max_association.")
    be = problem.be
    shared: dict[str, Any] = {"weights": problem.weights, "nan_policy": nan_policy}
    with as_step():
        best = max_association(x, y, measure=measure, backend=backend, **shared, **settings)
        score = be.run(_score, problem.x, best.x_weights)
        line = mm_regression(score, problem.x[..., -1:], n_starts=LINE_STARTS, seed=seed, **shared)
    return checked(problem, be.run(_joined, best, line)._with_columns(problem.columns))


def _score(be: Backend, rows: Array, weights: Array) -> Array:
    return rows[..., :-1] @ weights[..., None]


def _joined(be: Backend, best: MaxAssociation, line: RegressionFit) -> AssociationRegression:
    xp, size = be.xp, best.x_weights.shape[-1] + 1
    fit = AssociationRegression(
        status=xp.where(best.status != 0, best.status, line.status),
        weights=line.weights,
        method=f"{best.method} regression",
        coef=line.coef * best.x_weights,
        intercept=line.intercept,
        covariance=xp.full(
            (*best.status.shape, size, size), xp.nan, dtype=line.coef.dtype, device=be.device
        ),
        scale=line.scale,
        residuals=line.residuals,
        robustness_weights=line.robustness_weights,
        objective=line.objective,
        value=best.value,
        x_weights=best.x_weights,
        y_weights=best.y_weights,
    )
    return blank_failures(be, fit)
