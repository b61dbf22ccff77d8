"""The look that all plots share, and how they stay legible with many rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

REGULAR, FLAGGED, GUIDE, SECOND = "#3b6ea5", "#d1495b", "#555555", "#e09f3e"
THIRD, FAINT = "#3a9679", "#aab2bb"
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
MAX_POINTS = 10_000
THINNING_GRID = 300
LABELLED_ROWS = 5


def literal(text: object) -> str:
    """Keep users' text from being read as mathematics."""
    return str(text).replace("$", r"\$")


def axes_for(ax: Axes | None, title: str, x: str, y: str) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")[1]
    ax.set_title(literal(title), loc="left", fontsize=11)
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
    """Put the legend under the axes, where it hides no point."""
    if ax.get_legend_handles_labels()[0]:
        offset = -34 / max(ax.bbox.height * 72 / ax.figure.dpi, 1)
        ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, offset),
            ncols=4,
            frameon=False,
            fontsize=9,
            columnspacing=1.2,
            handletextpad=0.4,
            markerscale=1.4,
        )


def compress_far_values(ax: Axes, axis: str, values: Any, usual: float) -> None:
    """Turn an axis logarithmic beyond the usual values, if others would squash them flat."""
    finite = values[np.isfinite(values)]
    if finite.size and usual > 0 and finite.max() > 20 * usual:
        getattr(ax, f"set_{axis}scale")("symlog", linthresh=10 ** np.ceil(np.log10(usual)))


def _thinned(ax: Axes, x: Any, y: Any) -> Any:
    """Keep one row from each occupied cell of a fine grid, so that no lone point is lost."""
    if len(x) <= MAX_POINTS:
        return slice(None)
    cells = np.zeros(len(x), np.int64)
    for axis, values in ((ax.xaxis, x), (ax.yaxis, y)):
        shown = axis.get_transform().transform(values)
        place = (shown - shown.min()) / (np.ptp(shown) or 1)
        cells = cells * THINNING_GRID + (place * (THINNING_GRID - 1)).astype(np.int64)
    chosen = np.full(THINNING_GRID**2, -1)
    chosen[cells] = np.arange(len(x))
    return chosen[chosen >= 0]


def points(ax: Axes, x: Any, y: Any, colour: str, label: str | None = None) -> None:
    shown = np.isfinite(x) & np.isfinite(y)
    if shown.any():
        x, y = x[shown], y[shown]
        keep, many = _thinned(ax, x, y), len(x) > 1000
        ax.plot(
            x[keep], y[keep], "o", color=colour, markersize=2.5 if many else 4,
            markeredgewidth=0, alpha=0.75, label=label, rasterized=many,
        )  # fmt: skip


def colour_of(group: int) -> str:
    return GROUP_COLOURS[group % len(GROUP_COLOURS)]


def grouped_points(ax: Axes, x: Any, y: Any, groups: Any, names: Sequence[Any]) -> None:
    """Draw each group in its colour, and rows of group -1 in grey."""
    points(ax, x[groups < 0], y[groups < 0], FAINT, "trimmed")
    for group, name in enumerate(names):
        label = literal(name) if len(names) <= MAX_NAMED_GROUPS else None
        points(ax, x[groups == group], y[groups == group], colour_of(group), label)


def flagged_points(ax: Axes, x: Any, y: Any, flagged: Any) -> None:
    """Draw regular rows and outliers, and rows at an infinite height along the top edge."""
    infinite = np.isposinf(y)
    for rows, colour, name in ((~flagged, REGULAR, "regular"), (flagged, FLAGGED, "outlier")):
        rows = rows & np.isfinite(y)
        points(ax, x[rows], y[rows], colour, f"{name} ({rows.sum():,})")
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
        place = to_axes.transform((x[row], y[row]))
        if len(taken) < LABELLED_ROWS and all((abs(place - t) > (0.1, 0.05)).any() for t in taken):
            taken.append(place)
            left = place[0] > 0.85
            ax.annotate(
                literal(row if labels is None else np.asarray(labels)[row]), (x[row], y[row]),
                xytext=(-4 if left else 4, 2), textcoords="offset points",
                ha="right" if left else "left", fontsize=8, color=GUIDE,
            )  # fmt: skip
