"""Robust generalised linear models (Cantoni and Ronchetti, 2001), for counts and amounts."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.driver import Estimator, Problem, attach, solve
from robustarray._core.frame import draw_pilot, framed, tied_columns
from robustarray._core.roots import falling_root
from robustarray._core.sample import Sample
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table, draw_offsets, sample_rows
from robustarray.regression.design import Design, regression_frame
from robustarray.regression.families import FAMILIES, Family, gamma_moments
from robustarray.regression.glm_fit import GLMFit
from robustarray.regression.newton import Root, find_root
from robustarray.regression.problem import pose_regression
from robustarray.univariate.location import TUNING

LINKS = {"poisson": ("log",), "binomial": ("logit",), "gamma": ("log", "inverse")}
RESPONSES = {
    "poisson": "not be negative, nor all zero",
    "binomial": "count successes, from 0 to the trials (1 by default), and hold both outcomes",
    "gamma": "be positive",
}
MAX_STEPS, SAMPLE_STEPS = 100, 10
# A longer table starts from the fit of a sample.
SAMPLE_SIZE = 20_000
LEAST_SCALE = 1e-4


def glm(
    x: Any,
    y: Any,
    *,
    family: str = "poisson",
    offset: Any = None,
    trials: Any = None,
    link: str | None = None,
    tuning: float = TUNING["huber"],
    fit_intercept: bool = True,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> GLMFit:
    """Fit a generalised linear model in which no response can pull more than a bounded amount.

    It is consistent if the family is right. Far rows of x are not resisted: for those, pass the
    robustness weights of `mcd` as `weights`.

    Parameters
    ----------
    x, y, fit_intercept
        As in `m_regression`.
    family : {"poisson", "binomial", "gamma"}
        With the log, logit and log link.
    offset : array of shape (..., n), optional
        Added to the linear predictor: for claim frequency, the log of the exposure.
    trials : array of shape (..., n), optional
        For the binomial, where y counts the successes among more than one.
    link : str, optional
        The gamma also has "inverse".
    tuning : float
        The Pearson residual at which Huber's function is clipped.
    weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> rng = np.random.default_rng(0)
    >>> x, exposure = rng.normal(size=20_000), rng.uniform(0.1, 1, 20_000)
    >>> claims = rng.poisson(exposure * np.exp(0.5 * x - 1))
    >>> claims[:20] = 999
    >>> ra.glm(x, claims, offset=np.log(exposure)).coef.round(1)
    array([0.5])
    """
    family = options.choice(
        "family", family.lower() if isinstance(family, str) else family, FAMILIES
    )
    link = options.choice("link", link or LINKS[family][0], LINKS[family])
    if trials is not None and family != "binomial":
        raise ValueError("trials applies to the binomial family only. Use offset for an exposure.")
    problem = pose_regression(x, y, fit_intercept, weights, nan_policy, backend)
    for name, values in (("offset", offset), ("trials", trials)):
        if values is not None:
            values = np.full(problem.length, values) if isinstance(values, int | float) else values
            problem = attach(problem, name, values)
    explain = problem.explain

    def explain_response(problem: Problem, status: Status) -> str | None:
        if status == Status.INVALID_RESPONSE:
            return f"For the {family} family, y must {RESPONSES[family]}."
        return explain(problem, status) if explain else None

    sampled = (
        draw_offsets(np.random.default_rng(1), SAMPLE_SIZE)
        if problem.length > 2 * SAMPLE_SIZE
        else None
    )
    return solve(
        problem._replace(explain=explain_response),
        Estimator(_glm, "robustarray.regression.derivatives:glm", takes_settings=True),
        (draw_pilot(problem.length, problem.width), sampled),
        family=Family(family, link, options.number("tuning", tuning, 0, 1e6, "(]")),
        extras=(offset is not None, trials is not None),
        intercept=bool(fit_intercept),
    )


def responses(columns: Array, extras: tuple[bool, bool]) -> tuple[Any, ...]:
    """Pick y, the offset and the trials from the last of ``columns (..., q, n)``."""
    first = columns.shape[-2] - 1 - sum(extras)
    own = (columns[..., j : j + 1, :] for j in range(first, columns.shape[-2]))
    return tuple(next(own) if given else None for given in (True, *extras))


def _checked_responses(be: Backend, table: Table, family: Family, extras: tuple[bool, bool]) -> Any:
    """Give the responses, harmless in rows that do not count, and whether all are valid."""
    xp, (y, offset, trials) = be.xp, responses(table.columns, extras)
    counted = table.weigh(xp.ones_like(y)) > 0
    valid = (y > 0 if family.name == "gamma" else y >= 0) & (y < xp.inf)
    varies = xp.any(counted & (y > 0), axis=(1, 2))
    if family.name == "binomial":
        most = 1.0 if trials is None else trials
        valid = valid & (y <= most) & (y == xp.floor(y))
        valid = valid if trials is None else valid & (trials >= 1) & (trials == xp.floor(trials))
        varies = varies & xp.any(counted & (y < most), axis=(1, 2))
    usable = valid if offset is None else valid & xp.isfinite(offset)
    parts = (None if part is None else xp.where(usable, part, 1.0) for part in (y, offset, trials))
    return tuple(parts), varies & xp.all(valid | ~counted, axis=(1, 2))


def _first_guess(be: Backend, design: Design, family: Family, per_row: tuple[Any, ...]) -> Root:
    """Regress the link of responses drawn in from the edges of their range."""
    xp, table, (y, offset, trials) = be.xp, design.rows.table, per_row
    mass = table.weigh(xp.ones_like(y))
    if family.name == "binomial":
        linked = xp.log((y + 0.5) / ((1.0 if trials is None else trials) - y + 0.5))
    else:
        linked = xp.log(y + (0.2 if family.name == "poisson" else 0.0))
    linked = linked if offset is None or family.link == "inverse" else linked - offset
    if family.link == "inverse":
        linked = xp.exp(-Sample(be, table).mean(linked)) * xp.ones_like(y)
    coefficients = design.mean(mass * linked) @ design.inverse(design.gram(mass))[0]
    ones = xp.ones_like(coefficients[..., :1])
    return Root(coefficients, ones, ones < 0)


def dispersion_equation(
    be: Backend, sample: Sample, family: Family, pearson: Array, log_scale: Array, profiled: bool
) -> tuple[Array, Array]:
    """Give Huber's second proposal for the gamma's scale, and about minus its slope.

    If `profiled`, it is freed of the intercept's error, by a multiple of that equation. Otherwise
    the two swing against each other for skewed amounts.
    """
    xp, scale = be.xp, be.xp.exp(log_scale)
    psi = be.clamp(pearson / scale, -family.tuning, family.tuning)
    inside = be.cast(xp.abs(psi) < family.tuning, psi.dtype)
    here, further = (gamma_moments(be, family.tuning, scale * k) for k in (1, 1.001))
    share, first, second = (
        sample.mean(values) for values in (inside, inside * psi, inside * psi * psi)
    )
    excess = second + (1 - share) * family.tuning**2 - family.second_moment(here)
    steepness = 2 * second + (family.second_moment(further) - family.second_moment(here)) * 1000
    if profiled:
        multiple = be.constant(2 * (second * scale + first) / (first * scale + share + 1e-9))
        excess = excess - multiple * (sample.mean(psi) - here.psi)
        steepness = steepness - multiple * (first + (further.psi - here.psi) * 1000)
    return excess, be.clamp(steepness, 0.02, 10.0)


def _converged(
    be: Backend,
    design: Design,
    family: Family,
    per_row: tuple[Any, ...],
    start: Root,
    tied: Array,
    limit: int,
    is_near: bool,
) -> Root:
    xp, sample = be.xp, Sample(be, design.rows.table)
    profiled = design.intercept and family.link == "log"

    def rescale(predictor: Array, scale: Array) -> Array:
        pearson = family.fitted(be, predictor, xp.ones_like(scale), *per_row).residuals

        def equation(log_scale: Array) -> tuple[Array, Array]:
            value, steepness = dispersion_equation(be, sample, family, pearson, log_scale, profiled)
            # Past these ends the root is not sought.
            return xp.where(
                log_scale > 1.5, -1.0, xp.where(log_scale < math.log(LEAST_SCALE), 1.0, value)
            ), steepness

        return xp.exp(falling_root(be, equation, xp.log(scale)))

    def shorten(move: Array) -> Array:
        """Keep a step within one unit of the link overall, and two in any dummy."""
        dummies = xp.where(tied, (move @ design.frame.transform)[..., 1:], 0.0) / 2
        length = xp.maximum(
            xp.sqrt(be.squared_norms(move.mT))[..., None],
            xp.max(xp.abs(dummies), axis=-1, keepdims=True),
        )
        return move / be.clamp(length, 1.0, float("inf"))

    return find_root(
        be, design, start, partial(family.terms, be), per_row, limit=limit, is_near=is_near,
        rescale=rescale if family.name == "gamma" else None, shorten=shorten,
    )  # fmt: skip


def _glm(
    be: Backend,
    table: Table,
    draws: tuple[Array, Array | None],
    *,
    family: Family,
    extras: tuple[bool, bool],
    intercept: bool,
) -> GLMFit:
    width = table.width - 1 - sum(extras)

    def predictors(rows: Table) -> Table:
        return rows._replace(columns=rows.columns[:, :width, :])

    pilot = predictors(sample_rows(be, table, draws[0]))
    frame = regression_frame(be, predictors(table), pilot, intercept=intercept)
    tied, root = tied_columns(be, frame, pilot), None
    stages = [] if draws[1] is None else [(sample_rows(be, table, draws[1]), SAMPLE_STEPS)]
    for rows, limit in [*stages, (table, MAX_STEPS)]:
        design = Design.of(be, frame, framed(be, frame, predictors(rows)), width, intercept)
        per_row, valid = _checked_responses(be, rows, family, extras)
        start = root or _first_guess(be, design, family, per_row)
        root = _converged(be, design, family, per_row, start, tied, limit, root is not None)
    assert root is not None
    return _finished(be, table, design, family, per_row, root, valid)


def _finished(
    be: Backend,
    table: Table,
    design: Design,
    family: Family,
    per_row: tuple[Any, ...],
    root: Root,
    valid: Array,
) -> GLMFit:
    xp, scale = be.xp, root.scale

    def describe(columns: Array, predictor: Array, *own: Array) -> tuple[Array, ...]:
        mean, r, gain, _, moments = family.fitted(be, predictor, scale, *own)
        noise = (family.second_moment(moments) - moments.psi**2) * gain * gain
        complete = xp.all(xp.isfinite(columns), axis=-2, keepdims=True)
        shown = (xp.where(complete, v, xp.nan) for v in (mean, r * scale))
        return gain * gain * moments.psi_r, noise, family.robustness_weights(be, r), *shown

    arrays = table.columns, design.times(root.coefficients), *per_row
    slope, noise, weights, mean, pearson = be.blocks(
        describe, arrays, axis=-1, item_bytes=40 * be.nbytes(scale)
    )
    bread, sound = design.inverse(design.gram(table.weigh(slope)))
    sound = be.when(
        ~xp.all(sound),
        lambda: sound | design.inverse(design.gram(table.weigh(xp.ones_like(slope))))[1],
        sound,
    )
    back = design.to_units()
    estimates, lever = (root.coefficients @ back.mT)[:, 0, :], back @ bread
    covariance = lever @ design.gram(table.weigh(table.weigh(noise))) @ lever.mT / design.count
    return GLMFit(
        status=first_problem(
            be,
            (~valid, Status.INVALID_RESPONSE),
            (~sound[:, 0, 0], Status.SINGULAR),
            (~xp.all(xp.isfinite(estimates), axis=-1), Status.OUT_OF_RANGE),
            (scale[:, 0, 0] < 1.01 * LEAST_SCALE, Status.EXACT_FIT),
            (root.moving[:, 0, 0], Status.NOT_CONVERGED),
        ),
        method=f"{family.name} glm",
        coef=estimates[:, 1:],
        intercept=estimates[:, 0],
        covariance=(covariance + covariance.mT) / 2,
        scale=scale[:, 0, 0],
        residuals=pearson[:, 0, :],
        robustness_weights=(
            weights if table.weights is None else xp.where(table.weights > 0, weights, 0.0)
        )[:, 0, :],
        objective=Sample(be, table).mean(weights)[:, 0, 0],
        fit_intercept=design.intercept,
        fitted=mean[:, 0, :],
        response=per_row[0][:, 0, :],
        trials=None if per_row[2] is None else per_row[2][:, 0, :],
        family=family.name,
        link=family.link,
    )
