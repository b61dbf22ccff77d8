"""Linear discriminant analysis, classical and robust."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.driver import checked
from robustarray._core.spectra import descending_eigen, with_stable_signs
from robustarray._core.status import as_step
from robustarray.discriminant.classes import read_classes
from robustarray.discriminant.fit import LDAFit, with_fitted_rows
from robustarray.scatter.distances import ON_PLANE_TOLERANCE
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.named import scatter_named
from robustarray.univariate.location import median, trimmed_mean


def lda(
    x: Any,
    y: Any,
    *,
    method: Any = "mcd",
    approach: str = "B",
    priors: Any = None,
    support_fraction: float | None = None,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> LDAFit:
    """Fit a linear rule from each class's center and one covariance of the rows about them.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
    y : labels of shape (..., n)
        Numbers or text. They set the shapes, so under `jit` they cannot be traced.
    method : str or callable
        Any estimator of scatter; "classical" gives Fisher's rule.
    approach : {"B", "A"}
        In B the centers are robust too: each class's own fit, or its medians if it has fewer
        than p + 2 rows, moved by the location of the pooled fit. In A they are the plain means.
    priors : "equal", sequence or mapping, optional
        By default, the classes' shares of the rows.
    support_fraction, weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> y = np.repeat(["low", "high"], 100)
    >>> x = np.random.default_rng(0).normal(size=(200, 2)) + 5 * (y == "high")[:, None]
    >>> x[:20] += 50
    >>> ra.lda(x, y).predict([[0, 0], [5, 5]]).tolist()
    ['low', 'high']
    """
    scatter = scatter_named(method, seed, support_fraction)
    is_robust = options.choice("approach", approach, ("B", "A")) == "B" and method != "classical"
    classes = read_classes(x, y, priors, weights, nan_policy, backend)
    problem, k = classes.problem, len(classes.names)
    be, rows = problem.be, classes.counts.sum(axis=-1)
    if rows.min() < problem.width + k + 1:
        needed = f"{problem.width} columns and {k} classes need at least {problem.width + k + 1}"
        raise ValueError(f"Too few rows: {needed}, but x has {rows.min()}.")

    def plain(x: Array, weights: Array | None, **policy: Any) -> Array:
        centre = median if is_robust else partial(trimmed_mean, proportion=0)
        return centre(x, axis=-2, weights=None if weights is None else weights[..., None], **policy)

    large = is_robust & (classes.fewest >= problem.width + 2)
    codes = be.asarray(np.ascontiguousarray(classes.labels.codes))
    with as_step():
        centres = classes.each(
            (large, lambda x, **shared: scatter(x, **shared).location), (~large, plain)
        )
        pooled = problem._replace(x=be.run(_about_centres, problem.x, centres, codes)).passed_to(
            scatter
        )
    # The plain covariance loses a degree of freedom to each center.
    factor = be.asarray(
        (rows - 1) / (rows - k) if method == "classical" else np.ones_like(rows), centres.dtype
    )
    name = f"lda by {pooled.method}"
    fit = be.run(
        _rule,
        pooled,
        centres,
        classes.priors,
        factor,
        shifted=is_robust,
        method=name,
        classes=classes.names,
    )
    finished: LDAFit = be.run(with_fitted_rows, fit, problem.x, codes)
    return checked(problem, finished._with_columns(problem.columns))


def _about_centres(be: Backend, x: Array, centres: Array, codes: Array) -> Array:
    xp, (k, width) = be.xp, centres.shape[-2:]
    members = xp.reshape(be.arange(math.prod(codes.shape[:-1])), (*codes.shape[:-1], 1))
    index = xp.reshape(be.clamp(codes, 0, k - 1) + k * members, (-1,))
    return x - xp.reshape(xp.take(xp.reshape(centres, (-1, width)), index, axis=0), x.shape)


def _rule(
    be: Backend,
    pooled: ScatterFit,
    centres: Array,
    priors: Array,
    factor: Array,
    *,
    shifted: bool,
    **named: Any,
) -> LDAFit:
    xp, (k, width) = be.xp, centres.shape[-2:]
    centres = centres + pooled.location[..., None, :] if shifted else centres
    location = (priors[..., None, :] @ centres)[..., 0, :]
    whitener = pooled.metric.whitener / xp.sqrt(factor)[..., None, None]
    offsets = (centres - location[..., None, :]).mT
    idle = pooled.metric.flat & (xp.max(xp.abs(whitener @ offsets), axis=-1) < ON_PLANE_TOLERANCE)
    whitener = xp.where(idle[..., None], 0.0, whitener)
    white = whitener @ offsets
    values, vectors = descending_eigen(be, (white * priors[..., None, :]) @ white.mT)
    values, count = be.clamp(values, 0.0, float("inf")), min(k - 1, width)
    total = xp.sum(values, axis=-1, keepdims=True)
    return LDAFit(
        status=pooled.status,
        weights=pooled.weights,
        centers=centres,
        priors=priors,
        posteriors=None,
        distances=pooled.distances / xp.sqrt(factor)[..., None],
        objective=None,
        covariance=pooled.covariance * factor[..., None, None],
        location=location,
        coef=white.mT @ whitener,
        baseline=xp.log(priors) - be.squared_norms(white) / 2,
        directions=with_stable_signs(be, whitener.mT @ vectors[..., :count]),
        explained_variance_ratio=values[..., :count] / xp.where(total > 0, total, 1.0),
        **named,
    )
