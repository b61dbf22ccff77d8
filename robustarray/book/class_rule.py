"""Risk classes for one batch of a book, and what the batch adds to each class's experience."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from robustarray._backend import host
from robustarray.book.cells import Spelling
from robustarray.book.model import ClassRule, Model
from robustarray.book.residuals import Residuals
from robustarray.cluster.trimmed_fit import Normals, ranked


class Experience(NamedTuple):
    """Each row's exposure, claims and their cost; all zero where one of them is unknown."""

    exposure: Any
    claims: Any
    amount: Any


def completed(model: Model, residuals: Residuals) -> Any:
    """Give rows' offsets ``(p, n)``, a missing cell taking the value that the others suggest."""
    offsets, gaps = residuals.offsets, np.flatnonzero(residuals.present < len(residuals.offsets))
    if gaps.size:
        offsets = offsets.copy()
        offsets[:, gaps] = model.covariances[0] @ residuals.pulls[:, gaps]
    return offsets


def component_scores(rule: ClassRule, offsets: Any) -> Any:
    return np.array(rule.projection) @ (offsets - np.array(rule.origin)[:, None])


def classes_of(rule: ClassRule, offsets: Any) -> Any:
    normals = Normals(*map(np.array, (rule.means, rule.whiteners, rule.peaks)))
    labels = host().run(ranked, normals, component_scores(rule, offsets)).labels
    return labels.astype(np.int32)


def experience_of(rule: ClassRule, spelling: Spelling, batch: pa.Table) -> Experience:
    """Read the columns that the book has. Without an exposure, each row counts as one."""

    def read(name: str | None, otherwise: Any) -> Any:
        return spelling.numbers(batch, name) if name in spelling.names and name else otherwise

    amount = read(rule.amount, np.zeros(batch.num_rows))
    parts = read(rule.exposure, np.ones(batch.num_rows)), read(rule.claims, 1.0 * (amount > 0))
    for name, values in zip((rule.exposure, rule.claims), parts, strict=True):
        if np.any(values < 0):
            raise ValueError(f"{name} cannot be negative, but holds {np.nanmin(values):g}.")
    # Books often leave the cost blank where there was no claim.
    amount = np.where(np.isnan(amount) & (parts[1] == 0), 0.0, amount)
    known = np.isfinite([*parts, amount]).all(axis=0)
    return Experience(*(np.where(known, values, 0.0) for values in (*parts, amount)))


def class_tally(rule: ClassRule, classes: Any, flagged: Any, rows: Experience) -> Counter[Any]:
    """Sum by class. A cost's positive and negative parts go apart, as a Counter needs."""
    terms = {
        "rows": None,
        "flagged": flagged,
        "exposure": rows.exposure,
        "claims": rows.claims,
        "paid": np.maximum(rows.amount, 0),
        "recovered": np.maximum(-rows.amount, 0),
    }
    return Counter(
        {
            ("class", number, name): total
            for name, values in terms.items()
            for number, total in enumerate(np.bincount(classes, values, rule.k).tolist())
        }
    )
