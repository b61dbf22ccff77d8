"""The nearest points of sorted targets, laid out for blocks of neighbouring targets."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.order import share_of
from robustarray._core.table import Count

# In a shorter window, a core saves less than it costs.
MIN_WINDOW_WITH_CORE = 120
# Nearer its edge, the kernel is too small for a polynomial's rounding.
CORE_REACH = 0.998


class Blocks(NamedTuple):
    """Arrays with one row for each block. Positions count through all groups' points.

    The points from `start` to `stop` serve some target. Those from `low` to `left` are in every
    target's window and before them all, and those from `right` to `high` likewise after: the core.
    """

    targets: Array
    reach: Array
    start: Array
    low: Array
    left: Array
    right: Array
    high: Array
    stop: Array


class Windows(NamedTuple):
    blocks: Blocks
    fringe: int  # the most points outside a core
    core: int  # the most from `low` to `high`; zero if there are no cores
    length: int  # the targets, less the padding of the last block


def windows_of(
    be: Backend, x: Array, count: Count, span: float, targets: Array | None = None
) -> Windows:
    """Find the windows in sorted ``x (g, n)``, whose absent points are infinite.

    The default targets are the points themselves, when all are present.
    """
    xp, (groups, points) = be.xp, x.shape
    length, window = (
        points if targets is None else targets.shape[-1],
        max(2, math.ceil(span * points)),
    )
    size = max(1, min(length, math.ceil(max(12, window**0.5) * min(1, length / points) ** 0.5)))
    padded = be.clamp(be.arange(-(-length // size) * size), 0, length - 1)
    nearest = xp.reshape(be.clamp(be.asarray(share_of(count, span)), 2, points), (-1, 1))
    at = xp.take(x if targets is None else targets, padded, axis=-1)
    # A window moves on once the target passes the midpoint of its first point and the next one.
    ahead = xp.broadcast_to(be.arange(points) + nearest, x.shape)
    following = xp.where(ahead < points, be.gather(x, be.clamp(ahead, 0, points - 1)), xp.inf)
    first = be.search_sorted(x / 2 + following / 2, at)
    if targets is None:
        # Among ties too, a window then holds its own target, which bounds a block's points.
        first = xp.maximum(first, padded - nearest + 1)
    last = be.clamp(first + nearest - 1, 0, points - 1)
    reach = xp.maximum(at - be.gather(x, first), be.gather(x, last) - at)
    at, reach, first, last = (xp.reshape(a, (groups, -1, size)) for a in (at, reach, first, last))

    start, stop, low = first[..., 0], last[..., -1] + 1, first[..., -1]
    inner = xp.max(at - CORE_REACH * reach, axis=-1), xp.min(at + CORE_REACH * reach, axis=-1)
    low = xp.minimum(xp.maximum(low, be.search_sorted(x, inner[0])), stop)
    high = xp.maximum(low, xp.minimum(last[..., 0] + 1, be.search_sorted(x, inner[1])))
    most = min(points, 2 * (window + size)) if targets is None else points
    if window < MIN_WINDOW_WITH_CORE or be.is_traced(high):
        high, core = low, 0
    else:
        core = be.known(xp.max(high - low), most)
    left, right = (
        xp.minimum(xp.maximum(be.search_sorted(x, at[..., j]), low), high) for j in (0, -1)
    )
    fringe = be.known(xp.max(stop - start - (left - low) - (high - right)), most)
    before = points * be.arange(groups)[:, None]
    places: Any = (xp.reshape(a + before, (-1, 1)) for a in (start, low, left, right, high, stop))
    blocks = Blocks(xp.reshape(at, (-1, size)), xp.reshape(reach, (-1, size)), *places)
    return Windows(blocks, fringe, core, length)
