"""Each cell's residual given the rest of its row, on whichever cells the row has."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from robustarray._backend import Array, Backend, tree_map
from robustarray.book.cells import Spelling
from robustarray.book.model import Column, Model
from robustarray.book.transforms import bent

FAR = 1e100


class Residuals(NamedTuple):
    """Host arrays with a row for each column. A missing cell has zeros."""

    offsets: Any  # (p, n): from the location
    pulls: Any  # (p, n): the precision matrix times the offsets
    precisions: Any  # (p, n) or (p, 1): that matrix's diagonal
    distances: Any  # (n,)
    present: Any  # (n,): the number of cells

    @property
    def scores(self) -> Any:
        """The residuals in units of their standard deviations."""
        return self.pulls / np.sqrt(self.precisions)


def _on(be: Backend, kernel: Any, *arrays: Any) -> Any:
    with be.holding_float64():
        return tree_map(be.to_host, be.run(kernel, *tree_map(be.asarray, arrays)))


def transformed(be: Backend, columns: list[Column], values: Any) -> Any:
    """Transform ``values (p, n)``, in which codes are already NaN."""
    transforms = [column.transform for column in columns if column.transform]
    centre, scale, power, low, high = np.array(
        [(t.centre, t.scale, t.power, *t.knots) for t in transforms]
    ).T[..., None]
    with np.errstate(over="ignore"):
        scores = values - centre
        scores /= scale
    np.clip(scores, -FAR, FAR, out=scores)
    for j in np.flatnonzero(power != 1):
        scores[j] = _on(be, bent, scores[j], power[j], low[j], high[j])
    return scores


def _one_fit(be: Backend, offsets: Array, covariance: Array) -> tuple[Array, Array]:
    precision = be.xp.linalg.inv(covariance)
    return precision @ offsets, be.diagonal(precision)[:, None]


def _many_fits(
    be: Backend, offsets: Array, covariances: Array, present: Array, which: Array
) -> Any:
    """Apply to each row the precision matrix of its own fit and its own cells."""
    xp, width = be.xp, offsets.shape[0]
    kept = present[:, :, None] & present[:, None, :]
    precisions = xp.linalg.inv(xp.where(kept, covariances, be.eye(width, offsets.dtype)))

    def apply(offsets: Array, which: Array) -> tuple[Array, Array]:
        own = xp.take(precisions, which, axis=0)
        return (own @ offsets.mT[..., None])[..., 0].mT, be.diagonal(own).mT

    return be.blocks(apply, (offsets, which), axis=-1, item_bytes=16 * width * width)


def _distinct(fits: Any, present: Any) -> tuple[Any, Any]:
    """Give a row of each combination of fit and cells, and each row's combination."""
    keys = fits.astype(np.int64)
    for byte in np.packbits(present, axis=0):
        keys = (
            np.unique(keys, return_inverse=True)[1] * 256 + byte
            if keys.max() > 2**50
            else keys * 256 + byte
        )
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def residuals_of(
    be: Backend, scores: Any, fits: Any, locations: Any, covariances: Any
) -> Residuals:
    """Measure transformed rows ``(p, n)``, each from its own one of the fits."""
    width, pooled_only = len(scores), not fits.any()
    offsets = scores - (locations[0][:, None] if pooled_only else locations.T[:, fits])
    missing = np.isnan(offsets)
    absent = np.zeros(len(fits), np.intp)
    if missing.any():
        offsets[missing], absent = 0.0, missing.sum(axis=0)
    pulls, precisions = _on(be, _one_fit, offsets, covariances[0])
    if (apart := np.flatnonzero((absent > 0) | (fits > 0))).size:
        pulls, precisions = np.array(pulls), np.repeat(precisions, len(fits), axis=1)
        # Every row may have a pattern of its own, and each pattern needs a matrix.
        for rows in np.array_split(apart, -(-apart.size * width**2 // 10**7)):
            first, which = _distinct(fits[rows], ~missing[:, rows])
            own = covariances[fits[rows[first]]], ~missing[:, rows[first]].T
            pulls[:, rows], precisions[:, rows] = _on(be, _many_fits, offsets[:, rows], *own, which)
    distances = np.sqrt(np.abs(np.einsum("ij,ij->j", offsets, pulls)))
    distances[absent == width] = np.nan
    return Residuals(offsets, pulls, precisions, distances, width - absent)


def measure(be: Backend, model: Model, spelling: Spelling, batch: pa.Table) -> Residuals:
    scores = transformed(be, model.fitted, spelling.values(batch, model.fitted))
    return residuals_of(be, scores, spelling.fits(batch, model), model.locations, model.covariances)


def p_values_of(residuals: Residuals) -> Any:
    return special.chdtrc(np.maximum(residuals.present, 1), residuals.distances**2)
