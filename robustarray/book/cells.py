"""From a batch of a book to numbers and segment names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robustarray.book import numbers
from robustarray.book.model import Column, Model


def segment_names(batch: pa.Table, by: Sequence[str]) -> Any:
    parts = [
        pc.fill_null(pc.utf8_trim_whitespace(batch[name].cast(pa.string())), "") for name in by
    ]
    if len(parts) > 1:
        # Doubling the slashes in a value keeps different combinations apart.
        parts = [pc.replace_substring(part, "/", "//") for part in parts]
    return pc.binary_join_element_wise(*parts, " / ") if len(parts) > 1 else parts[0]


def look_up(names: Any, table: dict[str, Any], default: Any) -> Any:
    """Give each row its segment's entry in a table."""
    place = pc.fill_null(pc.index_in(names, pa.array(list(table), pa.string())), len(table))
    return np.array([*table.values(), default])[place.to_numpy()]


@dataclass(frozen=True)
class Spelling:
    """How one file spells the model's column names, and its decimals."""

    names: dict[str, str]
    marks: dict[str, str]

    def numbers(self, batch: pa.Table, name: str) -> Any:
        return numbers.as_numbers(batch[self.names[name]], self.marks.get(name, "."))

    def values(self, batch: pa.Table, columns: Sequence[Column]) -> Any:
        """Give the columns as ``(p, n)``, with NaN for missing cells and codes."""
        values = np.empty((len(columns), batch.num_rows))
        for row, column in zip(values, columns, strict=True):
            row[:] = column.known(self.numbers(batch, column.name))
        return values

    def segments(self, batch: pa.Table, by: Sequence[str]) -> Any:
        return segment_names(batch, [self.names[name] for name in by])

    def fits(self, batch: pa.Table, model: Model) -> Any:
        if not model.by:
            return np.zeros(batch.num_rows, np.intp)
        return look_up(self.segments(batch, model.by), model.segments, 0)

    def weights(self, batch: pa.Table, name: str | None) -> Any:
        """Give case weights, in which a missing one is zero."""
        if name is None:
            return None
        weights = np.nan_to_num(self.numbers(batch, name))
        if weights.min(initial=0) < 0:
            raise ValueError(f"Weights cannot be negative, but {name} holds {weights.min():g}.")
        return weights


def spelling_of(
    sample: pa.Table, names: dict[str, str], numeric: Sequence[str], decimal: Any
) -> Spelling:
    """Settle the decimal marks of the `numeric` columns, or refuse where they are in doubt."""
    text = {
        name: sample[own] for name, own in names.items() if numbers.is_text_type(sample[own].type)
    }
    marks = numbers.decimal_marks(text, decimal)
    for name in numeric:
        if marks.get(name, ".") is None:
            raise numbers.ambiguity(names[name], text[name])
    return Spelling(names, {name: mark or "." for name, mark in marks.items()})
