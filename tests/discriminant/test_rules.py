import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import robustarray as ra
from benchmarks.classic import iris
from benchmarks.group_cases import labelled
from benchmarks.reference import labelled_sets
from tests.support import reference


@pytest.mark.parametrize("rule", [ra.lda, ra.qda])
def test_classical_posteriors_follow_bayes_rule(rule):
    x, y = labelled((90, 3))
    fit = rule(x, y, method="classical", priors=[1, 2, 5])
    scatters = [np.cov(x[y == j].T) for j in range(3)]
    if rule is ra.lda:
        scatters = [np.average(scatters, axis=0, weights=np.bincount(y) - 1)] * 3
    logs = [
        stats.multivariate_normal(x[y == j].mean(axis=0), scatters[j]).logpdf(x) for j in range(3)
    ]
    expected = special.softmax(np.transpose(logs) + np.log([1, 2, 5]), axis=1)
    assert_allclose(fit.posteriors, expected, atol=1e-9)
    assert_array_equal(fit.predict(x), expected.argmax(axis=1))
    assert_allclose(fit.objective, np.mean(fit.labels != y))


def test_coordinates_whiten_the_classes_and_order_their_spread():
    x, y = labelled((200, 4))
    fit = ra.lda(x, y)
    assert_allclose(fit.directions.T @ fit.covariance @ fit.directions, np.eye(2), atol=1e-9)
    between = np.cov(fit.transform(fit.centers).T, aweights=fit.priors, ddof=0)
    assert_allclose(between / between.trace(), np.diag(fit.explained_variance_ratio), atol=1e-9)
    assert_array_equal((x @ fit.coef.T + fit.intercept).argmax(axis=1), fit.labels)


@pytest.mark.parametrize(("name", "tolerance"), [("iris", 0.25), ("generated", 0.015)])
def test_it_matches_linda(name, tolerance):
    """The two MCDs have their own small-sample factors, which at 150 rows keep different rows."""
    fit, theirs = ra.lda(*labelled_sets()[name]), reference()["linda"][name]
    error = np.sqrt(3 * fit.covariance.max() / len(fit.labels))  # that of one class's mean
    assert_allclose(fit.centers, theirs["centers"], atol=1.5 * error)
    assert_allclose(fit.covariance.diagonal(), np.diagonal(theirs["covariance"]), rtol=tolerance)
    assert fit.objective <= theirs["error"] + 0.001


def test_approach_a_keeps_the_means_and_b_resists():
    x, y = labelled((600, 2))
    truth = ra.lda(x, y).centers
    x[np.flatnonzero(y == 0)[:30]] += 40
    assert_allclose(ra.lda(x, y, approach="A").centers, [x[y == j].mean(axis=0) for j in range(3)])
    assert_allclose(ra.lda(x, y).centers, truth, atol=0.15)


def test_a_class_smaller_than_p():
    x, y = labelled((200, 6))
    x[:3], y[:3] = x[:3] / 2 + 20, 3
    assert_array_equal(ra.lda(x, y).predict(x[:3]), 3)
    with pytest.raises(ValueError, match=r"Class 3 has 3 rows.*Use lda"):
        ra.qda(x, y)


def test_a_column_that_is_constant_within_classes():
    x, y = labelled((200, 2))
    for column, errors in (
        (y * 1.0, 0),
        (np.full(200, 0.3), ra.lda(x, y, method="classical").objective),
    ):
        with pytest.warns(ra.FitWarning, match="Exact fit"):
            assert ra.lda(np.column_stack([x, column]), y, method="classical").objective == errors
    with pytest.raises(ValueError, match="singular scatter: 0, 1, 2"):
        ra.qda(np.column_stack([x, y]), y, method="mcd")


def test_qda_regularises_the_classes_that_need_it():
    x, y = iris()
    with pytest.warns(ra.FitWarning, match="mrcd's fit: 'setosa', 'virginica'"):
        fit = ra.qda(x[:105], y[:105])
    assert_allclose(fit.covariances[1], ra.mcd(x[50:100]).covariance)
    assert_array_equal(fit.predict(x[:50]), "setosa")


def test_labels_of_any_kind():
    x, y = labelled((4000, 2))
    names = pd.Series(np.array(["b", "a", "c"])[y], dtype="category")
    names[:5] = None
    with pytest.raises(ValueError, match="y is missing in 5 rows"):
        ra.lda(x, names)
    fit = ra.lda(x, names, nan_policy="omit", priors={"a": 1, "b": 1, "c": 1})
    assert_allclose(fit.centers[[1, 0, 2]], ra.lda(x[5:], y[5:]).centers, atol=1e-9)
    assert fit.predict([fit.centers[0], [np.nan, 0]]).tolist() == ["a", None]
    with pytest.raises(ValueError, match="cannot be traced"):
        jax.jit(ra.lda).trace(x, y)
    with pytest.raises(ValueError, match="priors must"):
        ra.lda(x, y, priors=[1, 1])
