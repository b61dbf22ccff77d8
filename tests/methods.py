"""The methods beyond location and scatter, each as one call on a table, for the shared tests."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import robustarray as ra
from robustarray._backend import backend_of, tree_leaves
from tests.support import SCATTER

ROWS = 90
CLASSES = np.arange(ROWS) % 3


def table(seed=0):
    """Draw three groups in three columns, then a response with outliers, then counts."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((ROWS, 3)) * [1.5, 1, 0.6] + 7 * np.eye(3)[CLASSES]
    y = x @ [1, -0.5, 0.2] + rng.standard_normal(ROWS) + 25 * (np.arange(ROWS) % 13 == 0)
    return np.column_stack([x, y, rng.poisson(np.exp(0.2 * x[:, 0]))])


class Method(NamedTuple):
    function: Callable
    split: Callable  # from the table to the function's arguments
    fields: tuple[str, ...]
    options: tuple = ()
    jit: bool = True
    grad: bool = False
    weighs: bool = True

    @property
    def name(self):
        return " ".join(
            [self.function.__name__, *(v for _, v in self.options if isinstance(v, str))]
        )

    def __call__(self, rows, **shared):
        return self.function(*self.split(rows), **dict(self.options), **shared)

    def results(self, fit):
        return [getattr(fit, name) for name in self.fields] or tree_leaves(fit)


def alone(rows):
    return (rows[..., :3],)


def in_three(rows):
    return rows[..., :3], 3


def with_classes(rows):
    return rows[..., :3], CLASSES[: rows.shape[-2]]


def with_response(rows):
    return rows[..., :3], rows[..., 3]


def with_counts(rows):
    return rows[..., :3], rows[..., 4]


def two_columns(rows):
    return rows[..., 0], rows[..., 3]


def two_sets(rows):
    return rows[..., :2], rows[..., 2:4]


def wide(rows):
    """Give more columns than the MCD takes on directly."""
    mixing = np.random.default_rng(0).normal(size=(5, 24)).tolist()
    xp = backend_of(rows).xp
    mixed = rows @ xp.asarray(mixing, dtype=rows.dtype)
    return (mixed + xp.sin(5 * mixed),)


AXES = ("location", "loadings", "eigenvalues", "orthogonal_cutoff", "score_distances")
PARTITION = ("centers", "sizes", "objective", "labels")
LINE = ("coef", "intercept", "scale", "covariance", "residuals")
WEIGHTS = ("value", "x_weights", "y_weights")
TWO = (("n_components", 2),)

METHODS = [
    Method(ra.pca, wide, AXES, (*TWO, ("method", "robpca"))),
    Method(ra.pca, alone, AXES, (*TWO, ("method", "spherical"))),
    Method(ra.pca, alone, AXES, (*TWO, ("method", "classical")), grad=True),
    Method(ra.kmeans, in_three, PARTITION),
    Method(ra.pam, in_three, PARTITION),
    Method(ra.hierarchical, in_three, PARTITION, jit=False, weighs=False),
    Method(ra.tclust, in_three, (*PARTITION[:3], "covariances", "discriminant_factors")),
    Method(
        ra.lda,
        with_classes,
        ("centers", "covariance", "directions", "posteriors"),
        (("method", "m_scatter"),),
        grad=True,
    ),
    Method(
        ra.qda,
        with_classes,
        ("centers", "covariances", "posteriors"),
        (("method", "classical"),),
        grad=True,
    ),
    Method(ra.m_regression, with_response, LINE, grad=True),
    Method(ra.lts, with_response, LINE),
    Method(ra.mm_regression, with_response, LINE, grad=True),
    Method(ra.glm, with_counts, LINE, grad=True),
    Method(ra.loess, two_columns, ("scale", "fitted")),
    Method(ra.baseline, two_columns, ("scale", "fitted"), (("degree", 2),)),
    *(
        Method(ra.association, two_columns, ("value",), (("measure", measure),), grad=True)
        for measure in ("pearson", "spearman", "kendall", "quadrant", "huber")
    ),
    Method(ra.max_association, two_sets, WEIGHTS, (("measure", "pearson"),), grad=True),
    Method(ra.max_association, two_sets, WEIGHTS, (("measure", "spearman"),), grad=True),
    Method(
        ra.association_regression,
        with_response,
        ("value", "coef", "intercept"),
        (("measure", "pearson"),),
        grad=True,
    ),
]

# Scatter and one-variable estimators have shared tests of their own.
EVERY_METHOD = [
    *(
        Method(getattr(ra, name), alone, (), grad=True)
        for name in ra.univariate.__all__
        if name.islower()
    ),
    *(
        Method(f, alone, ("location",), grad=f not in (ra.mve, ra.mrcd, ra.forward_search))
        for f in SCATTER
    ),
    *METHODS,
]
