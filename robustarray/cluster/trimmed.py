"""TCLUST (Garcia-Escudero, Gordaliza, Matran and Mayo-Iscar, 2008), on the staged search."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array, Backend, tree_map
from robustarray._core import options
from robustarray._core.concentration import sample_support
from robustarray._core.driver import Estimator, solve
from robustarray._core.frame import RESOLUTION, SEARCH_NOISE, Frame, framed, round_frame
from robustarray._core.order import share_of
from robustarray._core.order import trim as closest
from robustarray._core.rows import Rows
from robustarray._core.search import Draws, Stage, descent, draw_search, search_bytes, staged_search
from robustarray._core.starts import draw_keys
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Count, Table, as_float
from robustarray.cluster.partition import (
    by_falling_size,
    cluster_sizes,
    memberships,
    pose_clustering,
    reordered,
)
from robustarray.cluster.restriction import restricted
from robustarray.cluster.trimmed_fit import Normals, TclustFit, ranked

STAGES = (
    Stage(1, 6, 25),
    Stage(1, 30, 4),
    Stage(1, 30, 16, varied=True),
    Stage(2, 30, 4),
    Stage(2, 30, 4, varied=True),
    Stage(2, 30, 1, varied=True),
    Stage(3, 15, 1),
)
VARIANTS = 24
MAX_COLUMNS, MAX_CLUSTERS, MAX_STEPS = 200, 100, 500
# Among many rows, some always cross. Steps then end when one gains this share of the objective.
MAX_ROWS_SETTLED_EXACTLY, LEAST_GAIN = 50_000, 1e-7


class Mixture(NamedTuple):
    means: Array  # (b, s, k, p)
    vectors: Array  # (b, s, k, p, p)
    values: Array  # (b, s, k, p)
    unrestricted: Array  # (b, s, k, p)
    shares: Array  # (b, s, k)
    objective: Array  # (b, s): minus the mean log density of the kept rows, but for a constant


class Rules(NamedTuple):
    k: int
    ratio: float
    equal_proportions: bool


def tclust(
    x: Any,
    k: int,
    *,
    trim: float = 0.05,
    eigenvalue_ratio: float = 12,
    equal_proportions: bool = False,
    n_starts: int = 500,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> TclustFit:
    """Fit k normal clusters to all rows but the least likely.

    The `objective`, which is maximised, sums the log of proportion times density over kept rows.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
        The bound on the eigenvalues is in the columns' own units, so scale them first.
    k : int
    trim : float from 0 to below 1
        The share of rows to leave out, rounded up.
    eigenvalue_ratio : float
        The most that the largest eigenvalue of any cluster may be over the smallest. At 1, with
        equal proportions, this is trimmed k-means.
    equal_proportions : bool
        Whether to hold each cluster's proportion at 1 / k.
    n_starts, weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(300, 2))
    >>> x[:100] += 8
    >>> x[-15:] *= 500
    >>> fit = ra.tclust(x, 2)
    >>> fit.sizes, bool((fit.labels[-15:] == -1).all())
    (array([185., 100.]), True)
    """
    k = options.whole_number("k", k, 1, MAX_CLUSTERS)
    rules = Rules(
        k,
        options.number("eigenvalue_ratio", eigenvalue_ratio, 1, 1e12),
        options.flag("equal_proportions", equal_proportions),
    )
    kept = 1 - options.number("trim", trim, 0, 1, "[)")
    problem, _ = pose_clustering(x, k, weights, nan_policy, backend, MAX_COLUMNS)
    if (rows := share_of(problem.length, kept)) <= k:
        raise ValueError(f"Trimming keeps {rows} rows, and {k} clusters need at least {k + 1}.")
    draws = draw_search(seed, n_starts, problem.length, k * (problem.width + 1))
    keys = [
        draw_keys(
            np.random.default_rng((seed, 3, turn)), VARIANTS, draws.offsets[stage.sample].shape[1]
        )
        for turn, stage in enumerate(STAGES)
        if stage.varied
    ]
    return solve(
        problem._replace(min_rows=math.ceil((k + 1) / kept - 1e-9)),
        Estimator(_tclust, None),
        (draws, keys),
        work_bytes=k * search_bytes(draws, problem.width),
        rules=rules,
        kept=kept,
    )


def _fitted(be: Backend, rows: Rows, mass: Array, rules: Rules, noise: float) -> Mixture:
    """Fit clusters to the weights ``(b, s, k, n)``. Variance below `noise` counts as that."""
    xp, (members, starts, k, length) = be.xp, mass.shape
    sums = rows.sums(xp.reshape(mass, (members, -1, length)))
    sums = xp.reshape(sums, (members, starts, k, *sums.shape[-2:]))
    sizes = sums[..., 0, 0]
    moments = sums / xp.where(sizes > 0, sizes, 1.0)[..., None, None]
    means = moments[..., 1:, :1]
    covariances = moments[..., 1:, 1:] - means * means.mT
    values, vectors = xp.linalg.eigh(xp.where(xp.isfinite(covariances), covariances, 0.0))
    rounding = be.squared_norms(means) * (8 * float(xp.finfo(values.dtype).eps))
    values = xp.maximum(values, rounding + noise)
    total = xp.sum(sizes, axis=-1, keepdims=True)
    shares = xp.where(sizes > 0, 1 / k if rules.equal_proportions else sizes / total, sizes)
    bounded = restricted(be, values, sizes, rules.ratio)
    return Mixture(means[..., 0], vectors, bounded, values, shares, total[..., 0])


def _normals(be: Backend, fit: Mixture) -> Normals:
    xp = be.xp
    peaks = xp.log(fit.shares) - xp.sum(xp.log(fit.values), axis=-1) / 2
    return Normals(fit.means, fit.vectors.mT / xp.sqrt(fit.values)[..., None], peaks)


def _assigned(be: Backend, rows: Rows, fits: Mixture, size: Count) -> tuple[Array, Array]:
    """Give each kept row's weight to its likeliest cluster, and the objective that this has."""
    xp, (members, starts, k, width) = be.xp, fits.means.shape
    means, whiteners, peaks = _normals(be, fits)
    maps = xp.concat([-whiteners @ means[..., None], whiteners], axis=-1)
    # `Rows` skips a whitener's first row.
    maps = xp.reshape(
        xp.concat([maps[..., :1, :], maps], axis=-2), (members, -1, width + 1, width + 1)
    )
    costs = xp.reshape(rows.squared_distances(maps), (members, starts, k, -1))
    top = xp.max(peaks, axis=-1, keepdims=True)
    costs += 2 * (top - peaks)[..., None]
    low, labels = be.least(costs)
    low = be.bounded(low, 1e30)
    kept = closest(be, low, size, rows.table.weights)
    loss = xp.sum(kept * low, axis=-1, keepdims=True) / (2 * as_float(be, size, low)) - top
    mass = memberships(be, labels, k, kept.dtype)
    mass *= kept[..., None, :]
    return mass, loss[..., 0]


def _concentrated(
    be: Backend,
    rows: Rows,
    start: Mixture,
    size: Count,
    rules: Rules,
    steps: int,
    noise: float = SEARCH_NOISE,
    least_gain: Array | None = None,
) -> tuple[Mixture, Array]:
    """Assign, trim and refit. Each result has the objective of the fit that it came from."""

    def step(old: Mixture, _: None) -> tuple[Mixture, None]:
        mass, objective = _assigned(be, rows, old, size)
        return _fitted(be, rows, mass, rules, noise)._replace(objective=objective), None

    return descent(be, step, start, None, steps, least_gain)


def _variants(
    be: Backend, rows: Rows, fits: Mixture, size: Count, rules: Rules, keys: Array
) -> Mixture:
    """Refit the best candidates on random parts of their rows, to leave shallow optima.

    In every second variant, the smallest cluster starts again from one trimmed row.
    """
    xp, count = be.xp, keys.shape[0]
    turn = be.arange(count)
    parents = tree_map(lambda array: xp.take(array, turn % array.shape[1], axis=1), fits)
    mass = _assigned(be, rows, parents, size)[0]
    share = 0.8 * 0.7 ** be.cast(turn % 7, keys.dtype)[:, None]
    drawn = be.cast(keys < share, mass.dtype)[:, None, :]
    fits = _fitted(be, rows, mass * (drawn + 0.02), rules, SEARCH_NOISE)

    trimmed = rows.table.weigh(be.cast(xp.sum(mass, axis=-2) == 0, keys.dtype) + 1e-3)
    seeds = be.take_rows(
        rows.table.columns[:, 1:, :], xp.argmax(trimmed * keys, axis=-1)[:, None, :]
    )
    smallest = be.arange(rules.k) == xp.argmin(fits.shares, axis=-1, keepdims=True)
    moved = (smallest & (turn % 2 == 1)[:, None])[..., None]
    widest = xp.max(fits.values, axis=(-2, -1), keepdims=True) * (8 * share[..., None])
    return fits._replace(
        means=xp.where(moved, seeds.mT[..., None, :], fits.means),
        values=xp.where(moved, widest, fits.values),
        shares=xp.where(moved[..., 0], be.clamp(fits.shares, 0.01, 1.0), fits.shares),
        objective=parents.objective,
    )


def _random_starts(be: Backend, rows: Rows, keys: Array, rules: Rules) -> Mixture:
    """Give each cluster p + 1 random rows or, in half the starts, a ball about one."""
    xp, sample = be.xp, rows.table
    is_ball = keys[..., :1] * 1024 % 1 < 0.5
    keys = keys if sample.weights is None else xp.where(sample.weights > 0, keys, 2.0)
    each = xp.where(is_ball, 1, be.clamp(be.asarray(sample.count) // rules.k, 1, sample.width))
    edges = be.gather(
        be.sort(keys), be.clamp(each * (be.arange(rules.k) + 1) - 1, 0, sample.length - 1)
    )
    labels = xp.count_nonzero(keys[..., None, :] > edges[..., None], axis=-2)
    fit = _fitted(be, rows, memberships(be, labels, rules.k, keys.dtype), rules, SEARCH_NOISE)
    return fit._replace(values=xp.where(is_ball[..., None], 1.0, fit.values))


def _tclust(
    be: Backend, table: Table, drawn: tuple[Draws, list[Array]], *, rules: Rules, kept: float
) -> TclustFit:
    xp, wide = be.xp, be.default_float
    size, draws, keys = share_of(table.count, kept), drawn[0], iter(drawn[1])

    def variants(rows: Rows, fits: Mixture) -> Mixture:
        return _variants(
            be, rows, fits, sample_support(be, size, table, rows.table), rules, next(keys)
        )

    def improve(rows: Rows, fits: Mixture, steps: int) -> Mixture:
        return _concentrated(
            be, rows, fits, sample_support(be, size, table, rows.table), rules, steps
        )[0]

    frame, found = staged_search(
        be,
        table,
        draws,
        STAGES,
        random_starts=lambda rows, keys: improve(rows, _random_starts(be, rows, keys, rules), 4),
        other_starts=None,
        improve=improve,
        framing=round_frame,
        fits_per_candidate=rules.k,
        variants=variants,
    )
    # Moments about one origin lose far clusters in float32.
    widen = partial(tree_map, lambda array: be.cast(array, wide))
    columns, weights = widen(framed(be, frame, table)[:2])
    rows = Rows(be, Table(columns, weights, table.count))
    noise = max(RESOLUTION, 4 * float(xp.finfo(table.columns.dtype).eps)) ** 2
    is_long = xp.reshape(be.asarray(table.count) > MAX_ROWS_SETTLED_EXACTLY, (-1, 1))
    start = widen(tree_map(lambda array: array[:, :1, ...], found))
    gain = be.cast(is_long, wide) * LEAST_GAIN
    last, moving = _concentrated(be, rows, start, size, rules, MAX_STEPS, noise, gain)
    last = tree_map(lambda array: be.cast(array[:, 0, ...], table.columns.dtype), last)
    return _finished(be, table, frame, last, size, moving[:, 0], noise)


def _finished(
    be: Backend, table: Table, frame: Frame, fit: Mixture, size: Count, moving: Array, noise: float
) -> TclustFit:
    xp, unit, k = be.xp, frame.scale[:, :1, :], fit.shares.shape[-1]
    order = by_falling_size(be, fit.shares, fit.means)
    fit = tree_map(lambda part: reordered(be, part, order), fit._replace(objective=None))
    empty = fit.shares == 0
    pointlike = xp.all(empty[..., None] | (fit.unrestricted < 4 * noise), axis=(1, 2))
    means, whiteners, peaks = _normals(be, fit)
    peaks = peaks - table.width * (xp.log(unit[..., 0]) + math.log(2 * math.pi) / 2)
    normals = Normals(frame.centre.mT + unit * means, whiteners / unit[..., None], peaks)
    labels, best, runner_up, distances = ranked(be, normals, table.columns)

    costs = xp.where(labels < 0, xp.inf, xp.max(peaks, axis=-1, keepdims=True) - best)
    mass = closest(be, costs[:, None, :], size, table.weights)[:, 0, :]
    level = xp.min(xp.where(mass > 0, best, xp.inf), axis=-1, keepdims=True)
    is_kept = mass > 0
    if table.weights is not None:
        is_kept |= (table.weights[:, 0, :] == 0) & (best >= level)
    labels = xp.where(is_kept, labels, -1)
    covariances = (
        (fit.vectors * fit.values[..., None, :]) @ fit.vectors.mT * (unit * unit)[..., None]
    )
    objective = xp.sum(mass * xp.where(mass > 0, best, 0.0), axis=-1, dtype=be.default_float)
    changed = xp.abs(fit.values - fit.unrestricted) > 1e-5 * fit.values
    too_far = xp.any((mass > 0) & (distances > 1e6 * table.length), axis=-1)
    return TclustFit(
        status=first_problem(
            be,
            (too_far | ~xp.all(xp.isfinite(covariances), axis=(1, 2, 3)), Status.OUT_OF_RANGE),
            (pointlike & xp.any(empty, axis=-1), Status.TOO_FEW_DISTINCT),
            (pointlike, Status.EXACT_FIT),
            (xp.any(empty, axis=-1), Status.EMPTY_CLUSTER),
            (moving, Status.NOT_CONVERGED),
        ),
        method="tclust",
        metric="mahalanobis",
        labels=labels,
        centers=xp.where(empty[..., None], xp.nan, normals.means),
        sizes=cluster_sizes(be, labels, k, mass[:, None, :], mass.dtype),
        distances=distances,
        objective=be.cast(objective, mass.dtype),
        covariances=xp.where(empty[..., None, None], xp.nan, covariances),
        proportions=fit.shares,
        discriminant_factors=xp.where(is_kept, runner_up - best, best - level),
        restricted=xp.any(changed & ~empty[..., None], axis=(1, 2)),
        trimming_level=level[:, 0],
        normals=normals,
    )
