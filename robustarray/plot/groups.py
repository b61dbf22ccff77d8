"""Plots of clusters and classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter

from robustarray._backend import host
from robustarray._core.driver import pose
from robustarray._core.inputs import convert
from robustarray.cluster import ClusterFit, HierarchicalFit, KChoice, LikelihoodCurves, TclustFit
from robustarray.cluster.groups import read_labels
from robustarray.discriminant import LDAFit
from robustarray.plot import style
from robustarray.plot.fits import Labels, column_pair, ellipse, fitted_rows, on_host

MAX_LEAVES, MAX_NAMED_LEAVES, MAX_STEPS = 200, 50, 1000


def clusters(
    fit: ClusterFit,
    x: Any,
    *,
    columns: Sequence[int | str] = (0, 1),
    alpha: float = 0.05,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot two columns by cluster, with ellipses that should hold ``1 - alpha`` of each.

    The ellipses are TCLUST's own, and otherwise those of each cluster's plain covariance.

    Examples
    --------
    >>> import robustarray as ra
    >>> x = ra.datasets.contaminated_normal(200, 2, share=0.4)[0]
    >>> ra.plot.clusters(ra.tclust(x, 2), x).get_xlabel()
    'x0'
    """
    fit = on_host(fit)
    pair, names = column_pair(fit, columns, fit.centers)
    rows = fitted_rows(fit, x, fit.centers)[:, pair]
    ax = style.axes_for(ax, f"Clusters of {fit.method}", *names)
    sizes = np.bincount(fit.labels + 1, minlength=fit.k + 1)[1:]
    style.grouped_points(
        ax, rows[:, 0], rows[:, 1], fit.labels, [f"{j} ({n:,})" for j, n in enumerate(sizes)]
    )
    for j in np.flatnonzero(sizes > 2).tolist():
        if isinstance(fit, TclustFit):
            centre, covariance = fit.centers[j, pair], fit.covariances[j][np.ix_(pair, pair)]
        else:
            own = rows[fit.labels == j]
            centre, covariance = own.mean(axis=0), np.cov(own.T)
        ax.plot(
            *ellipse(centre, covariance, 1 - alpha),
            color=style.colour_of(j),
            linewidth=1.2,
            path_effects=style.HALO,
        )
    ax.plot(*fit.centers[:, pair].T, "X", color="black", markeredgecolor="white", markersize=8)
    style.label_extremes(ax, rows[:, 0], rows[:, 1], fit.distances, labels)
    style.legend(ax)
    return ax


def _profiles(ax: Axes, groups: list[tuple[str, Any, str]]) -> None:
    """Draw each group's values in falling order, as one band under another."""
    total = sum(len(values) for _, values, _ in groups)
    start, ticks = 0.0, []
    for _, values, colour in groups:
        picks = np.linspace(0, len(values) - 1, min(len(values), MAX_STEPS)).astype(int)
        ranked, edges = np.sort(values)[::-1][picks], start + np.append(picks, len(values))
        ax.stairs(ranked, edges, orientation="horizontal", fill=True, color=colour)
        ticks.append(start + len(values) / 2)
        start += len(values) + total * 0.03
    ax.set_yticks(ticks, [style.literal(name) for name, _, _ in groups], fontsize=9)
    ax.set_ylim(start, -total * 0.03)


def silhouette(widths: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """Plot what `robustarray.silhouette` gave for these labels, cluster by cluster.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, labels = [0.0, 1.0, 10.0, 12.0], [0, 0, 1, 1]
    >>> ra.plot.silhouette(ra.silhouette(x, labels), labels).get_title("left")
    'Silhouettes, with a mean of 0.86'
    """
    widths = convert(widths, host(), "widths").values
    if widths.ndim != 1:
        raise ValueError(f"widths must have one entry per row, not the shape {widths.shape}.")
    problem = pose(widths, None, "omit", "numpy", spare_rows=0, max_columns=1)
    names, codes = read_labels(labels, "labels", problem, trimmed=True)
    known = ~np.isnan(widths)
    mean = widths[known].mean()
    ax = style.axes_for(
        ax, f"Silhouettes, with a mean of {mean:.2f}", "Silhouette", "Cluster (rows)"
    )
    own = [widths[known & (codes == j)] for j in range(len(names))]
    _profiles(
        ax,
        [(f"{names[j]} ({len(w):,})", w, style.colour_of(j)) for j, w in enumerate(own) if len(w)],
    )
    ax.set_xlim(min(0, widths[known].min() - 0.02), 1)
    style.guide(ax, x=mean)
    return ax


def discriminant_factors(fit: TclustFit, *, threshold: float = 0.1, ax: Axes | None = None) -> Axes:
    """Plot TCLUST's discriminant factors by cluster. Bars that stop short of the line are doubtful.

    Examples
    --------
    >>> import robustarray as ra
    >>> x = ra.datasets.contaminated_normal(200, 2, share=0.4, shift=3)[0]
    >>> ra.plot.discriminant_factors(ra.tclust(x, 2)).get_xlabel()
    'Discriminant factor'
    """
    fit = on_host(fit)
    title = f"{fit.doubtful(threshold).sum():,} doubtful decisions at a threshold of {threshold:g}"
    ax = style.axes_for(ax, title, "Discriminant factor", "Cluster (rows)")
    factors, line = fit.discriminant_factors, math.log(threshold)
    finite = factors[np.isfinite(factors)]
    floor = min(3 * line - 1, np.quantile(finite, 0.25) if finite.size else 0)
    groups = []
    for j in [*range(fit.k), -1]:
        if (own := factors[(fit.labels == j) & ~np.isnan(factors)]).size:
            name, colour = ("trimmed", style.FAINT) if j < 0 else (j, style.colour_of(j))
            groups.append((f"{name} ({own.size:,})", np.maximum(own, floor), colour))
    _profiles(ax, groups)
    ax.set_xlim(floor, 0)
    style.guide(ax, x=line)
    return ax


def dendrogram(fit: HierarchicalFit, *, labels: Labels = None, ax: Axes | None = None) -> Axes:
    """Plot the tree, coloured by cluster. A large one shows only its last 200 merges.

    Examples
    --------
    >>> import robustarray as ra
    >>> ra.plot.dendrogram(ra.hierarchical([0.0, 1.0, 3.0, 10.0], 2)).get_ylabel()
    'Distance at the merge'
    """
    from scipy.cluster import hierarchy

    fit = on_host(fit)
    rows = np.arange(len(fit.labels)) if fit.weights is None else np.flatnonzero(fit.weights > 0)
    length, merges = len(rows), fit.merges[: len(rows) - 1].astype(float)
    style.check_labels(labels, len(fit.labels))
    owners = fit.labels[rows].tolist()
    for number, first in enumerate(merges[:, 0].astype(int)):
        owners.append(owners[first] if number < length - fit.k else -1)
    colours = [style.GUIDE if owner < 0 else style.colour_of(owner) for owner in owners]
    tree = hierarchy.dendrogram(
        merges, MAX_LEAVES, "lastp", no_plot=True, link_color_func=colours.__getitem__
    )
    across = "Rows" if length <= MAX_LEAVES else f"{length:,} rows, in {MAX_LEAVES} groups"
    ax = style.axes_for(ax, f"Dendrogram of {fit.method}", across, "Distance at the merge")
    links = np.stack([tree["icoord"], tree["dcoord"]], axis=-1)
    ax.add_collection(LineCollection(list(links), colors=tree["color_list"], linewidths=1))
    leaves = rows[tree["leaves"]] if length <= MAX_NAMED_LEAVES else rows[:0]
    names = leaves if labels is None else np.asarray(labels)[leaves]
    ax.set_xticks(
        5 + 10 * np.arange(len(leaves)), map(style.literal, names), rotation=90, fontsize=7
    )
    ax.set(xlim=(0, 10 * len(tree["leaves"])), ylim=(0, 1.05 * merges[:, 2].max() or 1))
    return ax


def choice_of_k(choice: KChoice | LikelihoodCurves, *, ax: Axes | None = None) -> Axes:
    """Plot the average silhouettes of `choose_k`, or the curves of `tclust_curves`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x = ra.datasets.contaminated_normal(100, 2, share=0.4)[0]
    >>> ra.plot.choice_of_k(ra.choose_k(x, (2, 3))).get_ylabel()
    'Average silhouette'
    """
    if isinstance(choice, KChoice):
        title = f"The widest silhouette of {choice.fit.method} is at k = {choice.k}"
        ax = style.axes_for(ax, title, "Clusters", "Average silhouette")
        ax.plot(choice.ks, choice.silhouettes, "o-", color=style.REGULAR)
        ax.set_xticks(choice.ks)
        return ax
    ax = style.axes_for(ax, "Trimmed likelihood curves", "Trimmed", "Log likelihood of kept rows")
    for j, (k, curve) in enumerate(zip(choice.ks, choice.objectives, strict=True)):
        ax.plot(choice.trims, curve, "o-", markersize=3, color=style.colour_of(j), label=f"k = {k}")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.legend(ax)
    return ax


def discriminant(
    fit: LDAFit, x: Any, y: Any, *, labels: Labels = None, ax: Axes | None = None
) -> Axes:
    """Plot rows on the first two discriminant coordinates, coloured by their class in y.

    With one coordinate, the other axis is each row's distance from its own class.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, y = ra.datasets.contaminated_normal(200, 2, share=0.4)
    >>> ra.plot.discriminant(ra.lda(x, y), x, y).get_xlabel()
    'Coordinate 1 (100.0%)'
    """
    fit = on_host(fit)
    rows = fitted_rows(fit, x, fit.centers)
    problem = pose(rows, None, "omit", "numpy", spare_rows=0, max_columns=rows.shape[1])
    classes, codes = read_labels(y, "y", problem, trimmed=False)
    names = [f"Coordinate {j + 1} ({s:.1%})" for j, s in enumerate(fit.explained_variance_ratio)]
    ax = style.axes_for(
        ax, f"Discriminant coordinates of {fit.method}", *[*names, "Distance from its class"][:2]
    )
    across, up = [*fit.transform(rows).T, fit.distances][:2]
    style.grouped_points(ax, np.where(codes < 0, np.nan, across), up, codes, classes)
    centres = [*fit.transform(fit.centers).T, np.zeros(len(fit.classes))][:2]
    ax.plot(*centres, "X", color="black", markeredgecolor="white", markersize=8)
    style.label_extremes(ax, across, up, fit.distances, labels)
    style.legend(ax)
    return ax
