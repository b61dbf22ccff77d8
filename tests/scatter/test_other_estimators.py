"""M, GK, OGK, MVE, S, MM, DetMCD and MRCD against rrcov and against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robustarray as ra
from benchmarks.classic import classic
from tests.hard_cases import cases, is_met
from tests.support import log_determinant, name_of, quietly, reference, shifted

each_table = pytest.mark.parametrize("name", ["hbk", "bushfire", "milk"])


def truncation(share, p):
    return share / stats.chi2.cdf(stats.chi2.ppf(share, p), p + 2)


def assert_near(fit, theirs, tolerance, factor=1.0):
    whiten = np.linalg.inv(np.linalg.cholesky(factor * np.array(theirs["covariance"])))
    assert_allclose(whiten @ (fit.location - theirs["location"]), 0, atol=tolerance)
    assert_allclose(whiten @ fit.covariance @ whiten.T, np.eye(len(whiten)), atol=tolerance)


@each_table
def test_s_mm_and_ogk_agree_with_rrcov(name):
    x, theirs = classic(name), reference()["rrcov"][name]
    assert_near(ra.s_scatter(x), theirs["s_scatter"], 1e-5)
    # rrcov stops its MM iteration early, and leaves the consistency factor out of OGK.
    assert_near(ra.mm_scatter(x), theirs["mm_scatter"], 3e-3)
    assert_near(ra.ogk(x), theirs["ogk"], 1e-5, truncation(0.9, x.shape[1]))


@each_table
def test_objectives_are_no_worse_than_rrcovs(name):
    x, theirs = classic(name), reference()["rrcov"][name]
    assert log_determinant(x[ra.det_mcd(x).support]) <= theirs["det_mcd"] + 1e-8
    fit, (n, p) = ra.mve(x), x.shape
    edge = np.sort(fit.raw.distances)[(n + p + 1) // 2 - 1]
    assert_allclose(fit.objective, np.linalg.slogdet(fit.raw.covariance * edge**2)[1], atol=1e-6)
    assert fit.objective <= theirs["mve"]
    assert_allclose(ra.mrcd(x).regularisation, theirs["mrcd"]["rho"], rtol=0.01)
    regularised = ra.mrcd(x, regularisation=theirs["mrcd"]["rho"])
    assert regularised.objective <= np.linalg.slogdet(theirs["mrcd"]["covariance"])[1] + 1e-3


def test_huber_solves_its_equations():
    x, q = shifted(share=0.05), stats.chi2.ppf(0.9, 3)
    fit = ra.m_scatter(x)
    weights, centred = np.minimum(1, q / fit.distances**2), x - fit.location
    assert_allclose(np.sqrt(weights) @ centred, 0, atol=1e-6)
    factor = stats.chi2.cdf(q, 5) + 0.1 * q / 3
    assert_allclose(fit.covariance, (centred.T * weights) @ centred / (120 * factor), rtol=1e-7)


def test_gk_is_the_polarised_tau_scale_and_says_when_it_is_indefinite():
    x = shifted(share=0.05)
    z = x / ra.tau_scale(x)
    expected = (ra.tau_scale(z[:, 0] + z[:, 2]) ** 2 - ra.tau_scale(z[:, 0] - z[:, 2]) ** 2) / 4
    assert_allclose(ra.gk(x).correlation[0, 2], expected)
    with pytest.warns(ra.FitWarning, match="INDEFINITE"):
        fit = ra.gk(np.random.default_rng(0).standard_normal((14, 10)))
    assert np.linalg.eigvalsh(fit.covariance)[0] < 0
    assert np.isfinite(fit.distances).all()


@pytest.mark.parametrize(
    ("p", "s", "shape", "location"), [(2, 2.6608, 5.8103, 5.1230), (10, 6.7758, 7.5877, 7.2235)]
)
def test_published_tuning_constants(p, s, shape, location):
    fit = ra.mm_scatter(shifted(200, p))
    found = (
        fit.initial.tuning,
        fit.tuning,
        ra.mm_scatter(shifted(200, p), efficiency_of="location").tuning,
    )
    assert_allclose(found, [s, shape, location], atol=1e-4)
    assert_allclose(*np.linalg.slogdet([fit.covariance, fit.initial.covariance])[1], atol=1e-7)


@pytest.mark.parametrize(
    "estimator",
    [
        ra.m_scatter,
        ra.gk,
        ra.ogk,
        ra.mve,
        ra.s_scatter,
        ra.mm_scatter,
        ra.det_mcd,
        ra.mrcd,
        ra.forward_search,
    ],
    ids=name_of,
)
def test_consistency_at_the_normal(estimator):
    root = np.array([[2.0, 0.6, 0], [0, 1, -0.3], [0, 0, 1]])
    fit = estimator(ra.theory.normal_sample(2**15, 3) @ root)
    assert_allclose(fit.covariance, root.T @ root, atol=0.03, rtol=0.03)


@pytest.mark.parametrize("estimator", [ra.s_scatter, ra.mm_scatter], ids=name_of)
def test_many_columns_in_thousands(estimator):
    x = np.random.default_rng(0).standard_normal((400, 150))
    x[:20] *= 5
    fit = estimator(x * 1e3, n_starts=10)
    assert fit.outliers()[:20].all()
    assert 0.8e6 < np.diag(fit.covariance).mean() < 1.3e6


@pytest.mark.parametrize(
    "estimator", [ra.m_scatter, ra.mve, ra.s_scatter, ra.mm_scatter, ra.stahel_donoho], ids=name_of
)
@pytest.mark.parametrize("p", [1, 4, 12])
def test_two_rows_more_than_columns_are_enough(estimator, p):
    fits = estimator(np.random.default_rng(p).standard_normal((10, p + 2, p)))
    assert np.linalg.eigvalsh(fits.covariance).min() > 0


CONTAMINATION = {"tight_cluster_40", "tight_cluster_45", "shift_p20", "shift_p40"}
HYPERPLANES = {case.name for case in cases(0) if case.expect == "exact_fit"}
# Where the definition itself prefers another answer; docs/estimators.md says why.
BEYOND = {
    ra.det_mcd: set(),
    ra.mve: set(),
    ra.s_scatter: CONTAMINATION,
    ra.mm_scatter: CONTAMINATION,
    ra.ogk: CONTAMINATION,
    ra.gk: {*CONTAMINATION, "n_is_p_plus_2"},
    ra.m_scatter: {*CONTAMINATION, "sorted_20000", "hyperplane_60", "zeros_70"},
    ra.mrcd: {*HYPERPLANES, "correlation_999999", "n_is_p_plus_2", "n_equals_p", "n_below_p"},
    ra.forward_search: {"tight_cluster_45"},
    ra.robust_covariance: {"n_equals_p", "n_below_p"},
}


@pytest.mark.parametrize("estimator", BEYOND, ids=name_of)
def test_hard_cases(estimator):
    chosen = (case for case in cases(0) if case.name not in BEYOND[estimator])
    assert [case.name for case in chosen if not quietly(is_met, case, estimator)] == []


def test_mrcd_serves_more_columns_than_rows():
    x = np.random.default_rng(0).standard_normal((30, 40, 60))
    assert 0.01 < ra.mrcd(x).outliers().mean() < 0.05
    x = x[0] * np.geomspace(1e-8, 1e8, 60)
    x[:8] *= 2.5
    fit = ra.robust_covariance(x)
    assert (fit.method, fit.support.sum()) == ("mrcd", 20)
    assert fit.outliers()[:8].all()
    assert np.linalg.cond(fit.correlation) < 200


def test_det_mcd_ignores_the_order_of_the_rows():
    x = shifted(500, 5)
    assert_allclose(ra.det_mcd(x[::-1]).covariance, ra.det_mcd(x).covariance)
