"""From centres to a numbered partition: the steps that the clusterings share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.driver import Problem, pose
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table
from robustarray.cluster.fit import nearest_centres

MAX_CLUSTERS = 1000


def pose_clustering(
    x: Any, k: int, weights: Any, nan_policy: str, backend: str | None, max_columns: int = 100_000
) -> tuple[Problem, int]:
    k = options.whole_number("k", k, 1, MAX_CLUSTERS)
    problem = pose(
        x, weights, nan_policy, backend, spare_rows=None, max_columns=max_columns, min_rows=1
    )
    if k > problem.length:
        raise ValueError(f"k is {k}, but x has only {problem.length} rows.")
    return problem._replace(min_rows=k), k


def memberships(be: Backend, labels: Array, k: int, dtype: Any) -> Array:
    """Turn ``labels (..., n)`` into ones and zeros, ``(..., k, n)``."""
    numbers = be.cast(be.arange(k), labels.dtype)[:, None]
    return be.cast(labels[..., None, :] == numbers, dtype)


def cluster_sizes(be: Backend, labels: Array, k: int, weights: Array | None, dtype: Any) -> Array:
    """Sum ``weights (b, 1, n)`` within clusters, giving ``(b, k)``."""

    def add(labels: Array, weights: Array | None) -> Array:
        members = memberships(be, labels, k, be.default_float)
        return be.xp.sum(
            members if weights is None else members * be.cast(weights, members.dtype), axis=-1
        )

    each = 16 * k * labels.shape[0]
    return be.cast(
        be.blocks(add, (labels, weights), axis=-1, item_bytes=each, combine=be.xp.add), dtype
    )


def by_falling_size(be: Backend, sizes: Array, centres: Array) -> Array:
    """Order the clusters, those of one size by their first coordinate, whatever found them."""
    xp = be.xp
    order = xp.argsort(centres[..., 0], axis=-1, stable=True)
    return be.gather(order, xp.argsort(-be.gather(sizes, order), axis=-1, stable=True))


def renumbered(be: Backend, labels: Array, order: Array) -> Array:
    xp = be.xp
    numbers = be.gather(xp.argsort(order, axis=-1), be.clamp(labels, 0, order.shape[-1] - 1))
    return xp.where(labels < 0, labels, be.cast(numbers, labels.dtype))


def reordered(be: Backend, per_cluster: Array, order: Array) -> Array:
    """Reorder the second axis of ``(b, k, ...)``."""
    flat = be.xp.reshape(per_cluster, (*order.shape, -1)).mT
    return be.xp.reshape(be.take_rows(flat, order[:, None, :]).mT, per_cluster.shape)


def settled_partition(
    be: Backend,
    table: Table,
    centres: Array,
    metric: str,
    power: int,
    settle: Callable[[Array], tuple[Array, Array]],
) -> dict[str, Any]:
    """Give the fields of a `ClusterFit`, with each empty cluster restarted at the farthest row.

    ``settle(centres)`` gives better centres ``(b, k, p)``, and whether they still move. The
    objective sums the distances to this `power`.
    """
    xp, k = be.xp, centres.shape[1]

    def present(values: Array) -> Array:
        return (
            values if table.weights is None else xp.where(table.weights[:, 0, :] > 0, values, 0.0)
        )

    def attempt(state: tuple[Array, ...]) -> tuple[Any, Array]:
        centres, moving = settle(state[0])
        distances, labels = nearest_centres(be, table.columns, centres, metric)
        sizes = cluster_sizes(be, labels, k, table.weights, centres.dtype)
        wanting = xp.any(sizes == 0, axis=-1) & (xp.max(present(distances), axis=-1) > 0)

        def restarted() -> Array:
            farthest = xp.argmax(present(distances), axis=-1)[:, None, None]
            first = be.arange(k) == xp.argmin(sizes, axis=-1, keepdims=True)
            row = be.take_rows(table.columns, farthest).mT
            return xp.where((first & wanting[:, None])[..., None], row, centres)

        again = xp.any(wanting)
        return (be.when(again, restarted, centres), distances, labels, sizes, moving), again

    distances = xp.zeros_like(table.columns[:, 0, :])
    start = (
        centres,
        distances,
        be.cast(distances, be.index_dtype),
        centres[..., 0],
        distances[:, 0] > 0,
    )
    centres, distances, labels, sizes, moving = be.repeat(attempt, start, k + 1)
    order = by_falling_size(be, sizes, centres)
    terms = table.weigh(present(distances)[:, None, :] ** power)
    objective = be.cast(xp.sum(terms, axis=(1, 2), dtype=be.default_float), centres.dtype)
    return {
        "status": first_problem(
            be,
            (~xp.isfinite(objective), Status.OUT_OF_RANGE),
            (xp.any(sizes == 0, axis=-1), Status.TOO_FEW_DISTINCT),
            (moving, Status.NOT_CONVERGED),
        ),
        "labels": renumbered(be, labels, order),
        "centers": reordered(be, centres, order),
        "sizes": be.gather(sizes, order),
        "distances": distances,
        "objective": objective,
        "metric": metric,
    }
