"""``robustarray demo``: find planted errors in a synthetic motor book."""

from __future__ import annotations

import argparse
import time
from typing import Any

import numpy as np

import robustarray as ra
from robustarray._backend import backend_of
from robustarray._backend.choice import BACKEND_NAMES
from robustarray.datasets import RATING_FACTORS, motor_book

# Enough errors to hide one another from a classical fit.
ERROR_SHARE = 0.16


def register(commands: Any) -> None:
    parser = commands.add_parser("demo", help="find planted errors in a synthetic motor book")
    parser.add_argument("--rows", type=int, default=200_000, help="policies to generate")
    parser.add_argument("--backend", choices=BACKEND_NAMES, default="numpy")
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    book = motor_book(arguments.rows, error_share=ERROR_SHARE, seed=arguments.seed)
    x = np.column_stack([book.columns[name] for name in RATING_FACTORS]).astype(np.float32)
    planted = book.errors != ""
    print(f"A synthetic motor book: {len(x):,} made-up policies, {planted.sum():,} with an error.")
    print(f"Fitting {', '.join(RATING_FACTORS)} on {arguments.backend},")
    print("and flagging at a false discovery rate of 1%.\n")

    flags, seconds = {}, {}
    for estimator in (ra.classical, ra.stahel_donoho, ra.mcd):
        began = time.perf_counter()
        fit = estimator(x, backend=arguments.backend)
        to_host = backend_of(fit.status).to_host
        flags[fit.method] = to_host(fit.outliers(0.01, control="fdr"))
        seconds[fit.method] = time.perf_counter() - began

    def line(title: str, cells: Any) -> None:
        print(f"{title:<34}" + "".join(f"{cell:>15}" for cell in cells))

    line("Errors found", flags)
    for kind in sorted(set(book.errors[planted])):
        rows = book.errors == kind
        line(f"  {kind} ({rows.sum():,})", (f"{found[rows].sum():,}" for found in flags.values()))
    line("Sound policies flagged", (f"{found[~planted].sum():,}" for found in flags.values()))
    line("Seconds", (f"{spent:.2f}" for spent in seconds.values()))

    print("\nFarthest from the MCD fit:")
    distances = to_host(fit.distances)
    for row in np.argsort(-distances)[:3]:
        cells = ", ".join(f"{name} {v:g}" for name, v in zip(RATING_FACTORS, x[row], strict=True))
        print(f"  policy {book.columns['policy'][row]}, distance {distances[row]:.0f}: {cells}")
