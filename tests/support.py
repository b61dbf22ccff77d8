"""The backends and estimators that the tests run over, and their data."""

import json
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import array_api_strict
import jax
import numpy as np
import pytest

import robustarray as ra
from robustarray._backend import backend_named, backend_of, tree_map

array_api_strict.set_array_api_strict_flags(boolean_indexing=False, data_dependent_shapes=False)

EAGER = ("numpy", "strict", "jax", "cupy", "jax-gpu", *["torch"] * bool(find_spec("torch")))
EVERY = (*EAGER, "jax-jit")
MAIN = (ra.classical, ra.mcd, ra.stahel_donoho)
EQUIVARIANT = (*MAIN, ra.m_scatter, ra.mve, ra.s_scatter, ra.mm_scatter)
SCATTER = (*EQUIVARIANT, ra.gk, ra.ogk, ra.det_mcd, ra.mrcd, ra.forward_search)
ROBUST = SCATTER[1:]


def name_of(value):
    return getattr(value, "__name__", None)


def host(tree):
    return tree_map(lambda array: np.asarray(backend_of(array).to_host(array)), tree)


class Target(NamedTuple):
    name: str
    asarray: Callable

    @classmethod
    def named(cls, name):
        if name == "numpy":
            return cls(name, np.asarray)
        if name == "strict":
            return cls(name, array_api_strict.asarray)
        if name == "torch":
            return cls(name, lambda array: import_module(name).from_numpy(np.array(array)))
        try:
            if name == "cupy":
                return cls(name, backend_named("cupy").asarray)
            device = jax.devices("gpu" if name == "jax-gpu" else "cpu")[0]
        except (ImportError, RuntimeError):
            pytest.skip("no GPU")
        return cls(name, lambda array: jax.device_put(np.asarray(array), device))

    def call(self, function, *arrays, weights=None, **options):
        """Run a function here, and return its result on this backend."""
        arrays, weights = tree_map(self.asarray, (arrays, weights))
        if self.name == "jax-jit":
            return _jitted(function, tuple(options.items()))(*arrays, weights=weights)
        return function(*arrays, weights=weights, **options)

    def run(self, function, *arrays, **options):
        return host(self.call(function, *arrays, **options))


@cache
def _jitted(function, options):
    return jax.jit(partial(function, **dict(options)))


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=ra.FitWarning):
        return function(*arguments, **options)


def shifted(n=120, p=3, seed=0, share=0.2):
    """Draw correlated rows, the first `share` of which are outliers."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    x[: round(share * n)] += 7
    return x @ (np.eye(p) + 0.4 * rng.uniform(-1, 1, (p, p)))


@cache
def reference():
    """Load the peers' results, which ``python -m benchmarks.reference`` regenerates."""
    return json.loads(Path(__file__).with_name("reference.json").read_text())


def log_determinant(rows):
    return np.linalg.slogdet(np.atleast_2d(np.cov(rows.T)))[1]


def assert_same_fit(ours, theirs, tolerance=1e-8, rows=slice(None)):
    close = partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance)
    assert ours.status == theirs.status
    close(ours.location, theirs.location)
    close(ours.covariance, theirs.covariance)
    close(ours.distances[rows], theirs.distances)
    close(ours.robustness_weights[rows], theirs.robustness_weights)
