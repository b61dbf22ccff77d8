"""A sample in ascending order, in which the weight of any interval is two look-ups."""

from __future__ import annotations

from typing import NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.sample import Sample


class Ordered(NamedTuple):
    """Absent rows come last, with an infinite value."""

    values: Array  # (b, 1, n)
    weights: Array | None
    before: Array | None  # (b, 1, n + 1): the weight in front of each position

    def mass_before(self, be: Backend, index: Array) -> Array:
        return be.gather(self.before, index)


def totals_before(be: Backend, values: Array) -> Array:
    through = be.running_total(values)
    return be.xp.concat([be.xp.zeros_like(through[..., :1]), through], axis=-1)


def in_order(sample: Sample) -> Ordered:
    be, values, weights = sample.be, sample.fixed(sample.values), sample.weights
    if weights is None:
        return Ordered(be.sort(values), None, None)
    order, values = be.order(be.xp.where(weights > 0, values, be.xp.inf))
    weights = be.gather(weights, order)
    return Ordered(values, weights, totals_before(be, weights))


def windows(be: Backend, ordered: Ordered, mass: Array | int) -> tuple[Array, Array]:
    """For each first position, find the last of the shortest run that holds `mass`.

    Also tells whether there is such a run.
    """
    xp, length = be.xp, ordered.values.shape[-1]
    if ordered.before is None:
        last = xp.broadcast_to(be.arange(length) + (mass - 1), ordered.values.shape)
    else:
        wanted = be.cast(be.asarray(mass), ordered.before.dtype)
        slack = be.clamp(wanted * (64 * float(xp.finfo(ordered.values.dtype).eps)), 0.0, 0.25)
        last = be.search_sorted(
            ordered.before[..., 1:], ordered.before[..., :-1] + (wanted - slack)
        )
    return be.clamp(last, 0, length - 1), last < length
