import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robustarray as ra
from benchmarks.reference import glm_cases
from benchmarks.regression_cases import responses
from robustarray._backend import backend_named
from robustarray.regression.families import Family
from tests.support import reference


@pytest.mark.parametrize("name", ["epilepsy", "offset", "bernoulli", "trials", "gamma", "inverse"])
def test_it_matches_glmrob(name, eager):
    if eager.name == "jax" and name not in ("trials", "gamma"):
        pytest.skip("the shared tests compile the Poisson")
    (x, y, options, *_), theirs = glm_cases()[name], reference()["glm"][name]
    on_target = eager.call(ra.glm, x, y, **options)
    fit = on_target.to_numpy()
    assert_allclose(np.append(fit.intercept, fit.coef), theirs["coef"], atol=1e-5)
    assert_allclose(fit.scale**2, theirs["dispersion"], rtol=1e-4)
    assert_allclose(fit.covariance.diagonal() ** 0.5, theirs["errors"], rtol=0.01)
    mean = fit.predict(x, offset=options.get("offset")) * options.get("trials", 1)
    assert_allclose(mean, fit.fitted)
    law = {
        "poisson": lambda: stats.poisson(mean),
        "binomial": lambda: stats.binom(options.get("trials", 1), fit.predict(x)),
        "gamma": lambda: stats.gamma(fit.scale**-2, scale=mean * fit.scale**2),
    }[fit.family]()
    tails = np.minimum(1, 2 * np.minimum(law.cdf(y), law.sf(y - (fit.family != "gamma"))))
    assert_allclose(eager.run(lambda weights: on_target.p_values()), tails, atol=1e-9)


@pytest.mark.parametrize("level", [-4, 0, 12])
@pytest.mark.parametrize("intercept", [True, False])
def test_rare_and_huge_counts_with_gross_errors(level, intercept):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=50_000), rng.random(50_000) < 0.05])
    offset = np.log(rng.uniform(0.1, 1, 50_000)) + level * (not intercept)
    y = rng.poisson(np.exp(x @ [0.5, 1] + offset + level * intercept)).astype(float)
    y[:10] = 1e15
    fit = ra.glm(x, y, offset=offset, fit_intercept=intercept)
    assert (np.abs(fit.coef - [0.5, 1]) < 4 * fit.standard_errors).all()
    assert fit.outliers(1e-9)[:10].all()


@pytest.mark.parametrize("shape", [0.3, 400])
def test_amounts_in_any_unit(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    fit = ra.glm(x, 1e9 * rng.gamma(shape, np.exp(x) / shape), family="gamma")
    assert abs(fit.coef[0] - 1) < 4 * fit.standard_errors[0]
    assert_allclose(fit.scale**-2, shape, rtol=0.1)


def test_an_infinite_coefficient_is_not_silent():
    x, y = responses((300, 1), "poisson")
    with pytest.warns(ra.FitWarning, match="level has no events"):
        ra.glm(np.column_stack([x, (y == 0) & (x[:, 0] > 1)]), y)
    with pytest.warns(ra.FitWarning, match="separates"):
        ra.glm(x, x[:, 0] > 0, family="binomial")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda y: y - 1, {}, "not be negative"),
        (lambda y: 0 * y, {}, "nor all zero"),
        (lambda y: y, {"family": "gamma"}, "be positive"),
        (lambda y: y, {"family": "binomial"}, "count successes"),
        (lambda y: y, {"offset": np.r_[-np.inf, np.zeros(99)]}, r"offset \(1\)"),
        (lambda y: y, {"trials": 5}, "binomial family only"),
    ],
)
def test_bad_responses_are_refused(change, options, message):
    x, y = responses((100, 2), "poisson")
    with pytest.raises(ValueError, match=message):
        ra.glm(x, change(y), **options)


def test_influence_agrees_with_refits():
    rows, at = np.column_stack(responses((500, 1), "poisson")), np.array([[1.0, 2], [-2, 40]])

    def slope(rows, weights):
        return ra.glm(rows[..., :1], rows[..., 1], weights=weights).coef

    weights = np.r_[np.full(500, 1 / 500), 0, 0]
    ends = [slope(np.vstack([rows, at]), weights + e * np.eye(502)[-2:]) for e in (0, 1e-5)]
    assert_allclose(ra.influence(slope, rows, at), (ends[1] - ends[0]) / 1e-5, rtol=2e-3)


@pytest.mark.parametrize("predictor", [1.0, 14.0, 25.0])
def test_newtons_steps_get_the_true_curvature_of_a_far_row(predictor):
    at = predictor + np.array([-1e-7, 0, 1e-7])
    terms = Family("poisson", "log", 1.345).terms(backend_named("numpy"), at, 1, 0.0, None, None)
    assert_allclose(terms.slope[1], (terms.score[0] - terms.score[2]) / 2e-7, rtol=0.01)
