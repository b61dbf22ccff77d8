"""Improve a sample's fit with every row of a book that is larger than the sample."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from robustarray._backend import Backend, host
from robustarray._core.calibration import REWEIGHTING_LEVEL, chi2_quantile
from robustarray.book.cells import Spelling
from robustarray.book.model import Model
from robustarray.book.reading import Book
from robustarray.book.request import Request
from robustarray.book.residuals import measure
from robustarray.book.workers import Workers


def _inner_sums(
    model: Model, spelling: Spelling, weights: str | None, be: Backend, batch: pa.Table
) -> Any:
    """Sum (1, offset) times itself over the complete rows inside the pooled fit's cutoff."""
    residuals, width = measure(be, model, spelling, batch), len(model.fitted)
    inner = (residuals.present == width) & (
        residuals.distances**2 <= chi2_quantile(width, REWEIGHTING_LEVEL)
    )
    mass = inner * (1.0 if weights is None else spelling.weights(batch, weights))
    u = np.concatenate([np.ones((1, len(mass))), residuals.offsets])
    return host().weighted_gram(u[None], mass[None, None])[0, 0]


def refined(
    model: Model, book: Book, request: Request, workers: Workers, spelling: Spelling, rows: int
) -> Model:
    """Reweight the sample's pooled fit once more, on every row of the book."""
    names = [*(column.name for column in model.fitted), *filter(None, [request.weights])]
    task = partial(_inner_sums, model, spelling, request.weights)
    sums: Any = sum(
        workers.map(
            task, book.batches(list(dict.fromkeys(names))), "Refining", book.batch_count(rows)
        )
    )
    moments, width = sums / sums[0, 0], len(model.fitted)
    shift = moments[0, 1:]
    factor = REWEIGHTING_LEVEL / special.chdtr(width + 2, chi2_quantile(width, REWEIGHTING_LEVEL))
    covariance = factor * (moments[1:, 1:] - np.outer(shift, shift))
    # The cutoff may shed the last rows off a tie, and then the sample's fit is the sounder.
    if np.linalg.eigvals(np.linalg.solve(model.covariances[0], covariance)).real.min() < 0.2:
        return model
    return replace(model, locations=model.locations + shift, covariances=covariance[None])
