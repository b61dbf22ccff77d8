"""Books on disk or in memory, read as a stream of Arrow batches."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from robustarray._backend.choice import require

BATCH_ROWS = 250_000
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
PARQUET_SUFFIXES = (".parquet", ".pq")

Batches = Callable[[list[str]], Iterator[pa.Table]]


@dataclass(frozen=True)
class Book:
    """A table that can be read many times, in order, without being held in memory."""

    name: str
    schema: pa.Schema
    _batches: Batches
    path: Path | None = None
    is_text: bool = False

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        with _readable(self.name):
            for batch in self._batches(list(columns or self.schema.names)):
                if batch.num_rows:
                    yield batch

    def column_named(self, wanted: str) -> str:
        """Find a column as the book spells it, whatever the case and surrounding spaces."""
        names: list[str] = self.schema.names
        alike = [name for name in names if name.strip().lower() == wanted.strip().lower()]
        if wanted in names or len(alike) == 1:
            return wanted if wanted in names else alike[0]
        close = alike or difflib.get_close_matches(wanted, names, 3)
        listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
        hint = f"Did you mean {' or '.join(close)}?" if close else f"Its columns are {listed}."
        raise ValueError(f"{self.name} has no column {wanted!r}. {hint}")


@contextmanager
def _readable(name: str) -> Iterator[None]:
    """Turn the readers' own errors into one line."""
    try:
        yield
    except Exception as error:
        is_foreign = type(error).__module__.lstrip("_").startswith(("duckdb", "pyarrow", "python_"))
        if not (is_foreign or isinstance(error, OSError)):
            raise
        lines = [line.strip() for line in str(error).split("Possible")[0].splitlines()]
        cause = " ".join(line[:160] for line in lines[:4] if line)
        raise ValueError(f"Cannot read {name}: {cause}") from error


def _text_relation(path: Path) -> Any:
    """Read every cell as text, so that ids keep their zeros and no cell is guessed at."""
    connection = require("duckdb", "book").connect()
    connection.execute("SET enable_progress_bar = false")
    # DuckDB takes the name as a pattern.
    literal = "".join(f"[{c}]" if c in "*?[" else c for c in str(path))
    return connection.read_csv(literal, all_varchar=True, header=True, comment="")


def _without_blank_rows(batch: pa.Table) -> pa.Table:
    if any(column.null_count == 0 for column in batch.columns):
        return batch
    return batch.filter(reduce(pc.or_, map(pc.is_valid, batch.columns)))


def _text_batches(path: Path, columns: list[str]) -> Iterator[pa.Table]:
    for batch in _text_relation(path).to_arrow_reader(BATCH_ROWS):
        yield _without_blank_rows(pa.Table.from_batches([batch])).select(columns)


def _parquet_batches(path: Path, columns: list[str]) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(BATCH_ROWS, columns=columns):
            yield pa.Table.from_batches([batch]).select(columns)


def _table_batches(table: pa.Table, columns: list[str]) -> Iterator[pa.Table]:
    for start in range(0, table.num_rows, BATCH_ROWS):
        yield table.slice(start, BATCH_ROWS).select(columns)


def _open_file(path: Path) -> Book:
    name, lowered = path.name, path.name.lower()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.stat().st_size == 0:
        raise ValueError(f"{name} is empty.")
    with _readable(name):
        if lowered.endswith(PARQUET_SUFFIXES):
            return Book(name, pq.read_schema(path), partial(_parquet_batches, path), path)
        if lowered.endswith(TEXT_SUFFIXES):
            schema = pa.schema((column, pa.string()) for column in _text_relation(path).columns)
            return Book(name, schema, partial(_text_batches, path), path, is_text=True)
    raise ValueError(f"Cannot read {name}: the name must end in .csv, .csv.gz, .tsv or .parquet.")


def open_book(source: Any) -> Book:
    """Open a file, or wrap a table."""
    if isinstance(source, str | os.PathLike):
        return _open_file(Path(source))
    table = pa.table(source)
    return Book("the table", table.schema, partial(_table_batches, table))
