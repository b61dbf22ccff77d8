from functools import partial
from itertools import combinations

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustarray as ra
from benchmarks.classic import REGRESSIONS, regression
from benchmarks.regression_cases import line_with_outliers
from tests.support import name_of, quietly, reference

each_line = pytest.mark.parametrize(
    "estimator", [ra.m_regression, ra.lts, ra.mm_regression], ids=name_of
)
each_resistant = pytest.mark.parametrize("estimator", [ra.lts, ra.mm_regression], ids=name_of)


def terms(fit):
    return np.append(fit.intercept, fit.coef)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_the_classic_tables_match_r(name):
    (x, y), theirs = regression(name), reference()["linear"][name]
    trimmed, mm = ra.lts(x, y), ra.mm_regression(x, y)
    assert trimmed.support.sum() == theirs["lts"]["h"]
    assert trimmed.objective <= theirs["lts"]["objective"] * (1 + 1e-9)
    assert_allclose(trimmed.objective, np.sum(trimmed.raw.residuals[trimmed.support] ** 2))
    if trimmed.objective > theirs["lts"]["objective"] * (1 - 1e-9):
        assert_allclose(terms(trimmed), theirs["lts"]["coef"])
    assert_allclose(terms(mm), theirs["mm"]["coef"], rtol=1e-5)
    assert_allclose(mm.scale, theirs["mm"]["scale"], rtol=1e-5)
    # lmrob centres the scale's terms at 0.5, not at their mean, which shows at 21 rows.
    assert_allclose(
        mm.covariance.diagonal() ** 0.5,
        theirs["mm"]["errors"],
        rtol=0.07 if name == "stackloss" else 0.01,
    )
    for psi in ("huber", "bisquare"):
        fit = ra.m_regression(x, y, psi=psi)
        assert_allclose(terms(fit), theirs[psi]["coef"], rtol=1e-3)
        assert_allclose(fit.covariance.diagonal() ** 0.5, theirs[psi]["errors"], rtol=0.005)


@pytest.mark.parametrize("intercept", [True, False])
def test_lts_is_the_brute_force_optimum(intercept):
    x, y = line_with_outliers((13, 2))
    design, fit = (
        np.column_stack([np.ones(13), x + 3])[:, 1 - intercept :],
        ra.lts(x + 3, y, fit_intercept=intercept),
    )
    subsets = map(list, combinations(range(13), fit.support.sum()))
    assert_allclose(fit.objective, min(np.linalg.lstsq(design[s], y[s])[1][0] for s in subsets))


@each_line
@pytest.mark.parametrize("intercept", [True, False])
def test_equivariance_at_extreme_units(estimator, intercept):
    x, y = line_with_outliers((150, 3))
    fit = partial(estimator, fit_intercept=intercept)
    units, offset, added = (
        np.array([1e12, 1e-10, 1]),
        np.array([0, 0, 1e8]) * intercept,
        np.array([3, -2, 500]),
    )
    tame, wild = fit(x, y), fit(x * units + offset, (y + x @ added) * 1e-5)
    assert_allclose(wild.coef * units * 1e5 - added, tame.coef, atol=1e-5)
    assert_allclose(wild.residuals * 1e5, tame.residuals, atol=1e-5)
    assert_allclose(wild.standard_errors * units * 1e5, tame.standard_errors, rtol=1e-4)
    assert_allclose(tame.predict(x) + tame.residuals, y, atol=1e-10)
    assert intercept or tame.intercept == tame.intercept_standard_error == 0


@each_resistant
@pytest.mark.parametrize(("n", "p", "share"), [(200, 4, 0.4), (30_000, 3, 0.4), (1500, 25, 0.25)])
@pytest.mark.parametrize("far", [30, 1e200])
def test_bad_leverage_points_are_resisted(estimator, n, p, share, far):
    rng = np.random.default_rng(0)
    x, bad = rng.normal(size=(n, p)), np.arange(n) < share * n
    y = x.sum(axis=1) + rng.normal(size=n) / 5
    x[bad] += far
    fit = estimator(x, y)
    assert_allclose(fit.coef, 1, atol=0.1)
    assert fit.outliers()[bad].all()


@each_line
@pytest.mark.parametrize("n", [300, 20_000])
def test_dummies_of_rare_levels_get_their_own_coefficients(estimator, n):
    rng = np.random.default_rng(0)
    level = np.where(np.arange(n) < 64, np.arange(n) % 8 + 2, rng.integers(2, size=n))
    x = np.column_stack([rng.normal(size=n), np.eye(10)[level, 1:]])
    truth = np.r_[2, rng.uniform(10, 40, 9) * rng.choice([-1, 1], 9)]
    y = x @ truth + rng.normal(size=n) / 2 + 60 * (np.arange(n) % 9 == 0)
    assert_allclose(estimator(x, y).coef, truth, atol=1)


@each_line
def test_an_exact_fit_is_reported(estimator):
    x = np.random.default_rng(0).normal(size=(100, 2))
    for coef in ([2.0, -3.0], [0.0, 0.0]):
        y = 0.7 + x @ coef
        y[:20] += np.arange(1, 21)
        with pytest.warns(ra.FitWarning, match="80 of 100 rows"):
            fit = estimator(x, y)
        assert_allclose(terms(fit), [0.7, *coef], atol=1e-6)
        assert fit.scale == 0
        assert_array_equal(fit.outliers(), np.arange(100) < 20)


@each_line
def test_bad_input_is_named(estimator):
    x, y = line_with_outliers((50, 2))
    frame = pd.DataFrame(x, columns=["a", "b"])
    for extra in ({"c": 4.2}, {"c": frame.a - 2 * frame.b}):
        with pytest.raises(ValueError, match=r"determine them: c\."):
            estimator(frame.assign(**extra), y)
    with pytest.raises(ValueError, match="an entry for each row"):
        estimator(x, y[1:])
    with pytest.raises(ValueError, match=r"cost \(1\)"):
        estimator(frame, pd.Series(np.r_[np.nan, y[1:]], name="cost"))


@each_line
def test_intervals_and_the_nested_test_hold_their_level(estimator):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 2)), rng.normal(size=(400, 300))
    fits = estimator(x, y, **({} if estimator is ra.m_regression else {"n_starts": 20}))
    assert_allclose(fits.scale.mean(), 1, atol=0.02)
    assert_allclose(fits.coef.std(axis=0), fits.standard_errors.mean(axis=0), rtol=0.1)
    assert 0.02 < np.mean(fits.nested_test([0, 1]).p_value < 0.05) < 0.09


def test_a_smaller_fit_names_the_columns_to_test():
    x, y = line_with_outliers((100, 3))
    frame = pd.DataFrame(x, columns=list("abc"))
    full = ra.mm_regression(frame, y)
    test = full.nested_test(ra.mm_regression(frame[["a", "c"]], y))
    assert_allclose(test.statistic, full.to_frame().loc["b", "statistic"] ** 2)


@pytest.mark.parametrize(
    "estimator", [ra.m_regression, partial(ra.mm_regression, n_starts=20)], ids=["m", "mm"]
)
def test_derivatives_agree_with_refits(estimator):
    # The refit of a median is noisy unless the step moves it past hundreds of rows.
    n, share = (2**16, 0.01) if estimator is ra.m_regression else (2**12, 1e-4)
    sample = ra.theory.normal_sample(n, 3)
    sample[:, 2] = sample[:, 0] + np.exp(sample[:, 2] / 3) + 0.3 * sample[:, 1] ** 2
    at = np.array([[1.0, -1.0, 2.9], [2.0, 0.5, 1.8], [-1.0, 1.0, 30.0]])

    def statistic(rows, weights):
        fit = estimator(rows[..., :2], rows[..., 2], weights=weights)
        return fit.coef, fit.intercept, fit.scale

    ours = ra.influence(statistic, sample, at)
    rows, weights = np.vstack([sample, at]), np.r_[np.full(n, 1 / n), 0, 0, 0]
    refits = [statistic(rows, (1 - e) * weights + e * np.eye(3, n + 3, n)) for e in (1e-12, share)]
    for found, before, after, tolerance in zip(ours, *refits, (0.05, 0.05, 0.15), strict=True):
        assert_allclose(found, (after - before) / share, atol=tolerance * np.abs(found).max())


def test_the_derivative_in_the_data_is_the_local_one():
    x, y = line_with_outliers((41, 2))
    direction = np.random.default_rng(0).normal(size=41)
    ours = jax.jvp(lambda y: ra.m_regression(x, y).coef, (y,), (direction,))[1]
    ends = [ra.m_regression(x, y + step * direction).coef for step in (-1e-4, 1e-4)]
    assert_allclose(ours, (ends[1] - ends[0]) / 2e-4, atol=1e-4)


def test_regression_in_clusters_with_and_without_doubtful_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    y = np.where(np.arange(300) < 180, x, 3 - x) + noise / 2
    found = quietly(ra.cluster_regression, x, y, 2, eigenvalue_ratio=50)
    doubtful = found.clusters.doubtful()
    assert doubtful.any()
    for j in range(2):
        own = found.clusters.labels == j
        for fits, rows in ((found.with_doubtful, own), (found.without_doubtful, own & ~doubtful)):
            assert_allclose(fits.coef[j], ra.m_regression(x[rows], y[rows]).coef, rtol=1e-6)
    assert len(found.to_frame()) == 4


def test_m_regression_converges_among_far_leverage_points():
    rng = np.random.default_rng(0)
    x = rng.standard_cauchy((100, 120, 6))
    y = x.clip(-5, 5).sum(axis=-1) + rng.standard_t(2, (100, 120))
    fits = ra.m_regression(x, y)
    scores = np.clip(fits.residuals / fits.scale[:, None], -1.345, 1.345)
    assert_allclose(np.einsum("bn,bnp->bp", scores, x) / np.abs(x).sum(axis=1), 0, atol=1e-6)
