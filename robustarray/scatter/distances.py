"""Mahalanobis distances of rows in the user's units, and their p-values."""

from __future__ import annotations

from typing import NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.calibration import freedom_of

# In units of the noise across a hyperplane.
ON_PLANE_TOLERANCE = 10.0


class Metric(NamedTuple):
    """``whitener @ (x - location)`` is standard normal, but for its `flat` axes."""

    whitener: Array  # (..., p, p)
    flat: Array  # (..., p)


class Reference(NamedTuple):
    """The law of the distances on clean normal data.

    A row's distance from the fit without it follows a scaled F law. For a plain or a reweighted
    covariance this gives the Beta and F tests of Cerioli (2010).
    """

    inflation: Array  # (...): the covariance over the weighted second moments
    stretch: Array  # (...): how much wider than those moments the clean rows spread
    size: Array | None  # (...): the rows that the fit is worth; None if its weights tell


def _scaled_norms(be: Backend, vectors: Array) -> Array:
    xp = be.xp
    top = xp.max(xp.abs(vectors), axis=-2)
    scaled = top * xp.sqrt(be.squared_norms(vectors / xp.where(top > 0, top, 1.0)[..., None, :]))
    return xp.where(xp.isfinite(scaled), scaled, xp.inf)


def norms(be: Backend, vectors: Array) -> Array:
    """Give lengths along the last axis but one, without overflow. NaN counts as infinite."""
    xp = be.xp
    plain = xp.sqrt(be.squared_norms(vectors))
    finite = xp.isfinite(plain)
    return be.when(
        ~xp.all(finite), lambda: xp.where(finite, plain, _scaled_norms(be, vectors)), plain
    )


def nan_where_incomplete(be: Backend, scores: Array, columns: Array) -> Array:
    """Give rows with a NaN or infinite cell no score."""
    xp = be.xp
    return xp.where(xp.all(xp.isfinite(columns), axis=-2), scores, xp.nan)


def mahalanobis(be: Backend, columns: Array, location: Array, metric: Metric) -> Array:
    """Measure ``columns (..., p, n)``. Rows off an exact fit's hyperplane get infinity."""
    xp = be.xp
    flat, is_exact = metric.flat[..., None], xp.any(metric.flat)

    def measure(block: Array) -> Array:
        white = metric.whitener @ be.centred(block, location[..., None])
        plain = xp.sqrt(be.squared_norms(white))

        def with_care() -> Array:
            within = _scaled_norms(be, xp.where(flat, 0.0, white))
            across = xp.max(xp.abs(xp.where(flat, white, 0.0)), axis=-2)
            distances = xp.where(across <= ON_PLANE_TOLERANCE + within, within, xp.inf)
            return nan_where_incomplete(be, distances, block)

        return be.when(is_exact | ~xp.all(xp.isfinite(plain)), with_care, plain)

    row_bytes = 3 * be.nbytes(location)
    return be.blocks(measure, (columns,), axis=-1, item_bytes=row_bytes)


def calibrated_p_values(
    be: Backend, distances: Array, rank: Array, reference: Reference, mass: Array, *, fitted: bool
) -> Array:
    """Test ``distances (..., m)`` from a fit that gave its rows the weights ``mass (..., n)``.

    `fitted` says that the distances are those of the same rows.
    """
    xp = be.xp
    freedom = freedom_of(be, rank, distances.dtype)[..., None]
    mass = be.constant(mass)
    shares = mass / xp.sum(mass, axis=-1, keepdims=True)
    concentration = xp.sum(shares * shares, axis=-1, keepdims=True)

    def test(distances: Array, own: Array | None) -> Array:
        squared = distances * distances * reference.inflation[..., None]
        others = 1 / concentration if reference.size is None else reference.size[..., None]
        if own is not None:
            # Sherman and Morrison's formula takes the row out of the fit.
            left = 1 - own - xp.where(own > 0, own * squared, 0.0)
            squared = xp.where(left <= 0, xp.inf, squared / left)
            others = (1 - own) ** 2 / be.clamp(concentration - own * own, 1e-30, 1.0)
        ratio = squared / (reference.stretch[..., None] * (others + 1))
        spare = others - freedom
        tail = be.ratio_tail(freedom, be.clamp(spare, 0.25, 1e30), ratio)
        # The other rows span no more than a hyperplane, so they cannot judge this one.
        tail = xp.where(spare < 0.01, 1.0, tail)
        tail = xp.where(xp.isinf(distances), 0.0, tail)
        return xp.where(xp.isnan(distances), xp.nan, tail)

    own = shares if fitted and reference.size is None else None
    row_bytes = 16 * be.nbytes(distances[..., 0])
    return be.blocks(test, (distances, own), axis=-1, item_bytes=row_bytes)


def chi2_p_values(be: Backend, distances: Array, rank: Array) -> Array:
    freedom = freedom_of(be, rank, distances.dtype)[..., None]
    squared = distances * distances
    return be.xp.where(be.xp.isinf(squared), 0.0, be.chi2_tail(freedom, squared))
