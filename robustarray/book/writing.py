"""Output files, written whole or not at all."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from robustarray._backend.choice import require
from robustarray.book.numbers import is_text_type
from robustarray.book.reading import PARQUET_SUFFIXES

TABLE_SUFFIXES = (".csv", ".csv.gz", *PARQUET_SUFFIXES)
_FORMULA = r"^[\s]*[=+@-]|^[\t\r]"
_HARMLESS = r"^\s*[+-]+[$\x{20ac}\x{a3}\d.,'%\s\x{a0}\x{202f}]*([eE][+-]?\d+)?$"


def check_destination(
    path: str | os.PathLike[str], sources: list[Path | None], suffixes: tuple[str, ...]
) -> Path:
    """Refuse, before any work, a path that cannot or must not be written."""
    path = Path(path)
    for source in sources:
        if source is None:
            continue
        same = path.exists() and source.exists() and path.samefile(source)
        if same or path.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"Writing {path} would change {source}. Choose another name.")
    if suffixes and not path.name.lower().endswith(suffixes):
        raise ValueError(f"Cannot write {path}: the name must end in {' or '.join(suffixes)}.")
    if not path.parent.is_dir() or path.is_dir():
        cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise ValueError(f"Cannot write {path}: {cause}.")
    return path


@contextmanager
def whole_or_nothing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only if all goes well."""
    with tempfile.TemporaryDirectory(prefix=".robustarray-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        os.replace(draft, path)


@contextmanager
def all_or_nothing(paths: list[Path]) -> Iterator[list[Path]]:
    with ExitStack() as stack:
        yield [stack.enter_context(whole_or_nothing(path)) for path in paths]


def _inert(text: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = text.cast(pa.string())
    risky = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def _for_spreadsheets(batch: pa.Table) -> pa.Table:
    columns = [_inert(c) if is_text_type(c.type) else c for c in batch.columns]
    return pa.table(columns, names=_inert(pa.array(batch.column_names)).to_pylist())


def _write_csv(batches: Iterator[pa.Table], draft: Path) -> None:
    safe = map(_for_spreadsheets, batches)
    first = next(safe)
    failure: list[Exception] = []

    def stream() -> Iterator[pa.RecordBatch]:
        # DuckDB would bury our own errors in one of its own.
        try:
            for batch in itertools.chain([first], safe):
                yield from batch.to_batches()
        except Exception as error:
            failure.append(error)

    duckdb = require("duckdb", "book")
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            reader = pa.RecordBatchReader.from_batches(first.schema, stream())
            packing = "gzip" if draft.suffix.lower() == ".gz" else "none"
            connection.from_arrow(reader).write_csv(str(draft), header=True, compression=packing)
        except duckdb.Error as error:
            raise OSError(f"Cannot write {draft.name}: {error}") from error
    if failure:
        raise failure[0]


def _write_parquet(batches: Iterator[pa.Table], draft: Path) -> None:
    first = next(batches)
    # Floats seldom repeat, and trying a dictionary for them doubles the time.
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with (
        pq.ParquetWriter(draft, first.schema, use_dictionary=repeating) as writer,
        ThreadPoolExecutor(1) as pool,
    ):
        # Encoding one batch overlaps with reading the next.
        written = pool.submit(writer.write_table, first)
        for batch in batches:
            written.result()
            written = pool.submit(writer.write_table, batch)
        written.result()


def write_table(batches: Iterator[pa.Table], path: Path) -> None:
    """Write at least one batch to a CSV or Parquet file."""
    write = _write_parquet if path.name.lower().endswith(PARQUET_SUFFIXES) else _write_csv
    with whole_or_nothing(path) as draft:
        write(batches, draft)
