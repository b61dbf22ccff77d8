"""``robustarray screen``, ``classify`` and ``score``: the commands that read a book."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from robustarray._backend.choice import BACKEND_NAMES

_FIT_OPTIONS = ("columns", "id", "weights", "exposure", "claims", "method")
_OPTIONS = {
    "screen": (*_FIT_OPTIONS, "by", "rule", "alpha"),
    "risk_classes": (*_FIT_OPTIONS, "k", "clustering", "n_components", "seed"),
}
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}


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


def _add_fitting(parser: argparse.ArgumentParser, function: str) -> None:
    _add_shared(parser)
    parser.add_argument("--columns", **_NAMES, help="use these; by default, all that hold amounts")
    parser.add_argument("--id", **_NAMES, help="name rows by these")
    parser.add_argument("--weights", metavar="NAME", help="case weights for the robust fit")
    parser.add_argument("--exposure", metavar="NAME", help="the exposure, which is not fitted")
    parser.add_argument("--claims", **_NAMES, help="claim counts and amounts, which are not fitted")
    parser.add_argument("--method", default="mcd", help="the estimator (mcd)")
    parser.add_argument("--save", metavar="FILE", help="write the model as JSON, for score")
    parser.set_defaults(run=run, model=None, function=function)


def _count_or_rule(text: str) -> int | float | str:
    return int(text) if text.isdigit() else text if text.isalpha() else float(text)


def register(commands: Any) -> None:
    parser = commands.add_parser("screen", help="flag the rows of a book that are worth a look")
    _add_fitting(parser, "screen")
    parser.add_argument("--by", **_NAMES, help="fit each segment on its own")
    parser.add_argument("--rule", choices=("cell", "chi2", "fdr"), default="cell")
    parser.add_argument("--alpha", type=float, help="the error rate of the chi2 or fdr rule")

    parser = commands.add_parser("classify", help="screen a book, and give each row a risk class")
    _add_fitting(parser, "risk_classes")
    parser.add_argument("-k", "--k", type=int, help="classes; by default, chosen from 2 to 8")
    parser.add_argument("--clustering", choices=("pam", "kmeans", "tclust"), default="pam")
    parser.add_argument(
        "--n-components", type=_count_or_rule, metavar="N", help="a number, a share (0.8) or a rule"
    )
    parser.add_argument("--seed", type=int, default=0)

    parser = commands.add_parser("score", help="flag, or classify, another book with a saved model")
    parser.add_argument("model", help="a file that --save wrote")
    _add_shared(parser)
    parser.set_defaults(run=run, save=None)


def run(arguments: argparse.Namespace) -> None:
    from robustarray import book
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
        found = book.load(arguments.model).score(arguments.file, **shared)
    else:
        chosen = {name: getattr(arguments, name) for name in _OPTIONS[arguments.function]}
        found = getattr(book, arguments.function)(arguments.file, **shared, **chosen)
    with all_or_nothing(list(outputs)) as drafts:
        for draft, write in zip(drafts, outputs.values(), strict=True):
            write(found, draft)
    print(found.summary())
    print(
        f"\nWrote {', '.join(map(str, outputs))}."
        if outputs
        else "\nAdd --out FILE to keep each row's results."
    )
