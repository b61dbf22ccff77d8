"""A look for an exact fit, on behalf of estimators whose own steps do not lead to one."""

from __future__ import annotations

from typing import NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.calibration import REWEIGHTING_LEVEL, cutoff_at_level
from robustarray._core.concentration import concentrate, converge_support
from robustarray._core.frame import (
    Frame,
    data_noise,
    framed,
    framed_for_search,
    is_thin,
    refined,
    search_noise,
    ties_at_centre,
)
from robustarray._core.order import support_size, trim
from robustarray._core.rows import Rows, factorise, rounding
from robustarray._core.search import choose
from robustarray._core.table import Count, Table, as_float, sample_rows
from robustarray.scatter.assembly import place, shape_of

STEPS = 11


class Solution(NamedTuple):
    frame: Frame
    moments: Array  # (b, 1, p + 1, p + 1)
    mass: Array  # (b, 1, n)


def nearly_flat(be: Backend, frame: Frame, moments: Array, whitener: Array) -> Array:
    """Mark the axes of a fit, ``(b, 1, p)``, that are within a hundred times its noise."""
    floor = be.diagonal(data_noise(be, frame)) + rounding(be, moments)
    return (be.diagonal(whitener) ** 2 * floor > 1e-4)[..., 1:]


def first_support(be: Backend, frame: Frame, sample: Table, size: Count, distances: Array) -> Array:
    """Take the nearest `size` rows, from among those tied in one column if there are so many."""
    xp, ties = be.xp, ties_at_centre(be, frame, sample)
    most = be.arange(sample.width)[:, None] == xp.argmax(ties, axis=1, keepdims=True)
    binding = most & (ties >= as_float(be, size, ties))
    apart = xp.any(binding & (sample.columns != frame.centre), axis=1, keepdims=True)
    weights = None if sample.weights is None else be.cast(sample.weights, distances.dtype)
    return be.cast(trim(be, xp.where(apart, xp.inf, distances), size, weights), xp.float32)


def or_exact_fit(
    be: Backend,
    table: Table,
    solution: Solution,
    offsets: Array,
    *,
    start: Array | None = None,
    suspected: Array | None = None,
) -> Solution:
    """Replace a solution by the fit within a hyperplane, if a support's worth of rows is on one.

    The look is a few concentration steps on a sample, from the solution's moments or from
    `start`, for all members or for those ``suspected (b, 1)``.
    """
    xp, frame = be.xp, solution.frame
    drawn = sample_rows(be, table, offsets)
    sample = Rows(be, framed_for_search(be, frame, drawn))
    inner = support_size(drawn.count, table.width)
    moments = be.cast(solution.moments if start is None else start, xp.float32)
    noise = search_noise(be, sample.table.columns)
    distances = sample.squared_distances(factorise(be, moments, noise).whitener)
    first = factorise(be, sample.moments(first_support(be, frame, drawn, inner, distances)), noise)
    fit = concentrate(be, sample, first, inner, STEPS)
    thin = is_thin(be, fit.whitener) if suspected is None else suspected & is_thin(be, fit.whitener)

    def look() -> Solution:
        near = refined(be, frame, fit.whitener[:, 0, ...])
        rows = Rows(be, framed(be, near, table))
        size = support_size(table.count, table.width)
        shape = shape_of(be, near, converge_support(be, rows, size, data_noise(be, near)).moments)
        distances = place(be, table, near, shape).distances
        # The support's own moments are too small by a factor of up to seven.
        cutoff = cutoff_at_level(be, REWEIGHTING_LEVEL, shape.rank, table.width, distances.dtype)[0]
        kept = table.weigh(be.cast(distances <= xp.sqrt(7 * cutoff), distances.dtype))
        found = thin & xp.any(shape.flat, axis=-1)
        return choose(be, found, Solution(near, rows.moments(kept), kept), solution)

    return be.when(xp.any(thin), look, solution)
