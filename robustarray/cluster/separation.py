"""Silhouettes (Rousseeuw, 1987), in blocks of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.driver import pose, refuse_bad_values
from robustarray._core.frame import draw_pilot, round_frame, standard_scores
from robustarray._core.table import admit, sample_rows
from robustarray.cluster.dissimilarity import METRICS, QuickDistances
from robustarray.cluster.groups import group_counts, has_weight, read_labels
from robustarray.cluster.partition import MAX_CLUSTERS, memberships

MAX_PAIRS = 10**10


def silhouette(
    x: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Array:
    """Give each row's silhouette, from -1 (nearer another cluster) to 1 (well within its own).

    It is 0 for a row alone in its cluster, and NaN for a row without one. The mean judges the
    whole partition.

    Parameters
    ----------
    x : array or table of shape (..., n, p)
    labels : array of shape (..., n)
        Of any kind. A negative number, as `tclust` gives a trimmed row, means no cluster.
    metric : {"euclidean", "manhattan"}
    sample_size : int, optional
        Measure every row against about this many, drawn evenly from the clusters. Past 100,000
        rows it is needed, since the time grows with their square.
    weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> ra.silhouette([0.0, 2.0, 10.0], [0, 0, 1]).round(2)
    array([0.8 , 0.75, 0.  ])
    """
    metric = options.choice("metric", metric, METRICS)
    problem = pose(x, weights, nan_policy, backend, spare_rows=None, max_columns=10**6, min_rows=2)
    be, length = problem.be, problem.length
    refuse_bad_values(problem)
    read = read_labels(labels, "labels", problem, trimmed=True)
    k = len(read.names)
    if not 2 <= k <= MAX_CLUSTERS:
        raise ValueError(f"A silhouette needs from 2 to {MAX_CLUSTERS:,} clusters, not {k:,}.")
    size = (
        length if sample_size is None else options.whole_number("sample_size", sample_size, 2 * k)
    )
    if length * min(size, length) > MAX_PAIRS:
        raise ValueError(
            f"Silhouettes of {length:,} rows against {size:,} take too long. "
            f"Pass sample_size={min(2000, MAX_PAIRS // length)}."
        )
    codes = read.codes.reshape(-1, length)
    counted = has_weight(problem).reshape(codes.shape) & (codes >= 0)
    peers = np.broadcast_to(np.arange(length), codes.shape)
    if size < length:
        # Every cluster gets its turn before any gets a second.
        lots = np.random.default_rng(options.whole_number("seed", seed, 0)).permutation(length)
        shuffled = np.where(counted, codes, k)[:, lots].astype(np.int16)
        order = np.argsort(shuffled, axis=-1, kind="stable")
        counts = group_counts(read._replace(codes=codes), counted)
        ranked = np.take_along_axis(shuffled, order, axis=-1)
        before = np.take_along_axis(
            np.cumsum(counts, axis=-1) - counts, np.minimum(ranked, k - 1), -1
        )
        turns = np.where(ranked < k, np.arange(length) - before, length)
        peers = lots[np.take_along_axis(order, np.argpartition(turns, size)[:, :size], axis=-1)]
    is_peer = np.zeros_like(counted)
    np.put_along_axis(is_peer, peers, True, axis=-1)
    arrays = codes, peers[:, None, :], is_peer & counted, draw_pilot(length, 1)
    with be.holding_float64():
        return be.run(
            _silhouette, problem.x, problem.weights, *map(be.asarray, arrays), k=k, metric=metric
        )


def _silhouette(
    be: Backend,
    x: Array,
    weights: Array | None,
    codes: Array,
    peers: Array,
    is_peer: Array,
    offsets: Array,
    *,
    k: int,
    metric: str,
) -> Array:
    xp, wide = be.xp, be.default_float
    weights = None if weights is None else xp.reshape(weights, codes.shape)
    table = admit(be, xp.reshape(x, (*codes.shape, -1)), weights, omit=True, min_rows=2)[0]
    frame = round_frame(be, table, sample_rows(be, table, offsets))
    own_mass = be.cast(table.weigh(be.cast(is_peer[:, None, :], x.dtype)), wide)
    shares = memberships(be, be.gather(codes, peers[:, 0, :]), k, wide) * be.gather(own_mass, peers)
    totals = xp.sum(shares, axis=-1, keepdims=True)

    def scores(columns: Array) -> Array:
        return standard_scores(be, frame, be.cast(columns, wide))

    distances_to = QuickDistances(be, scores(be.take_rows(table.columns, peers)), metric)

    def measure(columns: Array, codes: Array, own_mass: Array) -> Array:
        sums, inside = (
            (distances_to(scores(columns)) @ shares.mT).mT,
            memberships(be, codes, k, wide),
        )
        others = xp.sum(inside * totals, axis=-2) - own_mass[:, 0, :]
        near = xp.sum(inside * sums, axis=-2) / others
        far = xp.min(xp.where((inside > 0) | (totals == 0), xp.inf, sums / totals), axis=-2)
        larger = xp.maximum(near, far)
        widths = xp.where((others > 1e-9) & (larger > 0), (far - near) / larger, 0.0)
        known = (codes >= 0) & xp.all(xp.isfinite(columns), axis=-2)
        return be.cast(xp.where(known, widths, xp.nan), x.dtype)

    arrays = table.columns, codes, own_mass
    widths = be.blocks(
        measure, arrays, axis=-1, item_bytes=distances_to.row_bytes(), label="Silhouettes"
    )
    return xp.reshape(widths, x.shape[:-1])
