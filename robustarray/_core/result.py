"""What every result can do: carry a status, and report it."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np

from robustarray._backend import Array, Backend, backend_of, record, static_field
from robustarray._core.inputs import Names
from robustarray._core.status import Status, warn
from robustarray._core.table import Table


@record
class Result:
    """A fit of one problem or of a batch."""

    status: Array
    columns: Names = static_field(default=None)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.status.shape)

    @property
    def _backend(self) -> Backend:
        return backend_of(self.status)

    def with_outcome(self, status: Array, table: Table) -> Self:
        return replace(self, status=status)

    def with_columns(self, columns: Names) -> Self:
        return replace(self, columns=columns)

    def _explain(self, status: Status) -> str:
        return f"{status.name}: {status.meaning}."

    def _status_text(self) -> str:
        if self._backend.is_traced(self.status):
            return "traced"
        codes, counts = np.unique(self._backend.to_host(self.status), return_counts=True)
        if not self.batch_shape:
            return Status(codes[0]).name
        return ", ".join(f"{n:,} {Status(c).name}" for c, n in zip(codes, counts, strict=True))

    def check(self) -> Self:
        """Raise if a single problem has no answer, and warn once of any other trouble.

        Eager calls have done this already; call it on what a jitted function returns.
        """
        be = self._backend
        if be.is_traced(self.status):
            raise ValueError("The status is not known under jit. Call check() on the result.")
        codes = be.to_host(self.status)
        if not codes.any():
            return self
        if self.batch_shape:
            first = tuple(int(i) for i in np.argwhere(codes)[0])
            status = Status(codes[first])
            warn(
                f"Statuses in this batch: {self._status_text()}. The first with trouble is member "
                f"{first[0] if len(first) == 1 else first}: {status.meaning}. See fit.status."
            )
        elif (status := Status(int(codes))).has_answer:
            warn(self._explain(status))
        else:
            raise ValueError(f"No fit: {status.meaning}.")
        return self
