"""Count what a fit would cost a GPU: kernel launches, stalls, and copies from the host.

python -m benchmarks.counting

The fit runs on array-api-strict with a GPU's control flow and budget, so it takes CuPy's path.
"""

import warnings
from collections import Counter
from contextlib import ExitStack
from functools import partial
from unittest import mock

import array_api_strict
import numpy as np

import robustarray as ra
from benchmarks.case import shifted_normal
from benchmarks.group_cases import clusters
from benchmarks.regression_cases import line_with_outliers, responses
from benchmarks.timing import heading, row
from robustarray._backend import Backend, choice

ARRAY = type(array_api_strict.asarray(0))
IN_PLACE = ("__iadd__", "__isub__", "__imul__", "__iand__", "__ior__", "__setitem__")
STALLS = ("__bool__", "__int__", "__float__", "__dlpack__")


def counted(function, *arrays):
    """Give the numbers of `operations`, `stalls` and `uploads` in one call."""
    counts, arrays = Counter(), [array_api_strict.asarray(array) for array in arrays]

    def counting(original, kind, counts_if=lambda *arguments: True):
        def call(*arguments, **keywords):
            counts[kind] += bool(counts_if(*arguments))
            return original(*arguments, **keywords)

        return call

    def is_no_view(_, values, *rest):
        return np.asarray(values).base is None

    patches = [
        (choice, "Backend", lambda xp, device, *_: Backend(xp, device, on_gpu=True)),
        (ARRAY, "_new", classmethod(counting(ARRAY._new.__func__, "operations", is_no_view))),
        (
            Backend,
            "asarray",
            counting(
                Backend.asarray,
                "uploads",
                lambda _, v, *rest: np.ndim(v) > 0 and not isinstance(v, ARRAY),
            ),
        ),
        *((ARRAY, name, counting(getattr(ARRAY, name), "operations")) for name in IN_PLACE),
        *((ARRAY, name, counting(getattr(ARRAY, name), "stalls")) for name in STALLS),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        function(*arrays)
    return counts


def main():
    shape = (20_000, 10)
    x, line = [shifted_normal(shape)], line_with_outliers(shape)
    calls = [
        *(
            (f, x)
            for f in (ra.median, ra.classical, ra.mcd, ra.stahel_donoho, ra.ogk, ra.s_scatter)
        ),
        (partial(ra.pca, n_components=3), x),
        *((partial(f, k=3), [clusters((5000, 10))]) for f in (ra.kmeans, ra.pam, ra.tclust)),
        *((f, line) for f in (ra.m_regression, ra.lts, ra.mm_regression)),
        (ra.glm, responses(shape, "poisson")),
        (ra.max_association, line_with_outliers((2000, 10))),
    ]
    heading("Function", "Operations", "Stalls", "Uploads")
    for function, data in calls:
        counts = counted(function, *(array.astype(np.float32) for array in data))
        name = getattr(function, "func", function).__name__
        row(f"`{name}`", *(f"{counts[kind]:,}" for kind in ("operations", "stalls", "uploads")))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
