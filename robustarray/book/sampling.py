"""A sample of a book that does not depend on how the book is cut into batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robustarray._backend.progress import tracked
from robustarray.book.cells import look_up, segment_names
from robustarray.book.reading import Book

MAX_ROWS, MAX_CELLS = 200_000, 20_000_000
MAX_SEGMENTS = 50_000
# Segments share this many cells beyond the uniform sample, with at least the rows for a fit.
SEGMENT_CELLS, MIN_SEGMENT_SAMPLE = 20_000_000, 600


class Drawn(NamedTuple):
    table: pa.Table
    uniform: Any  # marks the rows of the uniform sample; the others fill out small segments
    rows: int  # in the book
    sizes: dict[str, int]  # of its segments


def _lottery(start: int, count: int) -> Any:
    """Give each row number its own uniform number, by reading a random stream at that place."""
    # A simulated book may well have been drawn from the seed of zero.
    stream = np.random.PCG64((0, 1))
    stream.advance(start)
    return np.random.Generator(stream).random(count)


def _census(book: Book, by: Sequence[str]) -> tuple[int, dict[str, int]]:
    if not by and book.rows is not None:
        return book.rows, {}
    rows, sizes = 0, Counter[str]()
    for batch in tracked(book.batches(by or book.schema.names[:1]), "Counting"):
        rows += batch.num_rows
        if by:
            names, counts = pc.value_counts(segment_names(batch, by)).flatten()
            sizes.update(dict(zip(names.to_pylist(), counts.to_pylist(), strict=True)))
            if len(sizes) > MAX_SEGMENTS:
                raise ValueError(
                    f"{', '.join(by)} gives over {MAX_SEGMENTS:,} segments, the limit."
                )
    return rows, dict(sorted(sizes.items()))


def draw(book: Book, columns: Sequence[str], by: Sequence[str], *, fill_segments: bool) -> Drawn:
    rows, sizes = _census(book, by)
    if not rows:
        raise ValueError(f"{book.name} has no rows.")
    rate = min(MAX_ROWS, MAX_CELLS // len(columns)) / rows
    each = max(MIN_SEGMENT_SAMPLE, min(20_000, SEGMENT_CELLS // len(columns) // max(1, len(sizes))))
    rates = {name: max(rate, each / size) for name, size in sizes.items()} if fill_segments else {}
    parts, uniform, start = [], [], 0
    for batch in tracked(book.batches(columns), "Sampling", book.batch_count(rows)):
        lots = _lottery(start, batch.num_rows)
        chosen = lots < (look_up(segment_names(batch, by), rates, rate) if rates else rate)
        parts.append(batch.filter(chosen))
        uniform.append(lots[chosen] < rate)
        start += batch.num_rows
    return Drawn(pa.concat_tables(parts).combine_chunks(), np.concatenate(uniform), rows, sizes)
