"""k-means by Lloyd's steps, from the seeds of Arthur and Vassilvitskii (2007)."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.driver import Estimator, solve
from robustarray._core.frame import Frame, far_limit, framed, framed_for_search, round_frame
from robustarray._core.order import trim
from robustarray._core.rows import Rows
from robustarray._core.search import Draws, Stage, descent, draw_search, staged_search
from robustarray._core.status import Status
from robustarray._core.table import Table, as_float, sample_rows
from robustarray.cluster.fit import ClusterFit
from robustarray.cluster.partition import memberships, pose_clustering, settled_partition

STAGES = (Stage(1, 6, 3, same_within=1e-5), Stage(2, 8, 1), Stage(3, 20, 1, beyond=100_000))
MAX_STEPS = 1000
# Among many rows, some always cross. Steps then end when one gains this share of the objective.
MAX_ROWS_SETTLED_EXACTLY, LEAST_GAIN = 5000, 1e-5
# With heavy tails a few rows make most of the objective, so every sample gets the farthest.
FAR_ROWS = 100


class Centres(NamedTuple):
    places: Array  # (b, s, k, p)
    objective: Array  # (b, s)


def kmeans(
    x: Any,
    k: int,
    *,
    n_starts: int = 20,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> ClusterFit:
    """Find k centers with a small sum of squared distances, the `objective`. It is not robust.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
        Columns are used in their own units, so scale them first.
    k : int
    n_starts, weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> fit = ra.kmeans([0.0, 1.0, 2.0, 10.0, 11.0], 2)
    >>> fit.labels, fit.centers.ravel().round(6)
    (array([0, 0, 0, 1, 1]), array([ 1. , 10.5]))
    """
    problem, k = pose_clustering(x, k, weights, nan_policy, backend)
    draws = draw_search(seed, n_starts, problem.length, 3 * k)
    work_bytes = 12 * k * n_starts * draws.offsets[1].shape[1]
    return solve(problem, Estimator(_kmeans, None), draws, work_bytes=work_bytes, k=k)


def _seeds(be: Backend, k: int, rows: Rows, keys: Array) -> Centres:
    """Draw each next seed with a chance in proportion to its squared distance from the others."""
    xp, sample = be.xp, rows.table
    z = sample.columns[:, 1:, :]
    keys = xp.concat([keys, 1 - keys[..., : sample.length - keys.shape[-1]]], axis=-1)
    # The largest of weight over an exponential variable is such a draw.
    luck = sample.weigh(-1 / xp.log(be.clamp(keys, 1e-9, 1 - 1e-7)))
    squares = be.squared_norms(z)[:, None, :]

    def draw(nearest: Array) -> tuple[Array, Array]:
        index = xp.argmax(luck * nearest, axis=-1)
        seed = be.take_rows(z, index[:, None, :]).mT
        squared = squares - 2 * seed @ z + be.squared_norms(seed.mT)[..., None]
        return xp.minimum(nearest, xp.abs(squared) + 1e-12), seed

    seeds = be.collect(draw, xp.full_like(luck, 1e20), k)[1]
    return _lloyd(be, rows, Centres(xp.moveaxis(seeds, 0, 2), luck[..., 0]), 3)[0]


def _lloyd(
    be: Backend, rows: Rows, start: Centres, steps: int, least_gain: Array | None = None
) -> tuple[Centres, Array]:
    xp, table = be.xp, rows.table
    members, starts, k, width = start.places.shape
    squares = be.squared_norms(table.columns[:, 1:, :])[:, None, :]

    def add(forms: Array, u: Array, squares: Array, weights: Array | None) -> tuple[Array, Array]:
        low, labels = be.least(xp.reshape(forms @ u, (members, starts, k, -1)))
        inside = xp.reshape(memberships(be, labels, k, u.dtype), (members, starts * k, -1))
        low += squares
        if weights is not None:
            inside, low = inside * weights, low * weights
        return be.cross_sums(inside, u), xp.sum(low, axis=-1)

    def step(old: Centres, _: None) -> tuple[Centres, None]:
        places = xp.reshape(old.places, (members, -1, width))
        forms = xp.concat([be.squared_norms(places.mT)[..., None], -2 * places], axis=-1)
        sums, loss = be.blocks(
            partial(add, forms),
            (table.columns, squares, table.weights),
            axis=-1,
            item_bytes=members * (3 * starts * k + width) * be.itemsize(places),
            combine=xp.add,
        )
        places = xp.where(sums[..., :1] > 0, sums[..., 1:] / sums[..., :1], places)
        count = xp.reshape(as_float(be, table.count, loss), (-1, 1))
        return Centres(xp.reshape(places, old.places.shape), loss / count), None

    return descent(be, step, start, None, steps, least_gain)


def _farthest(be: Backend, table: Table, frame: Frame, rows: Rows) -> Table:
    """Take the `FAR_ROWS` present rows that are farthest from the medians, for the search."""
    xp, size = be.xp, min(FAR_ROWS, table.length)
    nearness = 1 / be.squared_norms(rows.table.columns)[:, None, :]
    if table.weights is not None:
        nearness = xp.where(table.weights > 0, nearness, 2.0)
    index = be.positions(trim(be, nearness, size, None) > 0, size)
    weights = None if table.weights is None else be.gather(table.weights, index)
    return framed_for_search(be, frame, Table(be.take_rows(table.columns, index), weights, size))


def _with_farthest(be: Backend, table: Table, far: Table, sample: Table) -> Rows:
    """Replace the far rows that a sample drew by all of them, at their true share of its weight."""
    xp = be.xp
    if table.length <= sample.length:
        return Rows(be, sample)
    own = be.squared_norms(far.columns)[:, None, :]
    share = sample.length / as_float(be, table.count, own)
    edge = xp.where(share < 1, xp.min(own, axis=-1, keepdims=True), xp.inf)
    columns, weights, edge = (
        xp.repeat(part, sample.columns.shape[0] // own.shape[0], axis=0)
        for part in (far.columns, far.weigh(be.cast(own > edge, own.dtype) * share), edge)
    )
    kept = sample.weigh(be.cast(be.squared_norms(sample.columns)[:, None, :] <= edge, own.dtype))
    columns, weights = (
        xp.concat(parts, axis=-1) for parts in ([sample.columns, columns], [kept, weights])
    )
    return Rows(be, Table(columns, weights, sample.count))


def _kmeans(be: Backend, table: Table, draws: Draws, *, k: int) -> ClusterFit:
    xp, dtype = be.xp, table.columns.dtype
    least_gain = be.asarray(LEAST_GAIN, xp.float32)
    frame = round_frame(be, table, sample_rows(be, table, draws.offsets[1]))
    rows, origin, unit = Rows(be, framed(be, frame, table)), frame.centre.mT, frame.scale.mT
    far = _farthest(be, table, frame, rows)
    _, found = staged_search(
        be,
        table,
        draws,
        STAGES,
        random_starts=partial(_seeds, be, k),
        other_starts=None,
        improve=lambda rows, centres, steps: _lloyd(be, rows, centres, steps, least_gain)[0],
        framing=lambda *_: frame,
        prepare=lambda be, sample, _: _with_farthest(be, table, far, sample),
    )
    is_long = xp.reshape(be.asarray(table.count) > MAX_ROWS_SETTLED_EXACTLY, (-1, 1))

    def settle(centres: Array) -> tuple[Array, Array]:
        start = Centres(((centres - origin) / unit)[:, None, ...], centres[:, :1, 0])
        last, moving = _lloyd(be, rows, start, MAX_STEPS, be.cast(is_long, dtype) * LEAST_GAIN)
        return origin + unit * last.places[:, 0, ...], moving[:, 0]

    centres = origin + unit * be.cast(found.places[:, 0, ...], dtype)
    fields = settled_partition(be, table, centres, "euclidean", 2, settle)
    reach = xp.maximum(
        xp.max(xp.abs(fields["centers"] - origin) / unit, axis=(1, 2)),
        xp.sqrt(fields["objective"]) / unit[:, 0, 0],
    )
    # The frame has clipped such a row, so no center can follow it.
    clipped = reach > far_limit(be, dtype) / 4
    fields["status"] = xp.where(clipped, int(Status.OUT_OF_RANGE), fields["status"])
    return ClusterFit(**fields, method="kmeans")
