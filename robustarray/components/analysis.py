"""`pca`: the choice of method and of the number of components."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np

from robustarray._core import options
from robustarray._core.driver import Estimator, Problem, checked, pose, solve
from robustarray._core.frame import draw_pilot
from robustarray._core.status import as_step
from robustarray.components import projection_pursuit
from robustarray.components.axes import Axes, axes_of_scatter, wide_classical
from robustarray.components.count import RULES, count_by
from robustarray.components.fit import PCAFit, keep_components
from robustarray.components.spherical import spherical
from robustarray.scatter.assembly import MAX_COLUMNS
from robustarray.scatter.automatic import starts_for
from robustarray.scatter.minimum_determinant import mcd
from robustarray.scatter.named import scatter_named

# The lesser of n and p is the size of a full eigenproblem.
MAX_RANK = 5000
# With this few columns and five rows for each, ROBPCA is the MCD's own components.
MAX_COLUMNS_FOR_DIRECT_MCD = 10
MAX_AUTOMATIC_ROBPCA = 10


def pca(
    x: Any,
    *,
    n_components: int | float | str | None = None,
    method: Any = "robpca",
    correlation: bool = False,
    support_fraction: float | None = None,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> PCAFit:
    """Find principal components that outliers cannot turn, and map each row against them.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
    n_components : int, float or str, optional
        A number, a share of the variance, or a rule: "variance" (80%; the default), "average"
        (eigenvalues above their mean), "scree" (those before the elbow) or "test" (until
        Bartlett's test finds the rest equal). A batch keeps the most that any member needs, and
        under `jit` it must be a number.
    method : str or callable
        "robpca", "spherical" or "classical", which all serve p > n; "iterated_ogk", which is
        `ogk` refined to an S-estimate; or any estimator of scatter, by name or as a function.
    correlation : bool
        Whether to scale the columns first: by the fit's own scales, or for "spherical" and
        ROBPCA's projections by their MADs.
    support_fraction : float from 0.5 to 1, optional
        As in `mcd`. For "robpca" the default is 0.75.
    weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(500, 3)) * [5, 1, 0.2]
    >>> x[:50, 2] += 40
    >>> fit = ra.pca(x, n_components=1)
    >>> np.abs(fit.loadings[:, 0]).round(1), bool(fit.outliers()[:50].all())
    (array([1., 0., 0.]), True)
    """
    correlation = options.flag("correlation", correlation)
    seed, fraction = (
        options.whole_number("seed", seed, 0),
        options.support_fraction(support_fraction),
    )
    problem = pose(x, weights, nan_policy, backend, spare_rows=None, max_columns=10**6, min_rows=3)
    be, length, width = problem.be, problem.length, problem.width
    wanted = _wanted(n_components, min(length - 1, width))
    if min(length, width) > MAX_RANK:
        raise ValueError(f"x has over {MAX_RANK:,} rows and over {MAX_RANK:,} columns, the limit.")
    name = method if isinstance(method, str) else getattr(method, "__name__", "scatter")
    if method == "robpca":
        fraction = fraction or 0.75
        if width <= MAX_COLUMNS_FOR_DIRECT_MCD and 5 * width <= _rows(problem):
            method = "mcd"
    with as_step():
        axes = _axes(problem, method, correlation, fraction, seed)
        k = wanted if isinstance(wanted, int) else _count(problem, axes, wanted)
        if method == "robpca":
            k = min(k, MAX_AUTOMATIC_ROBPCA) if n_components is None else k
            axes = _refined(problem, axes, k, fraction, seed)
    fit = be.run(keep_components, axes, problem.x, k=k, method=name)
    return checked(problem, fit._with_columns(problem.columns))


def _wanted(value: Any, most: int) -> int | float | str:
    if value is None or isinstance(value, str):
        return str(options.choice("n_components", value or "variance", RULES))
    if isinstance(value, Real) and not isinstance(value, Integral):
        return options.number("n_components", value, 0, 1, "()")
    return options.whole_number("n_components", value, 1, most)


def _rows(problem: Problem) -> int:
    """Count the rows with a weight, in the longest member, as far as that is known."""
    be, weights = problem.be, problem.weights
    if weights is None or be.is_traced(weights):
        return problem.length
    return int(np.count_nonzero(be.to_host(weights), axis=-1).max())


def _axes(
    problem: Problem, method: Any, correlation: bool, fraction: float | None, seed: int
) -> Axes:
    length, width = problem.length, problem.width
    if method == "robpca":
        draws = projection_pursuit.draw_pairs(seed, length)
        work = 80 * projection_pursuit.DIRECTIONS * draws.offsets.shape[1]
        estimator = Estimator(projection_pursuit.robpca, None)
        return solve(
            problem, estimator, draws, work_bytes=work, correlation=correlation, fraction=fraction
        )
    if method == "spherical" or (method == "classical" and width >= min(length, MAX_COLUMNS)):
        if fraction is not None:
            raise ValueError(f"support_fraction does not apply to the method {method!r}.")
        estimator = Estimator(spherical if method == "spherical" else wide_classical, None)
        return solve(problem, estimator, draw_pilot(length, 1), correlation=correlation)
    scatter = scatter_named(method, seed, fraction, others=("robpca", "spherical"))
    fit = problem.passed_to(scatter)
    return problem.be.run(axes_of_scatter, fit, correlation=correlation)


def _count(problem: Problem, axes: Axes, rule: float | str) -> int:
    be = problem.be
    if be.is_traced(be.constant(axes.values)):
        raise ValueError("Under jit, vmap and grad, n_components must be a whole number.")
    spectra = be.to_host(be.constant(axes.values)).reshape(-1, axes.values.shape[-1])
    rows = _rows(problem)
    return min(problem.length - 1, max(count_by(rule, s, rows, problem.width) for s in spectra))


def _refined(problem: Problem, axes: Axes, k: int, fraction: float | None, seed: int) -> Axes:
    """Take ROBPCA's last two steps: a refit on the rows near the span, and the MCD within it."""
    be = problem.be
    if k + 2 > problem.length:
        raise ValueError(f"{k} components need at least {k + 2} rows, but x has {problem.length}.")
    axes, scores = be.run(projection_pursuit.widened, axes, problem.x, k=k)
    within = mcd(
        scores, support_fraction=fraction, n_starts=starts_for(k), weights=axes.weights, seed=seed
    )
    return be.run(projection_pursuit.turned_within, axes, within)
