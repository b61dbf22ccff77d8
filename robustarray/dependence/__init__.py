"""Measures of association, and the projections that maximise them."""

from robustarray.dependence.bivariate import Association, association
from robustarray.dependence.maximum import MaxAssociation, max_association
from robustarray.dependence.permutation import PermutationTest, association_test
from robustarray.dependence.scored_line import AssociationRegression, association_regression

__all__ = [
    "Association",
    "AssociationRegression",
    "MaxAssociation",
    "PermutationTest",
    "association",
    "association_regression",
    "association_test",
    "max_association",
]
