"""A regression's input, and why it may have no answer."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from robustarray._core import options
from robustarray._core.driver import Problem, attach, pose
from robustarray._core.inputs import choose_backend, column_labels, convert
from robustarray._core.status import Status

MAX_COLUMNS = 1000


def pose_regression(
    x: Any, y: Any, fit_intercept: bool, weights: Any, nan_policy: str, backend: str | None
) -> Problem:
    """Read x, with y as one more column."""
    intercept = options.flag("fit_intercept", fit_intercept)
    rows = convert(x, choose_backend(backend, x, y, weights), "x")
    problem = pose(
        rows, weights, nan_policy, backend, spare_rows=1 + intercept, max_columns=MAX_COLUMNS
    )
    return attach(problem, "y", y)._replace(explain=partial(_explain_singular, intercept))


def _explain_singular(intercept: bool, problem: Problem, status: Status) -> str | None:
    if status != Status.SINGULAR:
        return None
    be, width = problem.be, problem.width - len(problem.attached)
    rows = be.to_host(problem.x).astype(float)
    used = np.isfinite(rows).all(axis=1)
    x = rows[used if problem.weights is None else used & (be.to_host(problem.weights) > 0), :width]
    x = x - np.median(x, axis=0) * intercept
    x = x / np.where(x.any(axis=0), np.abs(x).max(axis=0), 1)
    design = np.column_stack([np.ones(len(x))] * intercept + [x])
    left = np.abs(np.diag(np.linalg.qr(design, mode="r")))[intercept:]
    labels = np.array(column_labels(problem.columns, width))
    if len(idle := labels[left <= 1e-5 * np.linalg.norm(x, axis=0)]):
        return (
            f"No fit: these columns are constant, or the ones before them determine them: "
            f"{', '.join(idle[:20])}. Drop them; a factor needs one dummy fewer than it has levels."
        )
    return "No fit: the rows that keep a weight are collinear in x, or one of them dwarfs the rest."
