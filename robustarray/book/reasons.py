"""Why a row was flagged, in the book's own units."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robustarray.book.model import Column, Group, Model
from robustarray.book.residuals import Residuals
from robustarray.book.transforms import original_units

# A second cell is named if its residual is nearly as large: either may be the wrong one.
NEARLY_AS_LARGE = 0.85


def rounded(values: Any, digits: int = 3) -> Any:
    """Round to significant digits, but never past the units of a number below 10,000."""
    size = np.floor(np.log10(np.where(values == 0, 1.0, np.abs(values))))
    places = np.clip(np.maximum(digits - 1 - size, np.where(size == 3, 0, -300)), -300, 300)
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    return np.round(values * up / down) * down / up + 0.0


def short(value: Any) -> str:
    return f"{float(rounded(np.asarray(value, float))):,.12g}"


def _text(values: Any) -> Any:
    return pa.array(rounded(values, 10)).cast(pa.string())


def _expected(column: Column, values: Any) -> Any:
    assert column.transform is not None
    assert column.limits is not None
    values = np.clip(original_units(column.transform, values), *column.limits)
    return rounded(np.round(values) if column.whole else values)


def _one_cell(model: Model, names: Any, values: Any, predicted: Any, which: Any) -> Any:
    rows = np.arange(len(which))
    expected = predicted[which, rows]
    for j in np.unique(which):
        expected[which == j] = _expected(model.fitted[j], expected[which == j])
    words = pc.take(names, which), " is ", _text(values[which, rows])
    return pc.binary_join_element_wise(
        *words, " where the rest of the row suggests ", _text(expected), ""
    )


def cell_reasons(
    model: Model,
    names: list[str],
    values: Any,
    scores: Any,
    residuals: Residuals,
    rows: Any,
    blamed: Any,
) -> Any:
    """Name each row's `blamed` cell, or else the one that its other cells explain least."""
    precisions = np.broadcast_to(residuals.precisions, values.shape)[:, rows]
    pulls, values, spelled = residuals.pulls[:, rows], values[:, rows], pa.array(names)
    sizes = np.where(np.isnan(values), -1.0, np.abs(pulls) / np.sqrt(precisions))
    predicted, each = scores[:, rows] - pulls / precisions, np.arange(len(rows))
    first = np.where(blamed[rows] >= 0, blamed[rows], sizes.argmax(axis=0))
    largest, sizes[first, each] = sizes[first, each], -1.0
    second = sizes.argmax(axis=0)
    close = sizes[second, each] >= NEARLY_AS_LARGE * largest
    close &= blamed[rows] < 0
    other = _one_cell(model, spelled, values, predicted, np.where(close, second, first))
    reason = _one_cell(model, spelled, values, predicted, first)
    return pc.if_else(close, pc.binary_join_element_wise(reason, other, "; or "), reason)


def range_reasons(column: Column, name: str, values: Any) -> Any:
    others = "values" if column.common is None else f"values other than {short(column.common)}"
    ending = f" where its {others} are usually near {short(column.usual)}"
    return pc.binary_join_element_wise(f"{name} is ", _text(values), ending, "")


def described_group(
    group: Group, members: Any, model: Model, residuals: Residuals, values: Any, scores: Any
) -> Group:
    """Say which columns set a group apart, in the book's own units."""
    predicted = (scores - residuals.pulls / residuals.precisions)[:, members]
    strength, parts = np.abs(np.median(residuals.scores[:, members], axis=1)), []
    for j in np.argsort(-strength)[:3]:
        if strength[j] > 0.7 * strength.max():
            theirs, expected = np.nanmedian(values[j, members]), np.nanmedian(predicted[j])
            column = model.fitted[j]
            suggested = short(_expected(column, expected))
            parts.append(
                f"{column.name} around {short(theirs)} "
                f"where the rest of their rows suggests {suggested}"
            )
    return replace(group, description="; ".join(parts))
