"""How the distances behind Qn and Sn move, without forming any pair."""

from __future__ import annotations

from robustarray._backend import Array
from robustarray._backend.autodiff import constant
from robustarray._core.linearised import Linearised, change, quotient
from robustarray.univariate.ordered import totals_before


class _Neighbours:
    """Looks up what lies at a given distance from each value."""

    def __init__(self, sample: Linearised) -> None:
        self.sample, self.be = sample, sample.be
        xp, self.points = sample.be.xp, constant(sample.values)
        # A row of zero weight keeps its place, since its weight has a derivative.
        placed = (
            self.points if sample.in_weights else xp.where(sample.weights > 0, self.points, xp.inf)
        )
        self.order = xp.argsort(placed, axis=-1)
        self.ascending = self.be.gather(placed, self.order)
        self.before = totals_before(self.be, self.be.gather(sample.shares, self.order))

    def share_within(self, radius: Array) -> Array:
        be = self.be
        low, high = (be.search_sorted(self.ascending, self.points + r) for r in (-radius, radius))
        return be.cast(be.gather(self.before, high) - be.gather(self.before, low), radius.dtype)

    def density(self, radius: Array, half_width: Array) -> Array:
        """Give the rate at which `share_within` grows."""
        gained = self.share_within(radius + half_width) - self.share_within(radius - half_width)
        return constant(quotient(self.be, gained, 2 * half_width))

    def distance_near(self, radius: Array) -> Array:
        """Give the distance to the value that lies most nearly `radius` away."""
        be, xp = self.be, self.be.xp
        found = []
        for side in (-1, 1):
            place = be.search_sorted(self.ascending, self.points + side * radius)
            for index in (place - 1, place):
                index = be.gather(self.order, be.clamp(index, 0, self.sample.count - 1))
                found.append(xp.abs(be.gather(self.sample.values, index) - self.sample.values))
        options = xp.stack(found, axis=-1)
        closest = xp.argmin(xp.abs(options - radius[..., None]), axis=-1, keepdims=True)
        return be.gather(options, closest)[..., 0]


def moving_difference(sample: Linearised, gap: Array) -> Array:
    """Give `gap`, a quantile of the distances between pairs, with its derivative."""
    be, xp, near = sample.be, sample.be.xp, _Neighbours(sample)
    if not sample.in_weights:
        distances = near.distance_near(gap)
        miss = xp.where(sample.weights > 0, xp.abs(distances - gap), xp.inf)
        return gap + change(be.gather(distances, xp.argmin(miss, axis=-1, keepdims=True)))
    density = constant(sample.mean(near.density(gap, gap * sample.narrowing / 2)))
    return gap - quotient(be, change(sample.mean(near.share_within(gap))), density)


def moving_reach(sample: Linearised, reach: Array) -> Array:
    """Give `reach`, each value's distance to the nearest half, with its derivative."""
    near = _Neighbours(sample)
    if not sample.in_weights:
        return reach + change(near.distance_near(reach))
    density = near.density(reach, sample.exact.median(reach) * sample.narrowing / 2)
    return reach - quotient(sample.be, change(near.share_within(reach)), density)
