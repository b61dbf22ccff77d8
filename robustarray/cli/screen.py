"""``robustarray screen``: flag the rows of a file that are worth a look."""

from __future__ import annotations

import argparse
from typing import Any

from robustarray._backend.choice import BACKEND_NAMES


def register(commands: Any) -> None:
    parser = commands.add_parser("screen", help="flag the outlying rows of a CSV or Parquet file")
    parser.add_argument("file")
    parser.add_argument("--columns", nargs="+", required=True, help="the numeric columns to fit")
    parser.add_argument("--out", help="a CSV or Parquet file for the rows and their flags")
    parser.add_argument("--method", choices=("mcd", "stahel_donoho"), default="mcd")
    parser.add_argument("--backend", choices=BACKEND_NAMES)
    parser.add_argument("--decimal", choices=(".", ","), help="the decimal mark, if in doubt")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from robustarray.book.screening import screen_file

    columns = [name for group in arguments.columns for name in group.split(",") if name]
    settings = {key: getattr(arguments, key) for key in ("out", "method", "backend", "decimal")}
    print(screen_file(arguments.file, columns, **settings))
