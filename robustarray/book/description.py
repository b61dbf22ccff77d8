"""A screening in words and small tables, for the terminal and the report alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from robustarray.book.audit import bin_shares
from robustarray.book.findings import Findings
from robustarray.book.model import Column, Model
from robustarray.book.reasons import short

# The population stability index above which a column is customarily said to have moved.
NOTABLE_DRIFT = 0.1
MAX_SEGMENTS_LISTED = 12


class Drift(NamedTuple):
    column: str
    stability_index: float
    median_then: float | None
    median_now: float | None
    missing_then: float
    missing_now: float

    @property
    def is_notable(self) -> bool:
        return self.stability_index > NOTABLE_DRIFT


def drift_of(model: Model, findings: Findings) -> list[Drift]:
    """Compare each column's shares in the fitted deciles, less what chance alone would give."""
    columns, found = [*model.fitted, *model.checked], []
    for column, values in zip(
        columns, findings.spelling.values(findings.sample, columns), strict=True
    ):
        shares = np.array([column.shares, bin_shares(values, column.edges)])
        then, now = np.maximum(shares, max(1e-4, 0.5 / min(len(values), model.rows)))
        chance = len(column.edges) * (1 / len(values) + 1 / model.rows)
        index = max(0.0, float((now - then) @ np.log(now / then)) - 2 * chance)
        known = values[~np.isnan(values) & (values != column.common)]
        median = float(np.median(known)) if len(known) else None
        found.append(Drift(column.name, index, column.usual, median, *shares[:, -1].tolist()))
    return found


def drift_text(drift: Drift) -> str:
    now = "none" if drift.median_now is None else short(drift.median_now)
    return (
        f"{drift.column} has moved (stability index {drift.stability_index:.2f}): median "
        f"{short(drift.median_then)} then, {now} now; "
        f"missing {drift.missing_then:.1%} then, {drift.missing_now:.1%} now"
    )


def column_notes(column: Column, findings: Findings | None) -> str:
    notes, tally = [column.why], findings.tally if findings else None
    if column.transform and column.transform.power != 1:
        notes = [f"skewed, so transformed with power {column.transform.power:g}"]
    for code, share in column.codes.items():
        amount = f"{share:.1%} of" if tally is None else f"{tally['code', column.name, code]:,}"
        notes.append(f"{float(code):.12g} is a code for unknown ({amount} rows), read as missing")
    if findings and tally:
        if missing := tally["missing", column.name]:
            notes.append(f"{missing:,} missing")
        if strays := tally["stray", column.name]:
            examples = ", ".join(
                f"{text[:30]!r} in row {row:,}" for row, text in findings.strays[column.name]
            )
            notes.append(f"{strays:,} not a number, read as missing ({examples})")
    return "; ".join(notes)


def headline(findings: Findings) -> str:
    isolated, rows = findings.tally["group", 0], findings.rows
    text = (
        f"{findings.book.name}: {findings.flagged:,} of {rows:,} rows flagged "
        f"({findings.flagged / rows:.2%}): "
        f"{isolated:,} isolated, {findings.flagged - isolated:,} in groups."
    )
    unscored = findings.tally["unscored",]
    return text + (f" {unscored:,} rows have no number in any fitted column." if unscored else "")


def group_lines(model: Model, findings: Findings | None) -> list[str]:
    lines = []
    for number, group in enumerate(model.groups, start=1):
        size = f"{findings.tally['group', number]:,} rows, " if findings else ""
        lines.append(f"Group {number}: {size}{group.description}")
    return lines


def segment_note(model: Model, name: str) -> str:
    if name not in model.segments:
        return "new, so it uses the pooled fit"
    return (
        f"{model.borrowed[name]}, so it uses the pooled fit"
        if name in model.borrowed
        else "own fit"
    )


def _listed(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_SEGMENTS_LISTED
    return lines[:MAX_SEGMENTS_LISTED] + (
        [f"  and {more:,} more; the report lists them all"] if more > 0 else []
    )


def summary_of(model: Model, findings: Findings | None, drift: Any, queue: list[str]) -> str:
    lines = [headline(findings) if findings else f"A model of {model.rows:,} rows."]
    shown = [column for column in model.columns if column.why != "not asked for"]
    width = min(30, max(len(column.name) for column in shown))
    lines += ["", "Columns"]
    lines += [f"  {c.name:<{width}}  {c.role:<9}  {column_notes(c, findings)}" for c in shown]
    if model.groups:
        lines += ["", *group_lines(model, findings)]
    if model.by:
        names = list(findings.sizes if findings else model.segments)
        pooled = sorted(
            (n for n in names if not model.segments.get(n)), key=lambda n: n in model.segments
        )
        lines += [
            "",
            f"Segments by {', '.join(model.by)}: "
            f"{len(names) - len(pooled):,} of {len(names):,} have their own fit",
        ]
        lines += _listed([f"  {name or '(blank)'}: {segment_note(model, name)}" for name in pooled])
    if drift is not None:
        lines += ["", f"Drift: {model.flagged / model.rows:.2%} of the fitted book was flagged"]
        lines += [f"  {drift_text(d)}" for d in drift if d.is_notable] or ["  no column has moved"]
    if queue:
        lines += ["", "First in the queue", *(f"  {line}" for line in queue)]
    # A cell must not be able to move the terminal's cursor.
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)
