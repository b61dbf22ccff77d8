"""The MCD from deterministic starts (Hubert, Rousseeuw and Verdonck, 2012)."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustarray._backend import Array, Backend
from robustarray._core import options
from robustarray._core.concentration import concentrate, sample_support
from robustarray._core.driver import Estimator, pose, solve
from robustarray._core.frame import (
    SEARCH_LIMIT,
    column_frame,
    framed_for_search,
    into_frame,
    pilot_frame,
    search_noise,
)
from robustarray._core.order import support_size
from robustarray._core.rows import factorise, rows_for
from robustarray._core.sample import Sample
from robustarray._core.search import best
from robustarray._core.table import Table, draw_offsets, sample_rows
from robustarray.scatter.exact_fits import first_support
from robustarray.scatter.minimum_determinant import DERIVATIVE, converged_fit
from robustarray.scatter.pairwise import MAX_COLUMNS
from robustarray.scatter.six_starts import six_distances
from robustarray.scatter.subsets import SubsetFit
from robustarray.univariate.scale import tau_of

SAMPLE_ROWS = 10_000
STEPS = 50


def det_mcd(
    x: Any,
    *,
    support_fraction: float | None = None,
    reweight: bool = True,
    weights: Any = None,
    nan_policy: str = "raise",
    backend: str | None = None,
) -> SubsetFit:
    """Fit the MCD from six robust starts in place of random ones.

    Up to 10,000 rows, their order does not matter; beyond, the starts use a fixed sample of that
    many. It is only roughly affine equivariant. The parameters are those of `mcd`.

    Examples
    --------
    >>> import robustarray as ra
    >>> x, shifted = ra.datasets.contaminated_normal(500, 3, share=0.3, shift=8)
    >>> bool(ra.det_mcd(x).support[shifted].any())
    False
    """
    settings = options.subset_settings(support_fraction, reweight)
    problem = pose(x, weights, nan_policy, backend, spare_rows=2, max_columns=MAX_COLUMNS)
    offsets = draw_offsets(np.random.default_rng(0), min(SAMPLE_ROWS, problem.length))
    work_bytes = 200 * problem.width * (offsets.size + problem.width)
    return solve(
        problem, Estimator(_det_mcd, DERIVATIVE), offsets, work_bytes=work_bytes, **settings
    )


def _det_mcd(
    be: Backend, table: Table, offsets: Array, *, fraction: float | None, reweight: bool
) -> SubsetFit:
    xp, size = be.xp, support_size(table.count, table.width, fraction)
    sample = sample_rows(be, table, offsets)
    z = into_frame(be, column_frame(be, table, sample), sample.columns, SEARCH_LIMIT)[:, 1:, :]
    standard = Sample(be, sample._replace(columns=z))
    spreads = tau_of(standard)[1]
    standard = standard.over(z / xp.where(spreads > 0, spreads, 1.0))
    distances = six_distances(standard, lambda projections: tau_of(projections)[1])

    frame = pilot_frame(be, table, sample)
    rows = rows_for(be, framed_for_search(be, frame, sample), 12)
    inner = sample_support(be, size, table, sample)
    subsets = first_support(be, frame, sample, inner, distances)
    starts = factorise(be, rows.moments(subsets), search_noise(be, rows.table.columns))
    found = best(be, concentrate(be, rows, starts, inner, STEPS), 1)
    return converged_fit(be, table, frame, found, size, method="det_mcd", reweight=reweight)
