import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import robustarray as ra
from benchmarks import r
from benchmarks.group_cases import labelled
from robustarray._backend import host
from robustarray.cluster.restriction import restricted
from tests.support import reference


@pytest.mark.parametrize("ratio", [1, 3, 12, 1e6])
def test_the_restriction_is_the_likeliest_clipping(ratio):
    rng = np.random.default_rng(0)
    values, sizes = rng.lognormal(0, 2, (40, 3, 4)), rng.integers(0, 9, (40, 3)) + np.eye(3)[0]

    def loss(clipped):
        return (sizes[..., None] * (np.log(clipped) + values / clipped)).sum(axis=(-2, -1))

    ours = host().run(restricted, values, sizes, ratio)
    least = np.geomspace(1e-4, 1e3, 5000)[:, None, None, None]
    assert (loss(ours) <= loss(np.clip(values, least, ratio * least)).min(axis=0) + 1e-9).all()
    assert (ours.max(axis=(1, 2)) <= ratio * ours.min(axis=(1, 2)) * (1 + 1e-12)).all()


def test_it_matches_r_and_its_own_definition():
    x, theirs = labelled((600, 3), seed=3)[0], reference()["tclust"]
    fit = ra.tclust(x, 3, trim=0.1)
    assert fit.objective >= theirs["objective"] - 1e-6
    if fit.objective < theirs["objective"] + 1e-6:
        assert_array_equal(np.flatnonzero(fit.doubtful()), theirs["doubtful"])
    laws = zip(fit.centers, fit.covariances, fit.proportions, strict=True)
    logs = np.array([stats.multivariate_normal(m, s).logpdf(x) + np.log(p) for m, s, p in laws])
    second, best = np.sort(logs, axis=0)[-2:]
    kept = best >= np.sort(best)[60]
    assert_array_equal(fit.labels, np.where(kept, logs.argmax(axis=0), -1))
    assert_allclose(fit.objective, best[kept].sum())
    assert_allclose(
        fit.discriminant_factors, np.where(kept, second - best, best - best[kept].min()), atol=1e-9
    )
    assert_allclose(fit.centers, [x[fit.labels == j].mean(axis=0) for j in range(3)])
    assert_array_equal(fit.predict(x, trim=False), logs.argmax(axis=0))


@pytest.mark.skipif(not r.is_available("tclust"), reason="these tables come only with R's tclust")
@pytest.mark.parametrize(("name", "columns", "k"), [("M5data", "1:2", 3), ("swissbank", "1:6", 2)])
def test_rs_own_tables(name, columns, k):
    theirs = r.evaluate(
        f"library(tclust); data({name}); x <- unname(as.matrix({name}[, {columns}])); set.seed(1);"
        f"f <- tclust(x, {k}, alpha = 0.1); list(x, f$obj, DiscrFact(f)$assignfact)"
    )
    fit = ra.tclust(theirs[0], k, trim=0.1)
    assert_allclose(fit.objective, theirs[1])
    assert_allclose(fit.discriminant_factors, theirs[2], atol=1e-6)


def test_trimmed_rows_may_lie_anywhere():
    x = labelled((300, 2))[0]
    x[:10] = 1e3
    fit = ra.tclust(x, 3, trim=0.1)
    x[:10] = np.random.default_rng(0).normal(size=(10, 2)) * 1e200
    assert (ra.tclust(x, 3, trim=0.1).labels[:10] == -1).all()
    assert np.isfinite(fit.discriminant_factors).all()


def test_an_empty_cluster_is_reported():
    x = ra.theory.normal_sample(512, 1)
    with pytest.warns(ra.FitWarning, match="fewer clusters"):
        fit = ra.tclust(x, 5, trim=0, eigenvalue_ratio=1)
    assert fit.sizes[-1] == fit.proportions[-1] == 0
    assert np.isnan(fit.centers[-1]).all()
    assert_array_equal(fit.predict(x), fit.labels)


def test_copies_of_k_points_are_an_exact_fit():
    with pytest.warns(ra.FitWarning, match="copies of k points"):
        fit = ra.tclust(np.repeat([[0.0, 1], [5, 5]], [30, 20], axis=0), 2, trim=0)
    assert_array_equal(fit.sizes, [30, 20])


def test_equal_spheres_are_trimmed_kmeans():
    x = labelled((300, 2))[0]
    fit = ra.tclust(x, 3, trim=0, eigenvalue_ratio=1, equal_proportions=True)
    squares = np.sum((x[:, None] - fit.centers) ** 2, axis=-1)
    assert_array_equal(fit.labels, squares.argmin(axis=1))
    assert_allclose(fit.covariances, [np.eye(2) * squares.min(axis=1).mean() / 2] * 3, atol=1e-12)
