"""Which p-values count as findings."""

from __future__ import annotations

from robustarray._backend import Array, Backend

CONTROLS = (None, "fdr", "family")


def rejections(
    be: Backend, p_values: Array, counted: Array | None, alpha: float, control: str | None
) -> Array:
    """Test along the last axis. Only `counted` rows that have a p-value enter the family."""
    xp = be.xp
    if control is None:
        return p_values < alpha
    counted = ~xp.isnan(p_values) if counted is None else counted & ~xp.isnan(p_values)
    tests = be.cast(xp.count_nonzero(counted, axis=-1, keepdims=True), p_values.dtype)
    if control == "family":
        return p_values < -xp.expm1(xp.log1p(be.asarray(-alpha, tests.dtype)) / tests)
    ordered = be.sort(xp.where(counted, p_values, xp.inf))
    limits = alpha * be.cast(be.arange(ordered.shape[-1]) + 1, tests.dtype) / tests
    return p_values <= xp.max(xp.where(ordered <= limits, limits, -1.0), axis=-1, keepdims=True)
