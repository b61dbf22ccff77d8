"""Quadratic discriminant analysis, classical and robust."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core.driver import checked
from robustarray._core.rows import log_determinant
from robustarray._core.status import Status, as_step
from robustarray._core.table import with_weights
from robustarray.cluster.partition import memberships
from robustarray.cluster.trimmed_fit import Normals, normal_distances
from robustarray.discriminant.classes import read_classes
from robustarray.discriminant.fit import QDAFit, with_fitted_rows
from robustarray.scatter.distances import nan_where_incomplete
from robustarray.scatter.named import scatter_named


def qda(
    x: Any,
    y: Any,
    *,
    method: Any = "mcd",
    priors: Any = None,
    support_fraction: float | None = None,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> QDAFit:
    """Fit a quadratic rule from each class's own location and scatter.

    Each class needs p + 2 rows, or four with the method "mrcd", and a scatter that is not
    singular. The parameters are those of `lda`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> y = np.repeat([0, 1], 200)
    >>> x = np.random.default_rng(0).normal(size=(400, 2)) * (1 + 9 * y)[:, None]
    >>> ra.qda(x, y).predict([[0, 0], [8, 0]])
    array([0, 1])
    """
    scatter = scatter_named(method, seed, support_fraction)
    classes = read_classes(x, y, priors, weights, nan_policy, backend)
    problem, be = classes.problem, classes.problem.be
    needed = 4 if method == "mrcd" else problem.width + (1 if method == "classical" else 2)
    if (fewest := classes.fewest).min() < needed:
        raise ValueError(
            f"Class {classes.names[fewest.argmin()]!r} has {fewest.min()} rows, and its own "
            f"scatter needs {needed}. Use lda, or method='mrcd'."
        )

    def own_fit(x: Array, **shared: Any) -> tuple[Array, ...]:
        fit = scatter(x, **shared)
        return fit.location, fit.covariance, fit.metric.whitener, fit.status

    with as_step():
        fits = classes.each((fewest > 0, own_fit))
    if problem.x.ndim == 2 and not be.is_traced(fits[3]):
        for name, status in zip(classes.names, be.to_host(fits[3]), strict=True):
            if status == Status.EXACT_FIT:
                raise ValueError(
                    f"Class {name!r} has a singular scatter: on most of its rows, a column is "
                    "constant or determined. Use lda, a larger support_fraction, or method='mrcd'."
                )
    codes = be.asarray(np.ascontiguousarray(classes.labels.codes))
    title = (
        f"qda by {method if isinstance(method, str) else getattr(method, '__name__', 'scatter')}"
    )
    arrays = fits, classes.priors, problem.x, problem.weights, codes
    fit = be.run(_rule, *arrays, method=title, classes=classes.names)
    return checked(problem, fit._with_columns(problem.columns))


def _rule(
    be: Backend,
    fits: Any,
    priors: Array,
    x: Array,
    weights: Array | None,
    codes: Array,
    **named: Any,
) -> QDAFit:
    xp, (centres, covariances, whiteners, statuses) = be.xp, fits
    normals = Normals(centres, whiteners, xp.log(priors) - log_determinant(be, whiteners) / 2)

    def own_distances(columns: Array, codes: Array) -> Array:
        own = memberships(be, codes, centres.shape[-2], xp.bool)
        distances = xp.sum(xp.where(own, normal_distances(be, normals, columns), 0.0), axis=-2)
        return nan_where_incomplete(be, distances, columns)

    fit = QDAFit(
        status=xp.max(
            xp.where(statuses == int(Status.EXACT_FIT), int(Status.SINGULAR), statuses), axis=-1
        ),
        weights=None if weights is None else with_weights(be, x, weights).weights,
        centers=centres,
        priors=priors,
        posteriors=None,
        distances=be.blocks(
            own_distances, (x.mT, codes), axis=-1, item_bytes=3 * be.nbytes(centres)
        ),
        objective=None,
        covariances=covariances,
        normals=normals,
        **named,
    )
    finished: QDAFit = with_fitted_rows(be, fit, x, codes)
    return finished
