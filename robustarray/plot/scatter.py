"""Plots of a fit of location and scatter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from robustarray._core.calibration import chi2_quantile
from robustarray.plot import style
from robustarray.plot.fits import Labels, column_pair, ellipse, fitted_rows, on_host
from robustarray.scatter import ScatterFit, classical


def _cutoff(fit: ScatterFit, flagged: Any, alpha: float) -> float:
    """Place a line between regular and flagged rows, as near the chi-square cutoff as it can be."""
    textbook = chi2_quantile(max(int(fit.rank), 1), 1 - alpha) ** 0.5
    first = fit.distances[flagged].min(initial=np.inf)
    last = fit.distances[fit.distances < first].max(initial=0)
    return float(np.clip(textbook, last, first))


def _against_distances(
    ax: Axes, fit: ScatterFit, across: Any, alpha: float, labels: Labels
) -> Axes:
    flagged = fit.outliers(alpha)
    cutoff = _cutoff(fit, flagged, alpha)
    style.compress_far_values(ax, "y", fit.distances, cutoff)
    style.flagged_points(ax, across, fit.distances, flagged)
    style.guide(ax, y=cutoff)
    ax.set_ylim(bottom=0)
    style.label_extremes(ax, across, fit.distances, np.where(flagged, fit.distances, 0), labels)
    style.legend(ax)
    return ax


def distances(
    fit: ScatterFit, *, alpha: float = 0.025, labels: Labels = None, ax: Axes | None = None
) -> Axes:
    """Plot each row's distance against its position.

    Parameters
    ----------
    alpha : float
        As in `ScatterFit.outliers`.
    labels : sequence, optional
        A name for each row, shown for the most extreme. By default, its position.

    Examples
    --------
    >>> import robustarray as ra, robustarray.plot
    >>> x, _ = ra.datasets.contaminated_normal(200, 3)
    >>> ra.plot.distances(ra.mcd(x)).get_ylabel()
    'Distance'
    """
    fit = on_host(fit)
    ax = style.axes_for(ax, f"Distances from the {fit.method} fit", "Row", "Distance")
    return _against_distances(ax, fit, np.arange(len(fit.distances)), alpha, labels)


def distance_distance(
    fit: ScatterFit, x: Any, *, alpha: float = 0.025, labels: Labels = None, ax: Axes | None = None
) -> Axes:
    """Plot robust against classical distances. Masked outliers are at the upper left.

    `x` is the data that was fitted, or a `classical` fit of it.

    Examples
    --------
    >>> import robustarray as ra, robustarray.plot
    >>> x, _ = ra.datasets.contaminated_normal(200, 3)
    >>> ra.plot.distance_distance(ra.mcd(x), x).get_xlabel()
    'Classical distance'
    """
    fit = on_host(fit)
    plain = (
        on_host(x)
        if isinstance(x, ScatterFit)
        else _classical_of(fit, fitted_rows(fit, x, fit.location))
    )
    title = "Robust against classical distances"
    ax = style.axes_for(ax, title, "Classical distance", f"Distance from the {fit.method} fit")
    cutoff = _cutoff(plain, plain.outliers(alpha), alpha)
    style.compress_far_values(ax, "x", plain.distances, cutoff)
    style.guide(ax, x=cutoff)
    return _against_distances(ax, fit, plain.distances, alpha, labels)


def _classical_of(fit: ScatterFit, rows: Any) -> ScatterFit:
    return classical(rows, weights=fit.weights, nan_policy="omit", backend="numpy")


def chi2_qq(
    fit: ScatterFit, *, alpha: float = 0.025, labels: Labels = None, ax: Axes | None = None
) -> Axes:
    """Plot the ordered distances against those of a normal sample, which follow the line.

    Examples
    --------
    >>> import robustarray as ra, robustarray.plot
    >>> x, _ = ra.datasets.contaminated_normal(200, 3)
    >>> ra.plot.chi2_qq(ra.mcd(x)).get_xlabel()
    'Root of the chi-square quantile'
    """
    fit = on_host(fit)
    usable = np.isfinite(fit.distances) & (True if fit.weights is None else fit.weights > 0)
    order = np.flatnonzero(usable)[np.argsort(fit.distances[usable])]
    # Quantiles are costly, and smooth in the normal score.
    scores = special.ndtri((np.arange(len(order)) + 0.5) / len(order))
    knots = scores if len(scores) < 2000 else np.linspace(scores[0], scores[-1], 2000)
    quantiles = 2 * special.gammaincinv(max(int(fit.rank), 1) / 2, special.ndtr(knots))
    expected = np.full(len(usable), np.nan)
    expected[order] = np.interp(scores, knots, np.sqrt(quantiles))
    title = f"Chi-square QQ plot of the {fit.method} fit"
    ax = style.axes_for(ax, title, "Root of the chi-square quantile", "Distance")
    line = np.linspace(0, np.nanmax(expected), 50)
    ax.plot(line, line, color=style.GUIDE, linewidth=0.9)
    return _against_distances(ax, fit, expected, alpha, labels)


def tolerance_ellipse(
    fit: ScatterFit,
    x: Any,
    *,
    columns: Sequence[int | str] = (0, 1),
    alpha: float = 0.025,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot two columns with the robust and classical ellipses that should hold ``1 - alpha``.

    Rows are coloured by the fit on all columns, so an outlier may lie inside the ellipse.

    Examples
    --------
    >>> import robustarray as ra, robustarray.plot
    >>> x, _ = ra.datasets.contaminated_normal(200, 3)
    >>> ra.plot.tolerance_ellipse(ra.mcd(x), x, columns=(0, 2)).get_ylabel()
    'x2'
    """
    fit = on_host(fit)
    rows, (pair, names) = fitted_rows(fit, x, fit.location), column_pair(fit, columns, fit.location)
    title = f"{100 * (1 - alpha):g}% tolerance ellipses"
    ax = style.axes_for(ax, title, *names)
    across, up = rows[:, pair].T
    flagged = fit.outliers(alpha)
    style.flagged_points(ax, across, up, flagged)
    plain = _classical_of(fit, rows[:, pair])
    robust = ellipse(fit.location[pair], fit.covariance[np.ix_(pair, pair)], 1 - alpha)
    ax.plot(*robust, color="black", linewidth=1.3, path_effects=style.HALO, label=fit.method)
    traced = ellipse(plain.location, plain.covariance, 1 - alpha)
    ax.plot(
        *traced,
        color=style.SECOND,
        linestyle="--",
        linewidth=1.3,
        path_effects=style.HALO,
        label="classical",
    )
    style.label_extremes(ax, across, up, np.where(flagged, fit.distances, 0), labels)
    style.legend(ax)
    return ax
