"""MM-estimates of regression (Yohai, 1987): an S-estimate, then an efficient step at its scale."""

from __future__ import annotations

from functools import partial
from typing import Any

from robustarray._backend import Array, Backend, record
from robustarray._core import options
from robustarray._core.driver import Estimator, solve
from robustarray._core.order import support_size
from robustarray._core.rho import limits_for_breakdown, limits_for_efficiency
from robustarray._core.sample import Sample, log_m_scale
from robustarray._core.scale_descent import LAST_STEP, SCALE_STAGES, descend_scale
from robustarray._core.search import Draws, draw_search, search_bytes
from robustarray._core.table import Table, as_float
from robustarray.regression.fit import RegressionFit
from robustarray.regression.linear_model import LinearModel, bisquare_terms, linear_fields
from robustarray.regression.newton import Root, find_root
from robustarray.regression.problem import pose_regression
from robustarray.regression.searching import best_root, searched_model

MAX_STEPS = 1000


@record
class MMFit(RegressionFit):
    """A `RegressionFit` with bisquare weights.

    Attributes
    ----------
    initial : RegressionFit
        The S-estimate that gave it its start and its scale, which is that fit's objective.
    """

    initial: RegressionFit


def mm_regression(
    x: Any,
    y: Any,
    *,
    efficiency: float = 0.95,
    breakdown: float = 0.5,
    n_starts: int = 500,
    fit_intercept: bool = True,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> MMFit:
    """Fit a line that resists outliers in x and in y, and is nearly as efficient as least squares.

    The `objective` is the mean of the bisquare's rho, which ends at one. The standard errors are
    a sandwich that allows for the estimated scale and for uneven or skewed errors.

    Parameters
    ----------
    x, y, fit_intercept
        As in `m_regression`.
    efficiency : float from 0.5 to 0.999
        At normal errors. Less resists moderate outliers better.
    breakdown : float from 0.001 to 0.5
    n_starts, weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> y = 1 + 2 * x + noise / 10
    >>> x[:200] += 50
    >>> fit = ra.mm_regression(x, y)
    >>> fit.coef.round(1), float(fit.robustness_weights[:200].max())
    (array([2.]), 0.0)
    """
    breakdown, efficiency = (
        options.breakdown(breakdown),
        options.number("efficiency", efficiency, 0.5, 0.999),
    )
    tight = float(limits_for_breakdown(1, breakdown)[1]) ** 0.5
    loose = max(tight, float(limits_for_efficiency(1, efficiency, "location")[1]) ** 0.5)
    problem = pose_regression(x, y, fit_intercept, weights, nan_policy, backend)
    draws = draw_search(seed, n_starts, problem.length, problem.width)
    return solve(
        problem,
        Estimator(
            _mm_regression, "robustarray.regression.derivatives:mm_regression", takes_settings=True
        ),
        draws,
        work_bytes=search_bytes(draws, problem.width),
        breakdown=breakdown,
        tunings=(tight, loose),
        intercept=bool(fit_intercept),
    )


def _fields(
    be: Backend, model: LinearModel, root: Root, tuning: float, scale_influence: Array | None
) -> tuple[dict[str, Any], Array]:
    """Give a bisquare fit's fields, and each row's influence on the log of the scale."""
    xp, design, table, mean = be.xp, model.design, model.table, Sample(be, model.table).mean

    def per_row(predictor: Array, y: Array) -> tuple[Array, ...]:
        score, weight, slope = bisquare_terms(be, tuning, predictor, root.scale, y)
        return (
            score,
            weight,
            slope,
            1 - weight * xp.sqrt(weight),
            (slope - weight) * (y - predictor),
        )

    arrays = design.times(root.coefficients), model.response
    score, weights, slope, rho, drift = be.blocks(
        per_row, arrays, axis=-1, item_bytes=20 * be.nbytes(root.scale)
    )
    if scale_influence is None:
        stiffness = mean(weights * (1 - xp.sqrt(weights))) * 6
        scale_influence = (rho - mean(rho)) / xp.where(stiffness > 0, stiffness, 1.0)
    # The sandwich of Croux, Dhaene and Hoorelbeke (2003).
    score, moved, lean = (
        table.weigh(score),
        table.weigh(scale_influence),
        design.mean(table.weigh(drift)),
    )
    crossed = design.mean(score * moved).mT * lean
    meat = design.gram(score * score) - crossed - crossed.mT
    meat = meat + lean.mT * lean * (xp.sum(moved * moved, axis=-1, keepdims=True) / design.count)
    bread, sound = design.inverse(design.gram(table.weigh(slope)))
    sound = sound | be.when(
        ~xp.all(sound), lambda: design.inverse(design.gram(table.weigh(weights)))[1], sound
    )
    fields = linear_fields(be, model, root, weights, bread @ meat @ bread / design.count, sound)
    return {**fields, "objective": mean(rho)[:, 0, 0]}, scale_influence


def _mm_regression(
    be: Backend,
    table: Table,
    draws: Draws,
    *,
    breakdown: float,
    tunings: tuple[float, float],
    intercept: bool,
) -> MMFit:
    xp, parameters, (tight, loose) = be.xp, table.width - int(not intercept), tunings
    share = breakdown * be.clamp(
        1 - parameters / as_float(be, table.count, table.columns), 1e-3, 1.0
    )
    size = support_size(table.count, parameters, 1 - breakdown)
    improve = partial(descend_scale, be, breakdown, share)
    model, tied = searched_model(be, table, draws, size, intercept, SCALE_STAGES, improve)
    design, y = model.design, model.response

    def rescale(predictor: Array, scale: Array) -> Array:
        # With most rows on the plane, the scale would fall for ever.
        squared = be.clamp(xp.abs((y - predictor) / model.least_scale), 0.1, 1e17) ** 2
        start = 2 * xp.log(tight * scale / model.least_scale)
        return (
            model.least_scale
            * xp.exp(log_m_scale(Sample(be, table), squared, share, start, LAST_STEP) / 2)
            / tight
        )

    def converge(start: Root) -> tuple[Root, Array]:
        terms = partial(bisquare_terms, be, tight)
        root = find_root(
            be, design, start, terms, (y,), limit=MAX_STEPS, rescale=rescale, is_near=True
        )
        return root, table.weigh(terms(design.times(root.coefficients), root.scale, y).weight)

    first = best_root(be, model, tied, converge)[0]
    first = first._replace(scale=xp.maximum(first.scale, model.least_scale))
    fields, scale_influence = _fields(be, model, first, tight, None)
    initial = RegressionFit(**{**fields, "objective": fields["scale"]}, method="s_regression")
    last = find_root(be, design, first, partial(bisquare_terms, be, loose), (y,), limit=MAX_STEPS)
    last = last._replace(moving=last.moving | first.moving)
    return MMFit(
        **_fields(be, model, last, loose, scale_influence)[0],
        initial=initial,
        method="mm_regression",
    )
