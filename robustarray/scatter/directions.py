"""Directions for projection outlyingness. All follow the data under an affine map."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core.frame import SEARCH_LIMIT, Frame, pilot_size, tied_columns
from robustarray._core.starts import draw_keys, random_subsets, splitting_directions
from robustarray._core.table import Table, draw_offsets
from robustarray.scatter.assembly import Shape

# With fewer directions than this for each column, all come from hyperplanes and rows.
MIN_DIRECTIONS_TO_SPARE = 100


class DirectionDraws(NamedTuple):
    pilot: Array
    small: Array
    keys: Array  # (1, hyperplanes, rows)
    jitter: Array  # (p, p)


def draw_directions(seed: int, total: int, length: int, width: int) -> DirectionDraws:
    streams = [np.random.default_rng((seed, stream)) for stream in range(4)]
    small = draw_offsets(streams[0], min(max(300, 4 * width), length))
    return DirectionDraws(
        draw_offsets(streams[1], min(pilot_size(width), length)),
        small,
        draw_keys(streams[2], max(total // 2, total - 1500), small.shape[1])[None],
        streams[3].standard_normal((width, width), dtype=np.float32),
    )


def _hyperplane_normals(be: Backend, small: Table, draws: DirectionDraws) -> Array:
    xp, z = be.xp, small.columns[:, 1:, :]
    members, width, _ = z.shape
    # Tied rows make singular systems. Jittered, those still give a plane through the rows.
    jitter = be.cast(draws.jitter, z.dtype) * (2e-7 if z.dtype == xp.float32 else 1e-10)

    def normals(keys: Array) -> Array:
        index = be.positions(random_subsets(be, small, keys, width) > 0, width)
        corners = be.take_rows(z, xp.reshape(index, (index.shape[0], 1, -1)))
        corners = xp.reshape(corners.mT, (members, -1, width, width))
        corners = corners + jitter * (1 + xp.abs(corners))
        return be.solve(corners, xp.ones_like(corners[..., :1]))[..., 0]

    each = members * (3 * width * width * be.itemsize(z) + 12 * small.length)
    return be.blocks(normals, (draws.keys,), axis=1, item_bytes=each)


def _tied_axes(be: Backend, frame: Frame, pilot: Table) -> Array:
    """Give the axis of each column that is constant on most rows, and zero for the others."""
    xp, transform = be.xp, frame.transform[:, 1:, 1:]
    identity = xp.broadcast_to(be.eye(pilot.width, transform.dtype), transform.shape)
    return xp.where(tied_columns(be, frame, pilot).mT, be.solve(transform.mT, identity).mT, 0.0)


def first_directions(
    be: Backend,
    frame: Frame,
    pilot: Table,
    sample: Table,
    small: Table,
    draws: DirectionDraws,
    total: int,
) -> Array:
    """Give normals of hyperplanes through p random rows, and directions that split the rows.

    `sample` is `pilot` in the frame, and `small` a smaller sample in it.
    """
    xp = be.xp
    directions = [_hyperplane_normals(be, small, draws)]
    if total >= MIN_DIRECTIONS_TO_SPARE + 4 * pilot.width:
        tame = sample._replace(columns=be.clamp(sample.columns, -SEARCH_LIMIT, SEARCH_LIMIT))
        directions += [splitting_directions(be, tame)[..., 1:], _tied_axes(be, frame, pilot)]
    return xp.concat(directions, axis=1)


def row_directions(be: Backend, fit: Shape, sample: Table, count: int) -> Array:
    """Give the directions in which `count` rows, evenly spread, are farthest from a fit."""
    xp = be.xp
    index = (be.arange(count) * sample.count) // count
    u = be.take_rows(sample.columns, xp.reshape(index, (-1, 1, count)))
    whitener = fit.whitener[:, 0, 1:, :]
    white = (whitener @ u).mT
    return (white / xp.max(xp.abs(white) + 1e-30, axis=-1, keepdims=True)) @ whitener[..., 1:]
