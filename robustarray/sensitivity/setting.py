"""The sample that a statistic is studied at, and points to add to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from robustarray._backend import Array, Backend, backend_named, backend_of, tree_map
from robustarray._core.inputs import Names, choose_backend, common_shape, convert

Statistic = Callable[[Array, Array], Any]


class Setting(NamedTuple):
    be: Backend
    x: Array  # (n,) or (n, p)
    weights: Array  # (n,), summing to one
    columns: Names

    def points(self, at: Any) -> Array:
        """Read points as ``(m,)`` or ``(m, p)``, like the sample."""
        be, row = self.be, tuple(self.x.shape[1:])
        points = convert(at, be, "at", dtype=self.x.dtype, wanted=self.columns).values
        if tuple(points.shape) == row or (points.ndim <= 1 and row == (1,)):
            points = be.xp.reshape(points, (-1, *row))
        if tuple(points.shape[1:]) != row or points.shape[0] == 0:
            wanted = f"(points, {row[0]})" if row else "(points,)"
            raise ValueError(f"at must have shape {wanted}, not {tuple(points.shape)}.")
        if not be.is_traced(points) and not bool(be.xp.all(be.xp.isfinite(points))):
            raise ValueError("at holds NaN or infinity.")
        return points


def read_setting(x: Any, weights: Any, be: Backend) -> Setting:
    xp = be.xp
    _, values, columns = convert(x, be, "x")
    if values.ndim not in (1, 2) or 0 in values.shape:
        raise ValueError(f"x must have shape (n,) or (n, p), not {tuple(values.shape)}.")
    length = values.shape[0]
    if weights is None:
        weights = xp.ones(length, dtype=values.dtype, device=be.device)
    weights = convert(weights, be, "weights", dtype=values.dtype).values
    if common_shape(weights, (length,)) != (length,):
        raise ValueError(f"weights must have shape ({length},), not {tuple(weights.shape)}.")
    total = xp.sum(weights)
    if not be.is_traced(total) and not bool(
        (xp.min(weights) >= 0) & (total > 0) & (total < xp.inf)
    ):
        raise ValueError("weights must be finite and not negative, and some must be positive.")
    return Setting(be, values, weights / total, columns)


@contextmanager
def on_jax(x: Any, weights: Any) -> Iterator[tuple[Setting, Callable[[Any], Any]]]:
    """Move a sample to JAX at its own precision. Also give the way back for results."""
    jax = backend_named("jax")
    home = choose_backend("numpy" if choose_backend(None, x).name != "jax" else None, x)
    _, values, columns = convert(x, home, "x")
    target = choose_backend(None, x)

    def back(tree: Any) -> Any:
        if target.name == "jax":
            return tree
        return tree_map(lambda array: target.asarray(backend_of(array).to_host(array)), tree)

    with jax.holding_float64() if values.dtype == home.xp.float64 else nullcontext():
        yield read_setting(values, weights, jax)._replace(columns=columns), back
