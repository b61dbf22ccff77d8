"""Plots of fits, drawn with Matplotlib. Each takes ``ax=`` and returns the axes."""

from robustarray._backend.choice import require

require("matplotlib", "plot")

from robustarray.plot.forward_search import forward, random_starts  # noqa: E402
from robustarray.plot.scatter import (  # noqa: E402
    chi2_qq,
    distance_distance,
    distances,
    tolerance_ellipse,
)
from robustarray.plot.sensitivity import breakdown, influence_check  # noqa: E402

__all__ = [
    "breakdown",
    "chi2_qq",
    "distance_distance",
    "distances",
    "forward",
    "influence_check",
    "random_starts",
    "tolerance_ellipse",
]
