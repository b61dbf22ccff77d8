"""The staged search: many starts on few rows, then few survivors on many rows.

An estimator supplies its starts and its step. The schedule never depends on the number of rows,
only the samples do, so a padded member goes the same way as it would alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from robustarray._backend import Array, Backend, tree_map
from robustarray._core import options
from robustarray._core.frame import Frame, framed_for_search, pilot_frame, pilot_size
from robustarray._core.rows import Rows, rows_for
from robustarray._core.starts import draw_keys
from robustarray._core.table import MAX_SAMPLE, Table, draw_offsets, sample_rows

# The starts are shared among several samples, since one may by chance be mostly outliers.
GROUPS = 5
FIRST_SURVIVORS = 50
MAX_STARTS = 100_000


class Candidates(Protocol):
    """A named tuple of arrays shaped ``(b, k, ...)``."""

    @property
    def objective(self) -> Array: ...


T = TypeVar("T")
C = TypeVar("C", bound=Candidates)


class Stage(NamedTuple):
    sample: int  # 1 for the pilot sample, 2 and 3 for larger ones
    steps: int
    survivors: int
    beyond: int = 0  # the stage is only for members with more rows than this
    same_within: float = 0.0  # candidates with objectives this close count as one
    varied: bool = False  # whether variants of the candidates join them first


class Draws(NamedTuple):
    """The random numbers of one search, the same for every backend and batch member."""

    keys: Array  # (groups, starts in a group, rows)
    offsets: tuple[Array, ...]  # one for each sample


def draw_search(seed: int, starts: int, length: int, width: int) -> Draws:
    starts = options.whole_number("n_starts", starts, 1, MAX_STARTS)
    seed = options.whole_number("seed", seed, 0)
    groups = min(GROUPS, starts)
    rng = np.random.default_rng(seed)
    sizes = (max(300, 8 * width), pilot_size(width), max(6000, 40 * width), MAX_SAMPLE)
    offsets = [draw_offsets(np.random.default_rng((seed, 1)), min(sizes[0], length), groups)]
    # Samples of different sizes have different strata, so they can share their offsets.
    shared = draw_offsets(np.random.default_rng((seed, 2)), length)
    offsets += [shared[:, :size] for size in sizes[1:]]
    keys = draw_keys(rng, groups * math.ceil(starts / groups), offsets[0].shape[1])
    return Draws(keys.reshape(groups, -1, keys.shape[1]), tuple(offsets))


def search_bytes(draws: Draws, width: int) -> int:
    """Give the memory that one member's search holds at a time."""
    groups, per_group, length = draws.keys.shape
    return int(groups * per_group * (8 * length + 16 * (width + 1) ** 2))


def choose(be: Backend, first: Array, one: T, other: T) -> T:
    """Take the arrays of `one` where ``first (b, k)`` holds, and those of `other` elsewhere."""
    chosen: T = tree_map(
        lambda a, b: be.xp.where(first[(..., *[None] * (a.ndim - 2))], a, b), one, other
    )
    return chosen


def descent(
    be: Backend,
    step: Callable[[C, Any], tuple[C, Any]],
    start: C,
    memory: Any,
    limit: int,
    least_gain: Array | None = None,
    least_fall: float = 0.0,
) -> tuple[C, Array]:
    """Step each candidate until its objective fails to fall. Give its best, and if it still falls.

    ``step(candidates, memory)`` returns both anew. The first step is always taken, since the
    start's objective may come from other rows. For there to be another, a step must gain the share
    `least_gain` of the objective, and the amount `least_fall`.
    """
    xp = be.xp

    def advance(state: tuple[C, Any, Array]) -> tuple[Any, Array]:
        old, memory, active = state
        new, memory = step(old, memory)
        active = active & (new.objective < old.objective)
        if not be.certainly(xp.all(active)):
            new = choose(be, active, new, old)
        if least_gain is not None:
            active = active & (old.objective - new.objective > least_gain * xp.abs(new.objective))
        if least_fall:
            active = active & (old.objective - new.objective > least_fall)
        return (new, memory, active), xp.any(active)

    unknown = xp.full_like(start.objective, xp.inf)
    start = start._replace(objective=unknown)  # type: ignore[attr-defined]
    found, _, active = be.repeat(advance, (start, memory, unknown > 0), limit)
    return found, active


def descend(
    be: Backend, step: Callable[[C, Any], tuple[C, Any]], start: C, memory: Any, limit: int
) -> C:
    return descent(be, step, start, memory, limit)[0]


def best(be: Backend, candidates: C, count: int, same_within: float = 0.0) -> C:
    """Keep the candidates with the lowest objectives, one of each before any repeat."""
    xp, objective = be.xp, candidates.objective
    order = xp.argsort(objective, axis=-1, stable=True)
    if count > 1:
        ranked = be.gather(objective, order)
        repeats = xp.concat(
            [ranked[:, :1] < -xp.inf, ranked[:, 1:] <= ranked[:, :-1] + same_within], axis=-1
        )
        order = be.gather(order, xp.argsort(be.cast(repeats, xp.int8), axis=-1, stable=True))
    members, total = objective.shape
    count = min(count, total)
    index = xp.reshape(order[:, :count] + total * be.arange(members)[:, None], (-1,))

    def pick(array: Array) -> Array:
        flat = xp.reshape(array, (members * total, *array.shape[2:]))
        return xp.reshape(xp.take(flat, index, axis=0), (members, count, *array.shape[2:]))

    result: C = tree_map(pick, candidates)
    return result


def staged_search(
    be: Backend,
    table: Table,
    draws: Draws,
    stages: Sequence[Stage],
    *,
    random_starts: Callable[[Rows, Array], C],
    other_starts: Callable[[Rows], C] | None,
    improve: Callable[..., C],
    framing: Callable[[Backend, Table, Table], Frame] = pilot_frame,
    prepare: Callable[[Backend, Table, int], Rows] = rows_for,
    fits_per_candidate: int = 1,
    variants: Callable[[Rows, C], C] | None = None,
) -> tuple[Frame, C]:
    """Return the pilot frame, and the survivors of the last stage within it, best first.

    ``random_starts(rows, keys)`` makes and steps starts on the small samples. The best of them go
    through the stages, with `other_starts` from the pilot sample.
    ``improve(rows, candidates, steps)`` takes up to that many steps. `prepare` wraps a sample
    in the `Rows` that suit a number of candidates.
    """
    xp = be.xp
    members = table.columns.shape[0]
    groups, per_group, _ = draws.keys.shape
    pilot = sample_rows(be, table, draws.offsets[1])
    frame = framing(be, table, pilot)

    def rows_of(sample: int, candidates: int) -> Rows:
        drawn = pilot if sample == 1 else sample_rows(be, table, draws.offsets[sample])
        return prepare(be, framed_for_search(be, frame, drawn), candidates * fits_per_candidate)

    def run(function: Callable[[Any], C], rows: Rows, seeds: Any) -> C:
        each = rows.candidate_bytes() * fits_per_candidate
        return be.blocks(function, (seeds,), axis=1, item_bytes=each)

    joined = partial(tree_map, lambda *parts: xp.concat(parts, axis=1))
    small = rows_of(0, per_group)
    found = run(partial(random_starts, small), small, xp.tile(draws.keys, (members, 1, 1)))
    found = best(be, found, math.ceil(FIRST_SURVIVORS / groups))
    found = tree_map(lambda a: xp.reshape(a, (members, -1, *a.shape[2:])), found)
    sample, rows = 1, rows_of(1, FIRST_SURVIVORS)
    if other_starts is not None:
        found = joined(found, other_starts(rows))
    for stage in stages:
        # A larger sample is tried only by the members that have more rows to give.
        seen = max(
            stage.beyond, draws.offsets[stage.sample - 1].shape[1] if stage.sample > 1 else 0
        )
        if table.length <= seen:
            break
        if stage.sample != sample:
            sample, rows = stage.sample, rows_of(stage.sample, found.objective.shape[1])
        if stage.varied and variants is not None:
            found = joined(found, variants(rows, found))
        stepped = run(partial(improve, rows, steps=stage.steps), rows, found)
        if seen and table.weights is not None:
            stepped = choose(be, table.count[:, 0, :] > seen, stepped, found)
        found = best(be, stepped, stage.survivors, stage.same_within)
    return frame, found
