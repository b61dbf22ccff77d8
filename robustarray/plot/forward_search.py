"""Plots of a Forward Search."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from robustarray.plot import style
from robustarray.plot.fits import on_host
from robustarray.scatter import ForwardSearchFit

ENVELOPES = {0.01: ("1% and 99%", "--"), 0.99: (None, "--"), 0.99999: ("99.999%", ":")}


def _frame(fit: ForwardSearchFit, title: str, ax: Axes | None) -> tuple[Axes, Any]:
    """Draw the envelopes, leaving out the first sizes, at which they are huge."""
    ax = style.axes_for(ax, title, "Subset size", "Least distance outside the subset")
    sizes = np.flatnonzero(~np.isnan(fit.min_distances))
    sizes = sizes[min(max(len(sizes) // 10, 2 * len(fit.location)), len(sizes) // 2) :]
    envelopes = fit.envelopes
    for level, (label, dashes) in ENVELOPES.items():
        ax.plot(
            sizes, envelopes[level][sizes], dashes, color=style.GUIDE, linewidth=0.9, label=label
        )
    return ax, sizes


def forward(fit: ForwardSearchFit, *, ax: Axes | None = None) -> Axes:
    """Plot the minimum distances against their envelopes, and mark the signal.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, _ = ra.datasets.contaminated_normal(200, 3)
    >>> ra.plot.forward(ra.forward_search(x)).get_xlabel()
    'Subset size'
    """
    fit = on_host(fit)
    ax, sizes = _frame(fit, "Forward Search", ax)
    curve = fit.min_distances[sizes]
    style.compress_far_values(ax, "y", curve, float(np.median(curve)))
    ax.plot(sizes, curve, color=style.REGULAR, label="observed")
    if (signal := int(fit.signal)) >= 0:
        ax.plot(
            signal,
            fit.min_distances[signal],
            "o",
            color=style.FLAGGED,
            label=f"signal at {signal:,}",
        )
    style.legend(ax)
    return ax


def random_starts(fit: ForwardSearchFit, *, ax: Axes | None = None) -> Axes:
    """Overlay the curves of the random starts. A peak marks a cluster of that many rows.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, _ = ra.datasets.contaminated_normal(100, 2, share=0.4)
    >>> len(ra.plot.random_starts(ra.forward_search(x, n_starts=20)).lines)
    23
    """
    fit = on_host(fit)
    if (curves := fit.random_start_distances) is None:
        raise ValueError("This search has no random starts. Pass n_starts to forward_search.")
    ax, sizes = _frame(fit, f"Forward Search from {len(curves)} random starts", ax)
    lines = ax.plot(sizes, curves[:, sizes].T, color=style.REGULAR, linewidth=0.7, alpha=0.3)
    lines[0].set_label("one start")
    style.legend(ax)
    return ax
