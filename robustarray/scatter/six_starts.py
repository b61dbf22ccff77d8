"""The six deterministic starts of Hubert, Rousseeuw and Verdonck (2012)."""

from __future__ import annotations

from robustarray._backend import Array, Backend
from robustarray._core.order import trim
from robustarray._core.sample import Sample
from robustarray._core.table import as_float
from robustarray.scatter import orthogonalised as pairs


def _rank_shares(sample: Sample) -> Array:
    """Give each value's mid-rank among the rows present, as a plotting position."""
    be, xp, values = sample.be, sample.be.xp, sample.values
    present = values if sample.weights is None else xp.where(sample.weights > 0, values, xp.inf)
    count = as_float(be, sample.count, values)
    below = be.cast(be.search_sorted(be.sort(present), values), values.dtype)
    absent = values.shape[-1] - count
    above = be.cast(be.search_sorted(be.sort(-present), -values), values.dtype) - absent
    return be.clamp(((below + count - above + 1) / 2 - 1 / 3) / (count + 1 / 3), 1e-6, 1 - 1e-6)


def _second_moments(be: Backend, values: Array, weights: Array | None, *, centred: bool) -> Array:
    weights = be.xp.ones_like(values[:, :1, :]) if weights is None else weights
    weights = weights / be.xp.sum(weights, axis=-1, keepdims=True)
    values = values - values @ weights.mT if centred else values
    return (values * weights) @ values.mT


def _first_shapes(sample: Sample) -> Array:
    """Give six rough correlation matrices, ``(b, 6, p, p)``."""
    be, xp, z, weights = sample.be, sample.be.xp, sample.values, sample.weights

    def correlation(values: Array) -> Array:
        covariance = _second_moments(be, values, weights, centred=True)
        spread = xp.sqrt(be.diagonal(covariance) + 1e-30)[..., None]
        return covariance / (spread * spread.mT)

    shares = _rank_shares(sample)
    lengths = xp.sqrt(be.squared_norms(z))[:, None, :]
    inner = trim(be, lengths, (sample.count + 1) // 2, weights)
    identity = xp.broadcast_to(be.eye(z.shape[1], z.dtype), (*z.shape[:2], z.shape[1]))
    axes = pairs.Axes(identity, z[..., :1], xp.ones_like(z[..., :1]))
    shapes = [
        correlation(xp.tanh(z)),
        correlation(shares),
        correlation(be.normal_quantile(shares)),
        _second_moments(be, z / (lengths + 1e-15), weights, centred=False),
        _second_moments(be, z, inner, centred=True),
        pairs.correlations(sample, axes, *pairs.tau_pairs(sample, axes)),
    ]
    return xp.stack(shapes, axis=1)


def six_distances(sample: Sample, spread: pairs.Statistic) -> Array:
    """Give the squared distances ``(b, 6, n)`` of centred and scaled columns from each start.

    A start keeps only its matrix's eigenvectors, along which `spread` measures the rows afresh.
    """
    be, xp = sample.be, sample.be.xp
    members, width, length = sample.values.shape
    vectors = xp.linalg.eigh(_first_shapes(sample)).eigenvectors
    spreads = pairs.along(sample, xp.reshape(vectors.mT, (members, -1, width)), spread)
    spreads = xp.reshape(be.clamp(spreads, 1e-4, float("inf")), (members, 6, width, 1))
    white = xp.reshape(
        vectors @ (vectors.mT / spreads) @ sample.values[:, None, ...], (members, -1, length)
    )
    centred = xp.reshape(white - sample.median(white), (members, 6, width, length))
    return be.squared_norms(centred)
