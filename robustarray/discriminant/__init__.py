"""Discriminant analysis."""

from robustarray.discriminant.fit import DiscriminantFit, LDAFit, QDAFit
from robustarray.discriminant.linear import lda
from robustarray.discriminant.quadratic import qda

__all__ = ["DiscriminantFit", "LDAFit", "QDAFit", "lda", "qda"]
