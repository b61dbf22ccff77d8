"""Least trimmed squares (Rousseeuw, 1984), by the MCD's own concentration steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, record, tree_map
from robustarray._core import options
from robustarray._core.calibration import (
    REWEIGHTING_LEVEL,
    cutoff_at_level,
    small_sample,
    truncation_factor,
)
from robustarray._core.concentration import VERY_LONG, concentrate, converge_support, sample_support
from robustarray._core.driver import Estimator, solve
from robustarray._core.frame import data_noise, search_noise
from robustarray._core.order import support_size, trim
from robustarray._core.rows import Ellipsoids, Rows, unit_ball
from robustarray._core.search import Draws, Stage, draw_search, search_bytes
from robustarray._core.starts import draw_keys
from robustarray._core.table import Table, as_float
from robustarray.regression.fit import RegressionFit
from robustarray.regression.linear_model import LinearModel, linear_fields, plain_covariance
from robustarray.regression.newton import Root
from robustarray.regression.problem import pose_regression
from robustarray.regression.searching import ResidualRows, best_root, searched_model
from robustarray.scatter.assembly import total_mass
from robustarray.scatter.distances import ON_PLANE_TOLERANCE

VARIANTS = 40
STAGES = (
    Stage(1, 4, 8),
    Stage(1, 7, 4, varied=True),
    Stage(2, 14, 1),
    Stage(3, 12, 1, beyond=VERY_LONG),
)


@record
class LTSFit(RegressionFit):
    """A `RegressionFit` that was found through a subset of h rows, and then reweighted.

    Attributes
    ----------
    support : boolean array of shape (..., n)
        The h rows.
    raw : RegressionFit
        The fit to the support.
    """

    support: Array
    raw: RegressionFit


def lts(
    x: Any,
    y: Any,
    *,
    support_fraction: float | None = None,
    n_starts: int = 500,
    reweight: bool = True,
    fit_intercept: bool = True,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> LTSFit:
    """Fit the h rows with the least sum of squared residuals, then all rows near that fit.

    That sum is the `objective`.

    Parameters
    ----------
    x, y, fit_intercept
        As in `m_regression`.
    reweight : bool
        Whether to refit on the rows within 2.24 scales of the raw fit.
    support_fraction, n_starts, weights, seed, nan_policy, backend
        As in `mcd`, where p counts the intercept too.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> y = 1 + 2 * x + noise / 10
    >>> x[:200] += 50
    >>> fit = ra.lts(x, y)
    >>> fit.coef.round(1), bool(fit.outliers()[:200].all())
    (array([2.]), True)
    """
    settings = options.subset_settings(support_fraction, reweight)
    problem = pose_regression(x, y, fit_intercept, weights, nan_policy, backend)
    draws = draw_search(seed, n_starts, problem.length, problem.width)
    work_bytes = search_bytes(draws, problem.width)
    keys = draw_keys(np.random.default_rng((seed, 3)), VARIANTS, draws.offsets[1].shape[1])
    return solve(
        problem,
        Estimator(_lts, None),
        (draws, keys),
        work_bytes=work_bytes,
        intercept=bool(fit_intercept),
        **settings,
    )


def _least_squares(
    be: Backend, model: LinearModel, start: Array, mass: Array
) -> tuple[Array, Array]:
    """Correct a start, and give the sum of squares that is left."""
    design = model.design
    inverse = design.inverse(design.gram(mass))[0]
    coefficients = start + design.mean(mass * model.residuals(start)) @ inverse
    residuals = model.residuals(coefficients)
    return coefficients, total_mass(be, mass * residuals * residuals)


def _lts(
    be: Backend,
    table: Table,
    drawn: tuple[Draws, Array],
    *,
    fraction: float | None,
    reweight: bool,
    intercept: bool,
) -> LTSFit:
    xp, (draws, keys), parameters = be.xp, drawn, table.width - int(not intercept)
    size = support_size(table.count, parameters, fraction)

    def improve(rows: Rows, fits: Ellipsoids, steps: int) -> Ellipsoids:
        return concentrate(be, rows, fits, sample_support(be, size, table, rows.table), steps)

    def variants(rows: Rows, fits: Ellipsoids) -> Ellipsoids:
        """Refit the best candidates on random halves of their supports, to leave shallow optima."""
        parents: Ellipsoids = tree_map(
            lambda a: xp.take(a, be.arange(VARIANTS) % a.shape[1], axis=1), fits
        )
        sample, distances = rows.table, rows.squared_distances(parents.whitener)
        kept = trim(be, distances, sample_support(be, size, table, sample), sample.weights)
        kept = kept * (be.cast(keys < 0.5, kept.dtype) + 0.01)
        return parents._replace(
            whitener=rows.fit(rows.moments(kept), search_noise(be, sample.columns)).whitener
        )

    model, tied = searched_model(be, table, draws, size, intercept, STAGES, improve, variants)
    rows, design = ResidualRows(Rows(be, model.inner), intercept), model.design
    count, h = design.count, as_float(be, size, design.count)

    def converge(start: Root) -> tuple[Root, Array]:
        normal = xp.concat([-start.coefficients, xp.ones_like(start.scale)], axis=-1)
        whitener = xp.concat(
            [unit_ball(be, rows.table)[..., :-1, :], normal[:, None, ...]], axis=-2
        )
        support = converge_support(be, rows, size, data_noise(be, model.frame), whitener)
        normal = support.fit.whitener[..., -1, :]
        coefficients, squares = _least_squares(
            be, model, -normal[..., :-1] / normal[..., -1:], support.kept
        )
        return Root(coefficients, xp.sqrt(squares / h), support.moving[..., None]), support.kept

    root, mass = best_root(be, model, tied, converge)
    one, objective = be.arange(2)[1], ((root.scale * model.unit) ** 2 * h)[:, 0, 0]
    truncation = truncation_factor(be, h / count, one, 1)
    factors = small_sample(be, "lts", count, h, be.asarray(parameters))
    raw = root._replace(scale=root.scale * xp.sqrt(truncation) * factors["raw"])
    # The slopes' variance at the normal, over that of least squares on all rows.
    raw_variance = truncation * count / h

    def own(mass: Array) -> Array:
        return (
            mass
            if table.weights is None
            else xp.where(table.weights > 0, mass / table.weights, 0.0)
        )

    def fields_of(root: Root, mass: Array, variance: Array) -> dict[str, Any]:
        covariance, sound = plain_covariance(be, design, own(mass))
        covariance = covariance * (variance * root.scale**2 * total_mass(be, mass) / count)
        return {
            **linear_fields(be, model, root, own(mass), covariance, sound),
            "objective": objective,
        }

    fields = fields_of(raw, mass, raw_variance)
    first = RegressionFit(**fields, method="lts (raw)")
    if reweight:
        cutoff, factor = cutoff_at_level(be, REWEIGHTING_LEVEL, one, 1, h.dtype)
        reach = xp.maximum(xp.sqrt(cutoff) * raw.scale, ON_PLANE_TOLERANCE * model.least_scale)
        near = table.weigh(be.cast(xp.abs(model.residuals(raw.coefficients)) <= reach, h.dtype))
        # Where those rows alone are too few, the support makes them up.
        near = xp.where(total_mass(be, near) < h, xp.maximum(near, mass), near)
        coefficients, squares = _least_squares(be, model, raw.coefficients, near)
        spare = be.clamp(total_mass(be, near) - parameters, 1.0, float("inf"))
        scale = xp.sqrt(squares / spare * factor) * factors["reweighted"]
        carried = 1 - 1 / factor
        variance = carried**2 * raw_variance + (2 * carried + 1 / factor) / REWEIGHTING_LEVEL
        fields = fields_of(Root(coefficients, scale, raw.moving), near, variance)
    return LTSFit(**fields, method="lts", support=mass[:, 0, :] > 0, raw=first)
