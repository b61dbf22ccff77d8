"""Robust local regression, and baselines under peaks."""

from robustarray.smoothing.fit import SmoothFit
from robustarray.smoothing.reweighted import baseline, loess

__all__ = ["SmoothFit", "baseline", "loess"]
