"""The default rules: cells far from what their row suggests, and groups beyond a valley."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._core.calibration import chi2_quantile
from robustarray.book.model import Group
from robustarray.book.residuals import Residuals

# A cell is flagged at this multiple of its column's 1st or 99th percentile.
CELL_RATIO = 2.0
LEAST_CELL_RATIO, SHARE_BEYOND_LIMIT = 1.6, 0.0012
MIN_GROUP_SHARE, MIN_GROUP_ROWS = 0.005, 15
MAX_CANDIDATES, MAX_DIRECTIONS = 1500, 16
SAME_DIRECTION, MEMBER_DIRECTION = 0.75, 0.5
# The density at a valley is at most this share of that at the peak beyond it.
VALLEY_DEPTH = 0.25


def cell_ratios(scores: Any, reach: Any) -> Any:
    """Divide residuals ``(p, n)`` by the percentile on their side."""
    return np.maximum(scores / reach[1][:, None], scores / -reach[0][:, None])


def trusted_reach(residuals: Residuals, grouped: Any) -> tuple[Any, Any]:
    """Take the residuals' percentiles from a set of rows grown outwards from the inner 60%.

    Percentiles of all rows would lie among the outliers, were those over 1%.
    """
    distances = np.where(grouped, np.nan, residuals.distances)
    scores, trusted = residuals.scores, distances <= np.nanquantile(distances, 0.6)
    order = np.argsort(scores, axis=1)
    ascending = np.take_along_axis(scores, order, axis=1)
    # Few rows cannot place a percentile, so the normal's stands in.
    least = max(1.0, 2.6 * 400 / (400 + len(distances)))
    reach = np.full((2, len(scores)), least)
    for _ in range(30):
        for j, (values, rows) in enumerate(zip(ascending, order, strict=True)):
            if len(known := values[trusted[rows] & (values != 0)]):
                rank = min(max(2, len(known) // 100), len(known) - 1)
                reach[:, j] = np.maximum(least, [-known[rank], known[-1 - rank]])
        grown = trusted | (
            (cell_ratios(scores, reach).max(axis=0) <= CELL_RATIO) & ~np.isnan(distances)
        )
        if grown.sum() == trusted.sum():
            break
        trusted = grown
    # Where tails are light, the limit comes in for as long as few trusted rows pass it.
    usual = np.quantile(cell_ratios(scores[:, trusted], reach).max(axis=0), 1 - SHARE_BEYOND_LIMIT)
    tightening = np.clip(usual, LEAST_CELL_RATIO, CELL_RATIO) / CELL_RATIO
    return reach * (tightening if trusted.sum() * SHARE_BEYOND_LIMIT >= 3 else 1), trusted


def fences(scores: Any, trusted: Any) -> Any:
    """Bound each transformed column by carrying on from its 10th and 1st percentiles, ``(2, p)``.

    This catches a value past a hard edge, such as a driver of four, whose residual is modest.
    """
    levels = [[0.1, 0.9], [0.01, 0.99], [0.0005, 0.9995]]
    inner, outer, last = np.nan_to_num(np.nanquantile(scores[:, trusted], levels, axis=1))
    side = np.array([[-1], [1]])
    step = np.maximum(side * (outer - inner), 0.1 + 10 / trusted.sum() ** 0.5)
    return side * np.maximum(side * outer + 2 * step, side * last + step / 2)


def _valley(reach: Any, least_rows: float) -> float | None:
    """Find the first deep valley beyond 3 in the density of a projection's logarithm."""
    logs, step = np.log(np.minimum(reach[reach > 1], 1e6)), 0.03
    counts = np.bincount((logs / step).astype(int), minlength=1)
    width = 2 + 20 / least_rows**0.5
    kernel = np.exp(-0.5 * (np.arange(-25, 26) / width) ** 2)
    density = np.convolve(counts, kernel)[25:-25]
    peak = np.maximum.accumulate(density[::-1])[::-1]
    beyond = np.cumsum(counts[::-1])[::-1]
    places = np.arange(len(counts))
    deep = (
        (density <= VALLEY_DEPTH * peak)
        & (peak - density > 3 * np.sqrt(peak))
        & (beyond >= least_rows)
    )
    deep &= places * step > np.log(3)
    if not deep.any():
        return None
    first = deep.argmax()
    run = density[first : first + np.append(deep[first:], False).argmin()]
    return float(np.exp((first + np.argmax(run <= run.min() + 0.5) + 0.5) * step))


def members(residuals: Residuals, shift: Any, cut: float) -> Any:
    reach = np.asarray(shift) @ residuals.pulls
    return (reach > cut) & (reach > MEMBER_DIRECTION * residuals.distances)


def find_groups(residuals: Residuals) -> list[Group]:
    """Try the directions that far rows share, and keep those along which a valley cuts rows off.

    The density of the distance itself would hide a small group among the other directions' tails.
    """
    offsets, pulls, _, distances, _ = residuals
    least_rows = max(MIN_GROUP_ROWS, MIN_GROUP_SHARE * len(distances))
    far = np.flatnonzero(distances**2 > chi2_quantile(len(offsets), 0.9999))
    each = len(far) / min(len(far), MAX_CANDIDATES) if len(far) else 1.0
    far = far[(np.arange(min(len(far), MAX_CANDIDATES)) * each).astype(int)]
    ways, duals = offsets[:, far] / distances[far], pulls[:, far] / distances[far]
    alike, open_rows = ways.T @ duals > SAME_DIRECTION, np.ones(len(far), bool)
    groups: list[Group] = []
    taken = np.zeros(len(distances), bool)
    for _ in range(MAX_DIRECTIONS):
        support = (alike & open_rows).sum(axis=1) * open_rows
        if support.max(initial=0) * each < least_rows / 2:
            break
        cone = first = alike[support.argmax()] & open_rows
        for _ in range(3):
            shift, dual = ways[:, cone].mean(axis=1), duals[:, cone].mean(axis=1)
            shift /= np.sqrt(abs(shift @ dual))
            near = (shift @ duals > SAME_DIRECTION) & open_rows
            cone = near if near.any() else cone
        open_rows &= ~(cone | first)
        aligned = members(residuals, shift, 0.0) & ~taken
        if (cut := _valley(shift @ pulls[:, aligned], least_rows)) is not None:
            groups.append(Group(tuple(shift.tolist()), cut, ""))
            taken |= members(residuals, shift, cut)
            open_rows &= ~taken[far]
    return groups


def group_numbers(residuals: Residuals, groups: Any) -> Any:
    """Number each row's group from one, with zero for none."""
    numbers = np.zeros(len(residuals.distances), np.int8)
    for number, group in reversed(list(enumerate(groups, start=1))):
        numbers[members(residuals, group.shift, group.cut)] = number
    return numbers
