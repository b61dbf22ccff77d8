"""M-estimates of regression (Huber, 1973), with the scale of the residuals' median."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.driver import Estimator, solve
from robustarray._core.frame import draw_pilot
from robustarray._core.order import median
from robustarray._core.sample import Sample
from robustarray._core.table import Table, sample_rows
from robustarray.regression.design import regression_frame
from robustarray.regression.fit import RegressionFit
from robustarray.regression.linear_model import PSI, LinearModel, linear_fields, plain_covariance
from robustarray.regression.newton import find_root
from robustarray.regression.problem import pose_regression
from robustarray.univariate.location import TUNING
from robustarray.univariate.scale import NORMAL_MAD

MAX_STEPS = 1000


def m_regression(
    x: Any,
    y: Any,
    *,
    psi: str = "huber",
    tuning: float | None = None,
    fit_intercept: bool = True,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> RegressionFit:
    """Fit a line on which large residuals pull less. One far row of x can still ruin it.

    The scale is the residuals' median size over 0.6745, found together with the line. The
    `objective` is the mean of rho at that scale.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
    y : array of shape (..., n)
        Leading axes broadcast, so one x may serve many responses.
    psi, tuning
        As in `m_location`. The bisquare starts from Huber's fit.
    fit_intercept : bool
    weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> y = 1 + 2 * x + noise / 10
    >>> y[:50] = 1000
    >>> ra.m_regression(x, y).coef.round(1)
    array([2.])
    """
    default = TUNING[options.choice("psi", psi, TUNING)]
    tuning = default if tuning is None else options.number("tuning", tuning, 0, math.inf, "()")
    problem = pose_regression(x, y, fit_intercept, weights, nan_policy, backend)
    return solve(
        problem,
        Estimator(
            _m_regression, "robustarray.regression.derivatives:m_regression", takes_settings=True
        ),
        draw_pilot(problem.length, problem.width),
        psi=psi,
        tuning=tuning,
        intercept=bool(fit_intercept),
    )


def _m_regression(
    be: Backend, table: Table, offsets: Array, *, psi: str, tuning: float, intercept: bool
) -> RegressionFit:
    xp = be.xp
    frame = regression_frame(be, table, sample_rows(be, table, offsets), intercept=intercept)
    model = LinearModel.of(be, table, frame, intercept)
    design, y = model.design, model.response

    def rescale(predictor: Array, _: Array) -> Array:
        sizes = be.magnitude(y - predictor)
        middle = median(be, sizes, table.weights, table.count, magnitudes=True, scratch=True)
        return xp.maximum(middle / NORMAL_MAD, model.least_scale)

    root = model.origin()
    for name, constant in {"huber": TUNING["huber"], psi: tuning}.items():
        terms = partial(PSI[name], be, constant)
        root = find_root(be, design, root, terms, (y,), limit=MAX_STEPS, rescale=rescale)

    predictor, mean = design.times(root.coefficients), Sample(be, table).mean
    score, weights, slope = terms(predictor, root.scale, y)
    # Huber's (1981) covariance, with his correction for the number of coefficients.
    count, steepness = design.count, mean(slope)
    correction = 1 + design.n_parameters / count * (mean(slope * slope) / steepness**2 - 1)
    variance = (
        mean(score * score) * count / (count - design.n_parameters) * (correction / steepness) ** 2
    )
    covariance, sound = plain_covariance(be, design, xp.ones_like(y))
    if psi == "huber":
        losses = score * (y - predictor - score / 2) / root.scale**2
    else:
        losses = (1 - weights * xp.sqrt(weights)) * (tuning**2 / 6)
    fields = linear_fields(be, model, root, weights, covariance * variance, sound)
    return RegressionFit(**fields, objective=mean(losses)[:, 0, 0], method="m_regression")
