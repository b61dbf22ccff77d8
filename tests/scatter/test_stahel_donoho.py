import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robustarray as ra
from tests.support import host, shifted


def test_outlyingness_in_the_plane_is_the_brute_force_maximum():
    x, angles = shifted(301, 2), np.linspace(0, np.pi, 20_000)
    projected = x @ [np.cos(angles), np.sin(angles)]
    deviations = np.abs(projected - np.median(projected, axis=0))
    scale = np.sort(deviations, axis=0)[151] / stats.halfnorm.ppf(152 / 302)
    assert_allclose(ra.stahel_donoho(x).outlyingness, (deviations / scale).max(axis=1), rtol=0.02)


def test_new_rows_get_the_outlyingness_of_fitted_ones(eager):
    x = shifted().astype(np.float32)
    fit = eager.call(ra.stahel_donoho, x)
    new = host(fit.outlyingness_of(np.vstack([x, [np.nan, 0, 0]])))
    assert_allclose(new[:-1], host(fit.outlyingness), rtol=1e-4)
    assert np.isnan(new[-1])


def test_location_is_the_mean_under_weights_that_fall_with_outlyingness():
    x = shifted()
    fit = ra.stahel_donoho(x)
    assert_allclose(fit.location, np.average(x, axis=0, weights=fit.robustness_weights))
    assert np.all(np.diff(fit.robustness_weights[np.argsort(fit.outlyingness)]) <= 0)


@pytest.mark.parametrize(("n", "directions"), [(524, 1000), (525, 1000), (300, 2), (300, 4000)])
def test_any_number_of_directions_on_both_sides_of_the_precision_switch(n, directions):
    fit = ra.stahel_donoho(shifted(n), n_directions=directions)
    assert fit.projections.axes.shape == (directions, 4)
    assert fit.outliers()[: n // 5].mean() > 0.95
