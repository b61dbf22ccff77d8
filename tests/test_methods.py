"""What every method promises, on every backend."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustarray as ra
from robustarray._backend import Backend, choice
from tests.methods import METHODS, ROWS, table
from tests.support import Target, host, quietly

each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


def assert_same(method, ours, theirs, tolerance=1e-6, rows=slice(None)):
    assert ours.status == theirs.status
    for name, a, b in zip(method.fields, method.results(ours), method.results(theirs), strict=True):
        a = a[rows] if a.shape[:1] == (ROWS,) else a
        assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=name)


def awkward_batch(method):
    """Stack members that are plain, weighted, padded and incomplete."""
    rows, weights = np.stack([table(seed) for seed in range(4)]), np.ones((4, ROWS))
    if method.weighs:
        weights[1] = np.random.default_rng(0).uniform(0.2, 3, ROWS)
    weights[2, 72:], rows[2, 80:] = 0, np.nan
    rows[3, 5] = np.inf
    return rows, weights


def check_batch(method, fits):
    rows, weights = awkward_batch(method)
    assert list(fits.status) == [0, 0, 0, ra.Status.NON_FINITE]
    assert_same(method, fits[0], method(rows[0]))
    assert_same(method, fits[1], method(rows[1], weights=weights[1] * 1e-7))
    assert_same(method, fits[2], method(rows[2, :72]), rows=slice(72))
    assert np.isnan(method.results(fits[3])[0]).all()


@each_method
def test_batch_members_get_the_answers_they_get_alone_on_numpy(method, target):
    if target.name == ("jax" if method.jit else "jax-jit"):
        pytest.skip("an eager call compiles the same kernels as the jit test, if there is one")
    rows, weights = awkward_batch(method)
    with np.errstate(invalid="ignore"):
        fits = quietly(target.call, method, rows, weights=weights)
    assert type(method.results(fits)[0]) is type(target.asarray(rows))
    check_batch(method, host(fits))


@each_method
def test_the_control_flow_of_a_gpu_gives_the_same_answers(method, monkeypatch):
    monkeypatch.setattr(choice, "Backend", lambda xp, device, *_: Backend(xp, device, on_gpu=True))
    assert_same(method, Target.named("strict").run(method, table()), method(table()))


@pytest.mark.parametrize("method", [m for m in METHODS if m.jit], ids=lambda method: method.name)
def test_it_lowers_for_cuda_whole_and_at_full_precision(method):
    def call(rows):
        with jax.default_matmul_precision("highest"):
            arguments = method.split(rows)
        return method.function(*arguments, **dict(method.options))

    with jax.enable_x64(False):
        traced = jax.jit(call).trace(table().astype(np.float32))
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "callback" not in str(traced.jaxpr)
    assert all("HIGHEST" in line for line in text.splitlines() if "dot_general" in line)


@each_method
def test_float32_stays_float32_and_near_the_float64_fit(method):
    fit = method(table().astype(np.float32))
    assert all(a.dtype == np.float32 for a in method.results(fit) if a.dtype.kind == "f")
    assert_same(method, fit, method(table()), 5e-3)


@each_method
def test_missing_cells_are_refused_by_name_or_left_out(method):
    rows = table()
    rows[72:, 0] = np.nan
    rows.flags.writeable = False
    with pytest.raises(ValueError, match=r"NaN or infinite values in 18 of its rows.*x0 \(18\)"):
        method(rows)
    assert_same(method, method(rows, nan_policy="omit"), method(rows[:72]), rows=slice(72))
    with pytest.raises(ValueError, match="negative"):
        method(table(), weights=np.linspace(-1, 1, ROWS))


@each_method
def test_a_small_memory_budget_changes_nothing(method):
    with ra.config(memory_budget=20_000):
        fit = method(table())
    assert_same(method, fit, method(table()))


@each_method
def test_it_shows_itself_with_the_users_names(method):
    x, *others = method.split(table())
    x = x.reshape(ROWS, -1)
    frame = pd.DataFrame(x, columns=[f"<b>{j}" for j in range(x.shape[1])])
    fit = method.function(frame, *others, **dict(method.options))
    assert_same(method, pickle.loads(pickle.dumps(fit)), method(table()))
    assert fit.summary().startswith(fit.method)
    assert "<b>" not in fit._repr_html_()
    if method.function is not ra.association:
        assert "<b>0" in fit.to_frame().to_csv()
    batch = method(np.stack([table(), table()]))
    assert "2 fits" in batch.summary()
    assert len(batch.to_frame(library="polars")) == 2 * len(fit.to_frame())
