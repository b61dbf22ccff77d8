import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustarray as ra
from benchmarks.classic import classic
from benchmarks.reference import scatter_tables
from robustarray._backend import backend_named
from robustarray._core.frame import framed, pilot_frame
from robustarray._core.rows import Rows
from robustarray._core.starts import draw_keys, elemental_starts
from robustarray._core.table import Table
from tests.support import assert_same_fit, log_determinant, reference, shifted


@pytest.mark.parametrize(
    ("name", "x"), list(scatter_tables()), ids=lambda v: v if type(v) is str else ""
)
def test_objective_is_as_low_as_covmcd_reaches(name, x):
    for seed in range(3):
        fit = ra.mcd(x, seed=seed)
        assert_allclose(fit.objective, log_determinant(x[fit.support]), atol=1e-8)
        assert fit.objective <= reference()["mcd"][name] + 0.002


@pytest.mark.parametrize(("n", "p"), [(7, 1), (9, 2), (12, 2), (13, 3), (14, 4), (8, 5)])
def test_tiny_tables_reach_the_brute_force_optimum(n, p):
    tables = np.random.default_rng(n).standard_t(3, (25, n, p))
    subsets = np.array(list(itertools.combinations(range(n), (n + p + 1) // 2)))
    rows = tables[:, subsets] - tables[:, subsets].mean(axis=2, keepdims=True)
    best = np.linalg.slogdet(rows.mT @ rows / (subsets.shape[1] - 1))[1].min(axis=1)
    assert_allclose(ra.mcd(tables).objective, best, atol=1e-6)


@pytest.mark.parametrize("estimator", [ra.mcd, ra.stahel_donoho])
def test_hbk_has_fourteen_outliers(estimator):
    assert_array_equal(np.flatnonzero(estimator(classic("hbk")).outliers()), np.arange(14))


SWITCHES = [300, 1500, 6000, 19_999, 200_000]


@pytest.mark.parametrize(
    ("n", "p"),
    [(n + more, 3) for n in SWITCHES for more in (0, 1)]
    + [(900, p) for p in (5, 6, 15, 16, 29, 30, 39, 40)],
)
def test_support_is_a_clean_fixed_point_on_both_sides_of_every_switch(n, p):
    x = shifted(n, p, share=0.3)
    fit, h = ra.mcd(x), (n + p + 1) // 2
    assert fit.status == ra.Status.OK
    assert fit.support.sum() == h
    assert not fit.support[: round(0.3 * n)].any()
    assert fit.raw.distances[fit.support].max() <= fit.raw.distances[~fit.support].min()
    assert_allclose(fit.raw.location, x[fit.support].mean(axis=0), atol=1e-10)
    assert_allclose(fit.location, x[fit.robustness_weights > 0].mean(axis=0), atol=1e-10)


def test_a_long_weighted_table_with_many_columns(eager):
    x, weights = shifted(21_000, 17), np.random.default_rng(0).uniform(0, 1, 21_000)
    with ra.config(memory_budget=2**22):
        fit = eager.run(ra.mcd, x, weights=weights)
    assert_same_fit(fit, ra.mcd(x, weights=weights))


@pytest.mark.parametrize(
    ("fraction", "h"), [(None, 62), (0.5, 62), (0.7, 84), (0.75, 90), (1, 120)]
)
def test_support_fraction(fraction, h):
    assert ra.mcd(shifted(), support_fraction=fraction).support.sum() == h


def test_whole_support_is_the_classical_fit():
    fit, plain = ra.mcd(shifted(), support_fraction=1).raw, ra.classical(shifted())
    assert_allclose(fit.covariance, plain.covariance, rtol=1e-9)


def test_weighted_support_holds_its_share_with_one_row_in_part():
    x, weights = shifted(), np.random.default_rng(1).uniform(0.1, 2, 120)
    raw = ra.mcd(x, weights=weights).raw
    kept = raw.robustness_weights
    assert_allclose(kept @ weights / weights.sum(), 62 / 120)
    assert np.sum((kept > 0) & (kept < 1)) == 1
    assert_allclose(raw.location, np.average(x, axis=0, weights=kept * weights))


def test_without_reweighting_the_fit_is_the_raw_one():
    assert_same_fit(ra.mcd(shifted(), reweight=False), ra.mcd(shifted()).raw, tolerance=0)


def test_reweighting_does_not_collapse_onto_a_hyperplane_that_is_one_row_short():
    x = np.random.default_rng(0).standard_normal((201, 2))
    x[:101, 1] = 0
    assert ra.mcd(x).status == ra.Status.OK


def test_singular_starts_grow_to_full_rank():
    rng, be = np.random.default_rng(0), backend_named("numpy")
    table = Table(np.stack([rng.normal(size=200), rng.random(200) < 0.2])[None], None, 200)
    rows = Rows(be, framed(be, pilot_frame(be, table, table), table))
    starts = elemental_starts(be, rows, draw_keys(rng, 100, 200)[None])
    # Half of these subsets are constant in the indicator, which leaves a variance of 1e-6.
    assert (starts.whitener[..., 2, 2] ** -2).min() > 1e-4


def test_one_start_is_enough_with_the_deterministic_ones():
    assert ra.mcd(shifted(share=0.4), n_starts=1).outliers()[:48].all()


def test_backends_agree_on_seeded_inputs():
    x = np.stack([shifted(seed=seed) for seed in range(40)])
    gaps = np.abs(ra.mcd(x).objective - np.asarray(ra.mcd(x, backend="jax").objective))
    assert np.mean(gaps < 1e-9) >= 0.95
    assert gaps.max() <= 0.002


@pytest.mark.parametrize(
    "options",
    [{"support_fraction": 0.3}, {"support_fraction": 60}, {"n_starts": 0}, {"n_starts": 2.5},
     {"n_starts": 10**9}, {"reweight": "yes"}, {"seed": None}, {"seed": -1}],
)  # fmt: skip
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ra.mcd(shifted(), **options)


def test_a_traced_option_says_so():
    with pytest.raises(ValueError, match=r"n_starts is traced.*static"):
        jax.jit(ra.mcd)(shifted(), n_starts=10)
