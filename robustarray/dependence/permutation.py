"""A test of independence that repeats the search on permuted responses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustarray._backend.progress import tracked
from robustarray._core import options
from robustarray._core.presentation import Listing, Tabulated
from robustarray._core.status import as_step
from robustarray.cluster.groups import has_weight
from robustarray.dependence.maximum import MaxAssociation, max_association, pose_pair

CELLS_PER_CALL = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Tabulated):
    """The `fit`, the values that `permuted` responses reach (on the host), and the `p_value`."""

    fit: MaxAssociation
    permuted: Any
    p_value: float

    def _shown(self) -> tuple[list[str], Listing]:
        value, count = float(self.fit.value), len(self.permuted)
        headline = f"{self.fit.method}: {value:.4g}; p = {self.p_value:.3g} in {count:,} shuffles"
        return [headline], self.fit.to_numpy()._estimates()


def association_test(
    x: Any,
    y: Any,
    *,
    n_permutations: int = 199,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
    **settings: Any,
) -> PermutationTest:
    """Test whether x and y are independent, by `max_association` with the rows of y shuffled.

    The p-value counts the data as one of the permutations, so it is never zero.

    Parameters
    ----------
    x, y, weights, nan_policy, backend, **settings
        As in `max_association`, for one table and one pair. Weights stay with the rows of x.
    n_permutations, seed : int

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(60, 3))
    >>> ra.association_test(x[:, :2], x[:, 0] + x[:, 2], n_permutations=99).p_value
    0.01
    """
    total = options.whole_number("n_permutations", n_permutations, 1, 10**6)
    rng = np.random.default_rng(options.whole_number("seed", seed, 0))
    problem = pose_pair(x, y, weights, nan_policy, backend)
    be, xp, width = problem.be, problem.be.xp, problem.width - len(problem.attached)
    if problem.x.ndim > 2 or be.is_traced(problem.x) or settings.get("n_pairs"):
        raise ValueError(
            "association_test takes one table and one pair, and does not run under jit."
        )
    fit = max_association(x, y, weights=weights, nan_policy=nan_policy, backend=backend, **settings)
    present = np.flatnonzero(has_weight(problem))
    rows = xp.take(problem.x, be.asarray(present), axis=0)
    mass = None if problem.weights is None else xp.take(problem.weights, be.asarray(present))
    size, found = min(total, max(1, CELLS_PER_CALL // (len(present) * problem.width))), []
    for _ in tracked(range(0, total, size), "Permuting", -(-total // size)):
        index = be.asarray(np.concatenate([rng.permutation(len(present)) for _ in range(size)]))
        shuffled = xp.reshape(xp.take(rows[:, width:], index, axis=0), (size, len(present), -1))
        with as_step():
            found.append(
                be.to_host(
                    max_association(rows[:, :width], shuffled, weights=mass, **settings).value
                )
            )
    permuted = np.concatenate(found)[:total]
    as_high = np.count_nonzero(~(permuted < float(fit.value) - 1e-7))
    return PermutationTest(fit, permuted, float((1 + as_high) / (1 + total)))
