import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from robustarray._backend import backend_named, backend_of, tree_map
from robustarray._core.order import trim
from tests.support import host


def compute(target, function, *arrays):
    arrays = tree_map(target.asarray, arrays)
    return host(backend_of(arrays[0]).run(function, *arrays))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [9, 9000])
def test_selection_by_count_and_by_weight(eager, dtype, length):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((4, length)).astype(dtype)
    values[1], values[2, :5] = values[1].round(), [-0.0, 0.0, np.inf, -np.inf, -1e30]
    counts = rng.integers(0, 4, length)
    ranks = (1, length // 2, length // 2 + 1, length)
    found = compute(eager, lambda be, v: be.select(v, ranks, magnitudes=True), values)
    assert_array_equal(np.hstack(found), np.sort(values)[:, np.subtract(ranks, 1)])
    masses = (length // 2, length // 2 + 1)
    found = compute(eager, lambda be, v, w: be.select(v, masses, w), values, counts.astype(dtype))
    repeated = np.sort(np.repeat(values, counts, axis=1))
    assert_array_equal(np.hstack(found), repeated[:, np.subtract(masses, 1)])


def test_trimming_gives_ties_to_earlier_rows(eager):
    distances = np.array([[2.0, 1, 2, 2, 0, np.inf]])
    assert compute(eager, lambda be, d: trim(be, d, 3, None), distances).tolist() == [
        [1, 1, 0, 0, 1, 0]
    ]
    weights = np.array([[0.5, 1, 2, 1, 0, 1]])
    kept = compute(eager, lambda be, d, w: trim(be, d, 3, w), distances, weights)
    assert kept.tolist() == [[0.5, 1, 1.5, 0, 0, 0]]


@pytest.mark.parametrize(("count", "size"), [(3, 4), (200, 4), (3, 45)])
def test_a_singular_or_nan_matrix_spoils_no_other(eager, count, size):
    rows = np.random.default_rng(0).standard_normal((count, 3 * size, size))
    matrices = rows.mT @ rows
    matrices[0], matrices[1] = 0, np.nan
    floor = np.full((count, size), 1e-12)
    found = compute(eager, lambda be, m, f: be.inverse_cholesky(m, f), matrices, floor)
    assert np.isfinite(found[0]).all()
    assert_allclose(found[2:], np.linalg.inv(np.linalg.cholesky(matrices[2:])), atol=1e-12)


@pytest.mark.parametrize("bottom", [3.0, 400.0, 1e5, 1e7])
def test_f_tail(eager, bottom):
    scores = np.array([0.3, 2.0, 9.0])
    arrays = np.full(3, 5.0), np.full(3, bottom), scores * 5 / bottom
    found = compute(eager, lambda be, *a: be.ratio_tail(*a), *arrays)
    assert_allclose(found, stats.f.sf(scores, 5, bottom), rtol=1e-6)


@pytest.mark.parametrize("largest", [1.5, 80.0])
def test_long_arrays_of_chances(eager, largest):
    means = np.linspace(0.01, largest, 2103).reshape(3, -1)
    counts = np.floor(means) + np.arange(701) % 7 - 2
    found = compute(eager, lambda be, *a: be.poisson(*a), counts, means)
    expected = stats.poisson.cdf(counts, means), stats.poisson.pmf(counts, means)
    assert_allclose(found, expected, rtol=1e-9)
    top, bottom = np.full(701, 5.0), 3 + 9 * means
    found = compute(
        eager, lambda be, *a: be.ratio_tail(*a), top + 0 * means, bottom, means * 5 / bottom
    )
    assert_allclose(found, stats.f.sf(means, top, bottom), rtol=1e-6)


def select(be, values, ranks, weights):
    return be.select(values, ranks, weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("share", [0.0001, 0.3, 0.5, 1])
def test_selection_in_long_rows(dtype, shared, share, target):
    if target.name != "numpy" and (target.name, share) != ("jax-jit", 0.3):
        pytest.skip("one share checks JAX, and the others have no path for long rows")
    rng = np.random.default_rng(0)
    z = rng.normal(size=(7, 15_003))
    rows = [
        z[0],
        z[1].round(1),
        z[2] > 1,
        np.sort(z[3]),
        np.where(z[4] > 1, np.inf, z[4]),
        np.exp(9 * z[5]),
        np.arange(15_003) % 21,
    ]
    values = np.array(rows, dtype)
    weights = (rng.integers(0, 4, z.shape) * (1 + 5 * (values > 0.2))).astype(dtype)[
        : 1 if shared else 7
    ]
    ranks = tuple(
        np.floor(weights.sum(axis=1, keepdims=True) * share) - gap
        for gap in (1.5 * (share > 0.1), 0.5)
    )
    be = backend_named(target.name.removesuffix("-jit"))
    plain = be.run(select, be.asarray(values), (7501, 7502), None)
    assert_array_equal(np.hstack(plain), np.sort(values)[:, 7500:7502])
    for rank, found in zip(
        ranks, be.run(select, be.asarray(values), ranks, be.asarray(weights)), strict=True
    ):
        for j, row in enumerate(values):
            repeated = np.sort(row.repeat(weights[j * (not shared)].astype(int)))
            assert found[j, 0] == repeated[int(np.ceil(rank[j * (not shared), 0])) - 1]
