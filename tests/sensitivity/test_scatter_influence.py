from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustarray as ra
from robustarray import theory
from tests.support import name_of, shifted


def points(p, radii=(0.3, 0.9, 1.9, 2.3, 3.1, 6.0)):
    ways = np.random.default_rng(p).standard_normal((len(radii), p))
    return ways / np.linalg.norm(ways, axis=1, keepdims=True) * np.array(radii)[:, None]


def fitted(estimator, x, w):
    fit = estimator(x, weights=w)
    return fit.location, fit.covariance


def gap(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


@pytest.mark.parametrize(("p", "fraction"), [(2, 0.75), (5, None)])
def test_mcd_matches_its_closed_forms(p, fraction):
    def both(x, w):
        fit = ra.mcd(x, weights=w, support_fraction=fraction)
        return (fit.raw.location, fit.raw.covariance), (fit.location, fit.covariance)

    found = ra.influence(both, theory.normal_sample(2**18, p), at=points(p))
    for (location, covariance), reweight in zip(found, (False, True), strict=True):
        expected = theory.mcd(points(p), support_fraction=fraction, reweight=reweight)
        assert gap(location, expected.location) < 0.05
        for part in (np.eye(p), 1 - np.eye(p)):
            assert gap(covariance * part, expected.covariance * part) < 0.08


@pytest.mark.parametrize(
    ("name", "p"), [("classical", 5), ("m_scatter", 2), ("s_scatter", 5), ("mm_scatter", 2)]
)
def test_smooth_estimators_match_their_closed_forms(name, p):
    found = ra.influence(
        partial(fitted, getattr(ra, name)), theory.normal_sample(2**16, p), points(p)
    )
    for ours, theirs in zip(found, getattr(theory, name)(points(p)), strict=True):
        assert gap(ours, theirs) < 0.01


@pytest.mark.parametrize(
    ("estimator", "p"), [(partial(ra.stahel_donoho, n_directions=200), 2), (ra.ogk, 2),
    (partial(ra.ogk, n_passes=1), 3), (ra.gk, 2)],
    ids=["stahel_donoho", "ogk", "ogk, one pass", "gk"],
)  # fmt: skip
def test_finite_contamination_agrees(estimator, p):
    root = (np.eye(p) + 0.5 * np.tri(p, k=-1)).T
    x, at, step = theory.normal_sample(2**17, p) @ root, points(p, (0.5, 1.3, 1.8, 5)) @ root, 0.006
    found = ra.influence(partial(fitted, estimator), x, at)
    rows = np.concatenate([np.broadcast_to(x, (4, *x.shape)), at[:, None]], axis=1)
    before, after = (
        fitted(estimator, rows, np.append(np.full(len(x), (1 - e) / len(x)), e))
        for e in (1e-12, step)
    )
    for ours, first, second in zip(found, before, after, strict=True):
        assert gap(ours, (second - first) / step) < 0.1


def test_a_frozen_subset_fails_the_check_that_the_true_derivative_passes():
    def both(x, w):
        fit = ra.mcd(x, weights=w, support_fraction=0.75, reweight=False)
        kept = w * (fit.distances <= jnp.max(fit.distances * fit.support))
        return fit.location, kept @ x / kept.sum()

    sample, at = theory.normal_sample(2**14, 2), [[1.0, 0.5], [-0.4, 0.7], [3.0, 3.0]]
    true, frozen = (ra.check_influence(lambda x, w, k=k: both(x, w)[k], sample, at) for k in (0, 1))
    assert_allclose([true.autodiff[0, 0], frozen.autodiff[0, 0]], [2.479, 1.333], rtol=0.03)
    assert true.passed
    assert frozen.verdict.startswith("FAIL")


def test_intervals_for_the_mcd_location_cover():
    errors_of = jax.jit(partial(ra.standard_errors, lambda x, w: ra.mcd(x, weights=w).location))
    samples = np.random.default_rng(0).standard_normal((250, 500, 3))
    errors = np.array([*map(errors_of, samples)])
    assert 0.92 <= np.mean(np.abs(ra.mcd(samples).location) < 1.96 * errors) <= 0.97


@pytest.mark.parametrize("estimator", [ra.mcd, ra.mm_scatter, ra.ogk], ids=name_of)
def test_gradient_in_the_data_is_the_local_derivative_despite_wild_and_missing_rows(estimator):
    x, way = shifted(), np.random.default_rng(0).standard_normal((120, 3))
    x[0], x[1, 2] = 1e200, np.nan

    def statistic(x):
        fit = estimator(x, nan_policy="omit")
        return fit.location[0] + fit.covariance[1].sum() + fit.correlation[0, 2] + fit.distances[50]

    gradient = jax.grad(statistic)(jnp.asarray(x))
    assert np.isfinite(gradient).all()
    expected = (statistic(x + 1e-5 * way) - statistic(x - 1e-5 * way)) / 2e-5
    assert_allclose(np.sum(gradient * way), expected, rtol=1e-3)


def test_forward_and_reverse_mode_agree_on_a_batch_with_an_exact_fit():
    x = np.stack([shifted(30), shifted(30, seed=1)])
    x[1, :, 2] = 0.1

    def variance(w):
        return ra.classical(x, weights=w).covariance.sum(axis=(1, 2))

    forward, reverse = (
        jax.jit(mode(variance))(jnp.ones((2, 30))) for mode in (jax.jacfwd, jax.jacrev)
    )
    assert_allclose(forward, reverse, atol=1e-12)
    totals = (x - x.mean(axis=1, keepdims=True)).sum(axis=2) ** 2
    assert_allclose(
        reverse[[0, 1], [0, 1]], (totals - totals.mean(axis=1, keepdims=True)) / 29, atol=1e-9
    )


def test_what_has_no_derivative_says_so():
    x = jnp.asarray(shifted(20))
    with pytest.raises(NotImplementedError, match="mve has no derivative"):
        jax.grad(lambda x: ra.mve(x).location[0])(x)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        jax.hessian(ra.median)(x[:, 0])
