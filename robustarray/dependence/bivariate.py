"""`association`: one measure of two variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._backend import Array, Backend, record
from robustarray._core import options
from robustarray._core.calibration import bessel
from robustarray._core.driver import Estimator, attach, pose, solve
from robustarray._core.frame import column_frame, standard_scores
from robustarray._core.inputs import Input, choose_backend, convert
from robustarray._core.presentation import Listing
from robustarray._core.result import Result
from robustarray._core.sample import Sample
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table, as_float
from robustarray.dependence.huber import huber_plane
from robustarray.dependence.measures import INDICES, MEASURES, made_consistent
from robustarray.univariate.scale import NORMAL_MAD


@record
class Association(Result):
    """A measure of association. It converts to a float, or to a NumPy array.

    Attributes
    ----------
    value : array of shape (...)
    """

    value: Array

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._backend.to_host(self.value), dtype, copy=copy)

    def _size(self) -> str:
        if self.batch_shape or self._backend.is_traced(self.value):
            return "two variables"
        return ", ".join(f"{value:.6g}" for value in np.atleast_1d(self))

    def _brief_estimates(self) -> Listing:
        return []

    def _estimates(self) -> Listing:
        return [("measure", [self.method]), ("value", [self.value])]


def association(
    x: Any,
    y: Any,
    *,
    measure: str = "spearman",
    consistent: bool = False,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> Association:
    """Measure how two variables go together, from -1 to 1.

    Parameters
    ----------
    x, y : arrays of shape (..., n)
        Leading axes broadcast. Each column of a data frame is one variable, and so is each
        of an (n, p) array beside n values.
    measure : {"spearman", "kendall", "quadrant", "huber", "pearson"}
        Ties get mid-ranks, and Kendall's is tau-b. "huber" is the correlation of `m_scatter`.
    consistent : bool
        Whether to turn the measure into the correlation at which a normal has it.
    weights, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> ra.association([1, 2, 3, 4], [1, 3, 2, 400], measure="kendall")
    <Association kendall: 0.666667, OK>
    """
    be = choose_backend(backend, x, y, weights)

    given = convert(x, be, "x"), convert(y, be, "y")

    def variables(own: Input, other: Input) -> Array:
        shape, others = own.values.shape, other.values.shape
        if len(shape) != 2:
            return own.values
        if shape[1] == 1:
            return own.values[:, 0]
        is_table = own.columns or (others in ((shape[0],), (shape[0], 1)) and shape[0] != shape[1])
        return own.values.mT if is_table else own.values

    first, second = variables(*given), variables(*given[::-1])
    rows = Input(be, first[..., None] if first.ndim else first, None)
    problem = pose(rows, weights, nan_policy, backend, spare_rows=None, max_columns=1, min_rows=2)
    return solve(
        attach(problem, "y", second),
        Estimator(
            _association, "robustarray.dependence.derivatives:association", takes_settings=True
        ),
        measure=options.choice("measure", measure, MEASURES),
        consistent=options.flag("consistent", consistent),
    )


def constant_columns(be: Backend, table: Table) -> Array:
    xp, z = be.xp, table.columns
    low, high = (
        z if table.weights is None else xp.where(table.weights > 0, z, end)
        for end in (xp.inf, -xp.inf)
    )
    return xp.min(low, axis=-1) == xp.max(high, axis=-1)


def standard_table(be: Backend, table: Table) -> tuple[Table, Array]:
    """Centre by medians, and scale by MADs or, where those are zero, by standard deviations."""
    xp, frame = be.xp, column_frame(be, table, table)
    sample = Sample(be, table._replace(columns=be.copy(standard_scores(be, frame, table.columns))))
    spread = sample.median(xp.abs(sample.values), magnitudes=True) / NORMAL_MAD

    def with_ties() -> Array:
        count, centred = (
            as_float(be, table.count, spread),
            sample.values - sample.mean(sample.values),
        )
        plain = xp.sqrt(sample.mean(centred * centred) * bessel(be, count))
        return xp.where(spread > 0, spread, xp.where(plain > 0, plain, 1.0))

    spread = be.when(xp.any(spread == 0), with_ties, spread, cheap=True)
    return table._replace(columns=sample.values / spread), frame.scale * spread


def measured(be: Backend, table: Table, measure: str, consistent: bool) -> tuple[Array, Array]:
    """Give the association of two columns, and its status."""
    xp, dtype = be.xp, table.columns.dtype
    if measure in ("pearson", "huber"):
        columns = be.copy(standard_scores(be, column_frame(be, table, table), table.columns))
    else:
        given, limit = table.columns, float(xp.finfo(dtype).max) / 4
        columns = be.when(
            ~((xp.min(given) > -limit) & (xp.max(given) < limit)),
            lambda: be.bounded(be.copy(given), limit),
            given,
            cheap=True,
        )
    rows = table._replace(columns=columns)
    checks = [(xp.any(constant_columns(be, rows), axis=-1), Status.SINGULAR)]
    if measure == "huber":
        plane, moving = huber_plane(be, rows)
        value = plane.correlation(be)
        # With four fifths of one variable tied, or of both, the estimate collapses onto them.
        flat = xp.minimum(plane.xx, plane.yy) < 1e-6 * (plane.xx + plane.yy) + 1e-10
        # On a line, only rounding is left to move.
        unsettled = moving & (1 - xp.abs(value) > float(xp.finfo(dtype).eps) ** 0.6)
        checks += [(flat[:, 0, 0], Status.EXACT_FIT), (unsettled[:, 0], Status.NOT_CONVERGED)]
    else:
        y = Sample(be, rows._replace(columns=rows.columns[:, 1:, :]))
        value = be.cast(INDICES[measure](y)(rows.columns[:, :1, :]), dtype)
    value = made_consistent(xp, measure, value) if consistent else value
    return be.clamp(value[:, 0], -1.0, 1.0), first_problem(be, *checks)


def _association(
    be: Backend, table: Table, _: None, *, measure: str, consistent: bool
) -> Association:
    value, status = measured(be, table, measure, consistent)
    return Association(status=status, method=measure, value=value)
