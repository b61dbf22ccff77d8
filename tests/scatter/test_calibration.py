"""Flags and covariances on clean normal data, and the tests behind the flags."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import robustarray as ra
from benchmarks.classic import cars
from tests.support import MAIN, SCATTER, name_of, quietly, shifted


@pytest.mark.parametrize("estimator", MAIN, ids=name_of)
@pytest.mark.parametrize(
    ("samples", "n", "p"),
    [(300, 30, 5), (120, 60, 10), (150, 200, 2), (60, 200, 5), (2, 10_000, 10)],
)
def test_flags_and_bias(estimator, samples, n, p):
    fits = estimator(np.random.default_rng(n + p).standard_normal((samples, n, p)))
    assert 0.015 <= fits.outliers().mean() <= 0.04
    if n >= 200:
        assert abs(np.diagonal(fits.covariance, 0, 1, 2).mean() - 1) <= 0.04


@pytest.mark.parametrize(
    "estimator", [e for e in SCATTER if e not in (*MAIN, ra.mrcd, ra.forward_search)], ids=name_of
)
@pytest.mark.parametrize(("samples", "n", "p"), [(200, 30, 5), (40, 200, 4), (2, 5000, 8)])
def test_flags_of_the_other_estimators(estimator, samples, n, p):
    fits = quietly(estimator, np.random.default_rng(n).standard_normal((samples, n, p)))
    assert 0.015 <= fits.outliers().mean() <= 0.04


@pytest.mark.parametrize("reweight", [False, True])
@pytest.mark.parametrize("fraction", [None, 0.75, 0.9])
def test_mcd_options_stay_calibrated(fraction, reweight):
    x = np.random.default_rng(0).standard_normal((250, 100, 3))
    fits = ra.mcd(x, support_fraction=fraction, reweight=reweight)
    assert 0.015 <= fits.outliers().mean() <= 0.04
    assert abs(np.diagonal(fits.covariance, 0, 1, 2).mean() - 1) <= 0.04
    assert fits.outliers(0.05, "family").any(axis=1).mean() <= 0.12


def test_classical_is_the_sample_covariance_with_exact_p_values():
    x, (n, p) = shifted(), (120, 3)
    fit = ra.classical(x)
    assert_allclose(fit.covariance, np.cov(x.T), rtol=1e-12)
    squared = fit.distances**2
    fitted = stats.beta.sf(squared * n / (n - 1) ** 2, p / 2, (n - p - 1) / 2)
    fresh = stats.f.sf(squared * n * (n - p) / ((n * n - 1) * p), p, n - p)
    assert_allclose(fit.p_values(), fitted, rtol=1e-9)
    assert_allclose(fit.p_values(x), fresh, rtol=1e-9)
    assert_allclose(fit.p_values(calibrated=False), stats.chi2.sf(squared, p))


def test_the_chi_square_cutoff_flags_twelve_cars():
    assert ra.classical(cars()).outliers(calibrated=False).sum() == 12


def test_error_control_ignores_padding():
    x = shifted()
    fit = ra.mcd(np.vstack([x, np.zeros((500, 3))]), weights=np.arange(620) < 120)
    p_values = ra.mcd(x).p_values()
    adjusted = stats.false_discovery_control(p_values)
    assert_array_equal(fit.outliers(0.2, "fdr")[:120], adjusted <= 0.2)
    assert_array_equal(fit.outliers(0.9, "family")[:120], p_values < 1 - 0.1 ** (1 / 120))
    with pytest.raises(ValueError, match="control must be"):
        fit.outliers(control="bonferroni")
