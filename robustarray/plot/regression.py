"""Plots of regressions and of smooth curves."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from robustarray._core.calibration import REWEIGHTING_LEVEL, chi2_quantile
from robustarray._core.inputs import column_labels
from robustarray._core.status import as_step
from robustarray.plot import style
from robustarray.plot.fits import Labels, fitted_rows, on_host
from robustarray.regression import GLMFit, RegressionFit
from robustarray.scatter import ScatterFit, robust_covariance
from robustarray.smoothing import SmoothFit

KINDS = ("regular", "good leverage", "vertical outlier", "bad leverage")
MAX_VERTICES = 5000


def _leverage(fit: RegressionFit, x: Any) -> ScatterFit:
    """Fit the predictors, leaving out those that one value half fills, as it does a dummy."""
    rows = fitted_rows(fit, x, fit.coef, len(fit.residuals))
    spread = np.mean(rows == np.nanmedian(rows, axis=0), axis=0) < 0.5
    if not spread.any():
        raise ValueError("Every column of x is mostly one value, so rows have no robust distance.")
    with as_step():
        return robust_covariance(
            rows[:, spread], weights=fit.weights, nan_policy="omit", backend="numpy"
        )


def residual_map(
    fit: RegressionFit, x: Any, *, labels: Labels = None, ax: Axes | None = None
) -> Axes:
    """Plot scaled residuals against the robust distances of the predictors, dummies aside.

    `x` is the data that was fitted, or a `ScatterFit` of it.

    Examples
    --------
    >>> import robustarray as ra
    >>> z = ra.datasets.contaminated_normal(200, 3)[0]
    >>> ra.plot.residual_map(ra.lts(z[:, :2], z[:, 2]), z[:, :2]).get_xlabel()
    'Robust distance of x'
    """
    fit = on_host(fit)
    scatter = on_host(x) if isinstance(x, ScatterFit) else _leverage(fit, x)
    name = "Residual over its scale" if fit.scale else "Residual"
    ax = style.axes_for(ax, f"Residuals of {fit.method}", "Robust distance of x", name)
    across, up = scatter.distances, fit.residuals / (fit.scale or 1)
    far, large = (
        chi2_quantile(rank, REWEIGHTING_LEVEL) ** 0.5 for rank in (max(1, scatter.rank), 1)
    )
    style.compress_far_values(ax, "x", across, far)
    style.compress_far_values(ax, "y", np.abs(up), large)
    kinds = np.where(np.isnan(up), -1, (across > far) + 2 * fit.outliers())
    style.counted_layers(ax, across, up, kinds, style.KIND_COLOURS, KINDS)
    style.guide(ax, x=far)
    for side in (-1, 1) if fit.scale and not isinstance(fit, GLMFit) else ():
        style.guide(ax, y=side * large)
    excess = np.where(kinds > 0, np.maximum(across / far, np.abs(up) / large), 0)
    style.label_extremes(ax, across, up, excess, labels)
    style.legend(ax)
    return ax


def fitted(
    fit: RegressionFit | SmoothFit, x: Any = None, *, labels: Labels = None, ax: Axes | None = None
) -> Axes:
    """Plot the data with a `loess` curve, a `baseline` or a regression.

    A regression needs the `x` that was fitted. With several columns, or for a `glm`, the
    responses are shown against their fitted values.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.linspace(0, 6, 100)
    >>> ra.plot.fitted(ra.loess(x, np.sin(x) + np.cos(40 * x) / 9, span=0.3)).get_title("left")
    'Fit of loess'
    """
    fit = on_host(fit)
    if isinstance(fit, SmoothFit):
        name, across, curve = fit.columns[0] if fit.columns else "x", fit.x, fit.fitted
        flagged = fit.robustness_weights == 0
    else:
        name, flagged = "Fitted value", fit.outliers()
        if isinstance(fit, GLMFit):
            across = curve = fit.fitted
        elif x is None:
            raise ValueError("A regression does not keep its data. Pass the x that was fitted.")
        else:
            rows = fitted_rows(fit, x, fit.coef, len(fit.residuals))
            across = curve = fit.predict(rows)
            if rows.shape[1] == 1:
                name, across = column_labels(fit.columns, 1)[0], rows[:, 0]
    y = fit.response if isinstance(fit, GLMFit) else curve + fit.residuals
    ax = style.axes_for(ax, f"Fit of {fit.method}", name, "y")
    order = np.flatnonzero(np.isfinite(curve))
    order = order[np.argsort(across[order])]
    if fit.method == "baseline":
        ax.plot(across[order], y[order], color=style.REGULAR, linewidth=0.6, label="series")
    else:
        style.flagged_points(ax, across, y, flagged)
        style.label_extremes(ax, across, y, np.where(flagged, np.abs(fit.residuals), 0), labels)
    order = order[np.linspace(0, len(order) - 1, min(len(order), MAX_VERTICES)).astype(int)]
    ax.plot(across[order], curve[order], color="black", linewidth=1.4, label=fit.method)
    style.legend(ax)
    return ax
