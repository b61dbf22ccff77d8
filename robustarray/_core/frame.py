"""Coordinates in which the bulk of the data is near the origin and roughly spherical.

Every kernel works in such a frame, which is why units, offsets and wild outliers do not matter.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core.order import median, order_statistic, trim
from robustarray._core.rows import Rows, factorise, normalised
from robustarray._core.table import Table, as_float, draw_offsets

# Variance below this, in a frame's units, is lost in a float32 search.
SEARCH_NOISE = 1e-6
SEARCH_LIMIT = 1e6
# A column that the others give to this relative precision is a function of them.
RESOLUTION = 1e-7


class Frame(NamedTuple):
    """The map from x to ``transform @ (1, (x - centre) / scale)``."""

    centre: Array  # (b, p, 1)
    scale: Array  # (b, p, 1)
    transform: Array  # (b, p + 1, p + 1), lower triangular


def far_limit(be: Backend, dtype: Any) -> float:
    """Give the standardised value at which cells are clipped, so that no product overflows."""
    return 1e12 if dtype == be.xp.float32 else 1e100


def into_frame(be: Backend, frame: Frame, columns: Array, limit: float | None = None) -> Array:
    """Map ``columns (b, p, n)`` to ``(b, p + 1, n)``, finite whatever they held."""
    limit = limit or far_limit(be, columns.dtype)
    return be.affine(frame.transform, columns, frame.centre, frame.scale, limit)


def _drawn_in(be: Backend, frame: Frame, columns: Array) -> Array:
    """Bring rows within the far limit along their own direction."""
    xp, offsets = be.xp, columns - frame.centre
    room = xp.min(frame.scale / xp.abs(offsets), axis=-2, keepdims=True) * far_limit(
        be, columns.dtype
    )
    return xp.where(room < 1, frame.centre + offsets * room, columns)


def standard_scores(be: Backend, frame: Frame, columns: Array) -> Array:
    """Centre and scale ``columns (b, p, n)``, finite whatever they held."""
    limit = far_limit(be, columns.dtype)
    scores = be.centred(columns, frame.centre) / frame.scale
    return be.when(
        ~be.xp.all(be.xp.abs(scores) < limit),
        lambda: be.bounded((_drawn_in(be, frame, columns) - frame.centre) / frame.scale, limit),
        scores,
    )


def framed(be: Backend, frame: Frame, table: Table, *, radial: bool = False) -> Table:
    """Map a whole table into a frame. If `radial`, rows too far out keep their direction."""
    columns = be.blocks(
        lambda block: into_frame(be, frame, _drawn_in(be, frame, block) if radial else block),
        (table.columns,),
        axis=-1,
        item_bytes=3 * be.nbytes(frame.centre),
    )
    return table._replace(columns=columns)


def framed_moments(be: Backend, frame: Frame, table: Table, mass: Array) -> Array:
    """Give moments in a frame, ``(b, 1, p + 1, p + 1)``, without keeping the mapped rows."""
    sums = be.blocks(
        lambda columns, weights: be.weighted_gram(into_frame(be, frame, columns), weights),
        (table.columns, mass),
        axis=-1,
        item_bytes=3 * be.nbytes(frame.centre),
        combine=be.xp.add,
    )
    return normalised(sums)


def framed_for_search(be: Backend, frame: Frame, sample: Table) -> Table:
    """Map samples, perhaps several for each member, into a frame in float32."""
    xp = be.xp
    groups = sample.columns.shape[0] // frame.centre.shape[0]
    if groups > 1:
        frame = Frame(*(xp.repeat(part, groups, axis=0) for part in frame))
    columns = be.cast(into_frame(be, frame, sample.columns, SEARCH_LIMIT), xp.float32)
    weights = None if sample.weights is None else be.cast(sample.weights, xp.float32)
    return Table(columns, weights, sample.count)


def search_noise(be: Backend, like: Array) -> Array:
    """Give the `noise` of a search on ``like (..., p + 1, n)``."""
    return be.eye(like.shape[-2], like.dtype) * SEARCH_NOISE


def is_thin(be: Backend, whitener: Array) -> Array:
    """Tell whether a search's fit is too thin, along some axis, for float32 to measure."""
    return be.xp.any(be.diagonal(whitener) ** 2 * SEARCH_NOISE > 0.01, axis=-1)


def data_noise(be: Backend, frame: Frame) -> Array:
    """Give the `noise` that rounding of the data itself leaves, ``(b, 1, p + 1, p + 1)``."""
    xp = be.xp
    eps = float(xp.finfo(frame.centre.dtype).eps)
    spread = eps * xp.abs(frame.centre) / frame.scale + max(RESOLUTION, 2 * eps)
    root = frame.transform[..., 1:] * spread.mT
    return (root @ root.mT)[:, None, ...]


def refined(be: Backend, frame: Frame, whitener: Array) -> Frame:
    """Move to the frame in which a fit, ``whitener (b, p + 1, p + 1)``, is the unit ball."""
    xp = be.xp
    whitener = be.cast(whitener, frame.transform.dtype)
    identity = be.eye(whitener.shape[-1], whitener.dtype)
    usable = xp.all(xp.isfinite(whitener), axis=(-2, -1), keepdims=True)
    # The leading one must stay exactly one, since it counts the rows.
    whitener = xp.where(usable & (be.arange(whitener.shape[-1]) > 0)[:, None], whitener, identity)
    return frame._replace(transform=whitener @ frame.transform)


def column_frame(be: Backend, table: Table, sample: Table) -> Frame:
    """Centre and scale each column by the median and MAD of a sample."""
    xp = be.xp
    values = be.bounded(be.copy(sample.columns), float(xp.finfo(sample.columns.dtype).max) / 4)
    centre = median(be, values, sample.weights, sample.count)
    deviations = be.magnitude(values, centre)
    scale = order_statistic(be, deviations, sample.count // 2 + 1, sample.weights)
    tied = scale == 0

    def untied_scale() -> Array:
        at_centre = sample.weigh(be.cast(deviations == 0, scale.dtype))
        ties = be.cast(xp.ceil(xp.sum(at_centre, axis=-1, keepdims=True)), be.index_dtype)
        rank = ties + 1 + (sample.count - ties) // 4
        quartile = order_statistic(be, deviations, rank, sample.weights)
        return xp.where(
            tied, xp.where(quartile > 0, quartile, _least_gap(be, table, centre)), scale
        )

    scale = be.when(xp.any(tied), untied_scale, scale)
    identity = be.eye(table.width + 1, scale.dtype)
    return Frame(centre, scale, xp.broadcast_to(identity, (centre.shape[0], *identity.shape)))


def _least_gap(be: Backend, table: Table, centre: Array) -> Array:
    """Scale a column that is constant in the sample by its nearest other value in the table."""
    xp = be.xp

    def least(columns: Array, weights: Array | None) -> Array:
        gaps = be.magnitude(columns - centre)
        counted = gaps > 0 if weights is None else (gaps > 0) & (weights > 0)
        return xp.min(xp.where(counted, gaps, xp.inf), axis=-1, keepdims=True)

    gap = be.blocks(
        least,
        (table.columns, table.weights),
        axis=-1,
        item_bytes=3 * be.nbytes(centre),
        combine=xp.minimum,
    )
    return xp.where(xp.isfinite(gap), gap, xp.where(centre == 0, 1.0, xp.abs(centre)))


def ties_at_centre(be: Backend, frame: Frame, sample: Table) -> Array:
    """Give the weight of the rows that are exactly at each column's centre, ``(b, p, 1)``."""
    at_centre = sample.weigh(be.cast(sample.columns == frame.centre, frame.scale.dtype))
    return be.xp.sum(at_centre, axis=-1, keepdims=True)


def tied_columns(be: Backend, frame: Frame, sample: Table) -> Array:
    """Mark the columns, ``(b, 1, p)``, in which one value fills half the rows, as in dummies."""
    ties = ties_at_centre(be, frame, sample)
    return (2 * ties >= as_float(be, sample.count, ties)).mT


def pilot_frame(be: Backend, table: Table, sample: Table) -> Frame:
    """Standardise the columns, then whiten by the half of a sample nearest the medians."""
    frame = column_frame(be, table, sample)
    u = into_frame(be, frame, sample.columns, SEARCH_LIMIT)
    half = (sample.count + table.width + 1) // 2
    inner = trim(be, be.squared_norms(u)[:, None, :], half, sample.weights)
    moments = Rows(be, sample._replace(columns=u)).moments(inner)
    return refined(be, frame, factorise(be, moments, search_noise(be, u)).whitener[:, 0, ...])


def fading_moments(be: Backend, table: Table) -> Array:
    """Give moments of standard (1, z) in which far rows fade. Trimming would lose a rare dummy."""
    reach = 5.0 * table.width
    fading = (reach / be.clamp(be.squared_norms(table.columns), reach, float("inf")))[:, None, :]
    return Rows(be, table).moments(table.weigh(fading * fading))


def round_frame(be: Backend, table: Table, sample: Table) -> Frame:
    """Centre the columns and scale them all alike, which keeps Euclidean geometry."""
    xp, frame = be.xp, column_frame(be, table, sample)
    moved = sample.weigh(be.cast(sample.columns != frame.centre, frame.scale.dtype))
    # A constant column's scale is arbitrary, and must not shrink the others.
    varies = xp.any(moved > 0, axis=-1, keepdims=True)
    counted = varies | ~xp.any(varies, axis=-2, keepdims=True)
    largest = xp.max(xp.where(counted, frame.scale, 0.0), axis=-2, keepdims=True)
    return frame._replace(scale=xp.broadcast_to(largest, frame.scale.shape))


def pilot_size(width: int) -> int:
    return max(1500, 30 * width)


def draw_pilot(length: int, width: int) -> Any:
    """Draw the pilot sample of an estimator that takes no seed."""
    if length <= pilot_size(width):
        return np.zeros((1, length), np.int32)
    return draw_offsets(np.random.default_rng(0), pilot_size(width))
