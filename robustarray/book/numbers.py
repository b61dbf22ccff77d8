"""Numbers as people type them: decimal commas, grouped digits, units and words for "missing"."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = (
    "", "-", "--", "\u2013", "\u2014", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null",
    "none", "nil", "missing", "unknown", "\\n",
)  # fmt: skip
_SPACES = " \t\r\n\u00a0\u202f"
_ORNAMENTS = f"[{_SPACES}'\u2019$\u20ac\u00a3\u00a5%]"
_STYLES = {
    ".": r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][+-]?\d+)?$",
    ",": r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d+)?$",
}


def may_hold_numbers(kind: pa.DataType) -> bool:
    tests = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_decimal,
        pa.types.is_null,
        is_text_type,
    )
    return any(test(kind) for test in tests)


def is_text_type(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text_type(kind.value_type)
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    )


def without_missing(text: Any) -> Any:
    """Trim text, and turn every spelling of "missing" into null."""
    text = pc.utf8_trim(text.cast(pa.string()), _SPACES)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)


def _bare(text: Any) -> Any:
    text = pc.replace_substring_regex(without_missing(text), _ORNAMENTS, "")
    text = pc.replace_substring(text, "\u2212", "-")
    return pc.replace_substring_regex(text, r"^\((.*)\)$|^(.+)-$", r"-\1\2")


def _evidence(text: Any) -> tuple[int, int, str | None]:
    """Count the cells that only a decimal point, or only a comma, explains; and find a doubt."""
    bare = _bare(pc.unique(text.cast(pa.string())))
    point, comma = (pc.match_substring_regex(bare, _STYLES[mark]) for mark in ".,")
    doubts = bare.filter(pc.and_(pc.and_(point, comma), pc.match_substring(bare, ",")))
    counts = (pc.sum(pc.and_not(a, b)).as_py() or 0 for a, b in ((point, comma), (comma, point)))
    return *counts, doubts[0].as_py() if len(doubts) else None  # type: ignore[return-value]


def decimal_marks(columns: Mapping[str, Any], chosen: str | None = None) -> dict[str, str | None]:
    """Find each text column's decimal mark from its own cells, else from the other columns'.

    The mark is None where it matters and nothing tells, as in a column of 1,250 and 3,400.
    """
    if chosen is not None:
        return dict.fromkeys(columns, chosen)
    evidence = {name: _evidence(text) for name, text in columns.items()}
    own = {name: "." if p > c else "," for name, (p, c, _) in evidence.items() if p != c}
    seen = set(own.values())
    shared = seen.pop() if len(seen) == 1 else None
    return {
        name: own.get(name) or shared or (None if doubt else ".")
        for name, (_, _, doubt) in evidence.items()
    }


def ambiguity(name: str, text: Any) -> ValueError:
    return ValueError(
        f"Column {name} holds {_evidence(text)[2]}, in which the comma may mark decimals or "
        "thousands. Say which with --decimal , or --decimal ."
    )


def as_numbers(column: Any, mark: str = ".") -> Any:
    """Give a column as float64, with NaN for each cell that is not a finite number."""
    if is_text_type(column.type):
        column = _parsed(column.cast(pa.string()), mark)
    values = column.cast(pa.float64(), safe=False).to_numpy()
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def _parsed(text: Any, mark: str) -> Any:
    if mark == ".":
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    # Books repeat their values, so each distinct spelling is worked out once.
    spellings = pc.unique(text)
    bare = _bare(spellings)
    bare = pc.if_else(pc.match_substring_regex(bare, _STYLES[mark]), bare, None)
    bare = pc.replace_substring(bare, "," if mark == "." else ".", "")
    numbers = pc.replace_substring(bare, ",", ".").cast(pa.float64())
    return pc.take(numbers, pc.index_in(text, spellings))


def stray_cells(column: Any, values: Any) -> Any:
    """Mark the cells that hold something, yet gave no number."""
    absent = np.isnan(values)
    if absent.any():
        cells = column.filter(pa.array(absent))
        if is_text_type(column.type):
            absent[absent] = pc.is_valid(without_missing(cells)).to_numpy()
        else:
            absent[absent] = np.isinf(cells.cast(pa.float64(), safe=False).to_numpy())
    return absent


def lossless_types(batches: Iterable[pa.Table]) -> dict[str, pa.DataType]:
    """Find the text columns whose every cell is a plainly written number."""
    whole = r"-?(0|[1-9]\d{0,17})"
    patterns = {
        pa.int64(): f"^{whole}$",
        pa.float64(): r"^-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]\d{1,2})?$",
    }
    possible: dict[str, list[pa.DataType]] = {}
    for batch in batches:
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            kinds = possible.setdefault(name, list(patterns))
            kinds[:] = [
                k
                for k in kinds
                if pc.all(pc.match_substring_regex(cells, patterns[k]), min_count=0).as_py()
            ]
    return {name: kinds[0] for name, kinds in possible.items() if kinds}
