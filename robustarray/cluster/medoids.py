"""Partitioning around medoids (Kaufman and Rousseeuw, 1987), with all swaps weighed at once."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array, Backend, record, tree_map
from robustarray._core import options
from robustarray._core.driver import Estimator, solve
from robustarray._core.frame import Frame, round_frame, standard_scores
from robustarray._core.search import best, descend
from robustarray._core.table import MAX_SAMPLE, Table, draw_offsets, sample_rows
from robustarray.cluster.dissimilarity import METRICS, QuickDistances, exact_distances
from robustarray.cluster.fit import ClusterFit
from robustarray.cluster.partition import memberships, pose_clustering, settled_partition

MAX_MEDOIDS = 200
MAX_ROUNDS = 100
SHORTLIST, NEIGHBOURS, LEADERS = 96, 60, 4


@record
class MedoidFit(ClusterFit):
    """A `ClusterFit` whose centers are rows of the data.

    Attributes
    ----------
    medoids : integer array of shape (..., k)
        Their positions.
    """

    medoids: Array


class MedoidDraws(NamedTuple):
    small: Array
    large: Array
    firsts: Array  # (starts,): each start's first medoid, as a large random number


class Chosen(NamedTuple):
    index: Array  # (b, s, k): the medoids' places in a pool of rows
    objective: Array  # (b, s)


def pam(
    x: Any,
    k: int,
    *,
    metric: str = "euclidean",
    n_starts: int = 8,
    sample_size: int = 10_000,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> MedoidFit:
    """Choose k rows with a small sum of distances to them, the `objective`.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
        Columns are used in their own units, so scale them first.
    k : int
    metric : {"euclidean", "manhattan"}
    n_starts : int
        Each solves its own small sample. The first is the classical greedy start, and the others
        begin at a random row.
    sample_size : int
        Up to this many rows, no single swap improves the result. A longer table gets the medoids
        of such a sample, since the time grows with its square.
    weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> fit = ra.pam([0.0, 1.0, 2.0, 10.0, 11.0, 15.0, 16.0, 17.0], 2)
    >>> fit.medoids, float(fit.objective)
    (array([5, 1]), 14.0)
    """
    problem, k = pose_clustering(
        x, options.whole_number("k", k, 1, MAX_MEDOIDS), weights, nan_policy, backend
    )
    starts, seed = (
        options.whole_number("n_starts", n_starts, 1, 1000),
        options.whole_number("seed", seed, 0),
    )
    large = min(options.whole_number("sample_size", sample_size, 2 * k, MAX_SAMPLE), problem.length)
    small = min(max(150, 6 * k), large)
    streams = [np.random.default_rng((seed, stream)) for stream in range(3)]
    firsts = streams[2].integers(2**30, size=starts, dtype=np.int32)
    draws = MedoidDraws(
        draw_offsets(streams[0], small, starts), draw_offsets(streams[1], large), firsts
    )
    return solve(
        problem,
        Estimator(_pam, None),
        draws,
        work_bytes=24 * (starts * small * small + 2 * SHORTLIST * large),
        k=k,
        metric=options.choice("metric", metric, METRICS),
    )


def _rows_of(be: Backend, distances: Array, index: Array) -> Array:
    """Pick ``index (b, s, k)`` from ``distances (b, pool, n)``, giving ``(b, s, k, n)``."""
    xp, (members, pool, length) = be.xp, distances.shape
    flat = xp.reshape(index + pool * be.arange(members)[:, None, None], (-1,))
    return xp.reshape(
        xp.take(xp.reshape(distances, (-1, length)), flat, axis=0), (*index.shape, length)
    )


def _swap_losses(be: Backend, own: Array, weights: Array) -> Callable[[Array], Array]:
    """From the medoids' distances, make the map from those of c rows to losses ``(b, s, c, k)``."""
    xp = be.xp
    first, labels = be.least(own)
    inside = memberships(be, labels, own.shape[-2], own.dtype)
    second = xp.min(xp.where(inside > 0, xp.inf, own), axis=-2, keepdims=True)
    leaving = inside * weights[:, None, ...]
    staying = weights[:, None, ...] - leaving

    def losses(distances: Array) -> Array:
        distances = distances[:, None, ...]
        kept = xp.minimum(distances, first[..., None, :]) @ staying.mT
        return kept + xp.minimum(distances, second) @ leaving.mT

    return losses


def _swapped(be: Backend, distances: Array, usable: Array, weights: Array, index: Array) -> Chosen:
    """Make the best swap with a `usable` row of the pool, until none gains."""
    xp, (_, starts, k) = be.xp, index.shape

    def step(_: Chosen, index: Array) -> tuple[Chosen, Array]:
        own = _rows_of(be, distances, index)
        losses = be.blocks(
            _swap_losses(be, own, weights),
            (distances,),
            axis=-2,
            item_bytes=2 * starts * be.nbytes(weights),
        )
        losses = xp.where(usable[..., None], losses, xp.inf)
        swap = xp.argmin(xp.reshape(losses, (*index.shape[:2], -1)), axis=-1, keepdims=True)
        scored = Chosen(index, xp.sum(xp.min(own, axis=-2) * weights, axis=-1))
        return scored, xp.where(be.arange(k) == swap % k, swap // k, index)

    return descend(be, step, Chosen(index, be.cast(index[..., 0], weights.dtype)), index, 50 * k)


def _greedy(be: Backend, distances: Array, weights: Array, firsts: Array, k: int) -> Array:
    """Add the medoid that gains most, k times, the first being `firsts` unless that is negative."""
    xp = be.xp

    def add(state: tuple[Array, Array]) -> tuple[Any, Array]:
        nearest, is_first = state
        losses = be.blocks(
            lambda block: xp.minimum(block[:, None, ...], nearest) @ weights[..., None],
            (distances,),
            axis=-2,
            item_bytes=be.nbytes(nearest),
        )
        index = xp.argmin(xp.where(weights > 0, losses[..., 0], xp.inf), axis=-1)
        index = xp.where(is_first & (firsts >= 0), firsts, index)
        return (
            xp.minimum(nearest, _rows_of(be, distances, index[..., None])),
            is_first & False,
        ), index

    shape = (distances.shape[0], firsts.shape[-1], 1, distances.shape[-1])
    far = xp.full(shape, xp.inf, dtype=distances.dtype, device=be.device)
    return xp.moveaxis(be.collect(add, (far, be.asarray(True)), k)[1], 0, -1)


def _weights_of(be: Backend, sample: Table) -> Array:
    return sample.weigh(be.xp.ones_like(sample.columns[:, :1, :]))


def _starts(be: Backend, small: Table, firsts: Array, k: int, metric: str) -> Array:
    """Solve each start's sample, a member of `small`. Pool the medoids, ``(b, p, starts * k)``."""
    xp, z, weights, starts = be.xp, small.columns, _weights_of(be, small), firsts.shape[0]
    distances = be.blocks(
        lambda rows: exact_distances(be, rows, rows, metric),
        (z,),
        axis=0,
        item_bytes=z.shape[-1] * be.nbytes(z[0, ...]),
    )
    count = xp.reshape(be.clamp(be.asarray(small.count), 1, small.length), (-1, 1))
    firsts, is_given = (
        xp.tile(a, (z.shape[0] // starts,))[:, None] for a in (firsts, be.arange(starts) > 0)
    )
    index = _greedy(
        be, distances, weights, xp.where(is_given, be.cast(firsts, count.dtype) % count, -1), k
    )
    medoids = be.take_rows(z, _swapped(be, distances, weights > 0, weights, index).index)
    return xp.reshape(medoids.mT, (-1, starts * k, z.shape[1])).mT


def _losses(be: Backend, sample: Table, pool: Array, k: int, metric: str) -> Chosen:
    """Judge each run of k medoids in a pool."""
    xp, members = be.xp, pool.shape[0]
    own = xp.reshape(
        exact_distances(be, pool, sample.columns, metric), (members, -1, k, sample.length)
    )
    index = xp.broadcast_to(xp.reshape(be.arange(pool.shape[-1]), (-1, k)), own.shape[:-1])
    return Chosen(index, xp.sum(xp.min(own, axis=-2) * _weights_of(be, sample), axis=-1))


def _leading(be: Backend, sample: Table, pool: Array, count: int, k: int, metric: str) -> Array:
    """Keep the best runs of a pool, each as a member of its own, ``(b * count, p, k)``."""
    index = best(be, _losses(be, sample, pool, k, metric), count).index
    medoids = be.take_rows(pool, be.xp.reshape(index, (index.shape[0], 1, -1)))
    return be.xp.reshape(medoids.mT, (-1, k, pool.shape[1])).mT


def _improved(be: Backend, sample: Table, medoids: Array, metric: str, thorough: bool) -> Array:
    """Swap medoids for shortlisted rows: their neighbours, or if `thorough` the best of all."""
    xp, z, weights = be.xp, sample.columns, _weights_of(be, sample)
    members, _, k = medoids.shape
    quick, length = (
        QuickDistances(be, z, metric),
        min(sample.length, max(4, SHORTLIST // k if thorough else NEIGHBOURS // k)),
    )
    itself = xp.broadcast_to(be.arange(k), (members, 1, k))

    def swap_round(medoids: Array) -> tuple[Array, Array]:
        merit = exact_distances(be, medoids, z, metric)
        if thorough:
            losses = _swap_losses(be, merit[:, None, ...], weights)
            merit = be.blocks(
                lambda block: losses(quick(block))[:, 0, ...].mT,
                (z,),
                axis=-1,
                item_bytes=4 * quick.row_bytes(),
                label="Swapping",
            )
        order = be.order(xp.where(weights > 0, merit, xp.inf), stable=True)[0]
        listed = xp.reshape(order[..., :length], (members, 1, -1))
        pool = xp.concat([medoids, be.take_rows(z, listed)], axis=-1)
        usable = xp.concat([itself >= 0, be.gather(weights, listed) > 0], axis=-1)
        index = _swapped(be, exact_distances(be, pool, z, metric), usable, weights, itself).index
        return be.take_rows(pool, index), xp.any(index != itself)

    return be.repeat(swap_round, medoids, MAX_ROUNDS)


def _positions(be: Backend, table: Table, rows: Array) -> Array:
    """Find the present row that is nearest to each of ``rows (b, p, k)``, as ``(b, 1, k)``."""
    xp = be.xp

    def find(row: Array) -> Array:
        gaps = exact_distances(be, row, table.columns, "manhattan")
        gaps = gaps if table.weights is None else xp.where(table.weights > 0, gaps, xp.inf)
        return xp.argmin(gaps, axis=-1)[:, None, :]

    return be.blocks(find, (rows,), axis=-1, item_bytes=be.nbytes(table.columns[:, 0, :]))


def _narrowed(be: Backend, values: Any) -> Any:
    if isinstance(values, int) or not be.xp.isdtype(values.dtype, "real floating"):
        return values
    return be.cast(be.clamp(values, -1e15, 1e15), be.xp.float32)


def _pam(be: Backend, table: Table, draws: MedoidDraws, *, k: int, metric: str) -> MedoidFit:
    xp = be.xp
    small, sample = sample_rows(be, table, draws.small), sample_rows(be, table, draws.large)
    frame = round_frame(be, table, sample)

    def repeated(tree: Any, times: int) -> Any:
        return tree_map(lambda a: a if isinstance(a, int) else xp.repeat(a, times, axis=0), tree)

    def scored(rows: Table, frame: Frame) -> Table:
        return rows._replace(columns=be.copy(standard_scores(be, frame, rows.columns)))

    starts, large = draws.firsts.shape[0], scored(sample, frame)
    pool = _starts(be, scored(small, repeated(frame, starts)), draws.firsts, k, metric)
    if large.length > small.length:
        count = min(LEADERS, starts)
        leaders = repeated(large, count), _leading(be, large, pool, count, k, metric)
        # Choosing among them needs few digits, and float32 halves the time.
        rough, medoids = tree_map(partial(_narrowed, be), leaders)
        medoids = be.cast(_improved(be, rough, medoids, metric, False), pool.dtype)
        pool = xp.reshape(medoids.mT, (-1, count * k, table.width)).mT
    medoids = _leading(be, large, pool, 1, k, metric)
    if large.length > small.length:
        medoids = be.take_rows(large.columns, _positions(be, large, medoids))
        medoids = _improved(be, large, medoids, metric, True)
    centres = be.take_rows(sample.columns, _positions(be, large, medoids)).mT
    at_rest = xp.zeros_like(centres[:, 0, 0]) > 0
    fields = settled_partition(be, table, centres, metric, 1, lambda same: (same, at_rest))
    return MedoidFit(
        **fields, medoids=_positions(be, table, fields["centers"].mT)[:, 0, :], method="pam"
    )
