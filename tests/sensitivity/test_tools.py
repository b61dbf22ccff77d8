from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustarray as ra
from robustarray import theory
from tests.support import host, shifted

POINTS = np.array([-3.1, -1.8, -1.0, -0.3, 0.4, 0.9, 1.7, 5.0])
ONE_VARIABLE = [
    ("median", {}, 0.03),
    ("mad", {}, 0.03),
    ("trimmed_mean", {}, 0.03),
    ("winsorized_mean", {}, 0.03),
    ("m_location", {}, 0.01),
    ("m_location", {"psi": "bisquare"}, 0.01),
    ("m_scale", {}, 0.01),
    ("tau_scale", {}, 0.01),
    ("qn", {}, 0.01),
    ("sn", {}, 0.03),
    ("univariate_mcd", {"support_fraction": 0.75}, 0.05),
]


def median(x, w):
    return ra.median(x, weights=w)


@pytest.mark.parametrize(("name", "options", "tolerance"), ONE_VARIABLE)
def test_one_variable_derivatives(name, options, tolerance):
    estimator = partial(getattr(ra, name), **options)
    found = ra.influence(lambda x, w: estimator(x, weights=w), theory.normal_sample(2**16), POINTS)
    expected = np.array(getattr(theory, name)(POINTS, **options))
    assert np.abs(np.array(found) - expected).max() < tolerance * np.abs(expected).max()

    x, way = np.random.default_rng(0).standard_normal((2, 40, 2))
    x[:30, 1] = 0.5
    jacobian = np.array(jax.jacrev(estimator)(jnp.asarray(x)))
    assert np.isfinite(jacobian).all()
    change = np.subtract(estimator(x + 1e-7 * way), estimator(x - 1e-7 * way)) / 2e-7
    assert_allclose(np.sum(jacobian * way, axis=(-2, -1))[..., 0], change[..., 0], rtol=1e-5)


def test_published_efficiencies():
    sample = theory.normal_sample(2**16)
    assert_allclose(ra.efficiency(median, sample), 0.637, atol=0.008)
    assert_allclose(
        ra.efficiency(lambda x, w: ra.m_location(x, weights=w), sample), 0.95, atol=0.001
    )


@pytest.mark.parametrize(
    ("options", "p", "expected"),
    [
        ({"reweight": False}, 2, (0.153, 0.062, 0.033)),
        ({"reweight": False, "support_fraction": 0.75}, 5, (0.531, 0.366, 0.324)),
        ({}, 5, (0.917, 0.767, 0.779)),
        ({"support_fraction": 0.75}, 2, (0.873, 0.652, 0.633)),
    ],
)
def test_closed_forms_give_the_mcd_efficiencies(options, p, expected):
    location, scatter = theory.efficiency(partial(theory.mcd, **options), theory.classical, p)
    assert_allclose([location[0], scatter[0, 0], scatter[0, 1]], expected, atol=0.004)


def test_numpy_float64_and_frames_are_accepted_whatever_jax_is_set_to():
    table = pd.DataFrame(shifted() + 1e6, columns=["a", "b", "c"])
    with jax.enable_x64(False):
        found = ra.influence(
            lambda x, w: {"mean": w @ x, "rows": len(x)}, table, table[["c", "b", "a"]][:4]
        )
    assert (type(found["mean"]), found["rows"]) == (np.ndarray, None)
    assert_allclose(found["mean"], (table - table.mean())[:4], atol=1e-8)


def test_gross_error_sensitivity():
    sample = theory.normal_sample(2**14)
    assert_allclose(ra.gross_error_sensitivity(median, sample), (np.pi / 2) ** 0.5, rtol=0.01)
    assert_allclose(ra.gross_error_sensitivity(lambda x, w: w @ x, sample, at=[-7.0, 2.0]), 7)


def test_sensitivity_curve_is_the_scaled_change(eager):
    x, at = shifted(41), shifted(9, seed=1)
    found = host(ra.sensitivity_curve(median, eager.asarray(x), at))
    expected = [42 * (np.median([*x, point], axis=0) - np.median(x, axis=0)) for point in at]
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("index", [np.s_[..., 0], np.s_[0]], ids=["batched", "one at a time"])
def test_refits_are_batched_only_for_statistics_that_allow_it(index):
    x, at, calls = shifted(), shifted(30, seed=1), []

    def statistic(x, w):
        calls.append(x.ndim)
        return ra.classical(x, weights=w).location[index]

    assert_allclose(ra.sensitivity_curve(statistic, x, at), at[:, 0] - x[:, 0].mean())
    assert (len(calls) < 10) == (index != 0)


def test_breakdown_curve_finds_the_breakdown_point(eager):
    def trimmed(x, w):
        return ra.trimmed_mean(x, weights=w, proportion=0.2)

    curve = ra.breakdown_curve(trimmed, eager.asarray(theory.normal_sample(200)), [0, 0.2, 0.21])
    clean, resisted, broken = host(curve.bias)
    assert clean == 0 < resisted < 1 < 10 < broken
    assert len(ra.plot.breakdown(curve).lines) == 1


def test_check_influence_on_a_users_own_statistic():
    def skewness(x, w):
        return w @ (x - w @ x) ** 3

    sample, at = theory.normal_sample(2**14), [-2.0, 0.5, 1.0]
    check = ra.check_influence(skewness, sample, at, closed_form=lambda x: x**3 - 3 * x)
    assert check.passed
    assert check.summary().splitlines()[0].split() == [
        "point",
        "output",
        "autodiff",
        "finite",
        "closed",
        "form",
    ]
    assert_allclose(check.plot().lines[0].get_ydata(), [-2, -1.375, -2], atol=0.01)
    assert not ra.check_influence(skewness, sample, at, closed_form=lambda x: x**3).passed


@pytest.mark.parametrize(
    ("statistic", "options", "message"),
    [
        (lambda x, w: np.average(x, axis=0, weights=w), {}, "jax.numpy"),
        (lambda x, w: jnp.outer(w, x), {}, "limit is 20,000"),
        (median, {"at": [[1.0, 2.0]]}, r"shape \(points, 3\)"),
        (median, {"at": [np.nan, 1, 2]}, "NaN"),
        (median, {"weights": np.zeros(120)}, "positive"),
    ],
)
def test_misuse_is_explained(statistic, options, message):
    with pytest.raises(ValueError, match=message):
        ra.influence(statistic, shifted(), **options)
