import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import robustarray as ra
from benchmarks import r
from robustarray.scatter.forward_signal import envelope
from tests.support import shifted


def test_published_envelopes():
    found = [
        envelope(*case)
        for case in [
            (0.99, 84, 100, 6),
            (0.99999, 84, 100, 6),
            (0.99, 99, 100, 6),
            (0.99, 84, 85, 6),
            (0.5, 60, 100, 6),
            (0.99, 999, 1000, 10),
        ]
    ]
    assert_allclose(found, [3.9389, 4.2646, 5.8746, 5.9455, 3.3627, 6.5195], atol=1e-4)
    envelopes = ra.forward_search(shifted(5000, 6), block_size=500).envelopes
    assert_allclose(envelopes[0.99][7:], envelope(0.99, np.arange(7, 5000), 5000, 6), rtol=1e-5)


def test_steps_are_those_of_a_plain_loop():
    x = shifted(60, 3, seed=1, share=0.4)
    fit = ra.forward_search(x)
    subset, entered, departures = fit.at_fraction(4 / 60).robustness_weights > 0, np.zeros(60), 0
    for m in range(4, 60):
        entered = np.where(subset, np.where(entered > 0, entered, m), 0)
        centred = x - x[subset].mean(axis=0)
        squared = np.sum(centred @ np.linalg.inv(np.cov(x[subset].T)) * centred, axis=1)
        assert_allclose(fit.min_distances[m], squared[~subset].min() ** 0.5, rtol=1e-6)
        if m == 39:
            factor = 0.65 / stats.chi2.cdf(stats.chi2.ppf(0.65, 3), 5)
            assert_allclose(
                fit.at_fraction(0.65).covariance, factor * np.cov(x[subset].T, ddof=0), rtol=1e-5
            )
        following = squared <= np.sort(squared)[m]
        departures, subset = departures + np.sum(subset & ~following), following
    assert departures > 0
    assert_array_equal(fit.entry_step, np.where(entered > 0, entered, 60))


@pytest.mark.parametrize(
    ("n", "block"), [(200, 1), (200, 10), (1000, None), (1001, None), (30_000, None)]
)
def test_a_shifted_tenth_is_declared(n, block):
    flags = ra.forward_search(shifted(n, 5, share=0.1), block_size=block).outliers()
    assert flags[: n // 10].all()
    assert flags[n // 10 :].sum() <= 2


@pytest.mark.parametrize(("n", "block"), [(100, 1), (100, 5), (400, 20)])
def test_size_on_clean_data(n, block):
    fits = ra.forward_search(
        np.random.default_rng(0).standard_normal((1500, n, 5)), block_size=block
    )
    assert 0.002 <= fits.outliers().any(axis=1).mean() <= 0.025


def test_random_starts_peak_at_the_size_of_each_cluster():
    fit = ra.forward_search(shifted(200, 3, share=0.35), n_starts=60)
    assert {70, 130} <= set(np.nanargmax(fit.random_start_distances[:, 40:], axis=1) + 40)


def test_an_endless_search_is_refused():
    with pytest.raises(ValueError, match="block_size must be"):
        ra.forward_search(np.zeros((10**6, 1)), block_size=1)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="the banknotes come with R's tclust")
def test_forged_banknotes():
    notes = r.evaluate('if (require("tclust")) { data(swissbank); as.matrix(swissbank) }')
    if not notes:
        pytest.skip("the banknotes come with R's tclust")
    fit = ra.forward_search(notes[100:])
    assert fit.signal == 84
    assert_allclose(
        fit.min_distances[82:88], [4.0660, 4.0518, 4.6016, 7.1432, 5.9467, 5.3970], atol=1e-4
    )
    expected = [11, 16, 38, 48, 60, 61, 62, 67, 68, 71, 80, 82, 87, 92, 94]
    assert_array_equal(np.flatnonzero(fit.outliers()) + 1, expected)
