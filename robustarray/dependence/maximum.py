"""`max_association`: the projections of two sets of columns that go together most."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, record, static_field
from robustarray._core import options
from robustarray._core.driver import Estimator, Problem, attach, pose, solve
from robustarray._core.inputs import choose_backend, column_labels, convert
from robustarray._core.presentation import Listing
from robustarray._core.rows import Rows, factorise
from robustarray._core.spectra import descending_eigen, with_stable_signs
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table
from robustarray.dependence.bivariate import Association, constant_columns, measured, standard_table
from robustarray.dependence.grid import Grid, column_associations, grid_search, mixed
from robustarray.dependence.measures import MEASURES, made_consistent

MAX_COLUMNS = 500


@record
class MaxAssociation(Association):
    """The greatest association, `value`, of ``x @ x_weights`` with ``y @ y_weights``.

    Attributes
    ----------
    x_weights, y_weights : arrays of shapes (..., p) and (..., q)
        In the columns' own units, and of length one. y's largest is positive, and x's make the
        association positive. With `n_pairs`, they and the value have a last axis for the pairs.
    """

    x_weights: Array
    y_weights: Array
    y_columns: tuple[str, ...] = static_field(default=())

    def _size(self) -> str:
        return "two sets of columns" if self.batch_shape else super()._size()

    def _brief_estimates(self) -> Listing:
        return self._estimates()

    def _estimates(self) -> Listing:
        labels = (*column_labels(self.columns, len(self.x_weights)), *self.y_columns)
        weights = np.concatenate([self.x_weights, self.y_weights]).reshape(len(labels), -1).T
        titles = (
            ["weight"] if self.value.ndim == 0 else [f"pair {j + 1}" for j in range(len(weights))]
        )
        sides = ["x"] * len(self.x_weights) + ["y"] * len(self.y_weights)
        return [("column", labels), ("side", sides), *zip(titles, weights, strict=True)]


def pose_pair(x: Any, y: Any, weights: Any, nan_policy: str, backend: str | None) -> Problem:
    """Read x, and after it the columns of y."""
    be = choose_backend(backend, x, y, weights)
    rows, others = convert(x, be, "x"), convert(y, be, "y")
    problem = pose(
        rows, weights, nan_policy, backend, spare_rows=None, max_columns=MAX_COLUMNS, min_rows=3
    )
    # Of a batch's y, only an axis after that of the rows holds columns.
    is_table = others.values.ndim > 1 and others.values.shape[-2] == problem.length
    is_table = is_table and tuple(others.values.shape) != tuple(problem.x.shape[:-1])
    problem = attach(problem, "y", others, is_table=is_table)
    if len(problem.attached) > MAX_COLUMNS:
        raise ValueError(
            f"y has {len(problem.attached):,} columns, and the limit is {MAX_COLUMNS}."
        )
    return problem


def max_association(
    x: Any,
    y: Any,
    *,
    measure: str = "spearman",
    n_pairs: int | None = None,
    consistent: bool = False,
    n_angles: int = 25,
    n_cycles: int = 10,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> MaxAssociation:
    """Find the weighted sums of x's columns and of y's whose association is greatest.

    The search turns the weights towards one column at a time, over a grid that halves in each
    cycle, and then towards uncorrelated mixtures.
    For "pearson" the answer is the canonical correlation, found exactly.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
    y : array or table of shape (..., n) or (..., n, q)
    measure, consistent
        As in `association`.
    n_pairs : int, optional
        Also find further pairs, each uncorrelated with those before it; at most min(p, q).
    n_angles, n_cycles : int
    weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> fit = ra.max_association(x, np.exp(3 * x[:, 0] - 4 * x[:, 2]))
    >>> np.abs(fit.x_weights).round(2), round(float(fit.value), 3)
    (array([0.6, 0. , 0.8]), 1.0)
    """
    grid = Grid(
        options.choice("measure", measure, MEASURES),
        options.whole_number("n_angles", n_angles, 2, 1000),
        options.whole_number("n_cycles", n_cycles, 1, 40),
    )
    problem = pose_pair(x, y, weights, nan_policy, backend)
    responses = len(problem.attached)
    most = min(responses, problem.width - responses)
    fit = solve(
        problem,
        Estimator(
            _max_association,
            "robustarray.dependence.derivatives:max_association",
            takes_settings=True,
        ),
        work_bytes=60 * grid.n_angles * problem.length,
        grid=grid,
        responses=responses,
        pairs=None if n_pairs is None else options.whole_number("n_pairs", n_pairs, 1, most),
        consistent=options.flag("consistent", consistent),
    )
    return replace(fit, y_columns=problem.attached)


def _canonical(be: Backend, z: Table, width: int, pairs: int) -> tuple[Array, Array]:
    """Give Pearson's weights, ``(b, pairs, p)`` and ``(b, pairs, q)``."""
    xp, ones = be.xp, be.xp.ones_like(z.columns[:, :1, :])
    moments = Rows(be, z._replace(columns=xp.concat([ones, z.columns], axis=1))).moments(
        z.weigh(ones)
    )[:, 0, ...]
    covariance = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
    # The ridge gives a constant or repeated column no weight of its own.
    ridge = float(xp.finfo(ones.dtype).eps) ** 0.7
    left, right = (
        factorise(be, block, be.eye(block.shape[-1], ones.dtype) * ridge * (1 + block)).whitener
        for block in (covariance[:, :width, :width], covariance[:, width:, width:])
    )
    crossed = left @ covariance[:, :width, width:] @ right.mT
    vectors = descending_eigen(be, crossed.mT @ crossed)[1][..., :pairs]
    return (crossed @ vectors).mT @ left, vectors.mT @ right


def _searched(be: Backend, z: Table, width: int, pairs: int, grid: Grid) -> tuple[Array, Array]:
    """Search for each pair among columns from which the pairs before it are regressed out."""
    xp, found = be.xp, []
    sides = [z.columns[:, :width, :], z.columns[:, width:, :]]
    maps = [be.eye(side.shape[1], side.dtype) for side in sides]
    for pair in range(pairs):
        best = grid_search(be, z, sides[0], sides[1], grid)
        found.append(
            [side.weights @ to_columns for side, to_columns in zip(best, maps, strict=True)]
        )
        for j, (weights, score) in enumerate(best) if pair < pairs - 1 else ():
            values = column_associations(be, grid.measure, sides[j], z._replace(columns=score))
            spreads = standard_table(be, z._replace(columns=sides[j]))[1]
            slopes = made_consistent(xp, grid.measure, values)[..., None] * spreads
            slopes = slopes / (weights @ slopes)
            sides[j], maps[j] = sides[j] - slopes * score, maps[j] - slopes * found[-1][j]
    first, second = (xp.concat(weights, axis=1) for weights in zip(*found, strict=True))
    return first, second


def _max_association(
    be: Backend,
    table: Table,
    _: None,
    *,
    grid: Grid,
    responses: int,
    pairs: int | None,
    consistent: bool,
) -> MaxAssociation:
    xp, width, count = be.xp, table.width - responses, pairs or 1
    z, scale = standard_table(be, table)
    if grid.measure == "pearson":
        first, second = _canonical(be, z, width, count)
    else:
        first, second = _searched(be, z, width, count, grid)
    flat = constant_columns(be, table)

    def in_units(weights: Array, part: slice) -> Array:
        weights = xp.where(flat[:, None, part], 0.0, weights) / scale[:, part, :].mT
        weights = weights / xp.max(xp.abs(weights), axis=-1, keepdims=True)
        return (weights / xp.sqrt(be.squared_norms(weights.mT))[..., None]).mT

    x_weights, turned = in_units(first, slice(width)), in_units(second, slice(width, None))
    y_weights = with_stable_signs(be, turned)

    values = []
    for j in range(count):
        sides = (first, z.columns[:, :width, :]), (second, z.columns[:, width:, :])
        scores = [mixed(be, weights[:, j : j + 1, :], columns) for weights, columns in sides]
        values.append(
            measured(be, z._replace(columns=xp.concat(scores, axis=1)), grid.measure, consistent)[0]
        )
    value = xp.stack(values, axis=-1)
    x_weights = xp.where(
        (value * xp.sum(turned * y_weights, axis=1) < 0)[:, None, :], -x_weights, x_weights
    )
    shown = (xp.abs(value), x_weights, y_weights)
    value, x_weights, y_weights = shown if pairs else (array[..., 0] for array in shown)
    no_variation = xp.all(flat[:, :width], axis=-1) | xp.all(flat[:, width:], axis=-1)
    return MaxAssociation(
        status=first_problem(
            be, (no_variation | xp.any(xp.isnan(shown[0]), axis=-1), Status.SINGULAR)
        ),
        method=grid.measure,
        value=value,
        x_weights=x_weights,
        y_weights=y_weights,
    )
