"""NumPy's namespace without the Python wrappers, which take a tenth of a small fit's time."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np


def _reduction(ufunc: np.ufunc) -> Any:
    reduce: Any = ufunc.reduce

    def reduction(array: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
        return reduce(array, axis, dtype, None, keepdims)

    return reduction


namespace = ModuleType("numpy")
vars(namespace).update(
    vars(np),
    all=_reduction(np.logical_and),
    any=_reduction(np.logical_or),
    max=_reduction(np.maximum),
    min=_reduction(np.minimum),
    prod=_reduction(np.multiply),
    sum=_reduction(np.add),
    reshape=lambda array, shape: array.reshape(shape),
    take=lambda array, index, axis=None: array.take(index, axis),
)
