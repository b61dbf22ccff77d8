import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import threadpoolctl

import robustarray as ra
from robustarray._backend import progress
from tests.support import assert_same_fit, host, shifted


def test_backend_argument_and_default_move_host_data():
    x = shifted()
    assert isinstance(ra.classical(x, backend="jax").location, jax.Array)
    with ra.set_backend("jax"):
        assert isinstance(ra.classical(x).location, jax.Array)
        assert isinstance(ra.classical(x, backend="numpy").location, np.ndarray)
    assert isinstance(ra.classical(x).location, np.ndarray)
    assert isinstance(ra.classical(jax.numpy.asarray(x), backend="numpy").location, np.ndarray)


def test_jax_without_x64_refuses_float64_and_fits_the_rest():
    x = shifted()
    with jax.enable_x64(False):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            ra.mcd(x, backend="jax")
        fit = ra.mcd(x.astype(np.float32), backend="jax")
        np.testing.assert_allclose(fit.p_values(), ra.mcd(x).p_values(), atol=1e-4)
        assert ra.median([2**40, 2**41, 2**42], backend="jax") == 2.0**41
    assert_same_fit(host(fit), ra.mcd(x), tolerance=1e-4)


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"pip install .robustarray\[cuda12\]"):
        ra.mcd(shifted(), backend="cupy")


def test_a_missing_device_is_no_reason_to_use_the_cpu(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("cupy"), "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="no CUDA device"):
        ra.set_backend("cupy")


def test_importing_and_fitting_load_no_optional_library():
    optional = {"jax", "cupy", "pandas", "polars", "pyarrow", "matplotlib", "duckdb", "sklearn"}
    code = "import sys, robustarray; robustarray.mcd([1, 2, 4, 9])"
    code += f"; assert not {optional} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ra.__path__[0] + "/..")


def test_concurrent_fits_agree_and_give_blas_its_threads_back():
    x, before = shifted(40_000), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(ra.mcd, [x] * 3))
    assert_same_fit(fits[0], fits[2], tolerance=0)
    assert threadpoolctl.threadpool_info() == before


def test_progress_shows_when_asked_and_not_off_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    x = np.stack([shifted()] * 8)
    ra.mcd(x)
    assert capsys.readouterr().err == ""
    with ra.config(progress=True):
        ra.mcd(x)
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.parametrize("estimator", [ra.mcd, ra.stahel_donoho, ra.classical])
def test_peak_memory_is_a_small_multiple_of_the_input(estimator):
    x = shifted(500_000, 10)
    tracemalloc.start()
    with ra.config(threads=2):
        estimator(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * x.nbytes + 16 * 2**20


def test_config_refuses_nonsense():
    with pytest.raises(ValueError, match="threads"):
        ra.config.threads = 0
    with pytest.raises(AttributeError):
        ra.config.thread = 2
