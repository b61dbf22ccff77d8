"""Agglomerative clustering. The merges are sequential, so SciPy makes them, on the host."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, host, record, tree_map
from robustarray._core import options
from robustarray._core.driver import Estimator, solve
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table
from robustarray.cluster.dissimilarity import METRICS
from robustarray.cluster.fit import ClusterFit
from robustarray.cluster.partition import by_falling_size, pose_clustering, renumbered

LINKAGES = ("single", "complete", "average", "weighted", "centroid", "median", "ward")
# All pairs of this many rows take 1.6 GB, and SciPy copies them.
MAX_ROWS = 20_000


@record
class HierarchicalFit(ClusterFit):
    """A `ClusterFit` cut from a tree. Its centers are the clusters' means.

    Attributes
    ----------
    merges : array of shape (..., n - 1, 4)
        SciPy's linkage matrix over the rows that took part, padded with NaN.
    rows : array of shape (..., n, p)
        The data, for `predict`.
    """

    merges: Array
    rows: Array

    def predict(self, x: Any) -> Array:
        """Give the cluster of new rows ``(m, p)``: that of the nearest fitted row."""
        if self.batch_shape:
            raise ValueError("This fit is a batch. Choose a member first: fit[i].predict(x).")
        be, fit = self._backend, self.to_numpy()
        used = slice(None) if fit.weights is None else fit.weights > 0
        new = be.to_host(self._rows_like(x, self.centers))
        return be.asarray(_nearest_labels(fit.rows[used], fit.labels[used], new, self.metric))


def hierarchical(
    x: Any,
    k: int,
    *,
    linkage: str = "ward",
    metric: str = "euclidean",
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> HierarchicalFit:
    """Merge the two closest clusters until k are left. It runs on the host, and not under `jit`.

    The `objective` is the sum of squared distances to the clusters' means.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
        At most 20,000 rows, in units that suit one another.
    k : int
    linkage : {"single", "complete", "average", "weighted", "centroid", "median", "ward"}
        As in SciPy: "average" counts each row alike, and "weighted" each of the merged halves.
    metric : {"euclidean", "manhattan"}
        The last three linkages are Euclidean only.
    weights : array of shape (..., n), optional
        Only to leave rows out: the positive ones must be equal.
    nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> fit = ra.hierarchical([0.0, 1.0, 3.0, 10.0], 2, linkage="weighted")
    >>> fit.labels, fit.merges[:, 2]
    (array([0, 0, 0, 1]), array([1.  , 2.5 , 8.25]))
    """
    options.choice("linkage", linkage, LINKAGES)
    options.choice("metric", metric, METRICS[:1] if linkage in LINKAGES[4:] else METRICS)
    problem, k = pose_clustering(x, k, weights, nan_policy, backend)
    if problem.length > MAX_ROWS:
        raise ValueError(
            f"x has {problem.length:,} rows, and linkage, which holds all pairs, is limited to "
            f"{MAX_ROWS:,}. Use pam, kmeans or tclust, or fit a sample and predict the rest."
        )
    be = problem.be
    if be.is_traced(problem.x) or be.is_traced(problem.weights):
        raise ValueError("hierarchical runs on the host, so not under jit, vmap or grad.")
    rows, weights = tree_map(be.to_host, (problem.x, problem.weights))
    fit = solve(
        problem._replace(be=host(), x=rows, weights=weights),
        Estimator(_hierarchical, None),
        work_bytes=8 * problem.length**2,
        k=k,
        linkage=linkage,
        metric=metric,
    )
    moved: HierarchicalFit = tree_map(be.asarray, replace(fit, method=f"{linkage} linkage"))
    return moved


def cut(merges: Any, k: int) -> Any:
    """Label the leaves by the clusters that stand before the last k - 1 merges."""
    length = len(merges) + 1
    parents = np.arange(2 * length - k)
    parents[merges[: length - k, :2].astype(np.intp)] = np.arange(length, 2 * length - k)[:, None]
    for _ in range(length.bit_length()):
        parents = parents[parents]
    return np.unique(parents[:length], return_inverse=True)[1]


def _nearest_labels(rows: Any, labels: Any, new: Any, metric: str) -> Any:
    from scipy.spatial import KDTree

    found, complete = np.full(new.shape[:-1], -1), np.isfinite(new).all(axis=-1)
    nearest = KDTree(rows).query(new[complete], p=1 if metric == "manhattan" else 2)[1]
    found[complete] = labels[np.minimum(nearest, len(rows) - 1)]
    return found


def _one_tree(x: Any, weights: Any, k: int, linkage: str, metric: str) -> tuple[Any, ...]:
    from scipy.cluster import hierarchy

    used = np.isfinite(x).all(axis=1) & (True if weights is None else weights > 0)
    rows, merges = x[used], np.full((len(x) - 1, 4), np.nan, x.dtype)
    if weights is not None and np.any(weights[used] != weights[used][:1]):
        raise ValueError("Linkage cannot weigh rows: weights must be equal or zero. Use pam.")
    too_wide = len(rows) > 0 and not np.isfinite(np.sum(np.ptp(rows, axis=0) ** 2.0) * len(rows))
    too_few = len(np.unique(rows, axis=0)) < k
    labels, centres = np.full(len(x), -1), np.zeros((k, x.shape[1]), x.dtype)
    if not (too_wide or too_few):
        if len(rows) > 1:
            name = "cityblock" if metric == "manhattan" else metric
            merges[: len(rows) - 1] = hierarchy.linkage(rows, linkage, name)
        labels[used] = own = cut(merges[: len(rows) - 1], k)
        centres[:] = [rows[own == j].mean(axis=0, dtype=float) for j in range(k)]
        if not used.all():
            labels[~used] = _nearest_labels(rows, own, x[~used], metric)
    sizes = np.bincount(labels[used] + 1, minlength=k + 1)[1:].astype(x.dtype)
    distances = np.linalg.norm(x - centres[labels], axis=1)
    return (
        labels,
        centres,
        sizes,
        distances,
        np.sum(distances[used] ** 2),
        merges,
        too_wide,
        too_few,
    )


def _hierarchical(
    be: Backend, table: Table, _: None, *, k: int, linkage: str, metric: str
) -> HierarchicalFit:
    rows = table.columns.mT
    weights = [None] * len(rows) if table.weights is None else table.weights[:, 0]
    trees = (_one_tree(x, w, k, linkage, metric) for x, w in zip(rows, weights, strict=True))
    labels, centres, sizes, distances, objective, merges, too_wide, too_few = map(
        np.stack, zip(*trees, strict=True)
    )
    order = by_falling_size(be, sizes, centres)
    return HierarchicalFit(
        status=first_problem(
            be, (too_wide, Status.OUT_OF_RANGE), (too_few, Status.TOO_FEW_DISTINCT)
        ),
        labels=renumbered(be, labels, order),
        centers=np.take_along_axis(centres, order[..., None], axis=1),
        sizes=be.gather(sizes, order),
        distances=distances,
        objective=objective,
        merges=merges,
        rows=rows.copy(),
        metric=metric,
    )
