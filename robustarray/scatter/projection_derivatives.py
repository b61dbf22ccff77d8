"""How a Stahel-Donoho fit moves. Its directions are held fixed."""

from __future__ import annotations

from dataclasses import replace

from robustarray._backend import Array
from robustarray._backend.autodiff import constant
from robustarray._core.frame import far_limit, into_frame
from robustarray._core.linearised import Linearised, carrying, change, quotient
from robustarray._core.order import support_size
from robustarray.scatter import derivatives
from robustarray.scatter.projection import (
    StahelDonohoFit,
    fading_weights,
    normal_size,
    normal_spread,
)


def _moving_axes(sample: Linearised, axes: Array, u: Array) -> Array:
    """Shift and scale each axis as its median and its spread move."""
    be, xp, width = sample.be, sample.be.xp, len(u) - 1
    size = support_size(sample.count, width)
    spread = normal_spread(be, sample.count, size, axes)

    def follow(block: Array) -> Array:
        scores = block @ u
        if sample.in_weights:
            centre = sample.quantile(scores, xp.zeros_like(block[:, :1]), sample.narrowing)
            moving = sample.quantile(xp.abs(scores - centre), spread, 0.6 * sample.narrowing)
        else:
            centre = sample.median(scores)
            moving = sample.order_statistic(xp.abs(scores - centre), size)
        stretch = quotient(be, change(moving), spread)
        return block * (1 - stretch) - change(centre) * (be.arange(width + 1) == 0)

    return be.blocks(follow, (axes,), axis=0, item_bytes=64 * u.shape[-1])


def stahel_donoho(sample: Linearised, fit: StahelDonohoFit) -> StahelDonohoFit:
    be, xp = sample.be, sample.be.xp
    frame, axes = fit.projections
    u = into_frame(be, frame, sample.values, far_limit(be, axes.dtype) ** 0.5)
    worst = be.blocks(
        lambda block: xp.argmax(xp.abs(axes @ block), axis=0),
        (constant(u),),
        axis=-1,
        item_bytes=16 * len(axes),
    )
    moving = _moving_axes(sample, axes, u)
    outlyingness = xp.abs(xp.sum(moving[worst].mT * u, axis=0, keepdims=True))
    size = support_size(sample.count, len(fit.location))
    cutoff = xp.maximum(fit.full_weight_cutoff, sample.order_statistic(outlyingness, size))
    kept = fading_weights(be, outlyingness, cutoff)

    rows = derivatives.whitened(sample, fit)
    offset = derivatives.moments_offset(sample, rows, kept)
    distances = derivatives.root_of(sample, derivatives.squared_distances(sample, rows, offset))
    factor = normal_size(sample, distances, fit.rank, len(rows))[0]
    growth = be.eye(len(rows), rows.dtype) * change(factor) / constant(factor)
    return replace(
        derivatives.moved(sample, fit, offset._replace(scatter=offset.scatter + growth)),
        outlyingness=carrying(fit.outlyingness, outlyingness[0]),
        robustness_weights=carrying(fit.robustness_weights, kept[0]),
        projections=fit.projections._replace(axes=moving),
    )
