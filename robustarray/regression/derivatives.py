"""Estimating equations of the regressions, from which JAX takes their derivatives.

Each function gets one member's finished fit, and returns it with fields that move as its solution
does. The unknowns are offsets to coefficients on whitened predictors, in units of the scale.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from robustarray._backend import Array
from robustarray._backend.autodiff import constant
from robustarray._core.linearised import Linearised, carrying, following_root
from robustarray.regression.families import Family
from robustarray.regression.fit import RegressionFit
from robustarray.regression.glm_fit import GLMFit
from robustarray.regression.linear_model import PSI
from robustarray.regression.mm_estimate import MMFit
from robustarray.regression.quasi_likelihood import dispersion_equation, responses
from robustarray.univariate.scale import NORMAL_MAD

F = TypeVar("F", bound=RegressionFit)

FAR = 1e12


class Local(NamedTuple):
    """One fit's surroundings."""

    design: Array  # (d, n)
    back: Array  # (p + 1, d): from an offset to the intercept and the slopes
    predictor: Array  # (1, n), at the fit
    origin: Array  # (d + 1,): no offset, and none to the log of the scale

    def equations(self, sample: Linearised, score: Array, last: Array) -> Array:
        return sample.be.xp.concat([sample.mean(score * self.design)[:, 0], last[0]])


def local(sample: Linearised, fit: RegressionFit) -> Local:
    be, xp, width = sample.be, sample.be.xp, len(fit.coef)
    x, mass = sample.values[:width], constant(sample.shares) * fit.robustness_weights
    mass, first = mass / xp.sum(mass), int(not fit.fit_intercept)
    centre = constant(xp.sum(mass * x, axis=-1, keepdims=True)) * fit.fit_intercept
    spread = constant(
        xp.sqrt(xp.sum(xp.where(mass > 0, mass * (x - centre) ** 2, 0.0), axis=-1, keepdims=True))
    )
    u = xp.concat([xp.ones_like(x[:1]), be.clamp((x - centre) / spread, -FAR, FAR)])[first:]
    whitener = xp.linalg.inv(xp.linalg.cholesky(constant((u * mass) @ u.T)))
    slopes = be.eye(width + 1, x.dtype)[1:] / spread
    back = xp.concat([be.eye(width + 1, x.dtype)[:1] - centre.T @ slopes, slopes])[:, first:]
    predictor = fit.coef[None] @ (x - centre) + (fit.intercept + fit.coef @ centre)
    return Local(whitener @ u, back @ whitener.T, predictor, xp.zeros(len(u) + 1, dtype=x.dtype))


def _moved(fit: F, near: Local, offset: Array, **carried: Array) -> F:
    shift = near.back @ offset
    followed = {name: carrying(getattr(fit, name), value) for name, value in carried.items()}
    return replace(fit, coef=fit.coef + shift[1:], intercept=fit.intercept + shift[0], **followed)


def _linear(sample: Linearised, fit: F, psi: str, tuning: float, scale_equation: Any) -> F:
    """Follow a fit whose scale is a root of ``scale_equation(residuals, scale, weights)``."""
    be, xp, near = sample.be, sample.be.xp, local(sample, fit)
    unit = xp.where(fit.scale > 0, fit.scale, 1.0)
    start = be.clamp((sample.values[-1:] - near.predictor) / unit, -FAR, FAR)

    def at(unknowns: Array) -> tuple[Array, Array, Any]:
        residuals, scale = start - unknowns[:-1] @ near.design, xp.exp(unknowns[-1])
        return residuals, scale, PSI[psi](be, tuning, 0.0, scale, residuals)

    def equations(unknowns: Array) -> Array:
        residuals, scale, terms = at(unknowns)
        return near.equations(sample, terms.score, scale_equation(residuals, scale, terms.weight))

    unknowns = following_root(be, equations, near.origin)
    residuals, scale, terms = at(unknowns)
    return _moved(
        fit, near, unknowns[:-1] * unit, scale=fit.scale * scale, residuals=residuals[0] * unit,
        robustness_weights=terms.weight[0],
    )  # fmt: skip


def m_regression(
    sample: Linearised, fit: RegressionFit, *, psi: str, tuning: float, **_: Any
) -> RegressionFit:
    def scale_equation(residuals: Array, scale: Array, _: Array) -> Array:
        return sample.median(sample.be.xp.abs(residuals)) / NORMAL_MAD - scale

    return _linear(sample, fit, psi, tuning, scale_equation)


def mm_regression(
    sample: Linearised, fit: MMFit, *, tunings: tuple[float, float], **_: Any
) -> MMFit:
    def mean_rho(residuals: Array, scale: Array, _: Array) -> Array:
        return sample.mean(
            (1 - sample.be.clamp(residuals / (scale * tunings[0]), -1.0, 1.0) ** 2) ** 3
        )

    initial = _linear(sample, fit.initial, "bisquare", tunings[0], mean_rho)
    growth = initial.scale / sample.be.xp.where(fit.scale > 0, fit.scale, 1.0)
    final = _linear(
        sample, fit, "bisquare", tunings[1], lambda _, scale, __: (growth - scale)[None, None]
    )
    return replace(final, initial=replace(initial, objective=initial.scale))


def glm(
    sample: Linearised, fit: GLMFit, *, family: Family, extras: tuple[bool, bool], **_: Any
) -> GLMFit:
    be, xp, near = sample.be, sample.be.xp, local(sample, fit)
    y, offset, trials = responses(sample.values, extras)
    trials = None if trials is None else be.clamp(constant(trials), 1.0, float("inf"))

    def at(unknowns: Array) -> tuple[Any, ...]:
        scale = fit.scale * xp.exp(unknowns[-1])
        return near.predictor + unknowns[:-1] @ near.design, scale, y, offset, trials

    def equations(unknowns: Array) -> Array:
        arrays, last = at(unknowns), unknowns[None, -1:]
        if family.name == "gamma":
            pearson = family.fitted(be, *arrays).residuals * arrays[1]
            last = dispersion_equation(be, sample, family, pearson, xp.log(arrays[1]), False)[0]
        return near.equations(sample, family.terms(be, *arrays).score, last)

    unknowns = following_root(be, equations, near.origin)
    arrays = at(unknowns)
    mean, residuals = family.fitted(be, *arrays)[:2]
    scale, weights = arrays[1], family.robustness_weights(be, residuals)[0]
    fields = {"fitted": mean[0], "residuals": residuals[0] * scale, "robustness_weights": weights}
    return _moved(fit, near, unknowns[:-1], scale=scale, **fields)
