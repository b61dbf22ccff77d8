"""Reweighting steps that lower the bisquare M-scale of the distances, as S-estimators do."""

from __future__ import annotations

from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core.frame import search_noise
from robustarray._core.rho import bisquare_room, limits_for_breakdown
from robustarray._core.rows import Ellipsoids, Rows
from robustarray._core.sample import Sample, log_m_scale
from robustarray._core.search import Stage, descent

# Solutions with and without a cluster can be close, so different ones are kept to the last sample.
SCALE_STAGES = (
    Stage(1, 4, 8, same_within=0.005),
    Stage(1, 25, 3, same_within=0.001),
    Stage(2, 8, 2, same_within=0.001),
    Stage(3, 6, 1),
)
# Each scale starts from the one before, so its error falls as the fit settles.
LAST_STEP = 0.003
# In the log of the volume. The winner is converged afterwards.
LEAST_FALL = 5e-5


def reweigh(be: Backend, rows: Rows, squared: Array, share: Array, start: Array) -> Any:
    """Give the rows' weights, and the log of the squared distance at which they vanish."""
    # With most rows on one point, the scale would fall for ever.
    squared = be.clamp(squared, 1e-12, 1e30)
    log_limit = log_m_scale(Sample(be, rows.table), squared, share, start, LAST_STEP)
    room = bisquare_room(be, squared * be.xp.exp(-log_limit))
    return rows.table.weigh(room * room), log_limit


def descend_scale(
    be: Backend, breakdown: float, share: Array, rows: Rows, fits: Ellipsoids, steps: int
) -> Ellipsoids:
    """Step candidates on a sample, with `share` the mean of rho that each member asks for."""
    xp, noise, width = be.xp, search_noise(be, rows.table.columns), rows.dimension

    def step(_: Ellipsoids, memory: tuple[Ellipsoids, Array]) -> tuple[Ellipsoids, Any]:
        fit, start = memory
        squared = rows.squared_distances(fit.whitener)
        mass, log_limit = reweigh(be, rows, squared, be.cast(share, noise.dtype), start)
        scored = Ellipsoids(fit.whitener, fit.objective + width * log_limit[..., 0])
        return scored, (rows.fit(rows.moments(mass), noise), log_limit)

    volume = rows.log_volume(fits.whitener)
    usual = float(limits_for_breakdown(width, breakdown)[width])
    start = xp.log(xp.full_like(volume[..., None], 2 * usual))
    memory = fits._replace(objective=volume), start
    return descent(be, step, fits, memory, steps, least_fall=LEAST_FALL)[0]
