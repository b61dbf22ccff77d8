"""Small tables as text, as HTML and as data frames."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

from robustarray._backend.choice import require
from robustarray._core import options

# Titles with their columns of host values. A list, since users' names may repeat ours.
Listing = list[tuple[str, Any]]

LIBRARIES = ("pandas", "polars", "pyarrow")
MAX_LINES, MAX_COLUMNS = 40, 8


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cell(value: Any) -> str:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if isinstance(value, Real) and not isinstance(value, bool):
        return f"{float(value):.6g}"
    return "".join(c if c.isprintable() else "?" for c in str(value))


def _cells(listing: Listing, whole: bool = False) -> list[list[str]]:
    """Give the lines of a table, the titles first, with a long or wide one cut short."""
    length, width = (len(listing[0][1]), len(listing)) if whole else (MAX_LINES, MAX_COLUMNS)
    columns = [
        [_cell(title), *map(_cell, values[:length]), *["..."] * (len(values) > length)]
        for title, values in listing[:width]
    ]
    if len(listing) > width:
        columns.append(["..."] * len(columns[0]))
    return [list(line) for line in zip(*columns, strict=True)]


def as_text(listing: Listing, *, whole: bool = False) -> list[str]:
    lines = _cells(listing, whole)
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    return [
        " ".join([label.ljust(first), *map(str.rjust, rest, (max(12, w + 1) for w in others))])
        for label, *rest in lines
    ]


def as_html(notes: Sequence[str], listing: Listing) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    text = f"<p><strong>{escape(notes[0])}</strong>{''.join(f'<br>{escape(n)}' for n in notes[1:])}"
    if not listing:
        return f"{text}</p>"
    titles, *body = _cells(listing)
    rows = "".join(line("td", cells) for cells in body)
    return f"{text}</p><table><thead>{line('th', titles)}</thead><tbody>{rows}</tbody></table>"


def as_frame(listing: Listing, library: str | None, labels: int) -> Any:
    """Build a data frame. In pandas, the first `labels` columns become the index."""
    import narwhals as nw

    options.choice("library", library, (None, *LIBRARIES))
    library = library or next((name for name in LIBRARIES if find_spec(name)), "pandas")
    require(library, "frames")
    columns: dict[str, Any] = {}
    for title, values in listing:
        while title in columns:
            title += "_"
        columns[title] = values
    frame = nw.from_dict(columns, backend=library).to_native()  # type: ignore[arg-type]
    return frame.set_index(list(columns)[:labels]) if library == "pandas" and labels else frame


class Tabulated:
    """Something that shows itself as a few notes, the first a headline, and one small table."""

    def _shown(self) -> tuple[list[str], Listing]:
        raise NotImplementedError

    def summary(self) -> str:
        """Describe it in a few lines of text."""
        notes, listing = self._shown()
        return "\n".join(notes + (as_text(listing) if listing else []))

    def to_frame(self, *, library: str | None = None) -> Any:
        """Give the summary's table as a data frame: "pandas", "polars" or "pyarrow"."""
        return as_frame(self._shown()[1], library, 1)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._shown()[0][0]}>"

    def _repr_html_(self) -> str:
        return as_html(*self._shown())
