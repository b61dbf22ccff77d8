"""ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005), which also serves more columns than rows."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core.frame import Frame, pilot_size, standard_scores
from robustarray._core.order import support_size, trim
from robustarray._core.sample import Sample
from robustarray._core.table import Table, draw_offsets, sample_rows
from robustarray.components.axes import (
    Axes,
    axes_about,
    axes_of_scatter,
    out_of_frame,
    standardised,
    weighted_mean,
)
from robustarray.components.distances import orthogonal_cutoff, project
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.projection import largest_scores
from robustarray.univariate.shortest_half import mcd_of

DIRECTIONS = 250


class PairDraws(NamedTuple):
    offsets: Array
    pairs: Array  # (2, directions), uniform


def draw_pairs(seed: int, length: int) -> PairDraws:
    offsets = draw_offsets(np.random.default_rng((seed, 0)), min(length, pilot_size(1)))
    return PairDraws(
        offsets,
        np.random.default_rng((seed, 1)).integers(2**30, size=(2, DIRECTIONS), dtype=np.int32),
    )


def _outlyingness(be: Backend, z: Table, draws: PairDraws, fraction: float) -> Array:
    """Give each row's largest robust z-score along the lines through random pairs of rows."""
    xp = be.xp
    sample = sample_rows(be, z, draws.offsets)
    count = be.clamp(be.asarray(sample.count), 2, sample.length)
    first, gap = (be.cast(draws.pairs[k, ...], count.dtype) for k in (0, 1))
    ends = first % count, (first % count + 1 + gap % (count - 1)) % count
    one, other = (be.take_rows(sample.columns, xp.reshape(e, (-1, 1, DIRECTIONS))) for e in ends)
    directions = (one - other).mT
    directions = directions / xp.sqrt(be.squared_norms(directions.mT) + 1e-30)[..., None]
    along = Sample(be, sample._replace(columns=directions @ sample.columns))
    centre, spread = mcd_of(along, fraction=fraction, reweight=True)
    axes = xp.concat([-centre, directions], axis=-1) / be.clamp(spread, 1e-5, float("inf"))
    return largest_scores(
        be, axes, xp.concat([xp.ones_like(z.columns[:, :1, :]), z.columns], axis=1)
    )


def robpca(
    be: Backend, table: Table, draws: PairDraws, *, correlation: bool, fraction: float
) -> Axes:
    """Give the axes of the least outlying rows."""
    frame, z = standardised(be, table, draws.offsets, correlation)
    size = support_size(table.count, 1, fraction)
    mass = trim(be, _outlyingness(be, z, draws, fraction), size, table.weights)
    centre = weighted_mean(be, z.columns, mass)
    return out_of_frame(be, frame, centre, *axes_about(be, z.columns - centre, mass), correlation)


def widened(be: Backend, axes: Axes, x: Array, *, k: int) -> tuple[Axes, Array]:
    """Refit the axes on all rows that lie close to the first k, and give the rows' k scores."""
    xp, (length, width) = be.xp, x.shape[-2:]
    apart = project(be, x, axes.location, axes.scale, axes.vectors[..., :k], axes.values)[1]
    close = be.cast(apart <= orthogonal_cutoff(be, apart, axes.weights, True)[..., None], x.dtype)
    mass = xp.reshape(close if axes.weights is None else close * axes.weights, (-1, 1, length))
    unit = xp.sqrt(xp.where(axes.values[..., :1] > 0, axes.values[..., :1], 1.0))
    shift, scale = (xp.reshape(a, (-1, width, 1)) for a in (axes.location, axes.scale * unit))
    z = standard_scores(be, Frame(shift, scale, None), xp.reshape(x, (-1, length, width)).mT)
    centre = weighted_mean(be, z, mass)
    z = z - centre
    values, vectors = axes_about(be, z, mass)
    refitted = replace(
        axes,
        location=xp.reshape(shift + scale * centre, axes.location.shape),
        values=xp.reshape(be.clamp(values, 0.0, float("inf")), axes.values.shape) * unit * unit,
        vectors=xp.reshape(vectors, axes.vectors.shape),
    )
    scores = xp.reshape((vectors[..., :k].mT @ z).mT, (*x.shape[:-1], k))
    return refitted, scores * unit[..., None]


def turned_within(be: Backend, axes: Axes, within: ScatterFit) -> Axes:
    """Turn the leading axes to those of a fit of the scores on them."""
    xp, k = be.xp, within.location.shape[-1]
    inner, leading = axes_of_scatter(be, within, correlation=False), axes.vectors[..., :k]
    return replace(
        axes,
        status=xp.where(axes.status != 0, axes.status, inner.status),
        location=axes.location + axes.scale * (leading @ inner.location[..., None])[..., 0],
        values=xp.concat([inner.values, axes.values[..., k:]], axis=-1),
        vectors=leading @ inner.vectors,
    )
