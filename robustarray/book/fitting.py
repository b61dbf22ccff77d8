"""Robust fits of a sampled book: pooled, and by segment in batches."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robustarray import scatter
from robustarray._backend import Backend, tree_map
from robustarray._core.status import FitWarning, Status
from robustarray.book.workers import Workers

# A support of one half collapses onto the ties that every book has.
SUPPORT = 0.75
METHODS: dict[str, Any] = {
    "mcd": partial(scatter.mcd, support_fraction=SUPPORT),
    "det_mcd": partial(scatter.det_mcd, support_fraction=SUPPORT),
    "mve": partial(scatter.mve, support_fraction=SUPPORT),
    "s_scatter": partial(scatter.s_scatter, breakdown=1 - SUPPORT),
    "mm_scatter": partial(scatter.mm_scatter, breakdown=1 - SUPPORT),
    "stahel_donoho": scatter.stahel_donoho,
    "ogk": scatter.ogk,
    "classical": scatter.classical,
}
# Below this, a segment's own fit flags too many of its rows.
MIN_SEGMENT_ROWS = 300
SEGMENT_STARTS = 100
CELLS_PER_TASK = 400_000


class Fits(NamedTuple):
    locations: Any
    covariances: Any
    status: Any
    flat: Any


def fit_batch(method: str, be: Backend, batch: tuple[Any, Any]) -> Fits:
    """Fit ``(b, n, p)`` rows with weights or None, and bring back what a model needs."""
    rows, weights = batch
    few_starts = {"n_starts": SEGMENT_STARTS} if method == "mcd" and len(rows) > 1 else {}
    with be.holding_float64():
        fit = METHODS[method](be.asarray(rows), weights=weights, **few_starts)
        found: Fits = tree_map(
            be.to_host, Fits(fit.location, fit.covariance, fit.status, fit.metric.flat)
        )
    return found


def _buckets(members: dict[int, Any], width: int) -> Iterator[list[int]]:
    """Batch segments whose sizes are within a quarter of one another."""
    bucket: list[int] = []
    for segment in sorted(members, key=lambda segment: -len(members[segment])):
        longest = len(members[bucket[0]]) if bucket else 0
        if bucket and (
            len(members[segment]) < 0.75 * longest or len(bucket) * longest * width > CELLS_PER_TASK
        ):
            yield bucket
            bucket = []
        bucket.append(segment)
    if bucket:
        yield bucket


def fit_segments(
    workers: Workers, method: str, scores: Any, weights: Any, segments: Any, count: int
) -> list[tuple[Any, Any] | str]:
    """Give each segment's location and covariance, or the reason why it has none."""
    usable = ~np.isnan(scores).any(axis=0) & (True if weights is None else weights > 0)
    order = np.flatnonzero(usable)[np.argsort(segments[usable], kind="stable")]
    split = np.split(order, np.cumsum(np.bincount(segments[usable], minlength=count))[:-1])
    found: list[Any] = [f"only {len(rows):,} complete rows" for rows in split]
    least = max(MIN_SEGMENT_ROWS, 10 * len(scores))
    members = {segment: rows for segment, rows in enumerate(split) if len(rows) >= least}
    buckets = list(_buckets(members, len(scores)))

    def padded(bucket: list[int]) -> tuple[Any, Any]:
        sizes = np.array([len(members[segment]) for segment in bucket])
        present = np.arange(sizes[0]) < sizes[:, None]
        index = np.zeros(present.shape, np.intp)
        index[present] = np.concatenate([members[segment] for segment in bucket])
        return scores.T[index], present * (1.0 if weights is None else weights[index])

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        results = workers.map(
            partial(fit_batch, method), map(padded, buckets), "Segments", len(buckets)
        )
        for bucket, fits in zip(buckets, results, strict=True):
            for segment, location, covariance, status in zip(bucket, *fits[:3], strict=True):
                is_sound = status in (Status.OK, Status.NOT_CONVERGED)
                found[segment] = (
                    (location, covariance) if is_sound else "its rows are tied or collinear"
                )
    return found


def fit_pooled(workers: Workers, method: str, scores: Any, weights: Any) -> Fits:
    """Fit the complete rows, which must be at least p + 2."""
    usable = ~np.isnan(scores).any(axis=0) & (True if weights is None else weights > 0)
    batch = scores.T[None, usable], None if weights is None else weights[None, usable]
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        (fits,) = workers.map(partial(fit_batch, method), [batch], "Fitting")
    if not (status := Status(fits.status[0])).has_answer:
        raise ValueError(f"No fit: {status.meaning}.")
    return fits
