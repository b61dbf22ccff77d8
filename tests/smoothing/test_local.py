import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustarray as ra
from benchmarks.reference import curves
from benchmarks.regression_cases import LIKE_RFBASELINE, spectra
from tests.support import reference

LAYOUTS = {
    "even": lambda rng, n: np.linspace(0, 1, n),
    "skewed": lambda rng, n: rng.lognormal(0, 3, n),
    "two clumps": lambda rng, n: rng.random(n) + 1e6 * (rng.random(n) < 0.3),
    "tied": lambda rng, n: rng.integers(0, 30, n) * 1.0,
    "mostly one value": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.3),
    "constant": lambda rng, n: np.full(n, 2.5),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def one_at_a_time(x, y, weights, targets, span, degree):
    fits = []
    for target in targets:
        reach = np.sort(np.abs(x - target))[int(span * len(x) + 1e-9) - 1]
        u = (x - target) / reach if reach else 2.0 * (x != target)
        root = np.sqrt(np.clip(1 - np.abs(u) ** 3, 0, 1) ** 3 * weights)
        own = min(degree, len(np.unique(u[root > 0])) - 1)
        fits.append(np.linalg.lstsq(np.vander(u, own + 1) * root[:, None], y * root)[0][-1])
    return fits


@pytest.mark.parametrize(("name", "x", "y"), [*curves()], ids=["uneven", "tied"])
def test_it_matches_r(name, x, y):
    fits = {
        "lowess": ra.loess(x, y, span=0.2),
        "wide": ra.loess(x, y),
        "quadratic": ra.loess(x, y, span=0.3, degree=2),
        "baseline": LIKE_RFBASELINE(x, y, span=0.3),
    }
    for call, fit in fits.items():
        assert_allclose(
            fit.fitted[np.argsort(x)[::10]], reference()["smooths"][name][call], atol=1e-8
        )


@each_layout
@pytest.mark.parametrize(("span", "degree"), [(0.1, 1), (0.25, 2), (1, 1)])
def test_blocks_agree_with_one_fit_at_a_time(layout, span, degree, eager):
    if eager.name != "numpy" and (layout, degree) != ("tied", 2):
        pytest.skip("one case checks the other backends")
    rng = np.random.default_rng(0)
    x, y, weights = LAYOUTS[layout](rng, 600), rng.normal(size=600), rng.uniform(0.5, 2, 600)
    fit = eager.call(ra.loess, x, y, span=span, degree=degree, n_iterations=0, weights=weights)
    assert_allclose(
        fit.to_numpy().fitted[::7], one_at_a_time(x, y, weights, x[::7], span, degree), atol=1e-6
    )
    if layout in ("even", "skewed", "tied"):
        new = np.r_[x[:20] * 1.01, -0.1]
        predicted = eager.run(lambda weights: fit.predict(new))
        assert_allclose(predicted, one_at_a_time(x, y, weights, new, span, degree), atol=1e-6)


@each_layout
@pytest.mark.parametrize("smoother", [ra.loess, ra.baseline])
@pytest.mark.parametrize("span", [0.001, 0.1, 0.7])
def test_points_on_a_line_give_that_line(layout, smoother, span):
    x = LAYOUTS[layout](np.random.default_rng(0), 400)
    for y in (3 - 2 * x, np.full(400, 0.1)):
        fit = smoother(x, y, span=span)
        assert_allclose(fit.fitted, y, atol=1e-7 * np.ptp(y))
        assert fit.robustness_weights.min() > 0.5


@pytest.mark.parametrize("smoother", [ra.loess, ra.baseline])
def test_a_spike_on_an_exact_line_is_removed(smoother):
    x = np.arange(200.0)
    assert_allclose(smoother(x, x + 50 * (x == 77), span=0.1).fitted, x, atol=1e-6)


def test_series_get_the_curves_they_get_alone():
    for shared in (True, False):
        x, y = spectra((5, 700), shared)
        x = np.broadcast_to(x, y.shape)[:, ::-1]
        fits = ra.baseline(x, y, span=0.3)
        assert_allclose(fits.fitted[3], ra.baseline(x[3], y[3], span=0.3).fitted, atol=1e-9)
        assert_allclose(fits.predict(x[:, :9]), fits.fitted[:, :9], atol=1e-9)


def test_a_missing_y_is_filled_and_a_narrow_window_can_be_flat():
    x = np.r_[np.linspace(0, 1, 99), 1e5]
    y = np.where(x == x[50], np.nan, x)
    assert_allclose(ra.loess(x, y, span=0.2, nan_policy="omit").fitted, x, atol=1e-9)
    assert ra.loess(x, x, span=0.2, n_iterations=0, min_spread=0.001).fitted[0] > 0.03
