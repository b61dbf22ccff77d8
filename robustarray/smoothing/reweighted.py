"""LOESS (Cleveland, 1979), and its one-sided form for baselines (Ruckstuhl and others, 2001)."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.driver import Estimator, attach, pose, solve
from robustarray._core.inputs import Input, choose_backend, convert
from robustarray._core.order import median
from robustarray._core.rho import bisquare_room
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table, with_weights
from robustarray.smoothing.fit import SmoothFit
from robustarray.smoothing.local import Kernel, local_fits
from robustarray.smoothing.windows import windows_of

# The published recipes round the normal's quartile so.
QUARTILE = 0.6745
# Of points times window: a few minutes' work on two cores.
MAX_PAIRS = 10**12


class Reweighting(NamedTuple):
    one_sided: int
    two_sided: int
    tuning: float
    scale_from: str


def loess(
    x: Any,
    y: Any,
    *,
    span: float = 2 / 3,
    degree: int = 1,
    n_iterations: int = 3,
    min_spread: float = 0.0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> SmoothFit:
    """Fit a line about each point to its neighbours, again and again with outliers fading.

    Every point gets its own fit, so the time grows with n times the root of the window.

    Parameters
    ----------
    x, y : arrays of shape (..., n)
        In any order. Leading axes broadcast, and series that share their x are the fastest.
    span : float above 0, up to 1
        The share of the points in each window.
    degree : {1, 2}
    n_iterations : int
        The refits, in which a residual of six times the median has no weight.
    min_spread : float
        A window whose x has a standard deviation below this share of the whole range is fitted
        by a constant. R's lowess has 0.001.
    weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.arange(20.0)
    >>> y = 2 * x
    >>> y[10] = 500
    >>> ra.loess(x, y).fitted[9:12].round(6)
    array([18., 20., 22.])
    """
    rule = Reweighting(
        0, options.whole_number("n_iterations", n_iterations, 0, 1000), 6 * QUARTILE, "all"
    )
    return _solve("loess", x, y, span, degree, min_spread, rule, weights, nan_policy, backend)


def baseline(
    x: Any,
    y: Any,
    *,
    span: float = 2 / 3,
    degree: int = 1,
    n_iterations: int = 10,
    n_two_sided: int = 0,
    tuning: float = 3.5,
    scale_from: str = "negative",
    min_spread: float = 0.0,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> SmoothFit:
    """Fit the slow curve beneath a series' peaks: a `loess` in which only points above it fade.

    Parameters
    ----------
    span : float above 0, up to 1
        A window should be at least twice as wide as the widest stretch of peaks.
    n_iterations, n_two_sided : int
        The refits with one-sided weights, and then those in which low points fade too.
    tuning : float
        The residual, in scales, at which a point has no weight.
    scale_from : {"negative", "all"}
        The residuals whose median size gives the scale. Peaks do not reach the negative ones.
    x, y, degree, min_spread, weights, nan_policy, backend
        As in `loess`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.linspace(0, 1, 400)
    >>> peak = 9 * np.exp(-((x - 0.5) ** 2) / 0.002)
    >>> y = x + peak + np.random.default_rng(0).normal(0, 0.05, 400)
    >>> bool(np.abs(ra.baseline(x, y).fitted - x).max() < 0.03)
    True
    """
    rule = Reweighting(
        options.whole_number("n_iterations", n_iterations, 0, 1000),
        options.whole_number("n_two_sided", n_two_sided, 0, 1000),
        options.number("tuning", tuning, 0, math.inf, "()"),
        options.choice("scale_from", scale_from, ("negative", "all")),
    )
    return _solve("baseline", x, y, span, degree, min_spread, rule, weights, nan_policy, backend)


def _solve(
    name: str, x: Any, y: Any, span: float, degree: int, min_spread: float, rule: Reweighting,
    weights: Any, nan_policy: str, backend: str | None,
) -> SmoothFit:  # fmt: skip
    span = options.number("span", span, 0, 1, "(]")
    kernel = Kernel(
        options.whole_number("degree", degree, 1, 2), options.number("min_spread", min_spread, 0, 1)
    )
    be, points, names = convert(x, choose_backend(backend, x, y, weights), "x")
    if names and len(names) > 1:
        raise ValueError(f"x must be one column, but has {len(names)}.")
    is_column = points.ndim == 2 and points.shape[1] == 1
    rows = Input(be, points if is_column or points.ndim == 0 else points[..., None], names)
    problem = pose(rows, weights, nan_policy, backend, spare_rows=None, max_columns=1, min_rows=2)
    first = be.xp.reshape(problem.x, (-1, problem.length))
    shared = first.shape[0] == 1 or (
        not be.is_traced(first) and bool(be.xp.all(first == first[:1, :]))
    )
    if span * problem.length**2 > MAX_PAIRS:
        raise ValueError(
            f"{problem.length:,} points with a span of {span:.3g} take too long, since each has "
            "its own fit. Lower the span, or fit a sample and predict the rest."
        )
    return solve(
        attach(problem, "y", y),
        Estimator(_loess, None),
        span=span,
        kernel=kernel,
        rule=rule,
        shared=shared,
        name=name,
    )


def _scale(
    be: Backend, table: Table, residuals: Array, rule: Reweighting, before: Array, noise: Array
) -> Array:
    """Measure residuals. Where most are zero, the others give a scale that can only fall."""
    xp, sizes = be.xp, be.xp.abs(residuals)

    def median_where(chosen: Array) -> Array:
        part = with_weights(be, sizes, table.weigh(be.cast(chosen, sizes.dtype)))
        middle = median(be, sizes, part.weights, part.count, magnitudes=True)
        return xp.where(part.count > 0, middle, 0.0) / QUARTILE

    if rule.scale_from == "negative":
        scale = median_where(residuals < -noise)
    else:
        scale = median(be, sizes, table.weights, table.count, magnitudes=True) / QUARTILE

    def of_the_rest() -> Array:
        return xp.where(scale > noise, scale, xp.minimum(before, median_where(sizes > noise)))

    return xp.maximum(be.when(xp.any(scale <= noise), of_the_rest, scale), noise)


def _loess(
    be: Backend,
    table: Table,
    draws: None,
    *,
    span: float,
    kernel: Kernel,
    rule: Reweighting,
    shared: bool,
    name: str,
) -> SmoothFit:
    xp, (members, _, length) = be.xp, table.columns.shape
    given_x, given_y = table.columns[:, 0, :], table.columns[:, 1:, :]
    groups = 1 if shared and table.weights is None else members
    x, counted = given_x[:groups, :], table.weigh(xp.ones_like(given_y)) > 0
    # A row of no weight is a target, but no one's neighbour.
    targets = xp.where(xp.isfinite(x), x, 0.0)
    order = xp.argsort(xp.where(counted[:groups, 0, :], targets, xp.inf), axis=-1, stable=False)
    points = be.gather(xp.where(counted[:groups, 0, :], targets, xp.inf), order)
    target_order = order if table.weights is None else xp.argsort(targets, axis=-1, stable=False)
    apart = None if table.weights is None else be.gather(targets, target_order)
    windows = windows_of(be, points, table.count, span, apart)
    back = xp.argsort(target_order, axis=-1, stable=False)

    y = xp.where(counted & xp.isfinite(given_y), given_y, 0.0)
    level = median(be, y, table.weights, table.count)
    y = xp.where(counted, y - level, 0.0)
    limits = xp.finfo(y.dtype)
    least_noise = 4 * float(limits.eps) * xp.abs(level) + float(limits.smallest_normal) ** 0.5

    def noise_under(weights: Array) -> Array:
        """Give the size up to which a residual may be rounding error."""
        largest = xp.max(xp.abs(y) * xp.sign(weights), axis=-1, keepdims=True)
        return least_noise + largest * (1e-5 if y.dtype == xp.float32 else 1e-8)

    def in_order(values: Array) -> Array:
        return be.take_rows(xp.reshape(values, (groups, -1, length)), order[:, None, :])

    sorted_y = in_order(y)

    def refit(state: tuple[Array, ...]) -> tuple[Any, Array]:
        _, _, scale, upcoming, done = state
        curve = local_fits(be, points, sorted_y, in_order(table.weigh(upcoming)), windows, kernel)
        curve = xp.reshape(be.take_rows(curve, back[:, None, :]), y.shape)
        curve = xp.where(xp.isnan(curve), y, curve)
        residuals = y - curve
        scale = _scale(be, table, residuals, rule, scale, noise_under(upcoming))
        scores = xp.where(done < rule.one_sided, be.clamp(residuals, 0.0, math.inf), residuals)
        room = bisquare_room(be, be.clamp(scores / (rule.tuning * scale), -1.0, 1.0) ** 2)
        return (curve, upcoming, scale, room * room, done + 1), done >= 0

    start = y, y, xp.full_like(level, xp.inf), xp.ones_like(y), be.asarray(0)
    curve, used, scale = be.repeat(refit, start, 1 + rule.one_sided + rule.two_sided, "Smoothing")[
        :3
    ]
    fitted = xp.where(xp.isfinite(given_x), (curve + level)[:, 0, :], xp.nan)
    return SmoothFit(
        status=first_problem(be, (~xp.all(xp.isfinite(curve), axis=(1, 2)), Status.OUT_OF_RANGE)),
        method=name,
        x=be.copy(given_x),
        fitted=fitted,
        residuals=xp.where(xp.isfinite(given_y[:, 0, :]), given_y[:, 0, :] - fitted, xp.nan),
        robustness_weights=xp.where(counted, used, 0.0)[:, 0, :],
        scale=xp.where(scale > noise_under(used), scale, 0.0)[:, 0, 0],
        span=span,
        kernel=kernel,
    )
