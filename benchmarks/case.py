"""What a row of the benchmark is made of. Data is x, or the pair (x, y)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class R(NamedTuple):
    """A peer in R: a call on `x` and `y`, and the quality of its result `fit`."""

    call: str
    quality: str = "NULL"
    library: str = "rrcov"
    max_cells: float = np.inf


class Python(NamedTuple):
    """A peer in Python: the module that it needs, and a call on that module and the data."""

    module: str
    call: Callable
    quality: Callable = lambda fit, *data: None
    max_cells: float = np.inf


def shifted_normal(shape, seed=2027):
    """Draw standard normal rows, a random 20% of them moved by 5 in every column."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape) + 5 * (rng.random((*shape[:-1], 1)) < 0.2)


class Case(NamedTuple):
    name: str
    shape: tuple[int, ...]
    ours: Callable
    peers: dict[str, R | Python]
    quality: Callable = lambda fit, *data: None
    data: Callable = shifted_normal
    note: str = ""

    def arrays(self):
        made = self.data(self.shape)
        return made if isinstance(made, tuple) else (made,)


def objective(fit, *data):
    return np.mean(fit.objective)
