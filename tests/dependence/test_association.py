from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import robustarray as ra
from benchmarks.breakdown import first_failure
from benchmarks.reference import paired_sets
from robustarray.dependence.measures import MEASURES
from tests.support import reference

each_measure = pytest.mark.parametrize("measure", MEASURES)
DEFINITIONS = {
    "pearson": lambda x, y: stats.pearsonr(x, y)[0],
    "spearman": lambda x, y: stats.spearmanr(x, y)[0],
    "kendall": lambda x, y: stats.kendalltau(x, y)[0],
    "quadrant": lambda x, y: np.mean(np.sign(x - np.median(x)) * np.sign(y - np.median(y))),
    "huber": lambda x, y: ra.m_scatter(np.column_stack([x, y])).correlation[0, 1],
}


def correlated(n, r):
    return ra.theory.normal_sample(n, 2) @ [[1, r], [0, (1 - r * r) ** 0.5]]


@each_measure
@pytest.mark.parametrize("n", [7, 33, 1000, 40_001])
@pytest.mark.parametrize("digits", [0, 12])
def test_measures_follow_their_definitions(measure, n, digits):
    x, noise = np.random.default_rng(n).standard_t(3, (2, n)) * 2
    x, y = x.round(digits), (x + noise).round(digits)
    assert_allclose(
        ra.association(x, y, measure=measure).value, DEFINITIONS[measure](x, y), atol=1e-7
    )


@each_measure
def test_whole_weights_repeat_rows(measure):
    rng = np.random.default_rng(0)
    (x, y), counts = (2 * rng.normal(size=(2, 101))).round(), rng.integers(0, 4, 101)
    ours = ra.association(x, x + y, measure=measure, weights=counts)
    assert_allclose(
        ours.value, DEFINITIONS[measure](x.repeat(counts), (x + y).repeat(counts)), atol=1e-7
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("both", [False, True])
def test_huber_reports_its_collapse_onto_mostly_zero_claims(dtype, both):
    x, y = correlated(512, 0.5).T.astype(dtype)
    y[64:] = 0
    x[64:] *= not both
    with pytest.warns(ra.FitWarning):
        fit = ra.association(x, y, measure="huber")
    assert fit.status == ra.Status.EXACT_FIT
    assert np.isfinite(fit.value)


def test_values_that_differ_in_their_last_bits_are_not_ties():
    x = 1 + np.random.default_rng(0).permutation(500) * 2.0**-52
    assert float(ra.association(x, -x, measure="kendall")) == -1


@each_measure
def test_consistency_frames_and_constants(measure):
    x, y = correlated(2**14, 0.6).T
    assert_allclose(ra.association(x, y, measure=measure, consistent=True).value, 0.6, atol=0.005)
    each = ra.association(pd.DataFrame({"a": 1e9 + x, "b": -1e-9 * x}), x, measure=measure)
    assert_allclose(each, [1, -1], atol=1e-6)
    assert_allclose(ra.association(np.c_[x, -x], x, measure=measure), [1, -1], atol=1e-6)
    with pytest.raises(ValueError, match="constant"):
        ra.association(x, 0 * y, measure=measure)


@each_measure
def test_influence_follows_the_closed_form(measure):
    at = np.array([[1.0, 0.4], [-1.5, 1.0], [3.0, 2.5], [0.7, -4.0]])
    ours = ra.influence(
        lambda z, w: ra.association(z[:, 0], z[:, 1], measure=measure, weights=w).value,
        correlated(2**14, 0.5),
        at,
    )
    assert_allclose(ours, ra.theory.association(at, 0.5, measure=measure), atol=0.04)


@pytest.mark.parametrize(
    ("measure", "tolerance"),
    [("huber", 0.03), ("pearson", 0.01), ("kendall", 0.1), ("spearman", 0.1)],
)
def test_influence_on_the_weights_follows_the_closed_form(measure, tolerance):
    sample = ra.theory.normal_sample(2**13, 3)
    sample[:, 2] = 0.6 * sample[:, 0] + 0.8 * sample[:, 2]
    at = np.array([[0.5, 1.0, 1.0], [-1.0, 2.0, 0.5], [2.5, -1.5, -1.0]])

    def best(z, w):
        fit = ra.max_association(z[:, :2], z[:, 2], measure=measure, weights=w)
        return fit.value, fit.x_weights

    value, weights = ra.influence(best, sample, at)
    expected = ra.theory.max_association(at, 0.6, measure=measure)
    assert_allclose(value, expected.value, atol=0.05)
    assert_allclose(weights, expected.x_weights, atol=tolerance * np.abs(expected.x_weights).max())


@pytest.mark.parametrize("name", ["movies", "one", "many"])
@pytest.mark.parametrize("measure", ["spearman", "kendall", "huber", "pearson"])
def test_the_search_reaches_ccapps_index(name, measure):
    x, y = paired_sets()[name]
    fit = ra.max_association(x, y, measure=measure)
    assert fit.value >= reference()["maxima"][name][measure.replace("huber", "M")] - 0.0005
    scores = x @ fit.x_weights, y.reshape(len(y), -1) @ fit.y_weights
    assert_allclose(fit.value, DEFINITIONS[measure](*scores), atol=1e-5)


@each_measure
def test_further_pairs_are_the_canonical_ones(measure, eager):
    if eager.name != "numpy" and (measure != "huber" or eager.name == "jax"):
        pytest.skip("the shared tests check the search on other backends")
    z = ra.theory.normal_sample(2**12, 5)
    x = z[:, :3] @ [[1, 0.5, 0], [0.3, 1, 0.4], [0, 0.2, 1]]
    y = (z[:, :2] * [0.9, 0.6] + z[:, 3:] * np.sqrt([0.19, 0.64])) @ [[1, 0.4], [-0.3, 1]]
    fit = eager.run(
        ra.max_association, x * [1e9, 1, 1e-9], y, measure=measure, n_pairs=2, consistent=True
    )
    assert_allclose(fit.value, [0.9, 0.6], atol=0.03)
    agreement = np.corrcoef((x * [1e9, 1, 1e-9] @ fit.x_weights).T, z[:, :2].T)[:2, 2:]
    assert_allclose(np.abs(agreement), np.eye(2), atol=0.2 if measure == "quadrant" else 0.05)
    if measure == "pearson":
        angles = linalg.subspace_angles(x - x.mean(axis=0), y - y.mean(axis=0))
        assert_allclose(fit.value, np.cos(angles)[::-1])


@each_measure
def test_constant_and_repeated_columns_do_no_harm(measure):
    x, y = paired_sets()["one"]
    fit = ra.max_association(np.column_stack([x, np.ones(200), x[:, 0]]), y, measure=measure)
    assert fit.x_weights[5] == 0
    assert fit.value > ra.max_association(x, y, measure=measure).value - (
        0.1 if measure == "quadrant" else 0.01
    )


@pytest.mark.parametrize(
    ("measure", "printed"), [("spearman", 0.145), ("kendall", 0.19), ("huber", 0.16)]
)
def test_the_published_breakdown_at_two_columns(measure, printed):
    assert np.median([first_failure(1, 2, measure, seed) for seed in range(3)]) >= printed - 0.02


def test_the_permutation_test_holds_its_level():
    rng = np.random.default_rng(0)
    test = partial(ra.association_test, measure="pearson", n_permutations=19)
    p_values = [
        test(*np.hsplit(rng.normal(size=(20, 4)), 2), seed=seed).p_value for seed in range(200)
    ]
    assert_allclose(np.mean(p_values), 0.525, atol=0.05)
    assert min(p_values) == 0.05


def test_the_regression_has_slopes_in_the_users_units():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2)) * [1, 1000]
    y = 7 + x @ [2, -0.003] + rng.normal(size=400) / 3 + 80 * (np.arange(400) < 12)
    fit = ra.association_regression(x, y, measure="kendall")
    assert_allclose([fit.intercept, *fit.coef], [7, 2, -0.003], rtol=0.03)
    assert fit.outliers()[:12].all()
