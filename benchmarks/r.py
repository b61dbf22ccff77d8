"""Evaluate R expressions on NumPy arrays, through Rscript."""

import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

PRELUDE = """
suppressMessages({library(robustbase); library(rrcov)})
load_array <- function(path, shape) {
  values <- readBin(path, "double", prod(shape))
  if (length(shape) == 1) values else drop(array(values, shape))
}
# The best time over about half a second of runs. A quick call is timed in bunches.
best_time <- function(f) {
  clock <- function(k) {
    began <- Sys.time(); for (i in seq_len(k)) f()
    as.numeric(Sys.time() - began, units = "secs") / k
  }
  first <- clock(1)
  if (first > 1.5) return(first)
  bunch <- max(1, floor(0.02 / first))
  min(first, replicate(max(2, min(20, floor(0.5 / first / bunch))), clock(bunch)))
}
"""


@cache
def is_available(library="rrcov"):
    check = ["Rscript", "-e", f"library(rrcov); library(jsonlite); library({library})"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode
    )


def evaluate(expression, **arrays):
    """Give an expression's value, as JSON holds it."""
    with tempfile.TemporaryDirectory() as folder:
        lines = [PRELUDE]
        for name, array in arrays.items():
            path = Path(folder, name)
            np.asarray(array, float).T.tofile(path)
            shape = ", ".join(map(str, np.shape(array)))
            lines.append(f'{name} <- load_array("{path.as_posix()}", c({shape}))')
        lines.append(f"value <- suppressWarnings({{{expression}}})")
        lines.append('cat("\\n", jsonlite::toJSON(value, digits = NA, auto_unbox = TRUE))')
        script = Path(folder, "script.R")
        script.write_text("\n".join(lines))
        done = subprocess.run(["Rscript", script], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])
