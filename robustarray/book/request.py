"""What the user asked of a screening."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from robustarray._core import options
from robustarray.book.fitting import METHODS
from robustarray.book.reading import Book

# Each rule, with its default error rate.
RULES = {"cell": 0.01, "chi2": 0.025, "fdr": 0.01}


@dataclass(frozen=True)
class Request:
    """The user's choices, with columns as the book spells them."""

    columns: tuple[str, ...]
    ids: tuple[str, ...]
    by: tuple[str, ...]
    weights: str | None
    exposure: str | None
    claims: tuple[str, ...]
    method: str
    rule: str
    alpha: float
    decimal: str | None

    def roles(self) -> dict[str, str]:
        named = [
            (self.ids, "the id"),
            (self.by, "names the segment"),
            ((self.weights,), "the weights"),
            ((self.exposure,), "the exposure"),
            (self.claims, "claims"),
        ]
        return {name: why for names, why in named for name in names if name}


def _names(book: Book, given: Any) -> tuple[str, ...]:
    """Resolve names, and lists of them with commas unless a column is spelled just so."""
    listed = [] if given is None else [given] if isinstance(given, str) else map(str, given)
    parts = (
        part
        for item in listed
        for part in ([item] if item in book.schema.names else item.split(","))
    )
    return tuple(dict.fromkeys(book.column_named(part) for part in parts if part))


def read_request(
    book: Book,
    *,
    columns: Any,
    weights: str | None,
    id: Any,
    exposure: str | None,
    claims: Any,
    method: str,
    decimal: str | None,
    by: Any = None,
    rule: str = "cell",
    alpha: float | None = None,
) -> Request:
    rule = options.choice("rule", rule, RULES)
    if rule == "cell" and alpha is not None:
        raise ValueError("alpha applies to the chi2 and fdr rules only. Choose one of those too.")
    return Request(
        columns=_names(book, columns),
        ids=_names(book, id),
        by=_names(book, by),
        weights=weights if weights is None else book.column_named(weights),
        exposure=exposure if exposure is None else book.column_named(exposure),
        claims=_names(book, claims),
        method=options.choice("method", method, METHODS),
        rule=rule,
        alpha=options.number("alpha", RULES[rule] if alpha is None else alpha, 0, 1, "()"),
        decimal=options.choice("decimal", decimal, (None, ".", ",")),
    )
