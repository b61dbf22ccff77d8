"""Books on disk or in memory, read as a stream of Arrow batches."""

from __future__ import annotations

import difflib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from robustarray._backend.choice import require

BATCH_ROWS, BATCH_CELLS = 2**17, 2**22
MAX_COLUMNS = 2000
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
PARQUET_SUFFIXES = (".parquet", ".pq")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
HEADER_SEARCH_ROWS = 50
_NUMBER = re.compile(r"[+-]?[\d.,]*\d")

Batches = Callable[[list[str], int], Iterator[pa.Table]]


def _state(path: Path | None) -> Any:
    files = [] if path is None else sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


class Book:
    """A table that can be read many times, in order, without being held in memory."""

    def __init__(
        self,
        name: str,
        schema: pa.Schema,
        batches: Batches,
        rows: int | None = None,
        path: Path | None = None,
        *,
        is_text: bool = False,
    ) -> None:
        if not 0 < len(schema) <= MAX_COLUMNS:
            raise ValueError(
                f"{name} has {len(schema):,} columns; a book has from 1 to {MAX_COLUMNS:,}."
            )
        if repeated := [column for column, count in Counter(schema.names).items() if count > 1]:
            raise ValueError(f"{name} has more than one column named {repeated[0]}.")
        self.name, self.schema, self.rows, self.path, self.is_text = (
            name,
            schema,
            rows,
            path,
            is_text,
        )
        self._batches, self._opened = batches, _state(path)
        self._batch_rows = min(BATCH_ROWS, BATCH_CELLS // len(schema))

    def batch_count(self, rows: int) -> int:
        return -(-rows // self._batch_rows)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        with _readable(self.name):
            if _state(self.path) != self._opened:
                raise ValueError(f"{self.name} has changed since it was screened. Screen it again.")
            for batch in self._batches(list(columns or self.schema.names), self._batch_rows):
                if batch.num_rows:
                    yield batch

    def column_named(self, wanted: str) -> str:
        """Find a column as the book spells it, whatever the case and surrounding spaces."""
        if not isinstance(wanted, str):
            raise ValueError(f"A column is given by its name, not by a {type(wanted).__name__}.")
        names: list[str] = self.schema.names
        alike = [name for name in names if name.strip().lower() == wanted.strip().lower()]
        if wanted in names or len(alike) == 1:
            return wanted if wanted in names else alike[0]
        close = alike or difflib.get_close_matches(wanted, names, 3)
        listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
        hint = (
            f"Did you mean {' or '.join(close)}?" if close else f"Its columns are {listed[:600]}."
        )
        raise ValueError(f"{self.name} has no column {wanted!r}. {hint}")


@contextmanager
def _readable(name: str) -> Iterator[None]:
    """Turn the readers' own errors into one line."""
    try:
        yield
    except Exception as error:
        is_foreign = type(error).__module__.lstrip("_").startswith(("duckdb", "pyarrow", "python_"))
        is_foreign |= "Calamine" in str(type(error).__mro__)
        if not (is_foreign or isinstance(error, OSError)):
            raise
        lines = [line.strip() for line in str(error).split("Possible")[0].splitlines()]
        cause = " ".join(line[:160] for line in lines[:4] if line)
        raise ValueError(f"Cannot read {name}: {cause}") from error


def _text_relation(path: Path, separator: str | None) -> Any:
    """Read every cell as text, so that ids keep their zeros. Only a short line gives nulls."""
    connection = require("duckdb", "book").connect()
    connection.execute("SET enable_progress_bar = false")
    # DuckDB takes the name as a pattern.
    literal = "".join(f"[{c}]" if c in "*?[" else c for c in str(path))
    return connection.read_csv(
        literal, all_varchar=True, header=False, sep=separator, comment="", null_padding=True,
        na_values="\x01", parallel=False,
    )  # fmt: skip


def _header(rows: Sequence[Sequence[str | None]]) -> tuple[int, list[str]]:
    """Find the fullest row above the first one of numbers, below any title, and its names."""
    filled = [{cell.strip() for cell in row if cell} - {""} for row in rows]
    widest = max(map(len, filled), default=0)
    wide = [k for k, cells in enumerate(filled) if 2 * len(cells) > widest] or [0]
    numeric = [k for k in wide[1:] if any(_NUMBER.fullmatch(cell) for cell in filled[k])]
    place = max(
        (k for k in wide if k < min(numeric, default=wide[0] + 1)), key=lambda k: len(filled[k])
    )
    names = [cell if cell and cell.strip() else f"column{j}" for j, cell in enumerate(rows[place])]
    return place, names


def _text_batches(
    path: Path, separator: str | None, skip: int, names: list[str], columns: list[str], size: int
) -> Iterator[pa.Table]:
    seen = 0
    for read in _text_relation(path, separator).to_arrow_reader(size):
        batch, skip = (
            pa.Table.from_batches([read.slice(min(skip, len(read)))]),
            max(0, skip - len(read)),
        )
        blank = pa.repeat(True, len(batch))
        for cells in batch.columns:
            if pc.any(blank).as_py():
                blank = pc.and_(
                    blank, pc.fill_null(pc.equal(pc.utf8_trim_whitespace(cells), ""), True)
                )
        batch = batch.filter(pc.invert(blank)).rename_columns(names)
        if (last := batch[names[-1]]).null_count:
            row = seen + pc.index(last.is_null(), True).as_py() + 1
            raise ValueError(
                f"Cannot read {path.name}: row {row:,} has fewer cells than the {len(names)} that "
                "others have. The file may be cut off, or a cell may lack its quotes."
            )
        seen += len(batch)
        yield pa.table(
            {name: pc.if_else(pc.equal(batch[name], ""), None, batch[name]) for name in columns}
        )


def _open_text(path: Path, separator: str | None = None) -> Book:
    if not (first_rows := _text_relation(path, separator).limit(HEADER_SEARCH_ROWS).fetchall()):
        raise ValueError(f"{path.name} is empty.")
    place, names = _header(first_rows)
    # Decimal commas can outnumber the true separators, and be taken for them.
    for other in ";\t|" if separator is None else "":
        if all(any(other in cell for cell in row if cell) for row in first_rows[place:] if row[0]):
            return _open_text(path, other)
    if first_rows[place][-1] is None or (place and all(map(_NUMBER.fullmatch, names))):
        raise ValueError(
            f"Cannot read {path.name}: a row has more cells than the header has names."
        )
    schema = pa.schema((name, pa.string()) for name in names)
    return Book(
        path.name,
        schema,
        partial(_text_batches, path, separator, place + 1, names),
        None,
        path,
        is_text=True,
    )


def _parquet_batches(
    files: dict[str, dict[str, str]], schema: pa.Schema, columns: list[str], size: int
) -> Iterator[pa.Table]:
    """Read files in turn, adding the columns that their folders' names hold."""
    wanted = pa.schema(schema.field(name) for name in columns)
    for path, keys in files.items():
        # A buffer keeps a huge row group from being read whole.
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            stored = [name for name in columns if name not in keys]
            for batch in file.iter_batches(size, columns=stored or file.schema_arrow.names[:1]):
                if absent := [name for name in stored if name not in batch.schema.names]:
                    raise ValueError(
                        f"{Path(path).name} lacks the column {absent[0]} that the first file has."
                    )
                arrays = [
                    pa.repeat(keys[name], len(batch)) if name in keys else batch[name]
                    for name in columns
                ]
                yield pa.table(arrays, names=columns).cast(wanted)


def _open_parquet(path: Path) -> Book:
    def natural(file: Path) -> list[Any]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(file))]

    files: dict[str, dict[str, str]] = {} if path.is_dir() else {str(path): {}}
    for file in sorted(path.rglob("*"), key=natural):
        parts = file.relative_to(path).parts
        if (
            file.is_file()
            and file.suffix.lower() in PARQUET_SUFFIXES
            and not any(p[0] in "._" for p in parts)
        ):
            keys = (part.partition("=") for part in parts[:-1] if "=" in part)
            files[str(file)] = {unquote(key): unquote(value) for key, _, value in keys}
    if not files:
        raise ValueError(f"The folder {path} holds no Parquet file.")
    schemas = [pq.read_schema(file).remove_metadata() for file in files]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    for key in next(iter(files.values())):
        schema = schema if key in schema.names else schema.append(pa.field(key, pa.string()))
    rows = sum(pq.read_metadata(file).num_rows for file in files)
    return Book(path.name, schema, partial(_parquet_batches, files, schema), rows, path)


def _table_batches(table: pa.Table, columns: list[str], size: int) -> Iterator[pa.Table]:
    for start in range(0, table.num_rows, size):
        yield table.slice(start, size).select(columns).combine_chunks()


def _in_memory(name: str, table: pa.Table, path: Path | None = None) -> Book:
    batches = partial(_table_batches, table)
    return Book(name, table.schema, batches, table.num_rows, path, is_text=path is not None)


def _open_sheet(path: Path) -> Book:
    """Read the largest sheet, as text."""

    def text(cell: Any) -> str | None:
        return (
            None
            if cell == ""
            else str(cell).removesuffix(".0")
            if isinstance(cell, float)
            else str(cell)
        )

    workbook = require("python_calamine", "book").CalamineWorkbook.from_path(path)
    sheets = (
        workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names
    )
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    rows = [[*map(text, row)] for row in largest.to_python() if any(c != "" for c in row)]
    if not rows:
        raise ValueError(f"{path.name} is empty.")
    header, names = _header(rows[:HEADER_SEARCH_ROWS])
    columns = [
        pa.array([row[j] for row in rows[header + 1 :]], pa.string()) for j in range(len(names))
    ]
    return _in_memory(path.name, pa.table(columns, names=names), path)


def _open_file(path: Path) -> Book:
    name, lowered = path.name, path.name.lower()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.is_file() and path.stat().st_size == 0:
        raise ValueError(f"{name} is empty.")
    with _readable(name):
        if path.is_dir() or lowered.endswith(PARQUET_SUFFIXES):
            return _open_parquet(path)
        if lowered.endswith(EXCEL_SUFFIXES):
            return _open_sheet(path)
        if lowered.endswith(TEXT_SUFFIXES):
            return _open_text(path)
    raise ValueError(
        f"Cannot read {name}: the name must end in .csv, .csv.gz, .tsv, .parquet or .xlsx."
    )


def _arrow_column(series: Any) -> Any:
    try:
        return series.to_arrow()
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        # pandas lets words stand among numbers.
        return pa.array([None if cell is None else str(cell) for cell in series.to_list()])


def open_book(source: Any) -> Book:
    """Open a file, or wrap a table."""
    if isinstance(source, str | os.PathLike):
        return _open_file(Path(source).absolute())
    if isinstance(source, dict):
        return _in_memory("the table", pa.table(source))
    frame = nw.from_native(source, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(
            f"Give a path, a data frame or a dictionary of columns, not a {type(source).__name__}."
        )
    columns = list(frame.iter_columns())
    return _in_memory(
        "the table", pa.table([*map(_arrow_column, columns)], names=[str(c.name) for c in columns])
    )
