"""Decide from a sample what to do with each column."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from robustarray.book import numbers
from robustarray.book.model import Column
from robustarray.book.transforms import fit_transform

MIN_NUMERIC_SHARE = 0.9
MIN_CODE_SHARE, MIN_CODE_ROWS = 0.005, 5
MIN_LEVELS = 5
# A trusted set takes in whatever lies within this multiple of its 1st and 99th percentiles.
GROWTH = 2.0
RANGE_CHECK = 3.0
_ID_NAME = re.compile(r"(^|[^a-z])(id|key|no|nr|ref|number|index|policy)([^a-z]|$)")
_LABEL_NAME = re.compile(r"(^|[^a-z])(id|zip|zipcode|postcode|code|phone)([^a-z]|$)")


def trusted_range(ordered: Any) -> tuple[float, float]:
    """Grow a range outwards from the inner 60% of sorted values, until a wide gap stops it."""
    count = len(ordered)
    low, high, centre = count // 5, count - count // 5, ordered[count // 2]
    for _ in range(100):
        inner = ordered[[low + (high - low) // 100, high - 1 - (high - low) // 100]]
        # Ties can leave one side with no width to grow from.
        reach = np.maximum(np.abs(inner - centre), np.ptp(inner) / 4) * GROWTH
        grown = (
            ordered.searchsorted(centre - reach[0]),
            ordered.searchsorted(centre + reach[1], "right"),
        )
        if grown[0] >= low and grown[1] <= high:
            break
        low, high = min(low, grown[0]), max(high, grown[1])
    return float(ordered[low]), float(ordered[high - 1])


def within(ordered: Any, limits: tuple[float, float]) -> Any:
    return ordered[ordered.searchsorted(limits[0]) : ordered.searchsorted(limits[1], "right")]


def _is_code(value: float, count: int, rest: Any) -> bool:
    """Tell whether a frequent value lies over a MAD beyond the others, and nearly alone there."""
    if len(rest) < 10:
        return False
    bulk = within(rest, trusted_range(rest))
    low, centre, high = np.quantile(bulk, [0.01, 0.5, 0.99])
    spread = 1.4826 * np.median(np.abs(bulk - centre))
    far_too = rest[rest > bulk[-1]] if value > centre else rest[rest < bulk[0]]
    alone = len(far_too) < count or len(np.unique(far_too, return_counts=True)[1]) <= 2
    return bool(spread > 0 and not low - spread <= value <= high + spread and alone)


def _without_codes(ordered: Any, rows: int) -> tuple[Any, dict[str, float]]:
    levels, counts = np.unique(ordered, return_counts=True)
    frequent = counts >= max(MIN_CODE_ROWS, MIN_CODE_SHARE * rows)
    found = list(zip(levels[frequent].tolist(), counts[frequent].tolist(), strict=True))
    codes: dict[str, float] = {}
    for side in (found[:3], found[:-4:-1]):
        for value, count in side:
            if repr(value) in codes or not _is_code(
                value, count, rest := ordered[ordered != value]
            ):
                break
            codes[repr(value)], ordered = count / rows, rest
    return ordered, codes


def _identifier(name: str, cells: Any, ordered: Any, book_rows: int) -> str | None:
    """Say why whole numbers are labels and not amounts, if they are."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    distinct = np.count_nonzero(np.diff(ordered)) + 1
    if numbers.is_text_type(cells.type):
        padded = pc.match_substring_regex(numbers.without_missing(cells), r"^0\d+$")
        if pc.mean(padded).as_py() > 0.01 and distinct > 100:
            return "a label: it has leading zeros"
    if _LABEL_NAME.search(words) or (_ID_NAME.search(words) and distinct > 0.9 * len(ordered)):
        return "a label, by its name"
    is_dense = np.ptp(ordered) < 3 * book_rows
    is_one_length = len(ordered) >= 2000 and 1e5 <= ordered[0] > ordered[-1] / 10
    if distinct == len(ordered) >= 20 and (is_dense or is_one_length):
        return "an id: every row has its own whole number"
    return None


def bin_shares(values: Any, edges: Any) -> tuple[float, ...]:
    """Give the shares of the values in each bin, and last the share that is missing."""
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return tuple((np.bincount(bins, minlength=len(edges) + 2) / max(1, len(values))).tolist())


def range_checked(name: str, why: str, ordered: Any, common: float | None, **shared: Any) -> Column:
    """Make a column that is not fitted, but whose values other than `common` have limits."""
    others = ordered[ordered != common]
    if len(others) < 10:
        return Column(name, "set aside", why)
    low, centre, high = np.quantile(within(others, trusted_range(others)), [0.01, 0.5, 0.99])
    least = (high - low) / 4 or abs(centre - (common or 0.0))
    limits = (
        centre - RANGE_CHECK * max(centre - low, least),
        centre + RANGE_CHECK * max(high - centre, least),
    )
    return Column(
        name,
        "checked",
        why,
        limits=(float(limits[0]), float(limits[1])),
        usual=float(centre),
        common=common,
        **shared,
    )


def audit_column(name: str, cells: Any, values: Any, book_rows: int, *, named: bool) -> Column:
    """Classify a column from its sampled cells, and their `values` as numbers.

    A column that the user has `named` is never taken for an id.
    """
    ordered, strays = np.sort(values[~np.isnan(values)]), numbers.stray_cells(cells, values).sum()
    if len(ordered) < MIN_NUMERIC_SHARE * (len(ordered) + strays):
        return Column(name, "set aside", "text")
    if not len(ordered):
        return Column(name, "set aside", "empty")
    whole = bool(np.all(ordered == np.round(ordered)))
    if whole and not named and (why := _identifier(name, cells, ordered, book_rows)):
        return Column(name, "set aside", why)
    levels, counts = np.unique(ordered, return_counts=True)
    common, tied = float(levels[counts.argmax()]), counts.max() / len(ordered)
    if len(levels) == 1:
        return Column(name, "set aside", f"tied: it is always {common:g}")

    rest, codes = _without_codes(
        ordered[ordered != common] if tied >= 0.5 else ordered, len(values)
    )
    known = Column(name, "", "", codes).known(values)
    edges = tuple(np.unique(np.nanquantile(known, np.arange(1, 10) / 10, method="lower")).tolist())
    shared: dict[str, Any] = {
        "codes": codes,
        "whole": whole,
        "edges": edges,
        "shares": bin_shares(known, edges),
    }
    if tied >= 0.5:
        return range_checked(
            name, f"tied: {tied:.0%} of its values are {common:g}", rest, common, **shared
        )
    if len(rest) < len(values) / 2:
        return range_checked(
            name, f"{1 - len(rest) / len(values):.0%} missing", rest, None, **shared
        )
    if len(levels) < MIN_LEVELS and not named:
        return range_checked(name, f"only {len(levels)} different values", rest, None, **shared)
    limits = trusted_range(rest)
    transform = fit_transform(within(rest, limits))
    return Column(
        name,
        "fitted",
        "numeric",
        transform=transform,
        limits=limits,
        usual=transform.centre,
        **shared,
    )
