"""The exact bound on the ratio of eigenvalues (Fritz, Garcia-Escudero and Mayo-Iscar, 2013)."""

from __future__ import annotations

from robustarray._backend import Array, Backend


def restricted(be: Backend, values: Array, sizes: Array, ratio: float) -> Array:
    """Clip positive ``values (..., k, p)`` to the interval ``[m, ratio * m]`` of most likelihood.

    The loss in likelihood has a slope in m of the sign of what clipping adds, less what it takes
    divided by `ratio`. That is rising and piecewise linear, so its root follows from running sums
    over the corners.
    """
    xp, flat = be.xp, (*values.shape[:-2], -1)
    mass = xp.reshape(xp.broadcast_to(sizes[..., None], values.shape), flat)
    lows, nothing = xp.reshape(values, flat), xp.zeros_like(mass)
    corners = xp.concat([lows, lows / ratio], axis=-1)
    order = xp.argsort(corners, axis=-1, stable=False)
    corners = be.gather(corners, order)
    raised = be.gather(xp.concat([mass, nothing], axis=-1), order)
    lowered = be.gather(xp.concat([nothing, mass], axis=-1), order)

    def clipped_sum(terms: Array | float) -> Array:
        """Sum over the values that are clipped when m is just past each corner."""
        after = xp.flip(
            xp.cumulative_sum(xp.flip(lowered * terms, axis=-1), axis=-1, include_initial=True),
            axis=-1,
        )
        return xp.cumulative_sum(raised * terms, axis=-1) + after[..., 1:]

    weight, total = clipped_sum(1.0), clipped_sum(corners)
    passed = xp.count_nonzero(weight * corners <= total, axis=-1, keepdims=True)
    place = be.clamp(passed - 1, 0, corners.shape[-1] - 1)
    weight, total, corner = (be.gather(array, place) for array in (weight, total, corners))
    least = xp.where(weight > 0, total / weight, corner)[..., None]
    return xp.minimum(xp.maximum(values, least), ratio * least)
