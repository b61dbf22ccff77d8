"""The influence function, as a derivative in the case weights, and what follows from it."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._backend import Array, tree_map
from robustarray.sensitivity.setting import Setting, Statistic, on_jax

MAX_OUTPUTS = 20_000


def influence_at(statistic: Statistic, setting: Setting, points: Array | None) -> Any:
    from robustarray._backend import autodiff

    be, x, weights, _ = setting
    xp, length = be.xp, len(x)
    if points is not None:
        x = xp.concat([x, points])
        weights = xp.concat([weights, xp.zeros(len(points), dtype=weights.dtype)])

    def towards_each_point(gradients: Array) -> Array:
        # Weight that goes to a point is taken from all rows in proportion.
        taken = xp.sum(xp.where(weights > 0, gradients, 0.0) * weights, axis=1, keepdims=True)
        return (gradients if points is None else gradients[:, length:]) - taken

    return autodiff.gradients(
        lambda weights: statistic(x, weights),
        weights,
        towards_each_point,
        budget=be.budget,
        max_outputs=MAX_OUTPUTS,
    )


def influence(statistic: Statistic, x: Any, at: Any = None, *, weights: Any = None) -> Any:
    """Give the rate at which a statistic changes as weight moves to each point.

    The statistic is evaluated once, on JAX, and differentiated once for each number that it
    returns, however many points there are.

    Parameters
    ----------
    statistic : callable
        ``statistic(x, weights)``: any function that JAX can differentiate, built on our
        estimators or not, that returns an array or a pytree.
    x : array or table of shape (n,) or (n, p)
    at : array or table of shape (m,) or (m, p), optional
        The points. By default, the rows of x.
    weights : array of shape (n,), optional
        The sample's case weights.

    Returns
    -------
    The statistic's arrays, each with the points on a new first axis, and of the same kind as x.

    Examples
    --------
    >>> import robustarray as ra
    >>> sample = ra.theory.normal_sample(2**14)
    >>> ra.influence(lambda x, w: ra.median(x, weights=w), sample, at=[-50.0, 1.0]).round(1)
    array([-1.3,  1.3])
    """
    with on_jax(x, weights) as (setting, back):
        return back(influence_at(statistic, setting, None if at is None else setting.points(at)))


def _variances(statistic: Statistic, setting: Setting) -> Any:
    xp, weights = setting.be.xp, setting.weights
    squares = weights * weights
    squares = squares / (1 - xp.sum(squares))
    return tree_map(
        lambda values: xp.tensordot(squares, values * values, axes=1),
        influence_at(statistic, setting, None),
    )


def standard_errors(statistic: Statistic, x: Any, *, weights: Any = None) -> Any:
    """Give a statistic's large-sample standard errors, from the influence of the rows.

    They assume independent rows, and no particular distribution. The parameters are those of
    `influence`.

    Examples
    --------
    >>> import robustarray as ra
    >>> mean = lambda x, w: (w * x).sum()
    >>> round(float(ra.standard_errors(mean, [1.0, 2.0, 3.0, 6.0])), 4)
    1.0801
    """
    with on_jax(x, weights) as (setting, back):
        return back(tree_map(setting.be.xp.sqrt, _variances(statistic, setting)))


def efficiency(
    statistic: Statistic, x: Any, reference: Statistic | None = None, *, weights: Any = None
) -> Any:
    """Give the variance of a reference over that of a statistic, entry by entry.

    The default reference is the mean, which suits estimators of location.

    Examples
    --------
    >>> import robustarray as ra
    >>> sample = ra.theory.normal_sample(2**14)
    >>> round(float(ra.efficiency(lambda x, w: ra.median(x, weights=w), sample)), 2)
    0.63
    """

    def ratio(ours: Array, theirs: Array) -> Array:
        if ours.shape != theirs.shape:
            raise ValueError(
                f"The statistic has shape {ours.shape}, and its reference {theirs.shape}. "
                "Pass a reference that estimates the same thing."
            )
        return theirs / ours

    with on_jax(x, weights) as (setting, back):
        against = _variances(reference or (lambda x, w: w @ x), setting)
        return back(tree_map(ratio, _variances(statistic, setting), against))


def _probes(rows: Any) -> tuple[Any, Any, Any]:
    """Give points among and around the rows, then far ones, then some ten times as far."""
    rows = rows[np.isfinite(rows).reshape(len(rows), -1).all(axis=1)]
    centre = np.median(rows, axis=0)
    rays = rows[:: max(1, len(rows) // 200)] - centre
    near = [centre + rays * stretch for stretch in np.geomspace(0.25, 30, 60)]
    return np.concatenate([rows, *near]), centre + rays * 100, centre + rays * 1000


def gross_error_sensitivity(
    statistic: Statistic, x: Any, at: Any = None, *, weights: Any = None
) -> Any:
    """Give the greatest length of the influence function, for each array of a statistic.

    By default it is sought at the rows, and along rays through them to far outside the data; it
    is infinite if it still grows there. With `at`, it is sought at those points alone.

    Examples
    --------
    >>> import robustarray as ra
    >>> sample = ra.theory.normal_sample(2**14)
    >>> float(ra.gross_error_sensitivity(lambda x, w: (w * x).sum(), sample))
    inf
    """
    with on_jax(x, weights) as (setting, back):
        be, xp = setting.be, setting.be.xp
        if at is None:
            rows = be.to_host(setting.x)[be.to_host(setting.weights) > 0]
            near, far, farther = _probes(rows)
            at, count = np.concatenate([near, far, farther]), len(far)
        else:
            count = 0

        def greatest(values: Array) -> Array:
            lengths = xp.linalg.vector_norm(xp.reshape(values, (len(values), -1)), axis=1)
            if not count:
                return xp.max(lengths)
            grows = xp.max(lengths[-count:]) > 1.5 * xp.max(lengths[:-count])
            return xp.where(grows, xp.inf, xp.max(lengths))

        return back(tree_map(greatest, influence_at(statistic, setting, setting.points(at))))
