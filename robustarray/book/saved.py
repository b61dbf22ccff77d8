"""`load`: from a saved model to what scores other books with it."""

from __future__ import annotations

import os
from pathlib import Path

from robustarray.book.classing import RiskClasses
from robustarray.book.model import read_model
from robustarray.book.screening import Screening


def load(path: str | os.PathLike[str]) -> Screening:
    """Read a saved model, whose `score` flags other books and, if it has classes, gives them.

    Examples
    --------
    >>> import robustarray as ra
    >>> ra.screen(ra.datasets.motor_book(5000).columns).save("model.json")
    >>> later = ra.load("model.json").score(ra.datasets.motor_book(5000, seed=1).columns)
    >>> [drift.column for drift in later.drift if drift.is_notable]
    []
    """
    model = read_model(Path(path))
    return Screening(model) if model.classes is None else RiskClasses(model)
