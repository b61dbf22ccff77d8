"""Simulations behind the figures in the docs.

python -m benchmarks.studies hard        the hard cases that each estimator misses
python -m benchmarks.studies breakdown   the largest shifted share that each one resists
python -m benchmarks.studies influence   the time for the influence of 100,000 rows, on JAX
python -m benchmarks.studies size        how often the Forward Search finds outliers in clean data
python -m benchmarks.studies forward     Figures 1-3 of Cerioli, Farcomeni and Riani (2014)
"""

import sys
import warnings
from functools import partial

import numpy as np

import robustarray as ra
from benchmarks.case import shifted_normal
from benchmarks.timing import best_time, clock, heading, milliseconds, row
from tests.hard_cases import cases, is_met

NAMES = "mcd det_mcd mve stahel_donoho s_scatter mm_scatter ogk gk m_scatter forward_search"
ESTIMATORS = {name: getattr(ra, name) for name in NAMES.split()}


def hard():
    heading("Estimator", "Right, of 33", "Missed on at least two of three seeds")
    drawn = [cases(seed) for seed in range(3)]
    for name, estimator in ESTIMATORS.items():
        met = (
            np.array([[is_met(case, estimator) for case in each] for each in drawn]).sum(axis=0)
            >= 2
        )
        missed = (case.name for case, right in zip(drawn[0], met, strict=True) if not right)
        row(f"`{name}`", met.sum(), ", ".join(missed))


def breakdown():
    """Move a share of 20 p rows by 4 sqrt(p) + 8 in a random direction."""
    widths, rng = (5, 20, 60), np.random.default_rng(0)
    heading("Estimator", *(f"p = {p}" for p in widths), "ms at 1,200 x 60")
    chosen = {**ESTIMATORS, "mcd(n_starts=25)": partial(ra.mcd, n_starts=25)}
    for name, estimator in chosen.items():
        resisted = []
        for p in widths:
            largest = 0
            for percent in (5, 10, 20, 30, 40):
                x, way = rng.standard_normal((3, 20 * p, p)), rng.standard_normal(p)
                x[:, : percent * p // 5] += (4 * p**0.5 + 8) * way / np.linalg.norm(way)
                seconds, fits = clock(partial(estimator, x))
                if fits.outliers()[:, : percent * p // 5].mean() < 0.9:
                    break
                largest = percent
            resisted.append(f"{largest}%")
        row(f"`{name}`", *resisted, milliseconds(seconds / 3))


def influence():
    import jax

    jax.config.update("jax_enable_x64", True)
    x = jax.numpy.asarray(shifted_normal((100_000, 10)))
    heading("Call", "First, ms", "Warm, ms")
    calls = {
        "mcd": lambda: ra.mcd(x).location,
        "influence": lambda: ra.influence(lambda x, w: ra.mcd(x, weights=w).location, x),
    }
    for name, call in calls.items():
        first, warm, _ = best_time(lambda call=call: call().block_until_ready())
        row(f"`{name}`", milliseconds(first), milliseconds(warm))


def size():
    heading("Rows x columns", "Block", "Samples", "With any outlier")
    rng = np.random.default_rng(0)
    for n, p, block, samples in [
        (100, 5, 1, 3000),
        (100, 5, 5, 3000),
        (200, 10, 1, 1000),
        (200, 5, 10, 3000),
        (1000, 5, 25, 1500),
        (5000, 5, None, 300),
    ]:
        fits = ra.forward_search(rng.standard_normal((samples, n, p)), block_size=block)
        row(
            f"{n:,} x {p}",
            str(block or "default"),
            samples,
            f"{fits.outliers().any(axis=1).mean():.1%}",
        )


def forward():
    fractions, rng = (0.35, 0.5, 0.65, 0.8, 0.95, 1.0), np.random.default_rng(0)
    heading("n", "Measure", *(f"{fraction:g}" for fraction in fractions), "Raw MCD", "MCD")
    for n, samples in [(100, 500), (200, 500), (500, 250), (1000, 100)]:
        x = rng.standard_normal((samples, n, 5))
        search, mcd = ra.forward_search(x), ra.mcd(x)
        fits = [*map(search.at_fraction, fractions), mcd.raw, mcd]
        measures = {
            "squared bias": lambda fit: np.mean(np.sum(fit.location**2, axis=1)),
            "variance": lambda fit: np.mean(np.var(fit.location, axis=1, ddof=1)),
            "log10 condition": lambda fit: np.median(np.log10(np.linalg.cond(fit.covariance))),
        }
        for name, measure in measures.items():
            row(n, name, *(f"{measure(fit):.3f}" for fit in fits))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (hard, breakdown, influence, size, forward)}
    if len(sys.argv) != 2 or sys.argv[1] not in studies:
        sys.exit(__doc__)
    warnings.simplefilter("ignore", ra.FitWarning)
    studies[sys.argv[1]]()
