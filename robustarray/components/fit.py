"""The result of `pca`."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, record
from robustarray._core.calibration import chi2_quantile
from robustarray._core.driver import blank_failures
from robustarray._core.inputs import column_labels, convert
from robustarray._core.presentation import Listing, counted
from robustarray._core.result import Result
from robustarray._core.spectra import with_stable_signs
from robustarray._core.status import Status, first_problem
from robustarray.components.axes import Axes
from robustarray.components.distances import LEVEL, orthogonal_cutoff, project, rounding_level
from robustarray.scatter.distances import norms


class RowKind(IntEnum):
    """Where a row lies on the outlier map. An incomplete row has the code -1."""

    REGULAR = 0
    GOOD_LEVERAGE = 1
    ORTHOGONAL = 2
    BAD_LEVERAGE = 3

    @property
    def title(self) -> str:
        return self.name.lower().replace("_", " ")


@record
class PCAFit(Result):
    """Principal components of ``(x - location) / scale``, and each row's place among them.

    Attributes
    ----------
    location, scale : arrays of shape (..., p)
        The scale is one unless the analysis is of correlations.
    loadings : array of shape (..., p, k)
        Orthonormal columns, each with its largest entry positive.
    eigenvalues, explained_variance_ratio : arrays of shape (..., k)
    spectrum : array of shape (..., min(n, p))
        All eigenvalues, those of the dropped components included.
    scores : array of shape (..., n, k)
    score_distances, orthogonal_distances : arrays of shape (..., n)
        The Mahalanobis distance within the components' span, and the plain distance from it.
    score_cutoff, orthogonal_cutoff : arrays of shape (...)
        Each is passed by 2.5% of normal rows.
    kinds : integer array of shape (..., n)
        `RowKind` codes.
    """

    location: Array
    scale: Array
    loadings: Array
    eigenvalues: Array
    explained_variance_ratio: Array
    spectrum: Array
    scores: Array
    score_distances: Array
    orthogonal_distances: Array
    score_cutoff: Array
    orthogonal_cutoff: Array
    kinds: Array

    @property
    def n_components(self) -> int:
        return int(self.loadings.shape[-1])

    def outliers(self) -> Array:
        """Flag the rows beyond either cutoff."""
        return self.kinds > int(RowKind.REGULAR)

    def _place(self, x: Any) -> tuple[Array, Array, Array]:
        parts = self.location, self.scale, self.loadings, self.eigenvalues
        return self._backend.run(_place, self._rows_like(x, self.location), *parts)

    def transform(self, x: Any) -> Array:
        """Give the scores of new rows ``(..., m, p)``."""
        return self._place(x)[0]

    def distances_of(self, x: Any) -> tuple[Array, Array]:
        """Give the score distances and the orthogonal distances of new rows."""
        return self._place(x)[1:]

    def inverse_transform(self, scores: Any) -> Array:
        """Give the points in the components' span that have these scores ``(..., m, k)``."""
        scores = convert(scores, self._backend, "scores", dtype=self.scale.dtype).values
        if scores.ndim < 2 or scores.shape[-1] != self.n_components:
            wanted = f"(..., rows, {self.n_components})"
            raise ValueError(f"scores must have shape {wanted}, not {tuple(scores.shape)}.")
        return self._backend.run(_restore, scores, self.location, self.scale, self.loadings)

    def _explain(self, status: Status) -> str:
        if status != Status.EXACT_FIT:
            return super()._explain(status)
        rank = int(self._backend.xp.count_nonzero(self.eigenvalues))
        return f"Exact fit: most rows span {rank} dimensions, so later components have no variance."

    def _size(self) -> str:
        rows, width = self.scores.shape[-2], self.location.shape[-1]
        components = counted(self.n_components, "component")
        return f"{rows:,} rows x {counted(width, 'column')}, {components}"

    def _notes(self) -> list[str]:
        counts = (f"{np.count_nonzero(self.kinds == kind):,} {kind.title}" for kind in RowKind)
        notes = [f"Rows: {', '.join(counts)}"]
        if not self.batch_shape:
            shares = self.explained_variance_ratio
            listed = " + ".join(f"{share:.1%}" for share in shares[:6]) + " + ..." * (
                len(shares) > 6
            )
            notes.append(f"Variance explained: {shares.sum():.1%} ({listed})")
        return notes

    def _by_component(self, values: Any) -> Listing:
        return [(f"PC{j}", column) for j, column in enumerate(values.T, start=1)]

    def _estimates(self) -> Listing:
        labels = column_labels(self.columns, len(self.location))
        return [("column", labels), ("location", self.location), *self._by_component(self.loadings)]

    def _per_row(self) -> Listing:
        return [
            *self._by_component(self.scores),
            ("score_distance", self.score_distances),
            ("orthogonal_distance", self.orthogonal_distances),
            ("kind", np.array([*(kind.title for kind in RowKind), ""])[self.kinds]),
        ]


def _restore(be: Backend, scores: Array, location: Array, scale: Array, loadings: Array) -> Array:
    return location[..., None, :] + scale[..., None, :] * (scores @ loadings.mT)


def _place(
    be: Backend, x: Array, location: Array, scale: Array, loadings: Array, values: Array
) -> tuple[Array, Array, Array]:
    xp, live = be.xp, values > 0
    # A component without variance is no part of the span.
    spanning = xp.where(live[..., None, :], loadings, 0.0)
    scores, apart = project(be, x, location, scale, spanning, values)
    within = norms(be, scores / xp.sqrt(xp.where(live, values, 1.0))[..., None])
    return scores.mT, xp.where(xp.isnan(apart), xp.nan, within), apart


def keep_components(be: Backend, axes: Axes, x: Array, *, k: int, method: str) -> PCAFit:
    xp, values = be.xp, axes.values
    values = xp.where(values > rounding_level(be, values), values, 0.0)
    loadings, kept = with_stable_signs(be, axes.vectors[..., :k]), values[..., :k]
    scores, within, apart = _place(be, x, axes.location, axes.scale, loadings, kept)
    score_cutoff = xp.full_like(kept[..., 0], chi2_quantile(k, LEVEL) ** 0.5)
    cutoff = orthogonal_cutoff(be, apart, axes.weights, method != "classical")
    kinds = be.cast(within > score_cutoff[..., None], xp.int32)
    kinds = kinds + 2 * be.cast(apart > cutoff[..., None], xp.int32)
    total = xp.sum(values, axis=-1, keepdims=True)
    fit = PCAFit(
        status=first_problem(
            be, (axes.status != 0, axes.status), (kept[..., -1] <= 0, Status.EXACT_FIT)
        ),
        weights=axes.weights,
        method=method,
        location=axes.location,
        scale=axes.scale,
        loadings=loadings,
        eigenvalues=kept,
        explained_variance_ratio=kept / xp.where(total > 0, total, 1.0),
        spectrum=values,
        scores=scores,
        score_distances=within,
        orthogonal_distances=apart,
        score_cutoff=score_cutoff,
        orthogonal_cutoff=cutoff,
        kinds=xp.where(xp.isnan(apart), -1, kinds),
    )
    return blank_failures(be, fit)
