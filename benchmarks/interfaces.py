"""Time each function through each way in, against its plain NumPy call; and at ten times the rows.

python -m benchmarks.interfaces ways [NAME ...]     frames, layouts, weights, classes
python -m benchmarks.interfaces jax [NAME ...]      JAX on the CPU, with its compilation apart
python -m benchmarks.interfaces growth [NAME ...]   time and peak memory at ten times the rows
python -m benchmarks.interfaces limits              what the machine can do
"""

import argparse
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import robustarray as ra
from benchmarks.timing import best_time, heading, milliseconds, row

ROWS, COLUMNS = 60_000, 7


def heavy_tailed(rows, seed=31):
    """Draw correlated t rows in three groups, with a rounded column, and a response for them."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(3, rows, p=[0.7, 0.2, 0.1])
    x = rng.standard_t(4, (rows, COLUMNS)) @ (np.eye(COLUMNS) + 0.3) + 9 * np.eye(COLUMNS)[groups]
    x[:, -1] = x[:, -1].round(1)
    y = x[:, :3].sum(axis=1) + rng.standard_t(3, rows)
    return x, {"y": y, "groups": groups, "counts": rng.poisson(np.exp(np.tanh(x[:, 3]) - 1)) * 1.0}


class Way(NamedTuple):
    function: Callable
    second: object = None  # the name of the other array, or k
    class_name: str | None = None
    options: tuple = ()
    rows: int = ROWS
    one_column: bool = False

    @property
    def name(self):
        return self.function.__name__

    def data(self, rows=None):
        x, others = heavy_tailed(rows or self.rows)
        second = [] if self.second is None else [others.get(self.second, self.second)]
        return (x[:, :1].copy() if self.one_column else x), second

    def __call__(self, x, second, **shared):
        return self.function(x, *second, **dict(self.options), **shared)


WAYS = [
    *(Way(f) for f in (ra.median, ra.mad, ra.qn, ra.sn, ra.tau_scale, ra.m_scale, ra.m_location)),
    *(Way(f) for f in (ra.trimmed_mean, ra.winsorized_mean, ra.univariate_mcd, ra.classical)),
    Way(ra.mcd, None, "MinCovDet"),
    Way(ra.det_mcd, None, "DetMCD"),
    Way(ra.mve, None, "MVE"),
    Way(ra.mrcd, None, "MRCD", rows=8000),
    Way(ra.stahel_donoho, None, "StahelDonoho"),
    Way(ra.gk, None, "GK"),
    Way(ra.ogk, None, "OGK"),
    Way(ra.m_scatter, None, "MScatter"),
    Way(ra.s_scatter, None, "SScatter"),
    Way(ra.mm_scatter, None, "MMScatter"),
    Way(ra.forward_search, None, "ForwardSearch", rows=20_000),
    Way(ra.pca, None, "PCA", (("n_components", 3),)),
    Way(ra.kmeans, 3, "KMeans"),
    Way(ra.pam, 3, "PAM"),
    Way(ra.tclust, 3, "TCLUST"),
    Way(ra.silhouette, "groups", None, (("sample_size", 500),)),
    Way(ra.lda, "groups", "LinearDiscriminantAnalysis"),
    Way(ra.qda, "groups", "QuadraticDiscriminantAnalysis"),
    Way(ra.m_regression, "y", "MRegressor"),
    Way(ra.lts, "y", "LTSRegressor"),
    Way(ra.mm_regression, "y", "MMRegressor"),
    Way(ra.glm, "counts", "GLMRegressor"),
    Way(ra.association, "y", one_column=True),
    Way(ra.max_association, "y", rows=5000),
    Way(ra.association_regression, "y", "AssociationRegressor", rows=5000),
    Way(ra.loess, "y", None, (("span", 0.1),), 10_000, True),
    Way(ra.baseline, "y", None, (("span", 0.1),), 10_000, True),
]


def seconds(function, *arguments, **keywords):
    return best_time(partial(function, *arguments, **keywords), patience=0.25)[1]


def times(value, plain):
    return None if value is None else f"{value / plain:.1f}"


def through_class(way, x, second):
    if way.class_name is None:
        return None
    k = [value for value in second if isinstance(value, int)]
    return seconds(
        getattr(ra.sklearn, way.class_name)(*k, **dict(way.options)).fit, x, *second[len(k) :]
    )


def ways(chosen):
    heading("Function", "Plain, ms", "float32", "Data frame", "Column-major", "Class", "Weights")
    for way in chosen:
        x, second = way.data()
        plain, weights = seconds(way, x, second), np.random.default_rng(0).uniform(0.05, 1, len(x))
        others = [
            *(
                seconds(way, other, second)
                for other in (x.astype(np.float32), pd.DataFrame(x), np.asfortranarray(x))
            ),
            through_class(way, x, second),
            seconds(way, x, second, weights=weights),
        ]
        row(f"`{way.name}`", milliseconds(plain), *(times(value, plain) for value in others))


def on_jax(chosen):
    import jax

    jax.config.update("jax_enable_x64", True)
    heading("Function", "NumPy, ms", "JAX over NumPy", "First call, s")
    for way in chosen:
        x, second = way.data()
        plain, resident = seconds(way, x, second), jax.numpy.asarray(x)
        first, warm, _ = best_time(
            partial(lambda *a: jax.block_until_ready(a[0](*a[1:])), way, resident, second),
            patience=0.25,
        )
        row(f"`{way.name}`", milliseconds(plain), times(warm, plain), f"{first:.1f}")


def growth(chosen):
    heading("Function", "Rows", "Time at ten times those", "Peak there, MB", "Allowed")
    for way in chosen:
        rows = 200_000 if way.rows == ROWS else way.rows
        small, (x, second) = seconds(way, *way.data(rows)), way.data(10 * rows)
        large = best_time(partial(way, x, second), warm_up=False, patience=0.25)[1]
        given = x.nbytes + sum(getattr(array, "nbytes", 0) for array in second)
        tracemalloc.start()
        way(x, second)
        peak = given + tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(
            f"`{way.name}`",
            f"{rows:,}",
            times(large, small),
            f"{peak / 1e6:.0f}",
            f"{3 * given / 1e6 + 256:.0f}",
        )


def limits(_):
    rng = np.random.default_rng(0)
    square, x = rng.random((2000, 2000), np.float32), rng.random((1_000_000, 10))
    block = rng.random((100, 10_000), np.float32)
    heading("Bare NumPy", "Rate")
    row(
        "float32 matrix product, all cores",
        f"{16 / seconds(np.matmul, square, square):.0f} GFLOP/s",
    )
    row("Copying 80 MB, one core", f"{0.08 / seconds(x.copy):.1f} GB/s")
    row(
        "Selecting a float32 median, one core",
        f"{1000 * seconds(np.partition, block, 5000):.2f} ns a value",
    )


if __name__ == "__main__":
    studies = {"ways": ways, "jax": on_jax, "growth": growth, "limits": limits}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    studies[arguments.study](
        [way for way in WAYS if way.name in arguments.names or not arguments.names]
    )
