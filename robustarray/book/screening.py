"""Flag the rows of a file by their robust distance."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from robustarray._backend import backend_of
from robustarray._core.status import FitWarning
from robustarray.book import numbers
from robustarray.book.reading import open_book
from robustarray.book.writing import TABLE_SUFFIXES, check_destination, write_table
from robustarray.scatter import mcd, stahel_donoho

FALSE_DISCOVERY_RATE = 0.01


def screen_file(
    path: str, columns: list[str], *, out: Any, method: str, backend: Any, decimal: Any
) -> str:
    """Fit the columns, write the rows with their flags, and describe the result."""
    book = open_book(path)
    out = out and check_destination(out, [book.path], TABLE_SUFFIXES)
    names = [book.column_named(name) for name in columns]
    table = pa.concat_tables([book.schema.empty_table(), *book.batches()])
    text = {name: table[name] for name in names if numbers.is_text_type(table[name].type)}
    marks = numbers.decimal_marks(text, decimal)
    for name, mark in marks.items():
        if mark is None:
            raise numbers.ambiguity(name, text[name])
    values = pa.table({n: numbers.as_numbers(table[n], marks.get(n) or ".") for n in names})
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        if method == "mcd":
            fit: Any = mcd(values, support_fraction=0.75, nan_policy="omit", backend=backend)
        else:
            fit = stahel_donoho(values, nan_policy="omit", backend=backend)
    if planes := fit.hyperplanes():
        tied = " and ".join(map(str, planes))
        raise ValueError(f"Cannot fit tied columns: most rows satisfy {tied}. Leave them out.")
    host = backend_of(fit.status).to_host
    flagged = host(fit.outliers(FALSE_DISCOVERY_RATE, "fdr"))
    added = {"distance": host(fit.distances), "p_value": host(fit.p_values()), "outlier": flagged}
    prefix = "robust_" if set(added) & set(table.column_names) else ""
    for name, column in added.items():
        table = table.append_column(prefix + name, pa.array(column))
    if out:
        write_table(iter([table]), out)
    return f"{book.name}: {np.sum(flagged):,} of {len(flagged):,} rows flagged."
