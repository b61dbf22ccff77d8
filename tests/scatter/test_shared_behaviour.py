"""What every estimator of scatter promises, on every backend."""

import dataclasses
import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustarray as ra
from tests.support import (
    EQUIVARIANT,
    MAIN,
    ROBUST,
    SCATTER,
    assert_same_fit,
    host,
    name_of,
    quietly,
    shifted,
)

each_estimator = pytest.mark.parametrize("estimator", SCATTER, ids=name_of)
each_robust = pytest.mark.parametrize("estimator", ROBUST, ids=name_of)


def spare_a_compilation(estimator, target):
    if target.name == "jax" and estimator not in MAIN:
        pytest.skip("an eager call compiles the same kernel as the jit test does")


def awkward_batch():
    """Stack members that are plain, weighted, padded, exact, incomplete, short and misweighted."""
    x = np.stack([shifted(seed=seed) for seed in range(7)])
    weights = np.ones(x.shape[:2])
    weights[1] = np.random.default_rng(0).uniform(0.2, 3, x.shape[1])
    weights[2, ::4], x[2, ::8] = 0, np.nan
    x[3, :, 1] = 0.1
    x[4, 5, 2] = np.inf
    weights[5, 2:] = 0
    weights[6, 0] = -1
    return x, weights


@each_estimator
def test_batch_members_get_the_answers_they_get_alone_on_numpy(estimator, target):
    spare_a_compilation(estimator, target)
    x, weights = awkward_batch()
    on_target = quietly(target.call, estimator, x, weights=weights)
    assert type(on_target.location) is type(target.asarray(x))
    fits, s = host(on_target), ra.Status
    expected = [s.OK, s.OK, s.OK, s.EXACT_FIT, s.NON_FINITE, s.TOO_FEW_ROWS, s.INVALID_WEIGHTS]
    if estimator is ra.mrcd:
        expected[3] = s.OK
    else:
        assert [str(plane) for plane in fits[3].hyperplanes()] == ["x1 = 0.1"]
    assert list(fits.status) == expected
    assert_same_fit(fits[0], estimator(x[0]))
    assert_same_fit(fits[1], estimator(x[1], weights=weights[1] * 1e-7))
    assert_same_fit(fits[2], estimator(x[2, weights[2] > 0]), rows=weights[2] > 0)
    assert_array_equal(np.isnan(fits.distances[2]), np.isnan(x[2, :, 0]))
    assert np.isnan(fits.covariance[4:]).all()
    assert_allclose(host(on_target.p_values()), fits.p_values(), atol=1e-9)
    assert_array_equal(host(on_target.outliers(0.05, "fdr")), fits.outliers(0.05, "fdr"))
    assert not fits.outliers()[4:].any()


@each_estimator
def test_float32_stays_float32_and_near_the_float64_fit(estimator, eager):
    spare_a_compilation(estimator, eager)
    x = shifted()
    fit = eager.call(estimator, x.astype(np.float32))
    for array in (fit.location, fit.covariance, fit.distances, fit.p_values(), fit.mahalanobis(x)):
        assert host(array).dtype == np.float32
    assert_same_fit(host(fit), estimator(x), tolerance=2e-3)


@each_estimator
def test_fit_is_consistent_with_itself(estimator):
    x = shifted()
    x.flags.writeable = False
    fit = estimator(x)
    centred = x - fit.location
    squared = np.sum(centred @ np.linalg.inv(fit.covariance) * centred, axis=1)
    assert_allclose(fit.distances**2, squared, rtol=1e-9)
    assert_allclose(fit.mahalanobis(x), fit.distances, rtol=1e-12)
    spread = np.sqrt(np.diag(fit.covariance))
    assert_allclose(fit.correlation, fit.covariance / np.outer(spread, spread))
    assert_array_equal(fit.covariance, fit.covariance.T)
    assert_array_equal(fit.outliers(0.1), fit.p_values() < 0.1)
    assert_same_fit(pickle.loads(pickle.dumps(fit)), estimator(x), tolerance=0)
    assert_same_fit(estimator(x, weights=np.full(len(x), 0.1)), fit, tolerance=0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.location = 0


@each_estimator
def test_units_and_offsets_do_not_matter(estimator):
    x, units, offset = shifted(), np.array([1e12, 1e-10, 1.0]), np.array([0, 0, 1e9])
    tame, wild = estimator(x), estimator(x * units + offset)
    assert_allclose((wild.location - offset) / units, tame.location, atol=1e-5)
    assert_allclose(wild.covariance / np.outer(units, units), tame.covariance, atol=1e-5)


@each_robust
@pytest.mark.parametrize(("dtype", "far"), [(np.float64, 1e200), (np.float32, 1e30)])
def test_a_wild_outlier_is_as_harmless_as_a_tame_one_and_keeps_its_distance(estimator, dtype, far):
    tame = shifted(400, share=0).astype(dtype)
    wild = tame.copy()
    tame[0], wild[0] = tame[0] * 1e4, tame[0] * dtype(far)
    expected, fit = estimator(tame), estimator(wild)
    assert_allclose(fit.covariance, expected.covariance, atol=0.02)
    assert_allclose(fit.distances[0] / far, expected.distances[0] / 1e4, rtol=0.02)


@pytest.mark.parametrize("estimator", EQUIVARIANT, ids=name_of)
@pytest.mark.parametrize("seed", range(3))
def test_affine_equivariance(estimator, seed):
    rng = np.random.default_rng(seed)
    x, matrix, shift = shifted(seed=seed), rng.normal(size=(3, 3)), rng.normal(size=3)
    plain, mapped = estimator(x), estimator(x @ matrix + shift)
    assert_allclose(mapped.location, plain.location @ matrix + shift, atol=1e-5)
    assert_allclose(mapped.distances, plain.distances, rtol=1e-5)


@each_estimator
def test_weights_act_as_repeated_rows(estimator):
    x = shifted(3000)
    counts = np.where(x[:, 0] > np.median(x[:, 0]), 1, 3)
    weighted, repeated = estimator(x, weights=counts), estimator(np.repeat(x, counts, axis=0))
    if estimator is ra.forward_search:  # where its test stops depends on the number of rows
        weighted, repeated = weighted.at_fraction(0.7), repeated.at_fraction(0.7)
    assert_allclose(weighted.location, repeated.location, atol=0.03)
    assert_allclose(weighted.covariance, repeated.covariance, atol=0.03, rtol=0.02)
    assert np.abs(weighted.location - estimator(x).location).max() > 0.1


@each_estimator
@pytest.mark.parametrize("n", [40, 290, 1400, 7000])
def test_padding_changes_nothing_on_either_side_of_a_sample_size(estimator, n):
    x = shifted(n, 4)
    present = np.random.default_rng(n).permutation(2 * n) < n
    padded = np.full((2 * n, 4), np.nan)
    padded[present] = x
    fit = estimator(padded, nan_policy="omit")
    assert_same_fit(fit, estimator(x), tolerance=1e-5, rows=present)
    assert np.isnan(fit.distances[~present]).all()
    assert not fit.outliers()[~present].any()


@each_estimator
def test_blocks_and_threads_change_nothing(estimator):
    x = np.stack([shifted(700, seed=seed) for seed in range(6)]).reshape(2, 3, 700, 3)
    weights = np.ones((2, 3, 700))
    weights[1, 2, :50] = 0
    whole = estimator(x, weights=weights)
    with ra.config(memory_budget=60_000, threads=3):
        pieces = estimator(x, weights=weights)
    assert pieces.covariance.shape == (2, 3, 3, 3)
    for member in np.ndindex(2, 3):
        assert_same_fit(pieces[member], whole[member], tolerance=1e-5)


@pytest.mark.parametrize("estimator", MAIN, ids=name_of)
def test_vmap_gives_the_same_pytree_as_a_batch(estimator):
    x = np.stack([shifted(seed=seed) for seed in range(3)])
    fits = jax.vmap(estimator)(jax.numpy.asarray(x))
    for member in range(3):
        assert_same_fit(host(fits[member]), estimator(x[member]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_column_names_reach_results_and_messages(frame):
    x = shifted()
    columns = dict(zip(("age", "power", "value"), x.T, strict=True))
    fit = ra.mcd(frame(columns))
    assert fit.columns == fit.raw.columns == ("age", "power", "value")
    assert_same_fit(fit, ra.mcd(x))
    assert "power" in fit.summary()
    reordered = frame({"note": ["a"] * len(x), **dict(reversed(columns.items()))})
    assert_allclose(fit.mahalanobis(reordered), fit.distances)
    with pytest.raises(ValueError, match="not numeric: note"):
        ra.mcd(reordered)
    with pytest.raises(ValueError, match="lacks the fitted columns power, value"):
        fit.mahalanobis(frame({"age": x[:, 0]}))
    with pytest.raises(ValueError, match=r"in 2 of its rows, in columns power \(2\)"):
        ra.mcd(frame({**columns, "power": [None, None, *x[2:, 1]]}))


@pytest.mark.parametrize("estimator", [e for e in SCATTER if e is not ra.mrcd], ids=name_of)
def test_an_exact_fit_warns_once_and_gives_its_equation(estimator):
    table = pd.DataFrame(shifted(share=0), columns=["a", "b", "c"])
    table["total"] = 2 * table.a - table.c + 5
    with pytest.warns(ra.FitWarning, match=r"total = 2 \* a - 1 \* c \+ 5") as caught:
        fit = estimator(table)
    assert [warning.filename for warning in caught] == [__file__]
    (plane,) = fit.hyperplanes()
    assert (plane.columns, fit.rank) == (("a", "c", "total"), 3)
    assert_allclose(table @ plane.normal, plane.offset)
    assert np.linalg.matrix_rank(fit.covariance, tol=1e-9) == 3
    assert_array_equal(np.isinf(fit.mahalanobis([[0, 0, 0, 5], [0, 0, 0, 5.001]])), [False, True])
    assert_allclose(fit.distances, estimator(table[["a", "b", "c"]]).distances, rtol=0.25, atol=0.2)


def test_a_batch_warns_once_and_jit_leaves_it_to_check():
    x, weights = awkward_batch()
    with pytest.warns(ra.FitWarning, match="3 OK, 1 EXACT_FIT.*member 3") as caught:
        ra.classical(x, weights=weights)
    assert len(caught) == 1
    fit = jax.jit(ra.classical)(x[4])
    assert fit.status == ra.Status.NON_FINITE
    with pytest.raises(ValueError, match="NaN or infinity"):
        fit.check()


@each_estimator
@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((3, 3)), {}, "Too few rows"),
        (np.ones((0, 3)), {}, "empty"),
        (5.0, {}, "single number"),
        ([[1, 2], [3]], {}, "rectangular"),
        (np.ones((9, 2), complex), {}, "real numbers"),
        ([["a", "b"]] * 9, {}, "real numbers"),
        (np.ones((1200, 1001)), {}, "limit is"),
        (shifted() * 1e200, {}, "too large or too small"),
        (shifted(), {"weights": np.ones(5)}, "one entry per row"),
        (shifted(), {"weights": -np.ones(120)}, "negative"),
        (shifted(), {"weights": np.zeros(120)}, "too few rows"),
        (shifted(), {"nan_policy": "propagate"}, "nan_policy must be"),
        (shifted(), {"backend": "torch"}, "backend must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(estimator, x, options, message):
    with pytest.raises(ValueError, match=message):
        estimator(x, **options)


@each_estimator
def test_one_column_integers_and_masks(estimator):
    values = np.random.default_rng(0).poisson(200, 99)
    fit = estimator(values.tolist())
    assert (fit.covariance.shape, fit.covariance.dtype) == ((1, 1), np.float64)
    masked = np.ma.masked_array([*values, 7], [False] * 99 + [True])
    assert_allclose(estimator(masked, nan_policy="omit").location, fit.location)
