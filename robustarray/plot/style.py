"""The look that all plots share, and how they stay legible with many rows."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

REGULAR, FLAGGED, GUIDE, SECOND = "#3b6ea5", "#d1495b", "#555555", "#e09f3e"
THIRD, FAINT = "#3a9679", "#aab2bb"
KIND_COLOURS = (REGULAR, THIRD, SECOND, FLAGGED)
GROUP_COLOURS = (
    REGULAR,
    SECOND,
    THIRD,
    "#8e5ea2",
    "#56b4e9",
    "#8c564b",
    "#e377c2",
    "#9aa21c",
    FLAGGED,
    "#17505c",
)
MAX_NAMED_GROUPS = 12
HALO: list[Any] = [patheffects.withStroke(linewidth=2.5, foreground="white")]
MAX_POINTS = 10_000
THINNING_GRID = 300
LABELLED_ROWS = 5


def literal(text: object) -> str:
    """Keep users' text from being read as mathematics."""
    return str(text).replace("$", r"\$")


def axes_for(ax: Axes | None, title: str, x: str, y: str) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")[1]
    ax.set_title(textwrap.fill(literal(title), 64), loc="left", fontsize=11)
    ax.set_xlabel(literal(x))
    ax.set_ylabel(literal(y))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def guide(ax: Axes, *, x: float | None = None, y: float | None = None) -> None:
    style: dict[str, Any] = {"color": GUIDE, "linestyle": "--", "linewidth": 0.9}
    if x is not None:
        ax.axvline(x, **style)
    if y is not None:
        ax.axhline(y, **style)


def legend(ax: Axes) -> None:
    """Put the legend under the axes, where it hides no point, in as many columns as fit."""
    if names := ax.get_legend_handles_labels()[1]:
        width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
        columns = max(1, min(len(names), int(1.1 * width // (5 * max(map(len, names)) + 30))))
        columns = math.ceil(len(names) / math.ceil(len(names) / columns))
        shown = ax.legend(
            loc="upper center", bbox_to_anchor=(0.5, -34 / max(height, 1)), ncols=columns,
            frameon=False, fontsize=9, columnspacing=1.2, handletextpad=0.4,
        )  # fmt: skip
        for handle in shown.legend_handles:
            if isinstance(handle, Line2D):
                handle.set(markersize=5, alpha=1)


def compress_far_values(ax: Axes, axis: str, values: Any, usual: float) -> None:
    """Turn an axis logarithmic beyond the usual values, if others would squash them flat."""
    finite = values[np.isfinite(values)]
    if finite.size and usual > 0 and finite.max() > 20 * usual:
        getattr(ax, f"set_{axis}scale")("symlog", linthresh=10 ** np.ceil(np.log10(usual)))


def _thinned(ax: Axes, x: Any, y: Any, groups: Any) -> tuple[Any, Any]:
    """Keep a row of the commonest group in each cell of a fine grid, so that no lone one is lost.

    Also tells which of them lie in a haze, too thin to deserve full ink.
    """
    if len(x) <= MAX_POINTS:
        return np.arange(len(x)), np.zeros(len(x), bool)
    cells, size = np.zeros(len(x), np.int64), THINNING_GRID**2
    for axis, values in ((ax.xaxis, x), (ax.yaxis, y)):
        shown = axis.get_transform().transform(values)
        place = (shown - shown.min()) / (np.ptp(shown) or 1)
        cells = cells * THINNING_GRID + (place * (THINNING_GRID - 1)).astype(np.int64)
    chosen, most = np.zeros((2, size), np.int64)
    for group in np.flatnonzero(np.bincount(groups)):
        rows = np.flatnonzero(groups == group)
        counts = np.bincount(cells[rows], minlength=size)
        rows = rows[(counts > most)[cells[rows]]]
        chosen[cells[rows]], most = rows, np.maximum(most, counts)
    patches = (most > 0).reshape(THINNING_GRID // 10, 10, -1, 10)
    in_company = np.broadcast_to(patches.sum(axis=(1, 3), keepdims=True) > 3, patches.shape)
    is_thin = (in_company.ravel() & (most < np.mean(most[cells]) / 10))[most > 0]
    return chosen[most > 0], is_thin & (is_thin.sum() > MAX_POINTS // 5)


def layers(
    ax: Axes, x: Any, y: Any, groups: Any, colours: Sequence[str], names: Sequence[str | None]
) -> None:
    """Draw each group of rows, numbered from 0, in its colour. Other rows are left out."""
    shown = np.isfinite(x) & np.isfinite(y) & (groups >= 0)
    x, y, groups = x[shown], y[shown], np.asarray(groups[shown], np.int64)
    (rows, is_thin), many = _thinned(ax, x, y, groups), len(x) > 1000
    look: dict[str, Any] = {"markeredgewidth": 0, "rasterized": many}
    for group in np.flatnonzero(np.bincount(groups)).tolist():
        own, look["color"] = groups[rows] == group, colours[group]
        full, thin = rows[own & ~is_thin], rows[own & is_thin]
        ax.plot(
            x[full],
            y[full],
            "o",
            markersize=2.5 if many else 4,
            alpha=0.75,
            label=names[group],
            **look,
        )
        if thin.size:
            ax.plot(x[thin], y[thin], "o", markersize=1.6, alpha=0.35, zorder=1.9, **look)


def points(ax: Axes, x: Any, y: Any, colour: str, label: str | None = None) -> None:
    layers(ax, x, y, np.zeros(len(x), int), [colour], [label])


def counted_layers(
    ax: Axes, x: Any, y: Any, groups: Any, colours: Sequence[str], names: Sequence[str]
) -> None:
    counts = np.bincount(groups[(groups >= 0) & np.isfinite(y)], minlength=len(names))
    layers(
        ax,
        x,
        y,
        groups,
        colours,
        [f"{name} ({n:,})" for name, n in zip(names, counts, strict=True)],
    )


def colour_of(group: int) -> str:
    return GROUP_COLOURS[group % len(GROUP_COLOURS)]


def grouped_points(ax: Axes, x: Any, y: Any, groups: Any, names: Sequence[Any]) -> None:
    """Draw each group in its colour, and rows of group -1 in grey."""
    shown = [literal(name) if len(names) <= MAX_NAMED_GROUPS else None for name in names]
    layers(ax, x, y, groups + 1, [FAINT, *map(colour_of, range(len(names)))], ["trimmed", *shown])


def flagged_points(ax: Axes, x: Any, y: Any, flagged: Any) -> None:
    """Draw regular rows and outliers, and rows at an infinite height along the top edge."""
    infinite = np.isposinf(y)
    counted_layers(ax, x, y, flagged.astype(int), (REGULAR, FLAGGED), ("regular", "outlier"))
    if infinite.any():
        along = x[infinite][:: max(1, infinite.sum() // MAX_POINTS)]
        ax.margins(y=0.08)
        ax.plot(
            along, np.full(len(along), 0.985), "^", color=FLAGGED, markersize=4,
            transform=ax.get_xaxis_transform(), label=f"off the hyperplane ({infinite.sum():,})",
        )  # fmt: skip


def check_labels(labels: Sequence[Any] | None, length: int) -> None:
    if labels is not None and len(labels) != length:
        raise ValueError(f"labels must have one entry per row, {length}, not {len(labels)}.")


def label_extremes(ax: Axes, x: Any, y: Any, score: Any, labels: Sequence[Any] | None) -> None:
    """Name the rows with the highest positive scores, skipping names that would overlap."""
    check_labels(labels, len(x))
    score = np.where(np.isfinite(x) & np.isfinite(y) & (score > 0), score, 0)
    count = min(4 * LABELLED_ROWS, len(score))
    rows = np.argpartition(-score, count - 1)[:count]
    ax.autoscale_view()
    to_axes = ax.transData + ax.transAxes.inverted()
    taken: list[Any] = []
    for row in sorted(rows[score[rows] > 0], key=lambda row: -score[row]):
        across, up = to_axes.transform((x[row], y[row]))
        text = literal(row if labels is None else np.asarray(labels)[row])
        length = 0.013 * len(text) + 0.02
        left = across + length > 0.98
        start = across - length * left
        clear = all(
            abs(up - v) > 0.05 or start > stop or start + length < u for u, stop, v in taken
        )
        if len(taken) < LABELLED_ROWS and clear:
            taken.append((start, start + length, up))
            ax.annotate(
                text, (x[row], y[row]), xytext=(-4 if left else 4, 2), textcoords="offset points",
                ha="right" if left else "left", fontsize=8, color=GUIDE, path_effects=HALO,
            )  # fmt: skip
