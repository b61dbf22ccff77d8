import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robustarray as ra
from benchmarks.reference import long_columns
from robustarray.univariate.pairwise import QN_CONSISTENCY, SN_CONSISTENCY
from tests.support import name_of, reference

LOCATIONS = (ra.median, ra.trimmed_mean, ra.winsorized_mean, ra.m_location)
SCALES = (ra.mad, ra.qn, ra.sn, ra.tau_scale, ra.m_scale)
each_estimator = pytest.mark.parametrize(
    "estimator", [*LOCATIONS, *SCALES, ra.univariate_mcd], ids=name_of
)


def awkward_columns(n):
    rng = np.random.default_rng(n)
    normal = rng.standard_normal(n)
    wild = np.where(np.arange(n) % 12 == 11, 1e200, 1) * normal
    ties = rng.integers(0, 3, n)
    return np.column_stack([normal, normal.round(1), ties, normal**9, 1e9 + normal, wild, 0 * ties])


@pytest.mark.parametrize("n", [2, 3, 4, 11, 64, 65, 400, 1201])
def test_definitions_by_brute_force(n):
    x, half = awkward_columns(n), n // 2 + 1
    gaps = np.abs(x[:, None] - x)
    quartile = np.sort(gaps[np.triu_indices(n, 1)], axis=0)[half * (half - 1) // 2 - 1]
    middle = np.sort(np.sort(gaps, axis=1)[:, half - 1], axis=0)[(n - 1) // 2]
    ordered = np.sort(x, axis=0)
    winsorized = np.clip(x, ordered[n // 5], ordered[n - 1 - n // 5]).mean(axis=0)
    for ours, expected in [
        (ra.qn(x, small_sample=False), quartile * QN_CONSISTENCY),
        (ra.sn(x, small_sample=False), middle * SN_CONSISTENCY),
        (ra.median(x), np.median(x, axis=0)),
        (ra.mad(x), stats.median_abs_deviation(x, scale="normal")),
        (ra.trimmed_mean(x, proportion=0.2), stats.trim_mean(x, 0.2)),
        (ra.winsorized_mean(x, proportion=0.2), winsorized),
    ]:
        assert_allclose(ours, expected, rtol=1e-6, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "x"), list(long_columns()), ids=lambda v: v if type(v) is str else ""
)
def test_robustbase_agrees_past_the_size_where_pair_counts_overflow(name, x):
    expected = reference()["scales"][name]
    for estimator in (ra.qn, ra.sn, ra.tau_scale, ra.mad):
        assert_allclose(estimator(x), expected[estimator.__name__], rtol=1e-4)
    assert_allclose(ra.m_location(x), expected["huber"], atol=1e-5)


def test_qn_counts_pairs_with_32_bit_jax():
    import jax

    x = dict(long_columns())["normal"].astype(np.float32)
    with jax.enable_x64(False):
        assert_allclose(ra.qn(x, backend="jax"), reference()["scales"]["normal"]["qn"], rtol=1e-4)


@each_estimator
def test_every_backend_omits_pads_and_weighs_as_numpy_does(estimator, target):
    x = awkward_columns(90)
    weights = np.ones_like(x)
    weights[:, 0], weights[::3, 1], x[::3, 1], x[::7, 2] = np.linspace(0.2, 2, 90), 0, 1e9, np.nan
    found = np.array(target.run(estimator, x, weights=weights, nan_policy="omit"))
    alone = [estimator(c[~np.isnan(c) & (w > 0)]) for c, w in zip(x.T, weights.T, strict=True)]
    alone[0] = estimator(x[:, 0], weights=weights[:, 0] * 1e9)
    assert_allclose(found, np.transpose(alone), rtol=1e-6, atol=1e-12)


@each_estimator
def test_axes_frames_and_float32(estimator):
    x = np.random.default_rng(0).standard_normal((3, 40, 2))
    found = np.array(estimator(x, axis=1))
    assert_allclose(found[..., 2, :], estimator(pd.DataFrame(x[2])))
    assert_allclose(found[..., 2, 1], estimator(x[2, :, 1].tolist()))
    assert_allclose(estimator(x, axis=None), estimator(x.ravel()))
    narrow = np.array(estimator(x.astype(np.float32), axis=-2))
    assert narrow.dtype == np.float32
    assert_allclose(narrow, found, atol=1e-5)


@each_estimator
def test_weights_act_as_repeated_values(estimator):
    x = np.random.default_rng(0).standard_normal(4000)
    counts = np.where(x > 0.3, 3, 1)
    assert_allclose(estimator(x, weights=counts), estimator(np.repeat(x, counts)), atol=0.004)


@pytest.mark.parametrize("scale", SCALES, ids=name_of)
def test_scales_are_consistent_equivariant_resistant_and_zero_on_ties(scale):
    x = ra.theory.normal_sample(20_000)
    assert_allclose(scale(x), 1, atol=1e-3)
    assert_allclose(scale(5e-20 - 1e-20 * x), 1e-20 * scale(x), rtol=1e-9)
    assert scale(np.where(np.arange(20_000) < 9000, 1e200 * x, x)) < 12
    assert scale([3.0, 3, 3, 3, 1, 9]) == scale([7.0]) == 0


@pytest.mark.parametrize("seed", range(5))
def test_m_estimates_solve_their_equations_on_awkward_data(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy((15, 200)) ** 3
    spread = ra.mad(x)
    huber = (x - ra.m_location(x, tuning=0.2)) / spread
    assert_allclose(np.clip(huber, -0.2, 0.2).mean(axis=0), 0, atol=1e-9)
    bisquare = (x - ra.m_location(x, psi="bisquare")) / spread / 4.685
    assert_allclose((bisquare * np.maximum(1 - bisquare**2, 0) ** 2).mean(axis=0), 0, atol=1e-9)
    scaled = (x - np.median(x, axis=0)) / ra.m_scale(x) / 1.547645
    assert_allclose((np.maximum(1 - scaled**2, 0) ** 3).mean(axis=0), 0.5, atol=1e-6)
    assert ra.m_location([3.0, 3, 3, 3, 1, 9]) == 3


def test_univariate_mcd_is_the_best_subset_and_agrees_with_mcd():
    x = np.random.default_rng(0).standard_t(2, (11, 30))
    subsets = x[np.array(list(itertools.combinations(range(11), 6)))]
    best = subsets.mean(axis=1)[subsets.var(axis=1).argmin(axis=0), np.arange(30)]
    assert_allclose(ra.univariate_mcd(x, reweight=False).location, best)
    fits = ra.mcd(x.T[..., None])
    assert_allclose(ra.univariate_mcd(x), [fits.location[:, 0], fits.covariance[:, 0, 0] ** 0.5])
    assert ra.univariate_mcd([3.0, 3, 3, 3, 1, 9]) == (3, 0)


def test_trouble_is_reported():
    with pytest.raises(ValueError, match=r"columns b \(1\)"):
        ra.mad(pd.DataFrame({"a": [1.0, 2], "b": [np.inf, 2]}))
    with pytest.raises(ValueError, match="too few rows"):
        ra.median([np.nan], nan_policy="omit")
    with pytest.warns(ra.FitWarning, match="1 of 2 estimates are NaN"):
        assert_allclose(ra.qn([[np.nan, 1], [np.nan, 1]], nan_policy="omit"), [np.nan, 0])
    for options in ({"axis": 2}, {"weights": [1, 2]}, {"weights": [1, -1, 1]}, {"proportion": 0.5}):
        with pytest.raises(ValueError, match=next(iter(options)).rstrip("s")):
            ra.trimmed_mean(np.eye(3), **options)


@pytest.mark.parametrize("estimator", [ra.tau_scale, ra.m_scale], ids=name_of)
def test_a_column_summed_in_blocks_gives_the_answer_of_its_distinct_values(target, estimator):
    rng = np.random.default_rng(0)
    values, counts = rng.standard_t(3, 501), 2 * rng.integers(100, 400, 501)
    expected = estimator(values, weights=counts)
    for long, weights in [(values.repeat(counts), None), (values.repeat(600), counts.repeat(600))]:
        with ra.config(memory_budget=2_000_000):
            assert_allclose(target.run(estimator, long, weights=weights), expected, rtol=1e-8)
