import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustarray as ra
from benchmarks.classic import cars
from benchmarks.group_cases import three_axes
from robustarray.scatter.named import ESTIMATORS

CODED_CARS = [24, 29, 31, 33, 35]


def test_the_cars_give_the_published_figures():
    classical = ra.pca(cars(), n_components=2, method="classical")
    assert round(classical.explained_variance_ratio.sum(), 3) == 0.848
    assert (
        round(
            ra.silhouette(cars(), ra.hierarchical(cars(), 4, linkage="complete").labels).mean(), 2
        )
        == 0.33
    )
    for seed in range(4):
        fit = ra.pca(cars(), n_components=2, seed=seed)
        assert (fit.kinds[CODED_CARS] == ra.RowKind.BAD_LEVERAGE).all()
        labels = ra.pam(fit.scores, 4, seed=seed).labels
        assert_array_equal(np.flatnonzero(labels == labels[24]), CODED_CARS)
        assert 0.42 <= ra.silhouette(fit.scores, labels).mean() <= 0.45


@pytest.mark.parametrize("shape", [(50, 4), (12, 40)])
@pytest.mark.parametrize("correlation", [False, True])
def test_classical_components_are_those_of_the_svd(shape, correlation):
    x = np.random.default_rng(0).normal(size=shape) * np.arange(1, shape[1] + 1) + 1e6
    fit = ra.pca(x, n_components=3, method="classical", correlation=correlation)
    z = (x - x.mean(axis=0)) / (x.std(axis=0, ddof=1) if correlation else 1)
    _, singular, axes = np.linalg.svd(z, full_matrices=False)
    assert_allclose(fit.spectrum, singular**2 / (len(x) - 1), atol=1e-7)
    assert_allclose(np.abs(fit.loadings), np.abs(axes[:3].T), atol=1e-7)
    assert (fit.loadings.max(axis=0) == np.abs(fit.loadings).max(axis=0)).all()
    assert_allclose(fit.scores, z @ fit.loadings, atol=1e-7)
    assert_allclose(fit.score_distances**2, (fit.scores**2 / fit.eigenvalues).sum(axis=1))
    rest = (x - fit.inverse_transform(fit.transform(x))) / fit.scale
    assert_allclose(fit.orthogonal_distances, np.linalg.norm(rest, axis=1), atol=1e-7)
    roots = fit.orthogonal_distances ** (2 / 3)
    assert_allclose(fit.orthogonal_cutoff, (roots.mean() + 1.959964 * roots.std(ddof=1)) ** 1.5)


@pytest.mark.parametrize(
    "method", sorted({"robpca", "spherical", *ESTIMATORS} - {"classical", "m_scatter", "gk"})
)
def test_outliers_do_not_turn_a_robust_span(method):
    x = three_axes((400, 12))
    moved = x[:, 3:8].mean(axis=1) > 8
    x[np.flatnonzero(moved)[0], 5] = 1e200
    fit = ra.pca(x, n_components=3, method=method)
    assert np.sum(fit.loadings[:3] ** 2) > 2.8
    assert (fit.kinds[moved] >= ra.RowKind.ORTHOGONAL).all()


@pytest.mark.parametrize("method", ["robpca", "spherical"])
def test_more_columns_than_rows(method):
    x = three_axes((60, 300)) * np.r_[3, 3, 3, np.ones(297)]
    x[:6] += 30 * np.random.default_rng(1).normal(size=300)
    fit = ra.pca(x * 1e-20, n_components=3, method=method)
    assert np.sum(fit.loadings[:3] ** 2) > 2.8
    assert fit.outliers()[:6].all()
    assert_allclose(fit.loadings.T @ fit.loadings, np.eye(3), atol=1e-10)


@pytest.mark.parametrize(
    ("rule", "count"), [(None, 2), (0.9, 3), ("average", 2), ("scree", 2), ("test", 3)]
)
def test_rules_for_the_number_of_components(rule, count):
    x = ra.theory.normal_sample(1024, 7) * np.sqrt([30, 22, 5, 1, 1, 1, 1])
    assert ra.pca(x, n_components=rule, method="classical").n_components == count


def test_a_rule_under_jit_and_too_many_components_are_refused():
    x = three_axes((30, 9))
    with pytest.raises(ValueError, match="whole number"):
        jax.jit(lambda x: ra.pca(x, method="spherical")).trace(x)
    with pytest.raises(ValueError, match="from 1 to 9"):
        ra.pca(x, n_components=10)


@pytest.mark.parametrize("method", ["classical", "robpca", "spherical"])
def test_rows_in_the_span_are_not_outliers_by_rounding(method):
    z = np.random.default_rng(0).normal(size=(200, 2))
    x = z @ [[1, 2, 3.3], [0.1, -1, 2]] + 1e5
    assert not ra.pca(x, n_components=2, method=method).orthogonal_distances.any()
    with pytest.warns(ra.FitWarning, match="span 2 dimensions"):
        assert np.isfinite(ra.pca(x, n_components=3, method=method).score_distances).all()


def test_tied_eigenvalues_give_a_basis_and_finite_derivatives():
    x = np.tile(np.vstack([np.eye(3), -np.eye(3)]), (4, 1)) * [2, 2, 1]
    fit = ra.pca(x, n_components=2, method="classical")
    assert_allclose(fit.loadings @ fit.loadings.T, np.diag([1, 1, 0]), atol=1e-12)
    assert_allclose(fit.eigenvalues, 32 / 23)
    turn = ra.influence(
        lambda x, w: ra.pca(x, n_components=2, method="classical", weights=w).loadings,
        x,
        [[1, 1, 1]],
    )
    assert np.abs(turn).max() < 2


@pytest.mark.parametrize(
    ("method", "tolerance"), [("classical", 0.005), ("m_scatter", 0.02), ("mcd", 0.1)]
)
def test_influence_on_the_components_follows_the_theorem(method, tolerance):
    variances, at = (
        np.array([4.0, 2.0, 1.0]),
        np.array([[1.0, 1.2, -0.6], [-2.5, 0.4, 1.0], [9, 5, 2]]),
    )

    def components(x, w):
        fit = ra.pca(x, n_components=3, method=method, weights=w)
        return fit.eigenvalues, fit.loadings

    ours = ra.influence(components, ra.theory.normal_sample(2**15, 3) * variances**0.5, at)
    for found, expected in zip(ours, ra.theory.pca(at, variances, method=method), strict=True):
        assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


def test_the_theorem_for_the_classical_covariance():
    values, vectors = ra.theory.pca([[2.0, 3.0]], [5.0, 1.0], method="classical")
    assert_allclose(values, [[4 - 5, 9 - 1]])
    assert_allclose(vectors, [[[0, -6 / 4], [6 / 4, 0]]])
