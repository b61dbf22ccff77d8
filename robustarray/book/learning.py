"""From a sampled book to a model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from robustarray._backend import host
from robustarray._core.multiplicity import rejections
from robustarray.book import numbers, rules
from robustarray.book.audit import audit_column, range_checked
from robustarray.book.cells import Spelling, look_up, spelling_of
from robustarray.book.fitting import fit_pooled, fit_segments
from robustarray.book.model import Column, Model
from robustarray.book.reading import Book
from robustarray.book.reasons import described_group
from robustarray.book.refining import refined
from robustarray.book.request import Request
from robustarray.book.residuals import measure, p_values_of, transformed
from robustarray.book.sampling import Drawn, draw
from robustarray.book.transforms import fit_transform
from robustarray.book.workers import Workers

MAX_FITTED_COLUMNS = 100
MIN_ROWS_PER_COLUMN = 3


def _no_usable_column(book: Book, columns: list[Column]) -> ValueError:
    listed = "; ".join(f"{c.name[:60]} ({c.why})" for c in columns if c.why != "not asked for")
    return ValueError(f"{book.name} has no column that can be fitted: {listed[:600]}.")


def _audit(
    book: Book, request: Request, drawn: Drawn, candidates: list[str]
) -> tuple[list[Column], Spelling]:
    sample, roles = drawn.table.filter(drawn.uniform), request.roles()
    names = {name: name for name in sample.column_names}
    spelling = spelling_of(sample, names, (), request.decimal)
    columns = []
    for name in book.schema.names:
        if name in candidates:
            values = spelling.numbers(sample, name)
            columns.append(
                audit_column(name, sample[name], values, drawn.rows, named=bool(request.columns))
            )
        else:
            is_offered = name in request.columns or not request.columns
            other = "not numeric" if is_offered else "not asked for"
            columns.append(Column(name, "set aside", roles.get(name, other)))
    if unusable := [
        c for c in columns if c.name in request.columns and c.why in ("text", "not numeric")
    ]:
        raise ValueError(
            f"These columns do not hold numbers: {', '.join(c.name for c in unusable)}."
        )
    if (count := sum(column.role == "fitted" for column in columns)) > MAX_FITTED_COLUMNS:
        raise ValueError(
            f"{book.name} has {count} columns to fit, and the limit is {MAX_FITTED_COLUMNS}. "
            "Choose some with --columns."
        )
    used = [column.name for column in columns if column.role != "set aside"]
    return columns, spelling_of(
        sample, names, [*used, *filter(None, [request.weights])], request.decimal
    )


def _demoted(column: Column, values: Any, why: str) -> Column:
    kept = {key: getattr(column, key) for key in ("codes", "whole", "edges", "shares")}
    return range_checked(column.name, why, np.sort(values[~np.isnan(values)]), None, **kept)


def _pooled_model(
    book: Book,
    request: Request,
    workers: Workers,
    columns: list[Column],
    sample: pa.Table,
    spelling: Spelling,
) -> Model:
    """Fit all rows together, setting aside columns until the rest can be fitted."""
    weights = spelling.weights(sample, request.weights)
    while fitted := [column for column in columns if column.role == "fitted"]:
        values = spelling.values(sample, fitted)
        missing, width = np.isnan(values), len(fitted)
        counted = sample.num_rows if weights is None else np.count_nonzero(weights)
        if counted < (needed := max(10, MIN_ROWS_PER_COLUMN * width)):
            weighted = f" with a positive {request.weights}" if request.weights else ""
            raise ValueError(
                f"{book.name} has {counted} rows{weighted}; {width} columns need {needed}."
            )
        complete = np.count_nonzero(
            ~missing.any(axis=0) & (True if weights is None else weights > 0)
        )
        if complete < max(needed, min(20 * width, counted // 4)):
            dropped = [missing.sum(axis=1).argmax()]
            why = "too often missing along with other columns"
        else:
            fits = fit_pooled(workers, request.method, transformed(host(), fitted, values), weights)
            if not fits.flat.any():
                return Model(tuple(columns), fits.locations, fits.covariances)
            dropped = list(np.flatnonzero(fits.flat[0]))
            why = "on most rows, other columns determine it"
        changed = {fitted[j].name: _demoted(fitted[j], values[j], why) for j in dropped}
        columns = [changed.get(column.name, column) for column in columns]
    raise _no_usable_column(book, columns)


def _without_groups(model: Model, spelling: Spelling, sample: pa.Table) -> list[Column] | None:
    """Fit the transforms again if a group was among the rows that they were fitted to."""
    residuals = measure(host(), model, spelling, sample)
    grouped = rules.group_numbers(residuals, rules.find_groups(residuals)) > 0
    if grouped.mean() < 0.01:
        return None
    changed = {}
    for column, values in zip(model.fitted, spelling.values(sample, model.fitted), strict=True):
        assert column.limits is not None
        trusted = values[~grouped & (values >= column.limits[0]) & (values <= column.limits[1])]
        if len(trusted) >= 10:
            changed[column.name] = replace(column, transform=fit_transform(trusted))
    return [changed.get(column.name, column) for column in model.columns]


def _with_segments(
    model: Model, request: Request, workers: Workers, drawn: Drawn, spelling: Spelling
) -> Model:
    table, names = drawn.table, list(drawn.sizes)
    scores = transformed(host(), model.fitted, spelling.values(table, model.fitted))
    index = look_up(spelling.segments(table, request.by), {n: i for i, n in enumerate(names)}, 0)
    weights = spelling.weights(table, request.weights)
    fits = fit_segments(workers, request.method, scores, weights, index, len(names))
    found = dict(zip(names, fits, strict=True))
    own = {name: fit for name, fit in found.items() if not isinstance(fit, str)}
    return replace(
        model,
        by=request.by,
        segments={**dict.fromkeys(names, 0), **{name: i for i, name in enumerate(own, start=1)}},
        borrowed={name: why for name, why in found.items() if isinstance(why, str)},
        locations=np.stack([model.locations[0], *(fit[0] for fit in own.values())]),
        covariances=np.stack([model.covariances[0], *(fit[1] for fit in own.values())]),
    )


def _with_rule(model: Model, request: Request, spelling: Spelling, sample: pa.Table) -> Model:
    if request.rule == "chi2":
        return replace(model, p_cutoff=request.alpha)
    residuals = measure(host(), model, spelling, sample)
    if request.rule == "fdr":
        p_values = p_values_of(residuals)
        found = host().run(rejections, p_values, None, alpha=request.alpha, control="fdr")
        share = max(1, int(found.sum())) / int(np.isfinite(p_values).sum())
        return replace(model, p_cutoff=request.alpha * share)
    groups, values = rules.find_groups(residuals), spelling.values(sample, model.fitted)
    scores = transformed(host(), model.fitted, values)
    membership = rules.group_numbers(residuals, groups)
    described = (
        described_group(g, membership == k, model, residuals, values, scores)
        for k, g in enumerate(groups, start=1)
    )
    reach, trusted = rules.trusted_reach(residuals, membership > 0)
    fences = rules.fences(scores, trusted)
    return replace(model, groups=tuple(described), reach=reach, fences=fences)


def learn(book: Book, request: Request, workers: Workers) -> tuple[Model, Spelling, Drawn]:
    roles = request.roles()
    if twice := [name for name in request.columns if name in (*request.ids, *request.by)]:
        raise ValueError(f"{twice[0]} cannot be fitted, since it is {roles[twice[0]]}.")
    offered = request.columns or [name for name in book.schema.names if name not in roles]
    candidates = [
        name for name in offered if numbers.may_hold_numbers(book.schema.field(name).type)
    ]
    needed = list(dict.fromkeys([*candidates, *roles])) or book.schema.names[:1]
    drawn = draw(book, needed, request.by, fill_segments=True)
    columns, spelling = _audit(book, request, drawn, candidates)
    sample = drawn.table.filter(drawn.uniform)
    model = _pooled_model(book, request, workers, columns, sample, spelling)
    if request.rule == "cell" and (refitted := _without_groups(model, spelling, sample)):
        model = _pooled_model(book, request, workers, refitted, sample, spelling)
    if request.by:
        model = _with_segments(model, request, workers, drawn, spelling)
    elif sample.num_rows < drawn.rows and request.method != "classical":
        model = refined(model, book, request, workers, spelling, drawn.rows)
    model = replace(
        model, method=request.method, rule=request.rule, ids=request.ids, rows=drawn.rows
    )
    return _with_rule(model, request, spelling, sample), spelling, drawn
