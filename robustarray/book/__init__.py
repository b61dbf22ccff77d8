"""Screening of whole portfolios, from tables and files."""

from robustarray._backend.choice import require

require("pyarrow", "book")
