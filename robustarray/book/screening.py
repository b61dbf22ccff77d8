"""`screen`, and what it returns."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import pyarrow as pa

from robustarray._core import options
from robustarray.book import description, numbers
from robustarray.book.cells import Spelling, spelling_of
from robustarray.book.findings import Findings
from robustarray.book.learning import learn
from robustarray.book.model import Model
from robustarray.book.reading import PARQUET_SUFFIXES, Book, open_book
from robustarray.book.request import read_request
from robustarray.book.sampling import draw
from robustarray.book.workers import workers_for
from robustarray.book.writing import (
    TABLE_SUFFIXES,
    check_destination,
    whole_or_nothing,
    write_table,
)

MODEL_SUFFIXES, REPORT_SUFFIXES = (".json",), (".html", ".htm")


class Queued(NamedTuple):
    rank: int
    row: int  # counted from one
    id_names: tuple[str, ...]
    ids: tuple[Any, ...]
    kind: str
    distance: float | None
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Screening:
    """A model of a book and, unless it was just loaded, the book's flags.

    Attributes
    ----------
    model : Model
    table : table
        The book's rows in order, then `distance`, `p_value`, `outlier`, `kind`, `rank` and
        `reason`. It is of the input's kind, or an Arrow table for a file. To write a book that is
        larger than memory, use `write`.
    drift : list of Drift, or None
        After `score`, how far each column has moved.
    """

    model: Model
    drift: list[description.Drift] | None = None
    _findings: Findings | None = None
    _source: Any = None

    @property
    def _found(self) -> Findings:
        if self._findings is None:
            raise ValueError("A loaded model has no rows. Call score(table_or_path) on it.")
        return self._findings

    def _typed_rows(self, label: str | None = None) -> Iterator[pa.Table]:
        """Give the rows, with a text file's columns as numbers where that loses nothing."""
        book = self._found.book
        types = numbers.lossless_types(book.batches()) if book.is_text else {}
        for batch in self._found.rows_with_flags(label=label):
            yield (
                batch.cast(pa.schema((f.name, types.get(f.name, f.type)) for f in batch.schema))
                if types
                else batch
            )

    @cached_property
    def table(self) -> Any:
        if self._source is None:
            return pa.concat_tables(self._typed_rows())
        frame = nw.from_native(self._source, eager_only=True)
        added = nw.from_arrow(
            pa.concat_tables(self._found.added_columns()), backend=frame.implementation
        )
        if (index := nw.maybe_get_index(frame)) is not None:
            added = nw.from_native(added.to_native().set_axis(index))
        return frame.with_columns(*added.iter_columns()).to_native()

    def queue(self, length: int = 20) -> list[Queued]:
        """List the flagged rows of highest rank."""
        found, queue, start = self._found, [], 0
        ids = [name for name in self.model.ids if name in found.book.schema.names]
        guessed = [c.name for c in self.model.columns if c.why.startswith(("an id", "a label"))]
        ids = ids or [name for name in guessed if name in found.book.schema.names][:1]
        for batch in found.rows_with_flags(ids) if ids else found.added_columns():
            rows = np.flatnonzero(batch[found.prefix + "rank"].to_numpy() <= length)
            for row, cells in zip(rows.tolist(), batch.take(rows).to_pylist(), strict=True):
                rank, *rest = (
                    cells[found.prefix + name] for name in ("rank", "kind", "distance", "reason")
                )
                queue.append(
                    Queued(rank, start + row + 1, tuple(ids), tuple(cells[i] for i in ids), *rest)
                )
            start += batch.num_rows
        return sorted(queue, key=lambda queued: queued.rank)

    def summary(self) -> str:
        """Say what was flagged, and what was done with each column and segment."""
        lines = []
        for queued in self.queue(5) if self._findings else ():
            named = ", ".join(
                f"{name} {value}" for name, value in zip(queued.id_names, queued.ids, strict=True)
            )
            lines.append(f"{named or f'row {queued.row}'}: {queued.reason}")
        return description.summary_of(self.model, self._findings, self.drift, lines)

    def __repr__(self) -> str:
        return (
            f"<Screening {description.headline(self._findings) if self._findings else self.model}>"
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.summary())}</pre>"

    def _destination(self, path: Any, suffixes: tuple[str, ...]) -> Path:
        return check_destination(
            path, [self._findings.book.path] if self._findings else [], suffixes
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Stream `table` to a CSV or Parquet file."""
        target = self._destination(path, TABLE_SUFFIXES)
        typed = target.name.lower().endswith(PARQUET_SUFFIXES)
        write_table(
            self._typed_rows("Writing") if typed else self._found.rows_with_flags(label="Writing"),
            target,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `load` and the ``score`` command."""
        with whole_or_nothing(self._destination(path, MODEL_SUFFIXES)) as draft:
            draft.write_text(self.model.to_json(), encoding="utf-8")

    def _report_opening(self) -> tuple[str, list[str]]:
        """Give the report's subject, and any sections that come before the screening's own."""
        return "Screening", []

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained HTML page: the summary, the queue, columns, segments and plots."""
        from robustarray.book.report import QUEUE_ROWS, report_of

        with whole_or_nothing(self._destination(path, REPORT_SUFFIXES)) as draft:
            queue = self.queue(QUEUE_ROWS)
            page = report_of(self.model, self._found, self.drift, queue, *self._report_opening())
            draft.write_text(page, encoding="utf-8")

    def score(
        self,
        source: Any,
        *,
        decimal: str | None = None,
        backend: str | None = None,
        client: Any = None,
    ) -> Self:
        """Flag another table or file with this model, matching columns by name."""
        model, book = self.model, open_book(source)
        decimal = options.choice("decimal", decimal, (None, ".", ","))
        numeric = [column.name for column in (*model.fitted, *model.checked)]
        for name in model.classes.experience if model.classes else ():
            # A new book may have no claims yet.
            with suppress(ValueError):
                numeric += [name] if book.column_named(name) else []
        names = {name: book.column_named(name) for name in (*numeric, *model.by)}
        by = [names[name] for name in model.by]
        drawn = draw(book, list(dict.fromkeys(names.values())), by, fill_segments=False)
        spelling = checked_spelling(book, drawn.table, names, numeric, decimal)
        with workers_for(backend, client) as workers:
            findings = Findings(book, model, spelling, drawn, workers)
        return type(self)(
            model, description.drift_of(model, findings), findings, kept_frame(source, book)
        )


def kept_frame(source: Any, book: Book) -> Any:
    return None if book.path or isinstance(source, dict) else source


def checked_spelling(
    book: Book, sample: pa.Table, names: dict[str, str], numeric: list[str], decimal: str | None
) -> Spelling:
    """Settle the decimal marks, and refuse any of the `numeric` columns that is not."""
    spelling = spelling_of(sample, names, numeric, decimal)
    for name in numeric:
        cells = sample[names[name]]
        if not numbers.may_hold_numbers(cells.type) or (
            numbers.stray_cells(cells, spelling.numbers(sample, name)).mean() > 0.5
        ):
            raise ValueError(f"Column {names[name]} of {book.name} does not hold numbers.")
    return spelling


def screen(
    source: Any,
    *,
    columns: Any = None,
    by: Any = None,
    weights: str | None = None,
    id: Any = None,
    exposure: str | None = None,
    claims: Any = None,
    method: str = "mcd",
    rule: str = "cell",
    alpha: float | None = None,
    decimal: str | None = None,
    backend: str | None = None,
    client: Any = None,
) -> Screening:
    """Find the rows of a book that are worth a look, with a reason for each.

    Parameters
    ----------
    source : table or path
        A pandas, Polars or Arrow table, a dictionary of columns, or a CSV, Parquet or Excel file.
    columns : names, optional
        The columns to screen. By default, all that hold amounts.
    by : names, optional
        Fit each combination of these columns' values on its own.
    weights : name, optional
        Case weights for the fit.
    id, exposure, claims : names, optional
        Columns to keep out of the fit. The ids name rows in the summary and the report.
    method : str
        The estimator: "mcd", "det_mcd", "mve", "s_scatter", "mm_scatter", "stahel_donoho", "ogk"
        or "classical".
    rule : {"cell", "chi2", "fdr"}
        The default suits real books. The others are the textbook tests, for normal data.
    alpha : float, optional
        The error rate of "chi2" (0.025) or "fdr" (0.01).
    decimal : {".", ","}, optional
        The decimal mark of numbers held as text, where the book leaves it in doubt.
    backend : {"numpy", "cupy", "jax"}, optional
    client : dask.distributed.Client or address, optional
        A cluster to spread batches and segments over.

    Examples
    --------
    >>> import robustarray as ra
    >>> book = ra.datasets.motor_book(20_000)
    >>> found = ra.screen(book.columns, exposure="exposure", claims="claims")
    >>> bool((found.table["outlier"].to_numpy() == (book.errors != "")).mean() > 0.999)
    True
    >>> found.queue(1)[0].reason
    '... where the rest of the row suggests ...'
    """
    book = open_book(source)
    request = read_request(
        book, columns=columns, by=by, weights=weights, id=id, exposure=exposure, claims=claims,
        method=method, rule=rule, alpha=alpha, decimal=decimal,
    )  # fmt: skip
    with workers_for(backend, client) as workers:
        model, spelling, drawn = learn(book, request, workers)
        findings = Findings(book, model, spelling, drawn, workers)
    return Screening(
        replace(model, flagged=findings.flagged), None, findings, kept_frame(source, book)
    )
