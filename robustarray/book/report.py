"""A screening as one self-contained HTML page."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
import pyarrow as pa

from robustarray.book import class_profiles, description
from robustarray.book.class_profiles import Profile
from robustarray.book.findings import Findings
from robustarray.book.model import ClassRule, Model
from robustarray.plot.books import class_figures, screening_figures

QUEUE_ROWS = 200
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2430; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2.2rem }
.scroll { overflow: auto; max-height: 34rem } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .3rem .7rem; border-bottom: 1px solid #dde2e8;
  vertical-align: top }
td:not(:last-child) { white-space: nowrap }
th { position: sticky; top: 0; background: #f1f4f8 }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.lead { font-size: 1.1rem } .note { color: #566170 }
img { width: 34rem; max-width: 100%; margin-top: 1rem }
"""


def _table(
    titles: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Sequence[int] = ()
) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        opened = (
            f'<{tag} class="number">' if j in numeric else f"<{tag}>" for j in range(len(cells))
        )
        return (
            "<tr>"
            + "".join(f"{o}{escape(str(c))}</{tag}>" for o, c in zip(opened, cells, strict=True))
            + "</tr>"
        )

    body = "\n".join(line("td", cells) for cells in rows)
    head = f"<thead>{line('th', titles)}</thead>"
    return f'<div class="scroll"><table>{head}<tbody>{body}</tbody></table></div>'


def _paragraph(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def _picture(title: str, figure: Any) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130, metadata={"Software": None})
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(title)}" src="data:image/png;base64,{data}">'


def _shown_rows(model: Model, findings: Findings) -> tuple[Any, Any, Any]:
    """Gather the values, distances and kinds of an even sample, and of the queue's rows."""
    columns, prefix = [findings.spelling.names[c.name] for c in model.fitted], findings.prefix
    stride, parts, start = max(1, findings.rows // 40_000), [], 0
    for batch in findings.rows_with_flags(columns):
        even = (start + np.arange(batch.num_rows)) % stride == 0
        chosen = even | (batch[prefix + "rank"].to_numpy() <= QUEUE_ROWS)
        parts.append(batch.filter(chosen))
        start += batch.num_rows
    rows = pa.concat_tables(parts)
    return (
        findings.spelling.values(rows, model.fitted),
        rows[prefix + "distance"].to_numpy(),
        rows[prefix + "kind"].to_numpy(),
    )


def _segments(model: Model, findings: Findings) -> list[str]:
    sizes = sorted(findings.sizes.items(), key=lambda item: -item[1])
    rows = (
        (
            name or "(blank)",
            f"{size:,}",
            f"{(n := findings.tally['segment', name]):,}",
            f"{n / size:.2%}",
            description.segment_note(model, name),
        )
        for name, size in sizes
    )
    titles = (" / ".join(model.by), "Rows", "Flagged", "Share", "Fit")
    return ["<h2>Segments</h2>", _table(titles, rows, (1, 2, 3))]


def class_sections(
    rule: ClassRule, profiles: list[Profile], scores: Any, classes: Any
) -> list[str]:
    titles, *body = class_profiles.profile_lines(profiles)
    tried = ((k, f"{width:.2f}", f"{share:.1%}") for k, width, share in rule.tried)
    rates = [
        (p.frequency, *p.frequency_interval) if p.frequency_interval else (None,) * 3
        for p in profiles
    ]
    figures = class_figures(scores, classes, np.array(rates, float))
    return [
        _paragraph(class_profiles.method_line(rule), "lead"),
        *(_paragraph(line, "strength") for line in class_profiles.strength_lines(rule)),
        "<h2>Profiles</h2>",
        _paragraph("Columns show the median and the quartiles, in the book's own units."),
        _table(titles, body, range(1, len(titles))),
        *(_picture(*item) for item in figures.items()),
        "<h2>Numbers of classes tried</h2>",
        _table(("Classes", "Silhouette", "Smallest class"), tried, range(3)),
        "<h2>Screening</h2>",
    ]


def report_of(
    model: Model, findings: Findings, drift: Any, queue: Any, subject: str, opening: list[str]
) -> str:
    title = escape(f"{subject} of {findings.book.name}")
    parts = [f"<h1>{title}</h1>", *opening, _paragraph(description.headline(findings), "lead")]
    rule = {
        "cell": "A row is isolated if one of its cells is far from what the others suggest. "
        "A group lies apart from the book as a whole, and may be legitimate.",
        "chi2": "Rows are flagged by the chi-square test, which takes the book to be normal.",
        "fdr": "Rows are flagged at a false discovery rate, which takes the book to be normal.",
    }
    parts.append(_paragraph(f"{rule[model.rule]} The fit is {model.method}."))
    if model.groups:
        parts += [
            "<h2>Groups</h2>",
            *(_paragraph(line, "group") for line in description.group_lines(model, findings)),
        ]
    if drift is not None:
        moved = [description.drift_text(d) for d in drift if d.is_notable] or [
            "No column has moved."
        ]
        parts += [
            "<h2>Drift</h2>",
            _paragraph(f"{model.flagged / model.rows:.2%} of the fitted book was flagged."),
        ]
        parts += [_paragraph(line, "drift") for line in moved]
    rows = [
        (r.rank, r.row, *r.ids, r.kind, "" if r.distance is None else f"{r.distance:.3g}", r.reason)
        for r in queue
    ]
    ids = queue[0].id_names if queue else ()
    parts += [
        "<h2>Queue</h2>",
        _paragraph(
            f"The first {len(queue):,} of {findings.flagged:,} flagged rows. "
            "Rows count from 1, below the header."
        ),
        _table(("Rank", "Row", *ids, "Kind", "Distance", "Reason"), rows, (0, 1, 3 + len(ids))),
        "<h2>Columns</h2>",
        _table(
            ("Column", "Use", "Why"),
            ((c.name, c.role, description.column_notes(c, findings)) for c in model.columns),
        ),
    ]
    if model.by:
        parts += _segments(model, findings)
    figures = screening_figures(
        [c.name for c in model.fitted], *_shown_rows(model, findings), findings.rows
    )
    parts += ["<h2>Plots</h2>", *(_picture(*item) for item in figures.items())]
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{STYLE}</style>"
    )
    return (
        '<!doctype html>\n<html lang="en"><head>'
        + head
        + "</head><body>\n"
        + "\n".join(parts)
        + "\n</body></html>\n"
    )
