"""How GK and OGK move: their own formulas, run over a linearised sample."""

from __future__ import annotations

from robustarray._backend import Array
from robustarray._core.calibration import cutoff_at_level
from robustarray._core.frame import far_limit
from robustarray._core.linearised import Linearised, change
from robustarray.scatter import derivatives
from robustarray.scatter import orthogonalised as pairs
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.pairwise import LEVEL, gk_moments, median_size


def _standardised(sample: Linearised, fit: ScatterFit) -> tuple[Linearised, Array]:
    be, xp = sample.be, sample.be.xp
    spread = xp.sqrt(be.diagonal(fit.covariance))[:, None]
    spread = xp.where(spread > 0, spread, 1.0)
    limit = far_limit(be, spread.dtype) ** 0.5
    return sample.over(
        be.clamp((sample.values - fit.location[:, None]) / spread, -limit, limit)
    ), spread


def _moved(
    sample: Linearised, fit: ScatterFit, spread: Array, centre: Array, scatter: Array
) -> ScatterFit:
    whitener = fit.metric.whitener * spread.mT
    offset = derivatives.Offset(
        whitener @ change(centre[:, 0]), whitener @ change(scatter) @ whitener.mT
    )
    return derivatives.moved(sample, fit, offset)


def gk(sample: Linearised, fit: ScatterFit) -> ScatterFit:
    standard, spread = _standardised(sample, fit)
    axes, _, covariance = gk_moments(standard)
    return _moved(sample, fit, spread, axes.centres, covariance)


def ogk(sample: Linearised, fit: ScatterFit, *, passes: int, reweight: bool) -> ScatterFit:
    standard, spread = _standardised(sample, fit)
    axes, width = pairs.ogk_axes(standard, passes), len(spread)
    squared = pairs.squared_distances(standard, axes)
    size = median_size(sample, squared, fit.rank, width)
    if not reweight:
        centre, scatter = pairs.location_and_scatter(standard, axes)
        return _moved(sample, fit, spread, centre, scatter * size)
    cutoff = cutoff_at_level(sample.be, LEVEL, fit.rank, width, size.dtype)[0]
    distances = derivatives.root_of(sample, squared / size)
    return derivatives.reweighted(sample, fit, distances, sample.be.xp.sqrt(cutoff))
