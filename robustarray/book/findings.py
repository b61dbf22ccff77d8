"""The flags of a whole book, kept apart from its rows until both are written."""

from __future__ import annotations

import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robustarray._backend.progress import tracked
from robustarray.book.cells import Spelling
from robustarray.book.model import Model
from robustarray.book.reading import Book
from robustarray.book.sampling import Drawn
from robustarray.book.scoring import MAX_STRAY_EXAMPLES, score_batch
from robustarray.book.workers import Workers

ADDED = ("distance", "p_value", "outlier", "kind", "rank", "reason")
MAX_BYTES_IN_MEMORY = 64 * 2**20


class Findings:
    """Scores a book once. Beyond a few megabytes the flags wait in a temporary file."""

    def __init__(
        self, book: Book, model: Model, spelling: Spelling, drawn: Drawn, workers: Workers
    ) -> None:
        self.book, self.spelling, self.rows, self.sizes = book, spelling, drawn.rows, drawn.sizes
        self.sample = drawn.table.filter(drawn.uniform)
        self.tally = Counter[tuple[Any, ...]]()
        self.strays: dict[str, list[tuple[int, str]]] = {}
        self._store = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._store.close)
        self._extents: list[tuple[int, int]] = []
        self.prefix, self._added = "", ADDED + (("risk_class",) if model.classes else ())
        while {self.prefix + name for name in self._added} & {
            name.lower() for name in book.schema.names
        }:
            self.prefix += "robust_"

        used = [*(column.name for column in (*model.fitted, *model.checked)), *model.by]
        used += [
            name
            for name in (model.classes.experience if model.classes else ())
            if name in spelling.names
        ]
        batches = book.batches(list(dict.fromkeys(spelling.names[name] for name in used)))
        task, severities, grouped = partial(score_batch, model, spelling), [], []
        for flags, tally, strays in workers.map(
            task, batches, "Scoring", book.batch_count(self.rows)
        ):
            for name, examples in strays.items():
                seen = self.strays.setdefault(name, [])
                seen += [(self.tally["rows",] + row + 1, text) for row, text in examples]
                del seen[MAX_STRAY_EXAMPLES:]
            self.tally += tally
            flagged = flags.select(["severity", "group"]).filter(flags["severity"].is_valid())
            severities.append(flagged["severity"].to_numpy())
            grouped.append(flagged["group"].to_numpy() > 0)
            self._schema = flags.schema
            data = flags.to_batches()[0].serialize()
            self._extents.append((self._store.tell(), self._store.write(data)))
        # A group is one finding, so isolated rows head the queue.
        order = np.lexsort((-np.concatenate(severities), np.concatenate(grouped)))
        self._ranks = np.empty(len(order), np.int64)
        self._ranks[order] = np.arange(1, len(order) + 1)

    @property
    def flagged(self) -> int:
        return len(self._ranks)

    def added_columns(self) -> Iterator[pa.Table]:
        used = 0
        for start, length in self._extents:
            self._store.seek(start)
            flags = pa.ipc.read_record_batch(self._store.read(length), self._schema)
            flagged = flags["severity"].is_valid().to_numpy(zero_copy_only=False)
            ranks, count = np.zeros(len(flagged), np.int64), int(flagged.sum())
            ranks[flagged], used = self._ranks[used : used + count], used + count
            kinds = flagged.astype(np.int8) + (flags["group"].to_numpy() > 0)
            columns = (
                flags["distance"],
                flags["p_value"],
                flagged,
                pc.take(pa.array(["", "isolated", "group"]), kinds),
                pa.array(ranks, mask=~flagged),
                pc.fill_null(flags["reason"], ""),
                *(flags[name] for name in self._added[len(ADDED) :]),
            )
            yield pa.table(columns, names=[self.prefix + name for name in self._added])

    def rows_with_flags(
        self, columns: list[str] | None = None, label: str | None = None
    ) -> Iterator[pa.Table]:
        """Read the book again, in order, with the flags beside each row."""
        added, waiting = self.added_columns(), None
        for batch in tracked(self.book.batches(columns), label, self.book.batch_count(self.rows)):
            # A reader may cut the same rows differently when it reads other columns.
            while waiting is None or waiting.num_rows < batch.num_rows:
                more = next(added)
                waiting = more if waiting is None else pa.concat_tables([waiting, more])
            own, waiting = waiting.slice(0, batch.num_rows), waiting.slice(batch.num_rows)
            yield pa.table(
                [*batch.columns, *own.columns], names=batch.column_names + own.column_names
            )
