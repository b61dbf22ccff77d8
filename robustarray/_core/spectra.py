"""Eigenvalues and eigenvectors of symmetric matrices: ordered, signed and differentiable."""

from __future__ import annotations

from robustarray._backend import Array, Backend


def turned(values: Array, vectors: Array, change: Array, noise: Array) -> Array:
    """Follow eigenvectors through a `change`, given in their own basis.

    They turn only where the squared gap between eigenvalues is above `noise`, so ties have a
    derivative of zero and not of infinity.
    """
    gaps = values[..., None, :] - values[..., :, None]
    return vectors + vectors @ (change * gaps / (gaps * gaps + noise))


def with_stable_signs(be: Backend, vectors: Array) -> Array:
    """Make each column's largest entry positive; the first, where several are about as large."""
    xp, rows = be.xp, be.constant(vectors).mT
    large = xp.abs(rows) >= xp.max(xp.abs(rows), axis=-1, keepdims=True) * (1 - 1e-4)
    leading = be.gather(rows, xp.argmax(be.cast(large, xp.int8), axis=-1, keepdims=True))
    return xp.where(leading.mT < 0, -vectors, vectors)


def descending_eigen(be: Backend, matrices: Array) -> tuple[Array, Array]:
    """Decompose matrices, the largest eigenvalue first. Those with NaN count as the identity."""
    xp = be.xp
    finite = xp.all(xp.isfinite(matrices), axis=(-2, -1), keepdims=True)
    matrices = xp.where(finite, matrices, be.eye(matrices.shape[-1], matrices.dtype))
    values, vectors = xp.linalg.eigh(be.constant(matrices))
    values, vectors = xp.flip(values, axis=-1), xp.flip(vectors, axis=-1)
    if be.is_traced(matrices):
        change = vectors.mT @ (matrices - be.constant(matrices)) @ vectors
        unit = xp.where(values[..., :1] > 0, values[..., :1], 1.0)
        noise, relative = 1000 * float(xp.finfo(values.dtype).eps), values / unit
        is_tied = xp.abs(relative[..., None] - relative[..., None, :]) < noise
        vectors = turned(
            relative, vectors, xp.where(is_tied, 0.0, change / unit[..., None]), noise**2
        )
        values = values + be.diagonal(change)
    return values, vectors
