"""Time robustarray beside the peers that are installed, and print a Markdown table.

python -m benchmarks                     every case on NumPy
python -m benchmarks mcd --backend jax   the cases named mcd, on JAX
python -m benchmarks --gpu               large float32 cases on CuPy and JAX; needs no peer
"""

import argparse
import importlib
import math
import warnings

from benchmarks import group_cases, regression_cases, scatter_cases
from benchmarks.timing import beside_peers, on_gpu

CASES = [*scatter_cases.CASES, *group_cases.CASES, *regression_cases.CASES]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="run only the cases with these names")
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--max-cells", type=float, default=float("inf"), help="skip larger inputs")
    parser.add_argument("--gpu", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.backend == "jax":
        importlib.import_module("jax").config.update("jax_enable_x64", True)
    if arguments.gpu:
        on_gpu()
    else:
        beside_peers(
            [
                c
                for c in CASES
                if c.name in (arguments.names or [c.name])
                and math.prod(c.shape) <= arguments.max_cells
            ],
            arguments.backend,
        )
