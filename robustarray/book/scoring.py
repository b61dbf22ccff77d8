"""Flags for one batch of a book."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from robustarray._backend import Backend
from robustarray.book import numbers, rules
from robustarray.book.cells import Spelling
from robustarray.book.class_rule import class_tally, classes_of, completed, experience_of
from robustarray.book.model import Model
from robustarray.book.reasons import cell_reasons, range_reasons
from robustarray.book.residuals import p_values_of, residuals_of, transformed

MAX_STRAY_EXAMPLES = 3


class Scored(NamedTuple):
    flags: pa.Table  # distance, p_value, group, severity and reason; the last two null if unflagged
    tally: Counter[tuple[Any, ...]]
    strays: dict[str, list[tuple[int, str]]]  # examples, with their places in the batch


def _unreadable_cells(model: Model, spelling: Spelling, batch: pa.Table, values: Any) -> Any:
    tally, examples = Counter[tuple[Any, ...]](), {}
    for column, known in zip([*model.fitted, *model.checked], values, strict=True):
        if (absent := np.flatnonzero(np.isnan(known))).size:
            rows = batch.select([spelling.names[column.name]]).take(absent)
            read = spelling.numbers(rows, column.name)
            stray = np.flatnonzero(numbers.stray_cells(rows[0], read))
            tally["stray", column.name] += len(stray)
            tally["missing", column.name] += int(np.isnan(read).sum()) - len(stray)
            for code in column.codes:
                tally["code", column.name, code] += int(np.sum(read == float(code)))
            examples[column.name] = [
                (int(absent[k]), str(rows[0][k])) for k in stray[:MAX_STRAY_EXAMPLES]
            ]
    return tally, examples


def score_batch(model: Model, spelling: Spelling, be: Backend, batch: pa.Table) -> Scored:
    width, count = len(model.fitted), batch.num_rows
    every = spelling.values(batch, [*model.fitted, *model.checked])
    values = every[:width]
    scores = transformed(be, model.fitted, values)
    fits, blamed = spelling.fits(batch, model), np.full(count, -1)
    residuals = residuals_of(be, scores, fits, model.locations, model.covariances)
    p_values = p_values_of(residuals)
    groups = rules.group_numbers(residuals, model.groups)
    if model.p_cutoff is None:
        severity = rules.cell_ratios(residuals.scores, model.reach).max(axis=0)
        outside = (scores < model.fences[0][:, None]) | (scores > model.fences[1][:, None])
        # The fences are the whole book's, so a segment with its own fit may lie beyond them.
        fenced = np.flatnonzero(outside.any(axis=0) & (severity <= rules.CELL_RATIO) & (fits == 0))
        blamed[fenced], severity[fenced] = outside[:, fenced].argmax(axis=0), rules.CELL_RATIO
        flagged = (severity >= rules.CELL_RATIO) | (groups > 0)
    else:
        severity, flagged = residuals.distances.copy(), p_values <= model.p_cutoff

    names = [spelling.names[column.name] for column in model.fitted]
    texts = [cell_reasons(model, names, values, scores, residuals, np.flatnonzero(flagged), blamed)]
    if groups.any():
        number = groups[flagged]
        titles = pa.array(["", *(f"group {k}: " for k in range(1, len(model.groups) + 1))])
        texts[0] = pc.binary_join_element_wise(pc.take(titles, number), texts[0], "")
    place = np.where(flagged, np.cumsum(flagged) - 1, -1)
    for column, own in (
        zip(model.checked, every[width:], strict=True) if model.p_cutoff is None else ()
    ):
        assert column.limits is not None
        assert column.usual is not None
        reach = np.abs(np.subtract(column.limits, column.usual))[:, None] / rules.CELL_RATIO
        ratio = rules.cell_ratios(own[None] - column.usual, reach)[0]
        worse = (
            (ratio > rules.CELL_RATIO)
            & (own != column.common)
            & (groups == 0)
            & ~(flagged & (severity >= ratio))
        )
        if (rows := np.flatnonzero(worse)).size:
            place[rows] = sum(map(len, texts)) + np.arange(len(rows))
            severity[rows], flagged[rows] = ratio[rows], True
            texts.append(range_reasons(column, spelling.names[column.name], own[rows]))

    tally, strays = _unreadable_cells(model, spelling, batch, every)
    tally["rows",] += count
    tally["unscored",] += int(np.sum(residuals.present == 0))
    tally.update({("group", k): int(n) for k, n in enumerate(np.bincount(groups[flagged]))})
    if model.by:
        segments, counts = pc.value_counts(
            spelling.segments(batch, model.by).filter(flagged)
        ).flatten()
        tally.update(
            {
                ("segment", s): n
                for s, n in zip(segments.to_pylist(), counts.to_pylist(), strict=True)
            }
        )
    flags = {
        "distance": pa.array(residuals.distances, from_pandas=True),
        "p_value": pa.array(p_values, from_pandas=True),
        "group": groups,
        "severity": pa.array(severity, mask=~flagged),
        "reason": pc.take(pa.concat_arrays(texts), pa.array(place, mask=~flagged)),
    }
    if (rule := model.classes) is not None:
        flags["risk_class"] = classes = classes_of(rule, completed(model, residuals))
        tally += class_tally(rule, classes, flagged, experience_of(rule, spelling, batch))
    return Scored(pa.table(flags), tally, strays)
