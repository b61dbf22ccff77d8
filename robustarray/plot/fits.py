"""What plots read from a fit and from its data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from robustarray._backend import host
from robustarray._core.calibration import chi2_quantile
from robustarray._core.inputs import column_labels, convert

Labels = Sequence[Any] | None


def on_host(fit: Any) -> Any:
    """Copy one member's fit to NumPy."""
    if fit.batch_shape:
        raise ValueError("This fit is a batch. Plot one member at a time: fit[i].")
    return fit.to_numpy()


def fitted_rows(fit: Any, x: Any, row: Any, length: int | None = None) -> Any:
    """Read the data that was fitted, whose rows are like `row`."""
    rows = convert(x, host(), "x", wanted=fit.columns).values
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.shape != (shape := (length or len(fit.distances), row.shape[-1])):
        raise ValueError(f"x must be the data that was fitted, of shape {shape}, not {rows.shape}.")
    return rows


def column_pair(fit: Any, columns: Sequence[int | str], row: Any) -> tuple[list[int], list[str]]:
    names = column_labels(fit.columns, row.shape[-1])
    known = {key: j for j, name in enumerate(names) for key in (j, name)}
    if len(columns) != 2 or any(column not in known for column in columns):
        raise ValueError(f"columns must name or number two of {', '.join(names)}, not {columns}.")
    pair = [known[column] for column in columns]
    return pair, [names[j] for j in pair]


def ellipse(location: Any, covariance: Any, level: float) -> Any:
    """Trace the contour that holds `level` of a bivariate normal, as ``(2, points)``."""
    spread = np.sqrt(np.diagonal(covariance))
    lag = np.arccos(np.clip(covariance[0, 1] / spread.prod(), -1, 1)) if spread.all() else 0.0
    angle = np.linspace(0, 2 * np.pi, 200)
    radius = chi2_quantile(2, level) ** 0.5 * spread[:, None]
    return location[:, None] + radius * np.cos([angle, angle + lag])
