"""Where rows lie within the span of the components and off it, and how far is too far."""

from __future__ import annotations

from robustarray._backend import Array, Backend
from robustarray._core.calibration import bessel, chi2_quantile
from robustarray._core.sample import Sample
from robustarray._core.table import as_float, with_weights
from robustarray.scatter.distances import nan_where_incomplete, norms
from robustarray.univariate.scale import NORMAL_MAD, standardise

LEVEL = 0.975
NORMAL_QUANTILE = chi2_quantile(1, 2 * LEVEL - 1) ** 0.5


def rounding_level(be: Backend, values: Array) -> Array:
    """Give the eigenvalue, ``(..., 1)``, that cannot be told from zero."""
    return values[..., :1] * (8 * float(be.xp.finfo(values.dtype).eps))


def project(
    be: Backend, x: Array, location: Array, scale: Array, loadings: Array, values: Array
) -> tuple[Array, Array]:
    """Give the scores ``(..., k, n)`` of rows, and their distances from the components' span."""
    xp, eps = be.xp, float(be.xp.finfo(x.dtype).eps)
    offset = xp.max(xp.abs(location / scale), axis=-1, keepdims=True)
    noise = be.constant(4 * eps * offset + eps**0.75 * xp.sqrt(xp.abs(values[..., :1])))

    def measure(columns: Array) -> tuple[Array, Array]:
        centred = be.centred(columns, location[..., None]) / scale[..., None]
        scores = loadings.mT @ centred
        rest = centred - loadings @ scores
        # Rounding must not make outliers of rows that lie in the span.
        inside = norms(be, be.constant(rest)) <= noise + eps**0.75 * norms(be, be.constant(scores))
        apart = xp.where(inside, 0.0, norms(be, xp.where(inside[..., None, :], 1.0, rest)))
        return scores, nan_where_incomplete(be, apart, columns)

    return be.blocks(measure, (x.mT,), axis=-1, item_bytes=4 * be.nbytes(location))


def orthogonal_cutoff(be: Backend, apart: Array, weights: Array | None, robust: bool) -> Array:
    """Take the distances to the power 2/3 to be normal, as Wilson and Hilferty's rule has it."""
    xp, length = be.xp, apart.shape[-1]
    roots = xp.reshape(xp.where(xp.isnan(apart), 0.0, be.constant(apart)), (-1, 1, length)) ** (
        2 / 3
    )
    sample = Sample(be, (roots, None, length))
    if weights is not None:
        table = with_weights(be, roots, xp.reshape(be.constant(weights), roots.shape))
        sample = Sample(be, table._replace(columns=xp.where(table.weigh(roots) > 0, roots, 0.0)))
    if robust:
        centre, spread, _ = standardise(sample)
        spread = spread / NORMAL_MAD
    else:
        centre = sample.mean(sample.values)
        factor = bessel(be, as_float(be, sample.count, roots))
        spread = xp.sqrt(sample.mean((sample.values - centre) ** 2) * factor)
    return xp.reshape((centre + NORMAL_QUANTILE * spread) ** 1.5, apart.shape[:-1])
