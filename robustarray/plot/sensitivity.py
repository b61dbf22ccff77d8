"""Plots of influence and breakdown."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from robustarray._backend import backend_of, tree_leaves
from robustarray.plot import style
from robustarray.sensitivity import BreakdownCurve, InfluenceCheck


def influence_check(check: InfluenceCheck, *, ax: Axes | None = None) -> Axes:
    """Plot the versions of an influence function: as curves for one variable, else one on another.

    Examples
    --------
    >>> import robustarray as ra
    >>> check = ra.check_influence(lambda x, w: w @ x, ra.theory.normal_sample(256))
    >>> ra.plot.influence_check(check).get_xlabel()
    'Point'
    """
    title = check.verdict.replace(" and ", "\nand ")
    others = [(check.finite, "finite contamination", "o", style.REGULAR)]
    if check.closed_form is not None:
        others.append((check.closed_form, "closed form", "x", style.FLAGGED))
    if check.points.size == check.autodiff.size:
        ax = style.axes_for(ax, title, "Point", "Influence")
        across, order = check.points.ravel(), np.argsort(check.points.ravel())
        ax.plot(across[order], check.autodiff[order, 0], ".-", color="black", label="autodiff")
    else:
        ax = style.axes_for(ax, title, "Influence by autodiff", "Influence by another route")
        across = check.autodiff.ravel()
        ax.axline((0, 0), slope=1, color=style.GUIDE, linewidth=0.9)
    for values, label, marker, colour in others:
        ax.plot(across, values.ravel(), marker, color=colour, fillstyle="none", label=label)
    style.legend(ax)
    return ax


def breakdown(
    curves: BreakdownCurve | Mapping[str, BreakdownCurve], *, ax: Axes | None = None
) -> Axes:
    """Plot bias against contamination, for one curve or for several by name.

    Examples
    --------
    >>> import robustarray as ra
    >>> curve = ra.breakdown_curve(lambda x, w: ra.mad(x, weights=w), ra.theory.normal_sample(99))
    >>> ra.plot.breakdown({"MAD": curve}).get_ylabel()
    'Bias'
    """
    ax = style.axes_for(ax, "Breakdown", "Share of rows replaced", "Bias")
    biases = []
    for name, curve in (curves if isinstance(curves, Mapping) else {"": curves}).items():
        to_host = backend_of(curve.shares).to_host
        for bias in map(to_host, tree_leaves(curve.bias)):
            ax.plot(to_host(curve.shares), bias, ".-", label=style.literal(name))
            biases.append(bias)
    positive = np.concatenate(biases)
    positive = positive[positive > 0]
    style.compress_far_values(ax, "y", positive, np.quantile(positive, 0.2) if positive.size else 0)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.legend(ax)
    return ax
