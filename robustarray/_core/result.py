"""What every result can do: carry a status, pick a member, and show itself."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np

from robustarray._backend import Array, Backend, backend_of, record, static_field, tree_map
from robustarray._core import options, presentation
from robustarray._core.inputs import Names, convert
from robustarray._core.presentation import Listing
from robustarray._core.status import Status, warn
from robustarray._core.table import Table


@record
class Result(presentation.Tabulated):
    """A fit of one problem or of a batch, whose members are ``fit[i]``.

    Attributes
    ----------
    status : integer array of shape (...)
        `Status` codes.
    weights : array of shape (..., n), or None
        The case weights, scaled to a mean of one, and zero for omitted rows.
    columns : tuple of str, or None
        The column names, if the input had any.
    method : str
        What made the fit.
    """

    status: Array
    weights: Array | None = None
    columns: Names = static_field(default=None)
    method: str = static_field(default="")

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.status.shape)

    @property
    def _backend(self) -> Backend:
        return backend_of(self.status)

    def _earlier_fits(self) -> list[tuple[str, Any]]:
        return [(name, part) for name, part in vars(self).items() if isinstance(part, Result)]

    def _with_outcome(self, status: Array, table: Table) -> Self:
        weights = None if table.weights is None else table.weights[:, 0, :]
        stages = {name: fit._with_outcome(status, table) for name, fit in self._earlier_fits()}
        return replace(self, status=status, weights=weights, **stages)

    def _with_columns(self, columns: Names) -> Self:
        stages = {name: fit._with_columns(columns) for name, fit in self._earlier_fits()}
        return replace(self, columns=columns, **stages)

    def __getitem__(self, member: int | slice | tuple[int | slice, ...]) -> Self:
        index = member if isinstance(member, tuple) else (member,)
        # JAX would clamp an index that is out of range.
        np.broadcast_to(0, self.batch_shape)[index]
        selected: Self = tree_map(lambda array: array[(*index, ...)], self)
        return selected

    def to_numpy(self) -> Self:
        """Copy the fit to NumPy arrays."""
        copied: Self = tree_map(self._backend.to_host, self)
        return copied

    def _rows_like(self, x: Any, row: Array) -> Array:
        """Read new rows as ``(..., m, p)``, matching a table's columns by name."""
        width = row.shape[-1]
        rows = convert(x, self._backend, "x", dtype=row.dtype, wanted=self.columns).values
        if rows.ndim == 1:
            rows = rows[:, None] if width == 1 else rows[None, :]
        if rows.ndim == 0 or rows.shape[-1] != width or rows.shape[-2] == 0:
            raise ValueError(f"x must have shape (..., rows, {width}), not {tuple(rows.shape)}.")
        return rows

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

    # What a subclass shows. All but `_size` are called on NumPy, and the tables on one member.

    def _size(self) -> str:
        return "no rows"

    def _notes(self) -> list[str]:
        return []

    def _estimates(self) -> Listing:
        return []

    def _brief_estimates(self) -> Listing:
        return self._estimates()

    def _per_row(self) -> Listing:
        return []

    def _headline(self) -> str:
        batch = f"{' x '.join(map(str, self.batch_shape))} fits of " if self.batch_shape else ""
        return f"{self.method}: {batch}{self._size()}, {self._status_text()}"

    def __repr__(self) -> str:
        known = hasattr(self.status, "dtype")
        return f"<{type(self).__name__} {self._headline() if known else self.method}>"

    def _shown(self) -> tuple[list[str], Listing]:
        fit = self.to_numpy()
        notes = [fit._headline(), *fit._notes()]
        if self.batch_shape:
            return notes, []
        if (status := Status(int(fit.status))) != Status.OK:
            notes.append(fit._explain(status))
        return notes, fit._brief_estimates()

    def to_frame(self, of: str = "estimates", *, library: str | None = None) -> Any:
        """Give the estimates, or what was found of each row, as a data frame.

        Parameters
        ----------
        of : {"estimates", "rows"}
            A batch's members follow one another, numbered in a first column.
        library : {"pandas", "polars", "pyarrow"}, optional
            By default, the first of these that is installed.
        """
        by_row = options.choice("of", of, ("estimates", "rows")) == "rows"
        fit = self.to_numpy()
        members = [fit[i] for i in np.ndindex(self.batch_shape)]
        tables = [member._per_row() if by_row else member._estimates() for member in members]
        if not tables[0]:
            raise ValueError(f"A {type(self).__name__} has no table of {of}.")
        listing = [
            (title, np.concatenate([np.asarray(table[j][1]) for table in tables]))
            for j, (title, _) in enumerate(tables[0])
        ]
        if self.batch_shape:
            listing.insert(0, ("member", np.arange(len(tables)).repeat(len(tables[0][0][1]))))
        return presentation.as_frame(listing, library, 0 if by_row else 1 + bool(self.batch_shape))
