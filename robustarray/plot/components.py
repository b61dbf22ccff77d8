"""Plots of principal components."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from robustarray._core.inputs import column_labels
from robustarray.components import PCAFit, RowKind
from robustarray.components.distances import LEVEL
from robustarray.plot import style
from robustarray.plot.fits import Labels, ellipse, on_host

KINDS = [kind.title for kind in RowKind]
ARROW = {"arrowstyle": "->", "color": style.FLAGGED, "shrinkA": 0}
LEADER = {"arrowstyle": "-", "color": style.GUIDE, "linewidth": 0.4, "linestyle": ":"}
MAX_SCREE, MAX_ARROWS = 30, 12


def scree(fit: PCAFit, *, ax: Axes | None = None) -> Axes:
    """Plot each component's share of the variance, and the running total.

    Examples
    --------
    >>> import robustarray as ra
    >>> ra.plot.scree(ra.pca(ra.datasets.contaminated_normal(200, 4)[0])).get_xlabel()
    'Component'
    """
    fit = on_host(fit)
    shares = (fit.spectrum / (fit.spectrum.sum() or 1))[: max(MAX_SCREE, fit.n_components)]
    numbers, k = np.arange(1, len(shares) + 1), fit.n_components
    ax = style.axes_for(ax, f"Scree plot of {fit.method}", "Component", "Share of the variance")
    ax.bar(numbers[:k], shares[:k], color=style.REGULAR, label="kept")
    if k < len(shares):
        ax.bar(numbers[k:], shares[k:], color=style.FAINT, label="dropped")
    ax.plot(numbers, shares.cumsum(), "o-", color=style.GUIDE, markersize=3, label="running total")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlim(0.4, len(shares) + 0.6)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.legend(ax)
    return ax


def _excess(fit: PCAFit) -> Any:
    apart = fit.orthogonal_distances / (fit.orthogonal_cutoff or 1)
    return np.where(fit.kinds > 0, np.maximum(fit.score_distances / fit.score_cutoff, apart), 0)


def _plane(
    fit: PCAFit, components: Sequence[int], title: str, ax: Axes | None
) -> tuple[list[int], Axes]:
    pair = list(components)
    if len(pair) != 2 or any(j not in range(fit.n_components) for j in pair):
        raise ValueError(
            f"components must be two of the fit's {fit.n_components}, counted from 0, not "
            f"{tuple(pair)}. Fit with a larger n_components if need be."
        )
    names = (f"PC{j + 1} ({fit.explained_variance_ratio[j]:.1%})" for j in pair)
    return pair, style.axes_for(ax, title, *names)


def scores(
    fit: PCAFit,
    *,
    components: Sequence[int] = (0, 1),
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the scores on two components, with the ellipse that should hold 97.5% of them.

    Examples
    --------
    >>> import robustarray as ra
    >>> fit = ra.pca(ra.datasets.contaminated_normal(200, 4)[0], n_components=2)
    >>> ra.plot.scores(fit).get_xlabel()
    'PC1 (...%)'
    """
    fit = on_host(fit)
    pair, ax = _plane(fit, components, f"Scores of {fit.method}", ax)
    across, up = fit.scores[:, pair].T
    style.counted_layers(ax, across, up, fit.kinds, style.KIND_COLOURS, KINDS)
    ax.plot(
        *ellipse(np.zeros(2), np.diag(fit.eigenvalues[pair]), LEVEL), color=style.GUIDE, linewidth=1
    )
    style.label_extremes(ax, across, up, _excess(fit), labels)
    style.legend(ax)
    return ax


def biplot(fit: PCAFit, *, components: Sequence[int] = (0, 1), ax: Axes | None = None) -> Axes:
    """Plot standardised scores, with an arrow for each of the dozen columns that load most.

    An arrow points the way in which its column grows. Rows beyond four deviations are left out.

    Examples
    --------
    >>> import robustarray as ra
    >>> fit = ra.pca(ra.datasets.contaminated_normal(200, 4)[0], n_components=2)
    >>> sorted(text.get_text() for text in ra.plot.biplot(fit).texts if text.get_text())
    ['x0', 'x1', 'x2', 'x3']
    """
    fit = on_host(fit)
    pair, ax = _plane(fit, components, f"Biplot of {fit.method}", ax)
    spread = np.sqrt(fit.eigenvalues[pair])
    standard = fit.scores[:, pair] / np.where(spread > 0, spread, 1)
    near = np.all(np.abs(standard) <= 4, axis=1)
    beyond = f", {np.count_nonzero(~near):,} more out of view" * (not near.all())
    style.points(
        ax, standard[near, 0], standard[near, 1], style.FAINT, f"standardised scores{beyond}"
    )
    arrows, names = fit.loadings[:, pair], column_labels(fit.columns, len(fit.location))
    lengths = np.hypot(*arrows.T)
    shown = np.argsort(-lengths)[:MAX_ARROWS]
    arrows = arrows * 3 / lengths.max()
    # Names stand in two ordered columns at the sides, where they cannot overlap.
    for side in (-1, 1):
        own = [j for j in shown[np.argsort(arrows[shown, 1])] if (arrows[j, 0] < 0) == (side < 0)]
        for j, height in zip(own, np.linspace(-4, 4, len(own) + 2)[1:], strict=False):
            ax.annotate("", arrows[j], (0, 0), arrowprops=ARROW)
            ax.annotate(
                style.literal(names[j][:18]), arrows[j], (4.2 * side, height), fontsize=8,
                va="center", ha="left" if side > 0 else "right",
                arrowprops={**LEADER, "relpos": (side < 0, 0.5)},
            )  # fmt: skip
    ax.set(xlim=(-6.5, 6.5), ylim=(-4.2, 4.2))
    style.legend(ax)
    return ax


def outlier_map(fit: PCAFit, *, labels: Labels = None, ax: Axes | None = None) -> Axes:
    """Plot each row's distance from the components' span against its distance within it.

    Examples
    --------
    >>> import robustarray as ra
    >>> fit = ra.pca(ra.datasets.contaminated_normal(200, 4)[0], n_components=2)
    >>> ra.plot.outlier_map(fit).get_ylabel()
    'Orthogonal distance'
    """
    fit = on_host(fit)
    title = f"Outlier map of {fit.method}, k = {fit.n_components}"
    ax = style.axes_for(ax, title, "Score distance", "Orthogonal distance")
    across, up = fit.score_distances, fit.orthogonal_distances
    style.compress_far_values(ax, "x", across, fit.score_cutoff)
    style.compress_far_values(ax, "y", up, fit.orthogonal_cutoff)
    style.counted_layers(ax, across, up, fit.kinds, style.KIND_COLOURS, KINDS)
    style.guide(ax, x=fit.score_cutoff, y=fit.orthogonal_cutoff)
    style.label_extremes(ax, across, up, _excess(fit), labels)
    style.legend(ax)
    return ax
