"""Settings for the tests, and for the examples in the docstrings and the docs."""

import os
from importlib.metadata import version

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
# CuPy and JAX share a GPU here, and so do the test processes.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# The tests compile far more than they run.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# XLA aborts on a flag that it does not know.
if version("jaxlib").startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


@pytest.fixture(autouse=True)
def _fresh_state(tmp_path, monkeypatch):
    import jax
    import matplotlib.pyplot as plt

    jax.config.update("jax_enable_x64", True)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
