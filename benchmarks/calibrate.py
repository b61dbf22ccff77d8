"""Simulate an estimator's small-sample factors, and store the curves fitted to them.

    python -m benchmarks.calibrate mcd

Each cell is a batch of standard normal samples. The logarithm of each factor is then fitted by a
polynomial in `calibration.curve_coordinates`. Rerun this when an estimator's definition or the
strength of its search changes.
"""

import argparse
import itertools
import json
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

import robustarray as ra
from robustarray._core import calibration
from robustarray._core.order import support_size
from robustarray.scatter import projection

CURVES = Path(calibration.__file__).with_name("curves")
WIDTHS = (1, 2, 3, 4, 5, 7, 10, 15, 24, 40, 64)
FRACTIONS = (0.6, 0.75, 0.9, 0.68, 0.82, 0.97, 0.75, 1.0)
ALPHA = 0.025


def truncation(share, p):
    return share / stats.chi2.cdf(stats.chi2.ppf(share, p), p + 2)


def size_correction(fit, x):
    """Make the covariance unbiased. The same rows' mean square cancels much of the noise."""
    return x.var(axis=1, ddof=1).mean() / np.diagonal(fit.covariance, 0, 1, 2).mean()


def stretch_correction(fit, rate=ALPHA, **reference):
    """Make the test flag the nominal share of rows."""
    reference = fit.reference._replace(**reference)

    def excess(log_factor):
        trial = reference._replace(stretch=reference.stretch * np.exp(log_factor))
        return (replace(fit, reference=trial).p_values() < ALPHA).mean() - rate

    # With hardly more rows than columns, some rows cannot be tested at all.
    return 1.0 if excess(-12) < 0 else np.exp(optimize.brentq(excess, -12, 25, xtol=1e-3))


def wishart_freedom(covariance):
    """Find the degrees of freedom of the Wishart law with the same mean log determinant."""
    p = covariance.shape[-1]
    observed = np.linalg.slogdet(covariance / np.diagonal(covariance, 0, 1, 2).mean())[1].mean()

    def gap(spare):
        m = p - 1 + spare
        return (special.digamma((m - np.arange(p)) / 2) - np.log(m / 2)).sum() - observed

    return p - 1 + optimize.brentq(gap, 1e-3, 1e9)


def trimmed_factors(raw, x, h, level=calibration.REWEIGHTING_LEVEL):
    """Measure the factors of a raw fit made with all factors at one, and of its reweighting."""
    p = x.shape[-1]
    worth = max(wishart_freedom(raw.covariance), p) + 1
    # With few rows, outliers come in bunches and the support's rows are about equally far. So both
    # the reweighting and the raw test hold back; the reweighted test then makes up the rate.
    scarcity = np.log1p((p + 1) / (h - p))
    squared = raw.distances**2 * h / (h - 1)
    cutoff = np.quantile(squared, 1 - (1 - level) / (1 + 1.5 * scarcity))
    within = squared <= cutoff
    too_few = within.sum(axis=1, keepdims=True) <= p
    kept = ra.classical(x, weights=within | (too_few & (raw.robustness_weights > 0)))
    consistency = truncation(level, p)
    return {
        "raw": size_correction(raw, x),
        "raw_freedom": (worth - p) / (h - p),
        "raw_stretch": stretch_correction(
            raw, ALPHA / (1 + 1.5 * scarcity**2), size=np.full(len(x), worth)
        ),
        "cutoff": cutoff / stats.chi2.ppf(level, p),
        "reweighted": size_correction(kept, x) / consistency,
        "stretch": stretch_correction(kept) / consistency,
    }


def subset_factors(estimator):
    def measure(x, h, fraction):
        return trimmed_factors(estimator(x, support_fraction=fraction, reweight=False).raw, x, h)

    return measure


def stretch_of(estimator):
    return lambda x, h, fraction: {"stretch": stretch_correction(estimator(x))}


def bisquare_stretch(estimator):
    def measure(x, h, fraction):
        # On clean data, a few starts find the same estimate as many do.
        fit = estimator(x, breakdown=max(1 - (fraction or 0.5), 0.02), n_starts=25)
        return {"stretch": stretch_correction(fit)}

    return measure


def stahel_donoho_cutoff(x, h, fraction):
    level = projection.FULL_WEIGHT_LEVEL
    outlyingness = ra.stahel_donoho(x).outlyingness
    return {"cutoff": np.quantile(outlyingness, level) ** 2 / stats.chi2.ppf(level, x.shape[-1])}


def size_and_stretch(estimator):
    def measure(x, h, fraction):
        fit = estimator(x)
        return {"size": size_correction(fit, x), "stretch": stretch_correction(fit)}

    return measure


def lts_factor(name):
    """Make a scale of `lts` unbiased. The last column is y, so p counts the intercept."""

    def measure(x, h, fraction):
        predictors, y = x[..., :-1], x[..., -1]
        if x.shape[-1] == 1:
            predictors = np.ones_like(x)
        fit = ra.lts(predictors, y, support_fraction=fraction, fit_intercept=x.shape[-1] > 1)
        scale = fit.raw.scale if name == "raw" else fit.scale
        return {name: np.sqrt(y.var(axis=1, ddof=1).mean()) / np.nanmean(scale)}

    return measure


class Recipe(NamedTuple):
    names: tuple[str, ...]
    passes: tuple[Callable, ...]  # each sees the curves of those before it
    fractions: bool = False
    lasting: tuple[str, ...] = ()  # factors that do not tend to one
    effort: float = 1.0
    trims: bool = True
    widest: int = 64


TRIMMED = ("raw", "raw_freedom", "raw_stretch", "cutoff", "reweighted", "stretch")
RECIPES = {
    "mcd": Recipe(TRIMMED, (subset_factors(ra.mcd),), True, ("raw_freedom",)),
    "det_mcd": Recipe(
        TRIMMED, (subset_factors(ra.det_mcd),), True, ("raw_freedom",), 0.4, widest=40
    ),
    "mve": Recipe(TRIMMED, (subset_factors(ra.mve),), True, ("raw_freedom",), 0.25, widest=40),
    "s_scatter": Recipe(
        ("stretch",), (bisquare_stretch(ra.s_scatter),), True, effort=0.2, widest=40
    ),
    "mm_scatter": Recipe(
        ("stretch",), (bisquare_stretch(ra.mm_scatter),), True, effort=0.2, widest=40
    ),
    **{
        name: Recipe(("stretch",), (stretch_of(estimator),), effort=0.5, trims=False, widest=40)
        for name, estimator in [
            ("m_scatter", ra.m_scatter),
            ("gk", ra.gk),
            ("ogk", ra.ogk),
            ("ogk_raw", partial(ra.ogk, reweight=False)),
        ]
    },
    "lts": Recipe(
        ("raw", "reweighted"),
        (lts_factor("raw"), lts_factor("reweighted")),
        True,
        effort=0.25,
        widest=40,
    ),
    "stahel_donoho": Recipe(
        ("cutoff", "size", "stretch"),
        (stahel_donoho_cutoff, size_and_stretch(ra.stahel_donoho)),
        lasting=("cutoff",),
        effort=0.5,
    ),
}


def cells(recipe):
    others = itertools.cycle(FRACTIONS)
    for p in (width for width in WIDTHS if width <= recipe.widest):
        spare = {2, 3, 5, 8, 13, 25} | {round(k * (p + 3)) for k in (1.5, 3, 6, 13, 30, 100)}
        for n in sorted(p + extra for extra in spare):
            extra = (next(others), next(others)) if recipe.fractions else ()
            for h, fraction in {support_size(n, p, f): f for f in (*extra, None)}.items():
                share = recipe.effort * (1 if fraction is None else 0.4)
                samples = share * min(1200, 60_000 / n, 25_000 / p**1.65)
                yield n, p, h if recipe.trims else n, fraction, max(8, round(samples))


def store(name, recipe, coefficients, powers, places):
    curves = {
        "names": recipe.names,
        "low": [0, places[:, 1].min(), 0],
        "high": places.max(axis=0).tolist(),
        "powers": powers.tolist(),
        "coefficients": np.round(coefficients, 7).tolist(),
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in curves.items())
    (CURVES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    calibration.simulated_curves.cache_clear()


def fit_curve(terms, observed, precision):
    """Fit by least squares, trusting large factors, which are noisy, less."""
    weights = precision / (0.25 + np.abs(observed))
    design = terms * weights[:, None]
    ridge = 0.3 * np.eye(terms.shape[1])
    target = np.concatenate([observed * weights, np.zeros(len(ridge))])
    return np.linalg.lstsq(np.vstack([design, ridge]), target)[0]


def calibrate(name, record=None):
    recipe = RECIPES[name]
    grid = list(cells(recipe))
    n, p, h, samples = np.array([(n, p, h, k) for n, p, h, _, k in grid], float).T
    places = calibration.curve_coordinates(np, n, h, p)
    trimming = range(4) if recipe.fractions else (0,)
    powers = np.array(list(itertools.product((0, 1.5, 2, 3, 4, 5), range(4), trimming)))
    terms = np.prod(places[:, None, :] ** powers, axis=-1)
    coefficients = np.zeros((len(powers), len(recipe.names)))
    for seed, measure in enumerate(recipe.passes):
        store(name, recipe, coefficients, powers, places)
        rng = np.random.default_rng(seed)
        found = [
            measure(rng.standard_normal((k, rows, columns)), size, fraction)
            for rows, columns, size, fraction, k in grid
        ]
        if record:
            Path(f"{record}.{seed}.json").write_text(
                json.dumps(list(zip(grid, found, strict=True)))
            )
        for factor in found[0]:
            observed = np.log([cell[factor] for cell in found])
            used = (powers[:, 0] > 0) | (factor in recipe.lasting)
            used &= (
                (powers[:, 2] > 0) | (factor != "raw") | (not recipe.fractions) | (name == "lts")
            )
            column = coefficients[:, recipe.names.index(factor)]
            column[used] = fit_curve(terms[:, used], observed, np.sqrt(samples * n))
            error = np.abs(terms @ column - observed)
            print(f"{factor}: median error {np.median(error):.3f}, largest {error.max():.3f}")
    store(name, recipe, coefficients, powers, places)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("estimator", choices=RECIPES)
    parser.add_argument("--record", help="path prefix under which to keep the measurements")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ra.FitWarning)
    calibrate(arguments.estimator, arguments.record)
