"""Each family's terms in the robust quasi-likelihood of Cantoni and Ronchetti (2001).

With r the Pearson residual and psi Huber's function, a row's score is ``psi(r) - E psi(r)`` times
the slope of its mean in the linear predictor, over its standard deviation.
"""

from __future__ import annotations

from typing import NamedTuple

from robustarray._backend import Array, Backend
from robustarray.regression.newton import Terms

FAMILIES = ("poisson", "binomial", "gamma")


class Moments(NamedTuple):
    """Expectations under the fitted law, with "inside" where psi is not clipped."""

    psi: Array
    inside: Array
    inside_r: Array
    inside_r2: Array
    psi_r: Array


class Fitted(NamedTuple):
    mean: Array
    residuals: Array  # Pearson's, over the root of the dispersion
    gain: Array  # the mean's slope over the standard deviation
    skew: Array  # the slope of the log of the variance
    moments: Moments


def _moments(tuning: float, ends: list[tuple[Array, Array, Array]]) -> Moments:
    """Join the partial moments of r up to each clip: P, minus E r, and P less E r^2."""
    (below, low, low_rest), (through, high, high_rest) = ends
    inside = through - below
    inside_r2 = inside - high_rest + low_rest
    psi = tuning * (1 - through - below) + (low - high)
    return Moments(psi, inside, low - high, inside_r2, tuning * (low + high) + inside_r2)


def mean_of(be: Backend, family: str, link: str, predictor: Array) -> Array:
    if link == "inverse":
        return 1 / predictor
    return 1 / (1 + be.xp.exp(-predictor)) if family == "binomial" else be.xp.exp(predictor)


def _all_but_normal(be: Backend, like: Array) -> float:
    """Give the mean count, or the gamma's shape, past which the exact moments gain nothing.

    They would lose their digits there, and JAX's series would take ever longer.
    """
    return 500.0 if like.dtype == be.xp.float32 else 1e5


def _poisson(be: Backend, tuning: float, predictor: Array, y: Array) -> Fitted:
    xp = be.xp
    mean = xp.exp(be.clamp(predictor, -36.0, 36.0))
    spread, nothing = xp.sqrt(mean), xp.zeros_like(mean)
    capped = be.clamp(mean, 0.0, _all_but_normal(be, mean))
    root = xp.sqrt(capped)

    def end(sign: int) -> tuple[Array, Array, Array]:
        last = xp.floor(capped + sign * tuning * root)

        def partial_moments() -> tuple[Array, Array, Array]:
            through, density = be.poisson(last, capped)
            return through, density * root, density * (last + 1 - capped)

        return be.when(xp.any(last >= 0), partial_moments, (nothing,) * 3, cheap=True)

    moments = _moments(tuning, [end(-1), end(1)])
    # At the normal these two agree, and a row's curvature is their gap times its huge mean.
    psi_r = xp.where(mean > capped, moments.inside, moments.psi_r)
    moments = moments._replace(psi=moments.psi * (root / spread), psi_r=psi_r)
    return Fitted(mean, (y - mean) / spread, spread, 1 + nothing, moments)


def _binomial(
    be: Backend, tuning: float, predictor: Array, y: Array, trials: Array | None
) -> Fitted:
    xp = be.xp
    predictor = be.clamp(predictor, -36.0, 36.0)
    chance, other = 1 / (1 + xp.exp(-predictor)), 1 / (1 + xp.exp(predictor))
    size = 1.0 if trials is None else trials
    mean, variance = size * chance, size * chance * other
    spread = xp.sqrt(variance)

    def end(sign: int) -> tuple[Array, Array, Array]:
        last = xp.floor(mean + sign * tuning * spread)
        within = (last >= 0) & (last < size)
        count = xp.where(within, last, 0.0)
        through = density = other
        if trials is not None:
            through = be.special("betainc", trials - count, count + 1, other)
            ways = [be.special("gammaln", n + 1) for n in (trials, count, trials - count)]
            density = xp.exp(
                ways[0]
                - ways[1]
                - ways[2]
                + count * xp.log(chance)
                + (trials - count) * xp.log(other)
            )
        edge = xp.where(within, (size - count) * chance * density, 0.0)
        through = xp.where(within, through, be.cast(last >= 0, through.dtype))
        return through, edge / spread, edge * (count + other - mean) / variance

    residuals = (y * other - (size - y) * chance) / spread
    return Fitted(mean, residuals, spread, other - chance, _moments(tuning, [end(-1), end(1)]))


def gamma_moments(be: Backend, tuning: float, scale: Array) -> Moments:
    """Give them for a coefficient of variation of `scale`, on which alone they depend."""
    xp, scale = be.xp, be.clamp(scale, _all_but_normal(be, scale) ** -0.5, float("inf"))
    shape = 1 / (scale * scale)

    def end(sign: int) -> tuple[Array, Array, Array]:
        ratio = 1 + sign * tuning * scale
        point = shape * xp.where(ratio > 0, ratio, 1.0)
        edge = xp.exp(shape * xp.log(point) - point - be.special("gammaln", shape))
        edge, through = (
            xp.where(ratio > 0, v, 0.0) for v in (edge, be.special("gammainc", shape, point))
        )
        return through, edge * scale, edge * (point + 1 - shape) / shape

    return _moments(tuning, [end(-1), end(1)])


def _gamma(
    be: Backend, tuning: float, link: str, predictor: Array, y: Array, scale: Array
) -> Fitted:
    xp, far = be.xp, float(be.xp.finfo(y.dtype).max) ** 0.4
    mean = be.clamp(mean_of(be, "gamma", link, predictor), 1 / far, far)
    slope = xp.ones_like(mean) if link == "log" else -mean
    residuals = be.clamp(y / mean - 1, -1.0, far) / scale
    return Fitted(mean, residuals, slope / scale, 2 * slope, gamma_moments(be, tuning, scale))


class Family(NamedTuple):
    name: str
    link: str
    tuning: float

    def fitted(
        self,
        be: Backend,
        predictor: Array,
        scale: Array,
        y: Array,
        offset: Array | None,
        trials: Array | None,
    ) -> Fitted:
        predictor = predictor if offset is None else predictor + offset
        if self.name == "poisson":
            return _poisson(be, self.tuning, predictor, y)
        if self.name == "binomial":
            return _binomial(be, self.tuning, predictor, y, trials)
        return _gamma(be, self.tuning, self.link, predictor, y, scale)

    def robustness_weights(self, be: Backend, residuals: Array) -> Array:
        return self.tuning / be.clamp(be.xp.abs(residuals), self.tuning, float("inf"))

    def terms(self, be: Backend, *arrays: Array | None) -> Terms:
        _, r, gain, skew, moments = self.fitted(be, *arrays)
        weights = self.robustness_weights(be, r)
        score, expected = (r * weights - moments.psi) * gain, gain * gain * moments.psi_r
        inside = be.cast(weights == 1, r.dtype)
        surprise = (inside - moments.inside) * gain + (inside * r - moments.inside_r) * skew / 2
        # For counts the gain is the standard deviation. For the gamma, its log's slope is this too.
        growth = skew / 2 if self.name != "gamma" or self.link == "inverse" else 0.0
        # A bounded score would creep towards a far mean, so far rows stiffen the step less.
        return Terms(score, expected * weights, expected + gain * surprise - score * growth)

    def second_moment(self, moments: Moments) -> Array:
        return self.tuning**2 * (1 - moments.inside) + moments.inside_r2
