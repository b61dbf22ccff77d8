from functools import partial

import numpy as np
import pytest

import robustarray as ra
from tests.hard_cases import cases, is_met
from tests.support import Target, name_of, quietly


def failures(estimator, chosen, target=None):
    target = target or Target.named("numpy")
    return [
        case.name for case in chosen if not quietly(is_met, case, partial(target.run, estimator))
    ]


@pytest.mark.parametrize("estimator", [ra.mcd, ra.stahel_donoho], ids=name_of)
@pytest.mark.parametrize("seed", range(3))
def test_all_cases(estimator, seed):
    assert failures(estimator, cases(seed)) == []


@pytest.mark.parametrize("estimator", [ra.mcd, ra.stahel_donoho], ids=name_of)
def test_cases_of_one_shape_on_every_backend(estimator, eager):
    chosen = [c for c in cases(3) if c.x.shape == (400, 4) and c.x.dtype != np.float32]
    assert failures(estimator, chosen, eager) == []


@pytest.mark.parametrize("estimator", [ra.mcd, ra.stahel_donoho], ids=name_of)
def test_ties_and_hyperplanes_in_float32(estimator):
    names = ("correlation_999999", "zeros_40", "few_levels", "duplicates_30")
    chosen = [c for c in cases(4) if c.expect == "exact_fit" or c.name in names]
    narrow = [type(c)(**{**vars(c), "x": c.x.astype(np.float32)}) for c in chosen]
    assert failures(estimator, narrow) == []


@pytest.mark.parametrize("estimator", [ra.mcd, ra.stahel_donoho], ids=name_of)
def test_a_cluster_along_a_minor_axis_of_many_correlated_columns(estimator):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1200, 40))
    x[:360, 0] += 25
    x = (x * np.geomspace(0.01, 1, 40)) @ np.linalg.qr(rng.standard_normal((40, 40)))[0]
    assert estimator(x).outliers()[:360].all()


def test_a_rare_value_in_tiny_units_is_off_the_hyperplane():
    x = np.random.default_rng(0).standard_normal((50_000, 2))
    x[:, 1] = 0
    x[777, 1] = 1e-20
    assert np.flatnonzero(np.isinf(quietly(ra.mcd, x).distances)).tolist() == [777]


@pytest.mark.filterwarnings("ignore::robustarray.FitWarning")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("tied", [70, 76, 78, 82, 84])
def test_m_scatter_collapses_just_where_its_equations_have_no_solution(dtype, tied):
    # Each row off the line adds at most 5.12 to a whitened variance that must average one.
    # The rows are mirrored, since a location off the line would add to it too.
    z = np.random.default_rng(tied).normal(size=(30, 50, 2)) @ [[1, 1], [0, 1]]
    z[:, : tied // 2, 1] = 0
    z = np.concatenate([z, -z], axis=1)
    collapses = (100 - tied) * 5.117 < 100
    statuses = ra.m_scatter(z.astype(dtype)).status
    assert (statuses == (ra.Status.EXACT_FIT if collapses else ra.Status.OK)).all()


@pytest.mark.parametrize("gap", [4e-6, 1e-5, 2e-5])
def test_a_row_just_off_a_hyperplane_does_not_hide_the_exact_fit(gap):
    x = np.random.default_rng(0).normal(size=(12, 2500, 4)) @ (np.eye(4) + 0.4)
    x[:, :1500, -1] = 0
    x[:, 0] = gap
    assert (quietly(ra.stahel_donoho, x).status == ra.Status.EXACT_FIT).all()


def test_float32_rounding_does_not_hide_a_dummys_exact_fit():
    rng = np.random.default_rng(0)
    x = np.stack([rng.random((60, 600)) < 0.32, rng.normal(size=(60, 600))], axis=-1)
    fit = quietly(ra.stahel_donoho, x.astype(np.float32))
    assert (fit.status == ra.Status.EXACT_FIT).all()
    assert (fit.covariance[:, 0, 0] == 0).all()


@pytest.mark.parametrize("estimator", [ra.det_mcd, ra.forward_search], ids=name_of)
def test_a_dummy_gives_an_exact_fit_just_when_one_level_fills_a_support(estimator):
    x = np.random.default_rng(0).normal(size=(10, 100, 5))
    x[..., 2] = np.arange(100) < np.array([30, 35, 40, 44, 47, 53, 60, 70, 49, 50])[:, None]
    fit = quietly(estimator, x)
    assert (fit.status == ra.Status.EXACT_FIT).tolist() == [True] * 8 + [False] * 2

    x[..., 2] = np.arange(100) >= 95
    x[:, :20, :2] += 20
    assert quietly(estimator, x).outliers()[:, :20].all()
