"""Quadratic discriminant analysis, classical and robust."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, tree_map
from robustarray._core.driver import checked
from robustarray._core.rows import log_determinant
from robustarray._core.status import Status, as_step, warn
from robustarray._core.table import with_weights
from robustarray.cluster.partition import memberships
from robustarray.cluster.trimmed_fit import Normals, normal_distances
from robustarray.discriminant.classes import read_classes
from robustarray.discriminant.fit import QDAFit, with_fitted_rows
from robustarray.scatter.distances import nan_where_incomplete
from robustarray.scatter.named import Scatter, scatter_named


def qda(
    x: Any,
    y: Any,
    *,
    method: Any = "auto",
    priors: Any = None,
    support_fraction: float | None = None,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> QDAFit:
    """Fit a quadratic rule from each class's own location and scatter.

    Parameters
    ----------
    method : str or callable
        Any estimator of scatter, for which each class needs p + 2 rows and a scatter that is not
        singular. "auto" is `mcd`, and with a warning `mrcd` for a class that lacks either; it
        needs four rows. Under `jit`, a singular class is `Status.SINGULAR` even so.
    x, y, priors, support_fraction, weights, seed, nan_policy, backend
        As in `lda`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> y = np.repeat([0, 1], 200)
    >>> x = np.random.default_rng(0).normal(size=(400, 2)) * (1 + 9 * y)[:, None]
    >>> ra.qda(x, y).predict([[0, 0], [8, 0]])
    array([0, 1])
    """
    is_automatic = method == "auto"
    scatter = scatter_named(
        "mcd" if is_automatic else method, seed, support_fraction, others=["auto"]
    )
    classes = read_classes(x, y, priors, weights, nan_policy, backend)
    problem, be, fewest = classes.problem, classes.problem.be, classes.fewest
    enough = problem.width + (1 if method == "classical" else 2)
    needed = 4 if method == "mrcd" else min(4, enough) if is_automatic else enough
    if fewest.min() < needed:
        raise ValueError(
            f"Class {classes.names[fewest.argmin()]!r} has {fewest.min()} rows, and its own "
            f"scatter needs {needed}. Use lda."
        )

    def own_fit(scatter: Scatter, x: Array, **shared: Any) -> tuple[Array, ...]:
        fit = scatter(x, **shared)
        return fit.location, fit.covariance, fit.metric.whitener, fit.status

    usual = partial(own_fit, scatter)
    regularised = partial(
        own_fit, scatter_named("mrcd", seed, support_fraction if is_automatic else None)
    )
    small = is_automatic & (fewest < enough)
    with as_step():
        fits = classes.each((~small, usual), (small, regularised))
    singular = np.zeros(classes.counts.shape, bool)
    if not be.is_traced(fits[3]):
        singular = be.to_host(fits[3]) == Status.EXACT_FIT
    if singular.any() and is_automatic:
        others = classes.each((fewest > 0, regularised))
        chosen = be.asarray(singular)
        fits = tree_map(
            lambda a, b: be.xp.where(chosen[(..., *[None] * (a.ndim - chosen.ndim))], a, b),
            others,
            fits,
        )
    troubled = small | singular.reshape(-1, len(small)).any(axis=0)
    names = ", ".join(repr(name) for name, own in zip(classes.names, troubled, strict=True) if own)
    if names and is_automatic:
        warn(f"Too small, tied or collinear for mcd, these classes have mrcd's fit: {names}.")
    elif names and problem.x.ndim == 2:
        raise ValueError(
            f"These classes have a singular scatter: {names}. On most of their rows, a column is "
            "constant or determined. Use lda, or method='auto'."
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
