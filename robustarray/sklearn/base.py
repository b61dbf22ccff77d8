"""What the classes share: from their parameters and checked input to a call of ours."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from robustarray._core.inputs import choose_backend, convert

T = TypeVar("T")

FLOATS = [np.float64, np.float32]


@dataclass_transform(kw_only_default=True)
def parameters(cls: type[T]) -> type[T]:
    """Give a class the plain ``__init__`` that scikit-learn reads, from its annotations."""
    return dataclass(eq=False, repr=False, kw_only=True)(cls)


class Wrapper(BaseEstimator):  # type: ignore[misc]
    def _training_data(self, *data: Any, **checks: Any) -> Any:
        return validate_data(self, *data, dtype=FLOATS, ensure_min_samples=2, **checks)

    def _new_rows(self, x: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, x, dtype=FLOATS, reset=False)

    def _settings(self, *left_out: str) -> dict[str, Any]:
        """Give the parameters as a function's options. No `random_state` is a seed of zero."""
        settings = {k: v for k, v in self.get_params(deep=False).items() if k not in left_out}
        if (state := settings.pop("random_state", None)) is not None:
            is_seed = isinstance(state, Integral)
            settings["seed"] = state if is_seed else check_random_state(state).randint(2**31 - 1)
        return settings

    def _call(self, function: Callable[..., Any], x: Any, /, *others: Any, **settings: Any) -> Any:
        be, names = (
            choose_backend(settings.get("backend")),
            getattr(self, "feature_names_in_", None),
        )
        with be.holding_float64():
            rows = convert(x, be, "X")._replace(columns=None if names is None else tuple(names))
            return function(rows, *others, **settings).to_numpy()
