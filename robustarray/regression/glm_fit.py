"""The result of `glm`."""

from __future__ import annotations

import math
from typing import Any

from robustarray._backend import Array, Backend, record, static_field
from robustarray._core import options
from robustarray._core.inputs import convert
from robustarray._core.status import Status
from robustarray.regression.families import mean_of
from robustarray.regression.fit import RegressionFit


@record
class GLMFit(RegressionFit):
    """A `RegressionFit` whose line is on the scale of the link.

    Its `residuals` are Pearson's, and its `scale` is the root of the dispersion: one, but for the
    gamma. The `objective` is the mean robustness weight, since nothing is minimised.

    Attributes
    ----------
    fitted : array of shape (..., n)
        Each row's expected response.
    response, trials : arrays of shape (..., n)
        As given; the trials may be None.
    """

    fitted: Array
    response: Array
    trials: Array | None
    family: str = static_field(default="")
    link: str = static_field(default="")

    def predict(self, x: Any, *, offset: Any = None) -> Array:
        """Give the mean of new rows: without an offset, a rate; for the binomial, a chance."""
        be, predictor = self._backend, super().predict(x)
        if offset is not None:
            shift = convert(offset, be, "offset", dtype=predictor.dtype).values
            if shift.ndim and shift.shape[-1] != predictor.shape[-1]:
                raise ValueError(
                    f"offset must have one entry per row, not the shape {tuple(shift.shape)}."
                )
            predictor = predictor + shift
        with be.computing():
            return mean_of(be, self.family, self.link, predictor)

    def p_values(self) -> Array:
        """Give twice the fitted law's chance of a response as far to its side, or one."""
        arrays = self.response, self.fitted, self.scale, self.trials
        return self._backend.run(_p_values, *arrays, family=self.family)

    def outliers(self, alpha: float = 0.025) -> Array:
        """Flag the responses that the fitted law puts in either tail of ``alpha / 2``."""
        return self.p_values() < options.number("alpha", alpha, 0, 1, "()")

    def _freedom(self) -> float:
        return math.inf

    def _explain(self, status: Status) -> str:
        if status == Status.NOT_CONVERGED:
            return (
                "NOT_CONVERGED: a coefficient is still growing. It is infinite if a level has no "
                "events, or a column separates the outcomes; merge or drop that column."
            )
        if status == Status.EXACT_FIT:
            return "Exact fit: most responses equal their fitted mean, so the dispersion is zero."
        return super()._explain(status)


def _p_values(
    be: Backend, y: Array, mean: Array, scale: Array, trials: Array | None, *, family: str
) -> Array:
    xp = be.xp
    if family == "gamma":
        shape = xp.broadcast_to(scale[..., None] ** -2, y.shape)
        low, high = (
            be.special(name, shape, shape * y / mean) for name in ("gammainc", "gammaincc")
        )
    elif family == "poisson":
        low, high = (
            be.special("gammaincc", y + 1, mean),
            be.special("gammainc", y + be.cast(y == 0, y.dtype), mean),
        )
    else:
        size = xp.ones_like(y) if trials is None else trials
        failures, chance = size - y, mean / size
        low = be.special("betainc", be.clamp(failures, 1.0, math.inf), y + 1, 1 - chance)
        low = xp.where(failures == 0, 1.0, low)
        high = be.special("betainc", be.clamp(y, 1.0, math.inf), failures + 1, chance)
    tails = be.clamp(2 * xp.minimum(low, xp.where(y == 0, 1.0, high)), 0.0, 1.0)
    return xp.where(xp.isnan(mean), xp.nan, tails)
