"""What can be checked of the GPU paths without a GPU."""

import re
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

import robustarray as ra
from benchmarks.counting import counted
from robustarray._backend import Backend, choice
from tests.support import SCATTER, Target, assert_same_fit, name_of, shifted

UNIVARIATE = [getattr(ra, name) for name in ra.univariate.__all__ if name.islower()]
# These run only while JAX differentiates, or only on NumPy.
NOT_FOR_CUPY = ("derivatives", "linearised", "differentiation", "jax", "numpy")


def portable_source():
    files = Path(ra.__file__).parent.rglob("*.py")
    return "\n".join(f.read_text() for f in files if not any(k in f.name for k in NOT_FOR_CUPY))


@pytest.mark.parametrize("estimator", [*SCATTER, *UNIVARIATE], ids=name_of)
def test_fits_lower_for_cuda_whole_and_at_full_precision(estimator):
    x, weights = np.ones((25_000, 20), np.float32), np.ones(25_000, np.float32)
    with jax.enable_x64(False):
        traced = jax.jit(estimator).trace(x, weights=weights)
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "callback" not in str(traced.jaxpr)
    assert all("HIGHEST" in line for line in text.splitlines() if "dot_general" in line)


@pytest.mark.parametrize("estimator", [*SCATTER, *UNIVARIATE], ids=name_of)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_control_flow_of_a_gpu_gives_the_same_answers(estimator, weighted, monkeypatch):
    """A GPU takes no short cuts, and looks for convergence only every few steps."""
    monkeypatch.setattr(choice, "Backend", lambda xp, device, *_: Backend(xp, device, on_gpu=True))
    x, weights = shifted(), np.linspace(0, 2, 120) if weighted else None
    ours = Target.named("strict").run(estimator, x, weights=weights)
    if estimator in SCATTER:
        assert_same_fit(ours, estimator(x, weights=weights))
    else:
        np.testing.assert_allclose(ours, estimator(x, weights=weights), rtol=1e-9)


def test_every_name_we_use_exists_in_cupy():
    pytest.importorskip("cupy")
    import array_api_compat.cupy as namespace

    names = set(re.findall(r"\bxp\.((?:linalg\.)?\w+)", portable_source()))
    assert len(names) > 50
    owner = {False: namespace, True: namespace.linalg}
    assert [n for n in names if not hasattr(owner["." in n], n.split(".")[-1])] == []


def test_nothing_uses_the_clip_that_stalls_cupy():
    assert "xp.clip" not in portable_source()


@pytest.mark.parametrize(
    ("estimator", "option"),
    [
        (ra.mcd, "n_starts"),
        (ra.stahel_donoho, "n_directions"),
        (partial(ra.tclust, k=2), "n_starts"),
    ],
    ids=["mcd", "stahel_donoho", "tclust"],
)
def test_launches_and_stalls_do_not_grow_with_starts_or_members(estimator, option):
    x = shifted(60)
    few, many = (counted(partial(estimator, **{option: count}), x) for count in (250, 1500))
    two, eight = (counted(partial(estimator, **{option: 250}), np.stack([x] * b)) for b in (2, 8))
    for kind in ("operations", "stalls"):
        assert 0 < many[kind] <= 1.3 * few[kind]  # other starts may take a few more steps
        assert eight[kind] == two[kind]
