"""What LTS and S-regression add to the staged search: residuals for distances, and their starts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from robustarray._backend import Array, Backend, tree_map
from robustarray._core.concentration import concentrate, sample_support
from robustarray._core.frame import refined, search_noise, tied_columns
from robustarray._core.rows import Ellipsoids, Rows, factorise, rounding, rows_for
from robustarray._core.search import Draws, Stage, choose, staged_search
from robustarray._core.starts import (
    TOLERATED_SINGULAR_SHARE,
    random_subsets,
    starts_beside,
    whole_sample_start,
)
from robustarray._core.table import Count, Table, sample_rows
from robustarray.regression.design import decoupled, regression_frame
from robustarray.regression.linear_model import LinearModel
from robustarray.regression.newton import Root

RELEASE_STEPS = 15


class ResidualRows(Rows):
    """Rows of (1, z, y), measured by a whitener's last row: their residual over its scale."""

    def __init__(self, inner: Rows, intercept: bool) -> None:
        super().__init__(inner.be, inner.table)
        self.inner, self.intercept = inner, intercept

    def candidate_bytes(self) -> int:
        return self.inner.candidate_bytes()

    def squared_distances(self, whitener: Array) -> Array:
        def squares(u: Array) -> Array:
            residuals = whitener[..., -1, :] @ u
            residuals *= residuals
            return residuals

        each = self.be.nbytes(whitener[..., 0, 0]) + self.be.nbytes(self.table.columns[..., 0])
        return self.be.blocks(squares, (self.table.columns,), axis=-1, item_bytes=each)

    def sums(self, weights: Array) -> Array:
        return self.inner.sums(weights)

    @property
    def dimension(self) -> int:
        return 1

    def log_volume(self, whitener: Array) -> Array:
        volume = -2 * self.be.xp.log(whitener[..., -1, -1])
        return self.be.xp.where(self.be.xp.isfinite(volume), volume, self.be.xp.inf)

    def fit(self, moments: Array, noise: Array) -> Ellipsoids:
        whitener = factorise(self.be, decoupled(self.be, moments, self.intercept), noise).whitener
        return Ellipsoids(whitener, self.log_volume(whitener))

    def over(self, table: Table) -> Rows:
        return ResidualRows(Rows(self.be, table), self.intercept)


def _spanning_subsets(be: Backend, rows: ResidualRows, keys: Array) -> Array:
    """Grow subsets in the keys' order, passing over each row that adds no dimension.

    A singular start thus gains only the rows that it needs (Koller and Stahel, 2017).
    """
    xp, sample = be.xp, rows.table
    u = sample.columns[:, int(not rows.intercept) : -1, :]
    size = u.shape[1]
    u = u / xp.sqrt(be.squared_norms(u) + 1e-30)[:, None, :]
    keys = keys if sample.weights is None else xp.where(sample.weights > 0, keys, 2.0)

    def add(_: Any, state: tuple[Array, ...]) -> tuple[Array, ...]:
        chosen, left, projector = state
        waiting = xp.where(left > 1e-4, keys, 2.0)
        index = xp.argmin(waiting, axis=-1, keepdims=True)
        found = be.cast(be.gather(waiting, index) < 2, u.dtype)
        axis = (projector @ be.take_rows(u, index.mT).mT[..., None])[..., 0]
        axis = axis * found / xp.sqrt(be.squared_norms(axis.mT) + 1e-30)[..., None]
        chosen = chosen + found * be.cast(be.arange(sample.length) == index, u.dtype)
        return chosen, left - (axis @ u) ** 2, projector - axis[..., None] * axis[..., None, :]

    identity = xp.broadcast_to(be.eye(size, u.dtype), (*keys.shape[:2], size, size))
    return be.count_up(size, add, (xp.zeros_like(keys), xp.ones_like(keys), identity))[0]


def _elemental_starts(be: Backend, rows: ResidualRows, keys: Array) -> Ellipsoids:
    xp, sample, noise = be.xp, rows.table, search_noise(be, rows.table.columns)
    moments = rows.moments(
        random_subsets(be, sample, keys, sample.width - 1 - int(not rows.intercept))
    )
    starts = rows.fit(moments, noise)
    floor = rounding(be, moments) + be.diagonal(noise)
    singular = xp.any((floor * be.diagonal(starts.whitener) ** 2)[..., 1:-1] > 0.3, axis=-1)
    common = xp.count_nonzero(singular, axis=-1, keepdims=True) > int(
        2 * TOLERATED_SINGULAR_SHARE * keys.shape[1]
    )

    def grown() -> Ellipsoids:
        return choose(
            be, common, rows.fit(rows.moments(_spanning_subsets(be, rows, keys)), noise), starts
        )

    return be.when(xp.any(common), grown, starts)


def searched_model(
    be: Backend,
    table: Table,
    draws: Draws,
    size: Count,
    intercept: bool,
    stages: Sequence[Stage],
    improve: Callable[..., Ellipsoids],
    variants: Callable[[Rows, Ellipsoids], Ellipsoids] | None = None,
) -> tuple[LinearModel, Array]:
    """Give the model whose response is the best candidate's residual, and its tied columns."""
    xp = be.xp

    def random_starts(rows: Any, keys: Array) -> Ellipsoids:
        starts = _elemental_starts(be, rows, keys)
        return concentrate(be, rows, starts, sample_support(be, size, table, rows.table), 2)

    others = starts_beside(be, draws.keys, table.width - 1) or partial(whole_sample_start, be)

    def other_starts(rows: Rows) -> Ellipsoids:
        return concentrate(be, rows, others(rows), sample_support(be, size, table, rows.table), 1)

    frame, found = staged_search(
        be,
        table,
        draws,
        stages,
        random_starts=random_starts,
        other_starts=other_starts,
        improve=improve,
        variants=variants,
        framing=partial(regression_frame, intercept=intercept),
        prepare=lambda be, sample, count: ResidualRows(rows_for(be, sample, count), intercept),
    )
    whitener = found.whitener[:, 0, ...]
    is_last = (be.arange(table.width + 1) == table.width)[:, None]
    frame = refined(be, frame, xp.where(is_last, whitener, be.eye(table.width + 1, whitener.dtype)))
    tied = tied_columns(be, frame, sample_rows(be, table, draws.offsets[1]))[..., :-1]
    return LinearModel.of(be, table, frame, intercept), tied


def _released(be: Backend, model: LinearModel, root: Root, tied: Array) -> Root:
    """Refit the tied columns alone, by least absolute residuals."""
    xp, design = be.xp, model.design
    identity = xp.broadcast_to(
        be.eye(tied.shape[-1] + 1, root.scale.dtype), design.frame.transform.shape
    )
    moved = be.cast(
        xp.concat([xp.any(tied, axis=-1, keepdims=True), tied], axis=-1), identity.dtype
    )
    moved = moved * design.free
    # Its rows are the plain columns, as coefficients on the whitened ones.
    axes = be.solve(design.frame.transform.mT, identity).mT * moved.mT

    def step(_: Any, coefficients: Array) -> Array:
        residuals = model.residuals(coefficients)
        mass = model.table.weigh(1 / xp.maximum(xp.abs(residuals), root.scale / 4))
        gram = axes @ design.gram(mass) @ axes.mT + identity * (1 - moved)
        move = be.solve(gram, axes @ design.mean(mass * residuals).mT).mT @ axes
        return coefficients + xp.where(xp.isfinite(move), move, 0.0)

    return root._replace(coefficients=be.count_up(RELEASE_STEPS, step, root.coefficients))


def best_root(
    be: Backend, model: LinearModel, tied: Array, converge: Callable[[Root], tuple[Root, Array]]
) -> tuple[Root, Array]:
    """Converge the search's fit, and then again with its dummies released. Keep the lower scale.

    A rare level may be absent from every sample, or its rows all be rejected. `converge` also
    gives each row's mass.
    """
    xp = be.xp

    def attempt(state: tuple[Any, ...]) -> tuple[Any, Array]:
        old, loss, is_first = state
        start = be.when(~is_first, lambda: _released(be, model, old[0], tied), old[0])
        new = converge(start)
        sound = be.when(
            xp.any(tied), lambda: model.design.inverse(model.design.gram(new[1]))[1], loss >= 0
        )
        its_loss = xp.where(sound, new[0].scale, xp.inf)
        better = is_first | ((its_loss < loss) & xp.any(tied, axis=-1, keepdims=True))
        kept = tree_map(lambda a, b: xp.where(better, a, b), (new, its_loss), (old, loss))
        return (*kept, is_first & False), is_first & xp.any(tied)

    origin = model.origin()
    first = (origin, model.response), origin.scale, be.asarray(True)
    found: tuple[Root, Array] = be.repeat(attempt, first, 2)[0]
    return found
