"""The Forward Search (Atkinson, Riani and Cerioli, 2004; Cerioli, Farcomeni and Riani, 2014)."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array, Backend, record, static_field, tree_map
from robustarray._core import options
from robustarray._core.calibration import bessel, truncation_factor
from robustarray._core.driver import Estimator, pose, solve, with_batch_shape
from robustarray._core.frame import (
    SEARCH_LIMIT,
    Frame,
    column_frame,
    data_noise,
    draw_pilot,
    framed,
    into_frame,
    pilot_frame,
)
from robustarray._core.order import larger, share_of
from robustarray._core.rows import Rows
from robustarray._core.sample import Sample
from robustarray._core.starts import draw_keys
from robustarray._core.table import Table, as_float, sample_rows
from robustarray.scatter import forward_signal
from robustarray.scatter.assembly import fit_fields, place, shape_of
from robustarray.scatter.distances import Reference
from robustarray.scatter.exact_fits import Solution, or_exact_fit
from robustarray.scatter.fit import ScatterFit
from robustarray.scatter.forward_walk import (
    bivariate_scores,
    most_steps,
    schedule_for,
    subset_of_size,
    walk,
)

MAX_COLUMNS = 200
# Steps times rows: a search past this would take hours.
MAX_WORK = 10**10
MAX_RANDOM_CELLS = 2 * 10**7
ENVELOPE_LEVELS = (0.01, 0.5, 0.99, 0.999, 0.9999, 0.99999)


class History(NamedTuple):
    """What it takes to recover any subset: rows may leave, so an order of entry is not enough."""

    columns: Array
    frame: Frame
    order: Array
    moments: Array


@record
class ForwardSearchFit(ScatterFit):
    """The mean and covariance of the rows that a Forward Search finds clean, and its record.

    Attributes
    ----------
    min_distances : array of shape (..., n)
        Entry m is the least distance of a row outside the subset of m rows; NaN up to m = p.
    signal : integer array of shape (...)
        The subset size at which the test signals, or -1.
    entry_step : integer array of shape (..., n)
        The subset size at which each row joined for good; zero if it had no weight.
    random_start_distances : array of shape (..., n_starts, n), or None
        The same curve from each random start.
    """

    min_distances: Array
    signal: Array
    entry_step: Array
    random_start_distances: Array | None
    history: History
    block_size: int | None = static_field(default=None)

    @property
    def envelopes(self) -> dict[float, Any]:
        """Quantiles of `min_distances` on clean data, by level, as NumPy arrays of its shape."""
        defined = ~np.isnan(self._backend.to_host(self.min_distances))
        found = {level: np.full(defined.shape, np.nan) for level in ENVELOPE_LEVELS}
        for member in np.ndindex(self.batch_shape):
            if len(m := np.flatnonzero(defined[member])):
                # They are smooth in the log odds of m, which spares most of the quantiles.
                odds = np.log((m - m[0] + 1) / (m[-1] + 1 - m))
                knots = np.unique(np.searchsorted(odds, np.linspace(odds[0], odds[-1], 3000)))
                for level, values in found.items():
                    exact = forward_signal.envelope(level, m[knots], m[-1] + 1, m[0] - 1)
                    values[member][m] = np.interp(odds, odds[knots], exact)
        return found

    def outliers(
        self, alpha: float | None = None, control: str | None = None, *, calibrated: bool = True
    ) -> Array:
        """Flag the rows that the search left out; its test has a size near 1% for the whole sample.

        With any argument, test each row against the clean rows' fit as `ScatterFit` does.
        """
        if alpha is not None or control is not None or not calibrated:
            return super().outliers(
                0.025 if alpha is None else alpha, control, calibrated=calibrated
            )
        xp, left_out = self._backend.xp, self.robustness_weights == 0
        if self.weights is None:
            return left_out
        edge = xp.max(xp.where(left_out, 0.0, self.distances), axis=-1, keepdims=True)
        return left_out & ((self.weights > 0) | (self.distances > edge))

    def _flags_title(self) -> str:
        return "Outliers by the search's test"

    def at_fraction(self, fraction: float) -> ScatterFit:
        """Give the consistent estimate from the subset that holds this share of the rows.

        Its `robustness_weights` mark the subset. Its p-values ignore how the subset was chosen.
        """
        be, batch = self._backend, self.batch_shape
        flat = tree_map(
            lambda array: be.xp.reshape(array, (-1, *array.shape[len(batch) :])),
            (self.history, self.weights),
        )
        fraction = options.number("fraction", fraction, 0, 1, "(]")
        fit = be.run(_at_fraction, *flat, fraction=fraction, block=self.block_size)
        fit = with_batch_shape(be, fit, batch)
        result: ScatterFit = replace(fit, columns=self.columns, weights=self.weights)
        return result


def forward_search(
    x: Any,
    *,
    block_size: int | None = None,
    n_starts: int = 0,
    weights: Any = None,
    seed: int = 0,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> ForwardSearchFit:
    """Grow a subset from a robust start, and stop before the first row that does not belong.

    Parameters
    ----------
    block_size : int, optional
        Rows added between fits, capped at n / 10. By default one up to 1,000 rows, and
        n / 150 beyond.
    n_starts : int
        Further searches from random subsets, whose curves peak at the size of any cluster.
    x, weights, seed, nan_policy, backend
        As in `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, shifted = ra.datasets.contaminated_normal(200, 3, share=0.1, shift=6)
    >>> fit = ra.forward_search(x)
    >>> bool((fit.outliers() == shifted).all())
    True
    """
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    length, width = problem.length, problem.width
    if block_size is not None:
        block_size = options.whole_number(
            "block_size", block_size, -(-(length**2) // MAX_WORK), length
        )
        # Longer blocks would inflate the test's size.
        block_size = min(block_size, max(1, length // 10))
    n_starts = options.whole_number("n_starts", n_starts, 0, MAX_RANDOM_CELLS // length)
    rng = np.random.default_rng(options.whole_number("seed", seed, 0))
    draws = draw_pilot(length, width), draw_keys(rng, n_starts, length) if n_starts else None
    work_bytes = 24 * min(length, 1000) * (width + 1) ** 2 + 40 * (n_starts + 4) * length
    return solve(
        problem, Estimator(_forward_search, None), draws, work_bytes=work_bytes, block=block_size
    )


def _at_fraction(
    be: Backend, history: History, weights: Array | None, *, fraction: float, block: int | None
) -> ScatterFit:
    xp, (columns, frame, order, moments) = be.xp, history
    table = Table(columns, None, columns.shape[-1])
    if weights is not None:
        table = Table(
            columns, weights[:, None, :], xp.count_nonzero(weights, axis=-1)[:, None, None]
        )
    rows = Rows(be, framed(be, frame, table))
    plan = schedule_for(be, table.count, table.length, table.width + 1, block)
    size = larger(share_of(table.count, fraction), plan.first) + xp.zeros_like(
        order[..., :1], dtype=be.index_dtype
    )
    kept = subset_of_size(be, rows, data_noise(be, frame), moments, order, plan, size)
    shape = shape_of(be, frame, rows.moments(kept))
    share = as_float(be, size, kept) / as_float(be, table.count, kept)
    factor = truncation_factor(be, share, shape.rank, table.width)
    fields = fit_fields(
        be, table, place(be, table, frame, shape), kept, Reference(factor, factor, None)
    )
    return ScatterFit(**fields, method=f"forward_search at {fraction:g}")


def _forward_search(
    be: Backend, table: Table, draws: tuple[Array, Array | None], *, block: int | None
) -> ForwardSearchFit:
    xp, (offsets, keys), width = be.xp, draws, table.width
    pilot = sample_rows(be, table, offsets)
    z = into_frame(be, column_frame(be, table, pilot), table.columns, SEARCH_LIMIT)[:, 1:, :]
    order = bivariate_scores(Sample(be, table._replace(columns=z)))
    del z
    frame = pilot_frame(be, table, pilot)
    rows, noise = Rows(be, framed(be, frame, table)), data_noise(be, frame)
    plan = schedule_for(be, table.count, table.length, width + 1, block)
    path = walk(be, rows, noise, order, plan, recorded=True)
    count = xp.zeros_like(order[..., :1], dtype=be.index_dtype) + table.count
    found = forward_signal.verdict(be, path.curves[:, 0, :], count[:, 0, :], width)
    kept = subset_of_size(be, rows, noise, path.moments, order, plan, found.clean_size[..., None])
    moments = rows.moments(kept)

    random_curves = None
    if keys is not None:
        if table.weights is not None:
            rank = be.cast(be.running_total(table.weights > 0), count.dtype) - 1
            keys = be.take_rows(
                xp.broadcast_to(keys, (count.shape[0], *keys.shape)),
                be.clamp(rank, 0, table.length),
            )
        keys = xp.broadcast_to(be.cast(keys, order.dtype), (count.shape[0], *keys.shape[-2:]))
        random_curves = walk(be, rows, noise, keys, plan, recorded=False).curves

    # The test begins at 60% of the rows, so it would miss a hyperplane that holds fewer.
    half = subset_of_size(be, rows, noise, path.moments, order, plan, (count + width + 1) // 2)
    solution = Solution(frame, moments, kept)
    final_frame, moments, kept = or_exact_fit(
        be, table, solution, offsets, start=rows.moments(half)
    )
    del rows
    # Every block of a batch must record as many steps, whether or not it had weights.
    most = most_steps(table.length, width + 1, block)
    recorded = xp.take(path.moments, be.clamp(be.arange(most), 0, plan.steps - 1), axis=1)
    inflation = bessel(be, xp.sum(kept, axis=-1, keepdims=True))
    placed = place(be, table, final_frame, shape_of(be, final_frame, moments))
    return ForwardSearchFit(
        **fit_fields(be, table, placed, kept, Reference(inflation, xp.ones_like(inflation), None)),
        method="forward_search",
        min_distances=path.curves[:, 0, :],
        signal=found.signal[:, 0],
        entry_step=path.entered[:, 0, :],
        random_start_distances=random_curves,
        history=History(be.copy(table.columns), frame, order, recorded),
        block_size=block,
    )
