"""The result of `loess` and `baseline`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, record, static_field
from robustarray._core.inputs import convert
from robustarray._core.presentation import Listing
from robustarray._core.result import Result
from robustarray._core.table import Count
from robustarray.smoothing.local import Kernel, local_fits
from robustarray.smoothing.windows import windows_of


@record
class SmoothFit(Result):
    """A smooth curve through each series, in the order in which its points were given.

    Attributes
    ----------
    x, fitted, residuals : arrays of shape (..., n)
        For a baseline, the residuals are the signal above it. A point with a missing y has a
        fitted value still.
    robustness_weights : array of shape (..., n)
        Those of the last fit.
    scale : array of shape (...)
        The residuals' standard deviation at the normal.
    """

    x: Array
    fitted: Array
    residuals: Array
    robustness_weights: Array
    scale: Array
    span: float = static_field(default=0.0)
    kernel: Kernel = static_field(default=Kernel(1, 0.0))

    def predict(self, x: Any) -> Array:
        """Give the curve at new points ``(m,)`` or ``(..., m)``, each by a local fit of its own."""
        be = self._backend
        points = convert(x, be, "x", dtype=self.x.dtype).values
        if points.ndim == 2 and points.shape[1] == 1 and not self.batch_shape:
            points = points[:, 0]
        if tuple(points.shape[:-1]) not in ((), self.batch_shape) or 0 in points.shape:
            raise ValueError(
                f"x must list points, for all series or each, not have shape {tuple(points.shape)}."
            )
        curve = be.run(_predict, self, be.xp.reshape(points, (1,)) if points.ndim == 0 else points)
        return curve[..., 0] if points.ndim == 0 else curve

    def _size(self) -> str:
        return f"{self.x.shape[-1]:,} points, span {self.span:.3g}"

    def _notes(self) -> list[str]:
        rejected = self.robustness_weights == 0
        rejected = rejected if self.weights is None else rejected[self.weights > 0]
        scale = [] if self.batch_shape else [f"Scale: {self.scale:.6g}"]
        return [*scale, f"Points with no weight left: {rejected.sum():,} ({np.mean(rejected):.1%})"]

    def _brief_estimates(self) -> Listing:
        return []

    def _estimates(self) -> Listing:
        return [(self.columns[0] if self.columns else "x", self.x), ("fitted", self.fitted)]

    def _per_row(self) -> Listing:
        weights = ("robustness_weight", self.robustness_weights)
        return [*self._estimates(), ("residual", self.residuals), weights]


def _predict(be: Backend, fit: SmoothFit, points: Array) -> Array:
    xp, shape = be.xp, (*fit.batch_shape, points.shape[-1])
    x, fitted, residuals, mass = (
        xp.reshape(array, (-1, fit.x.shape[-1]))
        for array in (fit.x, fit.fitted, fit.residuals, fit.robustness_weights)
    )
    count: Count = x.shape[-1]
    if fit.weights is not None:
        weights = xp.reshape(fit.weights, x.shape)
        x, mass, count = (
            xp.where(weights > 0, x, xp.inf),
            mass * weights,
            xp.count_nonzero(weights, axis=-1),
        )
    order = xp.argsort(x, axis=-1, stable=False)
    x, fitted, residuals, mass = (be.gather(array, order) for array in (x, fitted, residuals, mass))
    points = xp.reshape(xp.broadcast_to(points, shape), (-1, shape[-1]))
    known = xp.where(xp.isfinite(points), points, x[:, :1])
    order = xp.argsort(known, axis=-1, stable=False)
    targets, level = be.gather(known, order), fitted[:, :1]
    y = xp.where(mass > 0, fitted - level + residuals, 0.0)
    windows = windows_of(be, x, count, fit.span, targets)
    curve = local_fits(be, x, y[:, None, :], mass[:, None, :], windows, fit.kernel)[:, 0, :] + level
    nearest = be.search_sorted(x[:, :-1] / 2 + x[:, 1:] / 2, targets)
    curve = be.unsorted(xp.where(xp.isnan(curve), be.gather(fitted, nearest), curve), order)
    return xp.reshape(xp.where(xp.isfinite(points), curve, math.nan), shape)
