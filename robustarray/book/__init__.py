"""Screening of whole portfolios, from tables and files."""

from robustarray._backend.choice import require

require("pyarrow", "book")

from robustarray.book.model import Model  # noqa: E402
from robustarray.book.screening import Screening, load, screen  # noqa: E402

__all__ = ["Model", "Screening", "load", "screen"]
