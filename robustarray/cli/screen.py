"""``robustarray screen`` and ``robustarray score``: flag the rows worth a look."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from robustarray._backend.choice import BACKEND_NAMES

_SCREEN_OPTIONS = (
    "columns",
    "id",
    "by",
    "weights",
    "exposure",
    "claims",
    "method",
    "rule",
    "alpha",
)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a CSV, Parquet or Excel file, or a folder of Parquet files")
    parser.add_argument(
        "--out", metavar="FILE", help="write every row and its flags, as CSV or Parquet"
    )
    parser.add_argument("--report", metavar="FILE", help="write an HTML report")
    parser.add_argument(
        "--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, if in doubt"
    )
    parser.add_argument("--backend", choices=BACKEND_NAMES)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")


def register(commands: Any) -> None:
    parser = commands.add_parser("screen", help="flag the rows of a book that are worth a look")
    _add_shared(parser)
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    parser.add_argument(
        "--columns", **names, help="screen these; by default, all that hold amounts"
    )
    parser.add_argument("--id", **names, help="name rows by these")
    parser.add_argument("--by", **names, help="fit each segment on its own")
    parser.add_argument("--weights", metavar="NAME", help="case weights for the fit")
    parser.add_argument("--exposure", metavar="NAME", help="keep the exposure out of the fit")
    parser.add_argument("--claims", **names, help="keep claim counts and amounts out of the fit")
    parser.add_argument("--method", default="mcd", help="the estimator (mcd)")
    parser.add_argument("--rule", choices=("cell", "chi2", "fdr"), default="cell")
    parser.add_argument("--alpha", type=float, help="the error rate of the chi2 or fdr rule")
    parser.add_argument("--save", metavar="FILE", help="write the model as JSON, for score")
    parser.set_defaults(run=run, model=None)

    parser = commands.add_parser("score", help="flag another book with a saved model")
    parser.add_argument("model", help="a file that screen --save wrote")
    _add_shared(parser)
    parser.set_defaults(run=run, save=None)


def run(arguments: argparse.Namespace) -> None:
    from robustarray.book import screening
    from robustarray.book.writing import TABLE_SUFFIXES, all_or_nothing, check_destination

    inputs: list[Path | None] = [Path(name) for name in (arguments.file, arguments.model) if name]
    asked = [
        (arguments.out, TABLE_SUFFIXES, screening.Screening.write),
        (arguments.report, screening.REPORT_SUFFIXES, screening.Screening.report),
        (arguments.save, screening.MODEL_SUFFIXES, screening.Screening.save),
    ]
    outputs = {check_destination(path, inputs, ends): write for path, ends, write in asked if path}
    shared = {
        "decimal": arguments.decimal,
        "backend": arguments.backend,
        "client": arguments.scheduler,
    }
    if arguments.model:
        found = screening.load(arguments.model).score(arguments.file, **shared)
    else:
        found = screening.screen(
            arguments.file, **shared, **{k: getattr(arguments, k) for k in _SCREEN_OPTIONS}
        )
    with all_or_nothing(list(outputs)) as drafts:
        for draft, write in zip(drafts, outputs.values(), strict=True):
            write(found, draft)
    print(found.summary())
    print(
        f"\nWrote {', '.join(map(str, outputs))}."
        if outputs
        else "\nAdd --out FILE to keep the flags."
    )
