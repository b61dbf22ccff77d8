"""Which backend an array belongs to, and where host data goes."""

from __future__ import annotations

import importlib
from typing import Any

import array_api_compat as compat
import numpy as np

from robustarray._backend.base import Backend
from robustarray._backend.numpy_namespace import namespace
from robustarray._backend.on_cupy import CupyBackend
from robustarray._backend.on_numpy import NumpyBackend
from robustarray._backend.settings import config
from robustarray._backend.trees import introduce_records_to_jax

BACKEND_NAMES = ("numpy", "cupy", "jax")
_EXTRAS = {"cupy": "cuda12", "jax": "jax"}

_default = "numpy"


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'Install it with: pip install "robustarray[{extra}]"'
        ) from error


def _jax_backend(on_gpu: bool) -> Backend:
    import jax.numpy as jnp

    from robustarray._backend.on_jax import JaxBackend

    return JaxBackend(jnp, None, on_gpu, config.memory_budget)


def backend_named(name: str) -> Backend:
    """Return a backend on its library's current device."""
    if name not in BACKEND_NAMES:
        raise ValueError(f"backend must be 'numpy', 'cupy' or 'jax', not {name!r}.")
    library = np if name == "numpy" else require(name, _EXTRAS[name])
    introduce_records_to_jax()
    if name == "numpy":
        return NumpyBackend(namespace, None, False, config.memory_budget)
    if name == "jax":
        return _jax_backend(library.default_backend() != "cpu")
    if not library.is_available():
        raise RuntimeError(
            "CuPy is installed but finds no CUDA device. Check the driver with nvidia-smi, and "
            'install the matching extra: pip install "robustarray[cuda12]" (or cuda13).'
        )
    return backend_of(library.empty(0))


def host() -> Backend:
    return backend_named("numpy")


def backend_of(array: Any) -> Backend:
    """Return the backend that holds an array."""
    if isinstance(array, np.ndarray | np.generic):
        return backend_named("numpy")
    if compat.is_jax_array(array):
        return backend_named("jax")
    if compat.is_dask_array(array):
        raise ValueError("Dask arrays lack the linear algebra needed here. Call .compute() first.")
    xp, device = compat.array_namespace(array), compat.device(array)
    if compat.is_cupy_array(array):
        return CupyBackend(xp, device, True, config.memory_budget)
    return Backend(xp, device, False, config.memory_budget)


def default_backend() -> Backend:
    """Return the backend for host data."""
    return backend_named(_default)


class set_backend:
    """Choose where host data (NumPy arrays, lists and tables) is fitted.

    The choice takes effect at once and holds for the whole process; in a ``with`` statement
    it is undone at the end. Arrays already on a device stay there.

    Examples
    --------
    >>> import robustarray as ra
    >>> with ra.set_backend("numpy"):
    ...     ra.classical([1.0, 2.0, 6.0]).location
    array([3.])
    """

    def __init__(self, name: str) -> None:
        global _default
        backend_named(name)
        self._previous, _default = _default, name

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        global _default
        _default = self._previous
