"""The pictures in a screening report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from robustarray.plot import style

KINDS = {"": style.REGULAR, "group": style.SECOND, "isolated": style.FLAGGED}


def _new_axes(title: str, x: str, y: str) -> Axes:
    # A figure of its own, outside pyplot, opens no window and is freed with the report.
    return style.axes_for(Figure((6.4, 4.4), layout="constrained").add_subplot(), title, x, y)


def _distances(distances: Any, kinds: Any, rows: int) -> Axes:
    sampled = "Rows" if len(kinds) == rows else "Sampled rows"
    ax = _new_axes("Distances from the robust fit", "Distance", sampled)
    shown = distances > 0
    low, high = np.quantile(distances[shown], [0.001, 1]) if shown.any() else (1, 2)
    edges = np.geomspace(low, min(high, 1e6) * 1.01, 70).tolist()
    present = [kind for kind in KINDS if np.any(shown & (kinds == kind))]
    if present:
        ax.hist(
            [np.clip(distances[shown & (kinds == kind)], edges[0], edges[-1]) for kind in present],
            edges,
            stacked=True,
            color=[KINDS[kind] for kind in present],
            label=[kind or "not flagged" for kind in present],
        )
    ax.set(xscale="log", yscale="log")
    if edges[-1] < 1000 * edges[0]:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(NullFormatter())
    return ax


def _pair(names: Sequence[str], values: Any, kinds: Any) -> Axes:
    ax = _new_axes(f"{names[1]} against {names[0]}", *names)
    for axis, column in zip("xy", values, strict=True):
        usual = np.abs(column[(kinds == "") & ~np.isnan(column)])
        style.compress_far_values(ax, axis, column, usual.max(initial=0))
    groups = (kinds == "group") + 2 * (kinds == "isolated")
    style.layers(
        ax,
        values[0],
        values[1],
        groups,
        [*KINDS.values()],
        [kind or "not flagged" for kind in KINDS],
    )
    return ax


def screening_figures(
    names: Sequence[str], values: Any, distances: Any, kinds: Any, rows: int
) -> dict[str, Any]:
    """Draw the distances, and the most correlated pairs of columns, where errors show best."""
    axes = [_distances(distances, kinds, rows)]
    sound = values[:, (kinds == "") & ~np.isnan(values).any(axis=0)]
    if len(names) > 1 and sound.shape[1] > 2:
        with np.errstate(all="ignore"):
            strength = np.nan_to_num(np.abs(np.corrcoef(sound))) + 1 - 2 * np.eye(len(names))
        for _ in range(min(3, len(names) // 2)):
            pair = list(np.unravel_index(strength.argmax(), strength.shape))
            axes.append(_pair([names[j] for j in pair], values[pair], kinds))
            strength[pair], strength[:, pair] = -1, -1
    for ax in axes:
        style.legend(ax)
    return {ax.get_title("left"): ax.figure for ax in axes}


def class_figures(scores: Any, classes: Any, rates: Any) -> dict[str, Any]:
    """Draw the classes on the first two components, and `rates`: frequencies with their limits."""
    is_flat = len(scores) == 1
    ax = _new_axes("Classes on the robust components", "PC1", "Class" if is_flat else "PC2")
    across, up = scores[0], classes if is_flat else scores[1]
    # A few flagged rows would squash the rest into a dot.
    near = np.all(np.abs(scores[:2]) <= 2 * np.quantile(np.abs(scores[:2]), 0.99), axis=0)
    style.grouped_points(
        ax, across[near], up[near], classes[near], [f"class {j}" for j in range(len(rates))]
    )
    style.legend(ax)
    axes = [ax]
    if not np.isnan(rates).all():
        axes.append(
            ax := _new_axes(
                "Claim frequency, with 95% intervals", "Class", "Claims per unit of exposure"
            )
        )
        for number, (rate, low, high) in enumerate(rates):
            ax.errorbar(
                number,
                rate,
                [[rate - low], [high - rate]],
                fmt="o",
                capsize=4,
                color=style.colour_of(number),
            )
        ax.set_xticks(range(len(rates)))
        ax.set(xlim=(-0.5, len(rates) - 0.5), ylim=(0, None))
    return {ax.get_title("left"): ax.figure for ax in axes}
