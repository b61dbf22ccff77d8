"""From a screened sample to a rule for risk classes, with measures of how much it is worth."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from robustarray._backend import Backend, host
from robustarray._core.status import as_step
from robustarray.book.cells import Spelling
from robustarray.book.class_rule import (
    Experience,
    classes_of,
    completed,
    component_scores,
    experience_of,
)
from robustarray.book.fitting import SUPPORT
from robustarray.book.model import ClassRule, Model
from robustarray.book.residuals import measure
from robustarray.book.scoring import score_batch
from robustarray.cluster import TclustFit, kmeans, pam, silhouette, tclust
from robustarray.components import pca

CLUSTERINGS: dict[str, Any] = {"pam": pam, "kmeans": kmeans, "tclust": tclust}
AUTOMATIC_KS = range(2, 9)
# With a margin for the sample's error, so that no class falls under 1% of the book.
LEAST_SHARE = 0.0115
CLUSTERED_ROWS, JUDGED_ROWS, REPEATS = 4000, 3000, 4


class Wanted(NamedTuple):
    k: int | None
    clustering: str
    n_components: Any
    seed: int
    exposure: str | None
    claims: tuple[str, ...]


def adjusted_rand(first: Any, second: Any) -> float:
    """Give the agreement of two partitions: 1 if they are the same, and about 0 by chance."""
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first, second), 1)
    both, one, other, every = (special.comb(counts.sum(axes), 2).sum() for axes in ((), 0, 1, None))
    chance, most = one * other / every, (one + other) / 2
    return float((both - chance) / (most - chance)) if most > chance else 1.0


def holdout_lift(classes: Any, rows: Experience, held_out: Any) -> float | None:
    """Give the share of Poisson deviance that class frequencies save on rows held out."""
    lifts = []
    for tested in (held_out, ~held_out):
        seen, tested = ~tested & (rows.exposure > 0), tested & (rows.exposure > 0)
        if not (rows.claims[seen].any() and rows.claims[tested].any()):
            return None
        claims, exposure = (
            np.bincount(classes, seen * part) for part in (rows.claims, rows.exposure)
        )
        overall = claims.sum() / exposure.sum()
        # Half a claim of the book's own experience keeps a class without claims off zero.
        rates = (claims + 0.5) / (exposure + 0.5 / overall)
        plain, classed = (
            special.kl_div(rows.claims[tested], rate * rows.exposure[tested]).sum()
            for rate in (overall, rates[classes[tested]])
        )
        lifts.append(1 - classed / plain if plain > 0 else 0.0)
    return float(np.mean(lifts))


def _count_and_amount(names: tuple[str, ...], spelling: Spelling, sample: pa.Table) -> Any:
    """Tell the count of claims from their cost: it is whole, and the smaller."""
    if len(names) > 2:
        raise ValueError(f"claims takes a count, an amount or one of each, not {', '.join(names)}.")
    values = {name: np.nan_to_num(spelling.numbers(sample, name)) for name in names}
    whole = [name for name, v in values.items() if np.all(v % 1 == 0)]
    count = min(whole, key=lambda name: values[name].sum(), default=None)
    if (
        len(names) == 1
        and count
        and values[count].any()
        and values[count][values[count] != 0].min() > 50
    ):
        count = None
    amounts = [name for name in names if name != count]
    if len(amounts) > 1:
        raise ValueError(
            f"Neither {' nor '.join(names)} holds whole numbers, as a count of claims does."
        )
    return count, amounts[0] if amounts else None


def _clustered(be: Backend, base: ClassRule, scores: Any, k: int, seed: int) -> ClassRule:
    rows = np.random.default_rng(seed).permutation(scores.shape[1])[: max(CLUSTERED_ROWS, 20 * k)]
    with be.holding_float64(), as_step():
        fit = CLUSTERINGS[base.clustering](be.asarray(scores.T[rows]), k, seed=seed).to_numpy()
    if isinstance(fit, TclustFit):
        means, whiteners, peaks = (part[fit.proportions > 0] for part in fit.normals)
    else:
        means, whiteners, peaks = fit.centers, np.tile(np.eye(len(scores)), (k, 1, 1)), np.zeros(k)
    return replace(
        base,
        means=means.tolist(),
        whiteners=whiteners.tolist(),
        peaks=peaks.tolist(),
        objective=float(fit.objective),
    )


def learn_classes(
    be: Backend, model: Model, spelling: Spelling, sample: pa.Table, wanted: Wanted
) -> ClassRule:
    count, amount = _count_and_amount(wanted.claims, spelling, sample)
    offsets = completed(model, measure(host(), model, spelling, sample))
    flagged = score_batch(model, spelling, host(), sample).flags["severity"].is_valid().to_numpy()
    sound = offsets[:, ~flagged]
    with as_step():
        axes = pca(
            sound.T, n_components=wanted.n_components, method="mcd", support_fraction=SUPPORT,
            correlation=True, seed=wanted.seed, backend="numpy",
        )  # fmt: skip
    base = ClassRule(
        clustering=wanted.clustering,
        origin=axes.location.tolist(),
        projection=(axes.loadings.T / axes.scale).tolist(),
        explained=float(axes.explained_variance_ratio.sum()),
        exposure=wanted.exposure,
        claims=count,
        amount=amount,
    )
    scores = component_scores(base, sound)
    judged = np.random.default_rng(wanted.seed).permutation(scores.shape[1])[:JUDGED_ROWS]
    distinct = len(np.unique(scores.T[judged], axis=0))
    ks = [wanted.k] if wanted.k else [k for k in AUTOMATIC_KS if k == 2 or 2 * k <= distinct]
    rules, tried = [], []
    for k in ks:
        rules.append(rule := _clustered(be, base, scores, k, wanted.seed))
        classes = classes_of(rule, offsets)
        own = classes[~flagged][judged]
        width = (
            float(np.mean(silhouette(scores.T[judged], own, backend="numpy")))
            if np.ptp(own)
            else -1.0
        )
        tried.append(
            (rule.k, width, float(np.bincount(classes, minlength=rule.k).min() / len(classes)))
        )
    best = max(range(len(ks)), key=lambda j: (tried[j][2] >= LEAST_SHARE, tried[j][1]))
    rule, classes = rules[best], classes_of(rules[best], offsets)
    others = (_clustered(be, base, scores, ks[best], wanted.seed + j + 1) for j in range(REPEATS))
    held_out = np.random.default_rng((wanted.seed, 1)).random(len(classes)) < 0.5
    return replace(
        rule,
        tried=tried,
        silhouette=tried[best][1],
        stability=float(
            np.mean([adjusted_rand(classes, classes_of(other, offsets)) for other in others])
        ),
        lift=holdout_lift(classes, experience_of(rule, spelling, sample), held_out),
    )
