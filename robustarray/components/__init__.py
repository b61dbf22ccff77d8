"""Principal components."""

from robustarray.components.analysis import pca
from robustarray.components.fit import PCAFit, RowKind

__all__ = ["PCAFit", "RowKind", "pca"]
