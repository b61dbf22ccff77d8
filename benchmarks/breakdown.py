"""Repeat the published studies of maximum association, and print Markdown tables.

python -m benchmarks.breakdown
"""

import warnings

import numpy as np
from scipy import stats

import robustarray as ra
from benchmarks.classic import movie_split
from benchmarks.timing import heading, row

ROWS, REPEATS, SPLITS = 200, 20, 20
MEASURES = ("spearman", "pearson", "huber", "kendall")
PUBLISHED = {
    (1, 2): (0.145, 0.01, 0.16, 0.19),
    (1, 5): (0.10, 0.01, 0.12, 0.12),
    (1, 10): (0.08, 0.01, 0.10, 0.09),
    (2, 2): (0.50, 0.01, 0.16, 0.485),
    (2, 5): (0.50, 0.01, 0.16, 0.495),
    (2, 10): (0.50, 0.01, 0.16, 0.495),
}


def first_failure(design, p, measure, seed):
    """Turn 1%, 2%, ... of one sample into bad leverage points, until the weights go wrong."""
    rng = np.random.default_rng(seed)
    slopes = np.ones(p) if design == 1 else np.eye(p)[0]
    x = rng.standard_normal((ROWS, p))
    y = x @ slopes + rng.normal(0, 0.1**0.5, ROWS)
    far = x + 10 * (1 if design == 1 else np.eye(p)[1])
    wrong = -far @ slopes if design == 1 else -10 * far[:, 1]
    for percents in np.arange(1, 51).reshape(5, -1):
        bad = np.arange(ROWS) < percents[:, None] * ROWS // 100
        fits = ra.max_association(
            np.where(bad[..., None], far, x), np.where(bad, wrong, y), measure=measure
        )
        weights = fits.x_weights
        failed = weights.min(axis=1) <= 0 if design == 1 else weights[:, 0] <= 0.5**0.5
        if failed.any():
            return percents[failed.argmax()] / 100
    return 0.5


def footrule(seed):
    """Give each method's mean error in the ranks of the films that it did not see."""
    (x, y), (new, truth) = movie_split(seed)
    slopes = [ra.max_association(x, y, measure=measure).x_weights for measure in MEASURES]
    slopes.append(ra.mm_regression(x, y).coef)
    return [np.abs(stats.rankdata(new @ each) - stats.rankdata(truth)).mean() for each in slopes]


def main():
    heading("Design", "p", *(f"{measure} (published)" for measure in MEASURES))
    for (design, p), published in PUBLISHED.items():
        found = (
            np.median([first_failure(design, p, m, seed) for seed in range(REPEATS)])
            for m in MEASURES
        )
        row(design, p, *(f"{a:.3g} ({b:g})" for a, b in zip(found, published, strict=True)))
    print()
    heading(*MEASURES, "mm_regression")
    row(*np.mean([footrule(seed) for seed in range(SPLITS)], axis=0).round(1))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ra.FitWarning)
    main()
