"""The labelled rows of a discriminant analysis: their classes, priors and own fits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array, tree_map
from robustarray._core.driver import Problem, pose, refuse_bad_values
from robustarray.cluster.groups import Labels, gathered, group_counts, has_weight, read_labels
from robustarray.cluster.partition import MAX_CLUSTERS, cluster_sizes
from robustarray.scatter.assembly import MAX_COLUMNS


class Classes(NamedTuple):
    problem: Problem  # in which a row without a label has no weight
    labels: Labels
    counts: Any  # host, (..., k)
    priors: Array  # (..., k)

    @property
    def names(self) -> tuple[Any, ...]:
        return tuple(self.labels.names.tolist())

    @property
    def fewest(self) -> Any:
        """Each class's rows in the member that has the fewest."""
        return self.counts.reshape(-1, self.counts.shape[-1]).min(axis=0)

    def each(self, *jobs: tuple[Any, Callable[..., Any]]) -> Any:
        """Apply ``function(x, weights=, nan_policy=)`` to the classes that each job marks.

        The results are joined in the classes' order, on the axis after the batch's.
        """
        be, axis = self.problem.be, self.problem.x.ndim - 2
        policy = "omit" if self.problem.omit else "raise"
        parts, order = [], []
        for marked, function in jobs:
            for part in (
                gathered(self.problem, self.labels, np.flatnonzero(marked)) if marked.any() else ()
            ):
                parts.append(function(part.x, weights=part.weights, nan_policy=policy))
                order.extend(part.groups)
        back = be.asarray(np.argsort(order))
        return tree_map(
            lambda *pieces: be.xp.take(be.xp.concat(pieces, axis=axis), back, axis=axis), *parts
        )


def _given_priors(priors: Any, names: list[Any]) -> Any:
    if isinstance(priors, Mapping):
        priors = [priors.get(name, np.nan) for name in names]
    try:
        values = (
            np.ones(len(names))
            if isinstance(priors, str) and priors == "equal"
            else np.asarray(priors, float)
        )
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (len(names),) or not (values.min() >= 0 and 0 < values.sum() < np.inf):
        raise ValueError(
            f"priors must be 'equal', or a share that is not negative for each of {names}."
        )
    return values / values.sum()


def read_classes(
    x: Any, y: Any, priors: Any, weights: Any, nan_policy: str, backend: str | None
) -> Classes:
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    be, xp, dtype = problem.be, problem.be.xp, problem.x.dtype
    refuse_bad_values(problem)
    labels, counted = read_labels(y, "y", problem, trimmed=False), has_weight(problem)
    if (unlabelled := np.count_nonzero(counted & (labels.codes < 0))) and not problem.omit:
        raise ValueError(
            f"y is missing in {unlabelled:,} rows. Pass nan_policy='omit' to leave them out."
        )
    counts = group_counts(labels, counted)
    # A label that only padding carries is no class.
    used = (
        counts.reshape(-1, len(labels.names)).any(axis=0) if labels.names.size else counts[:0] > 0
    )
    if not 2 <= (k := int(used.sum())) <= MAX_CLUSTERS:
        raise ValueError(f"y must have from 2 to {MAX_CLUSTERS:,} classes, not {k:,}.")
    labels = Labels(
        labels.names[used], np.append(np.where(used, np.cumsum(used) - 1, -1), -1)[labels.codes]
    )
    counts = counts[..., used]
    if not counts.all():
        raise ValueError("Every member of a batch must have rows of every class.")
    if not (counted & (labels.codes >= 0)).all():
        given = xp.ones_like(problem.x[..., 0]) if problem.weights is None else problem.weights
        dropped = be.asarray(~counted | (labels.codes < 0)) & (given > 0)
        problem = problem._replace(weights=xp.where(dropped, 0.0, given))
    if priors is not None:
        shares = be.asarray(
            np.broadcast_to(_given_priors(priors, labels.names.tolist()), counts.shape).copy(),
            dtype,
        )
    elif problem.weights is None:
        shares = be.asarray(counts, dtype)
    else:
        codes = be.asarray(labels.codes.reshape(-1, problem.length))
        mass = xp.reshape(problem.weights, (-1, 1, problem.length))
        shares = xp.reshape(cluster_sizes(be, codes, k, mass, dtype), counts.shape)
    return Classes(problem, labels, counts, shares / xp.sum(shares, axis=-1, keepdims=True))
