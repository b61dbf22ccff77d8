"""The benchmark's rows for regression, association and smoothing."""

from functools import partial

import numpy as np

import robustarray as ra
from benchmarks.case import Case, Python, R, objective


def line_with_outliers(shape, seed=2027):
    """Draw slopes of one and normal errors. 10% of y is far off, half of those in x too."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    y, lots = x.sum(axis=-1) + rng.standard_normal(shape[:-1]), rng.random(shape[:-1])
    y[lots < 0.1] += 20
    x[lots < 0.05, 0] -= 10
    return x, y


def responses(shape, family, seed=2027):
    """Draw slopes of 0.1, with 2% of the responses wrong."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    mean, wrong = np.exp(0.1 * x.sum(axis=-1)), rng.random(shape[:-1]) < 0.02
    if family == "binomial":
        return x, 1.0 * ((rng.random(mean.shape) < mean / (1 + mean)) != wrong)
    return x, (rng.poisson(mean) if family == "poisson" else rng.gamma(2, mean / 2)) + 20.0 * wrong


def slope_error(truth):
    return lambda fit, x, y: np.linalg.norm(fit.coef - truth)


def r_slope_error(truth):
    return f"sqrt(sum((coef(fit)[-1] - {truth})^2))"


M_PEERS = {
    "rlm": R("rlm(cbind(1, x), y, acc = 1e-8, maxit = 200)", r_slope_error(1), "MASS"),
    "RLM": Python(
        "statsmodels.api",
        lambda module, x, y: module.RLM(y, module.add_constant(x)).fit(),
        lambda fit, x, y: np.linalg.norm(fit.params[1:] - 1),
    ),
}
LTS_PEER = R(
    "ltsReg(x, y, mcd = FALSE)",
    "sum(sort((y - cbind(1, x) %*% fit$raw.coefficients)^2)[1:fit$quan])",
    max_cells=2e6,
)
R_FAMILIES = {"poisson": "poisson", "binomial": "binomial", "gamma": "Gamma('log')"}
SHAPES = [(200, 3), (10_000, 10), (1_000_000, 10)]


def films(shape):
    from benchmarks.classic import movie_split

    return movie_split()[0]


def spectra(shape, shared=True, seed=2027):
    """Draw noisy waves with a few peaks, on one grid or each on its own points."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.random(shape[-1] if shared else shape))
    return x, np.sin(6 * x) + rng.normal(0, 0.1, shape) + 3 * (rng.random(shape) < 0.05)


def curve_error(curves, x, y):
    return np.mean(np.abs(curves - np.sin(6 * x)))


def looped(function):
    return lambda module, x, y: np.array(
        [function(module, *pair) for pair in zip(*np.broadcast_arrays(x, y), strict=True)]
    )


def r_looped(call, library="stats"):
    """Loop over the series. Each has `u` and `v` for its x and y."""
    own = "u <- if (is.matrix(x)) x[i, ] else x; v <- y[i, ]"
    return R(
        f"sapply(seq_len(nrow(y)), function(i) {{{own}; {call} - sin(6 * u)}})",
        "mean(abs(fit))",
        library,
    )


LOESS_PEERS = {
    "lowess": r_looped("lowess(u, v, f = 0.1, delta = 0)$y"),
    "statsmodels": Python(
        "statsmodels.api",
        looped(lambda module, x, y: module.nonparametric.lowess(y, x, 0.1, return_sorted=False)),
        curve_error,
    ),
}
BASELINE_PEERS = {
    "rfbaseline": r_looped("rfbaseline(u, v, span = 0.1, delta = 0)$fit", "IDPmisc"),
    "pybaselines": Python(
        "pybaselines",
        looped(
            lambda module, x, y: module.Baseline(x).loess(
                y, 0.1, scale=3.5, max_iter=4, tol=0, delta=0
            )[0]
        ),
        curve_error,
    ),
}
LIKE_RFBASELINE = partial(ra.baseline, n_iterations=2, n_two_sided=2, scale_from="all")
R_MEASURES = {"spearman": "spearman", "kendall": "kendall", "huber": "M", "pearson": "pearson"}

CASES = [
    *(
        Case(
            "association",
            (1_000_000, 1),
            lambda x, y, measure=measure: ra.association(x, y, measure=measure),
            {
                f"cor{theirs.title()}": R(f"cor{theirs.title()}(c(x), y)", "fit", "ccaPP"),
                **{
                    name: Python(
                        "scipy.stats",
                        lambda module, x, y, name=name: getattr(module, name)(x[:, 0], y)[0],
                        lambda fit, x, y: fit,
                    )
                    for name in scipy_names
                },
            },
            lambda fit, x, y: fit.value,
            line_with_outliers,
            measure,
        )
        for measure, theirs, *scipy_names in [
            ("spearman", "spearman", "spearmanr"),
            ("kendall", "kendall", "kendalltau"),
            ("huber", "M"),
        ]
    ),
    *(
        Case(
            "max_association",
            shape,
            partial(ra.max_association, measure=measure),
            {"maxCorGrid": R(f"maxCorGrid(x, y, method = '{theirs}')", "-fit$cor", "ccaPP")},
            lambda fit, x, y: -fit.value,
            data,
            measure,
        )
        for measure, theirs in R_MEASURES.items()
        for shape, data in [((200, 5), line_with_outliers), ((3477, 11), films)]
    ),
    *(
        Case(
            name,
            shape,
            partial(ours, span=0.1),
            peers,
            lambda fit, x, y: curve_error(fit.fitted, x, y),
            partial(spectra, shared=shared),
            "one x" if shared else "own x",
        )
        for name, ours, peers in [
            ("loess", ra.loess, LOESS_PEERS),
            ("baseline", LIKE_RFBASELINE, BASELINE_PEERS),
        ]
        for shape, shared in [((200, 5000), True), ((20, 5000), False)]
    ),
    *(
        Case("m_regression", s, ra.m_regression, M_PEERS, slope_error(1), line_with_outliers)
        for s in SHAPES
    ),
    *(
        Case("lts", s, ra.lts, {"ltsReg": LTS_PEER}, objective, line_with_outliers)
        for s in [*SHAPES[:2], (100_000, 10), SHAPES[2]]
    ),
    *(
        Case(
            "mm_regression",
            shape,
            ra.mm_regression,
            {"lmrob": R("lmrob(y ~ x)", "fit$scale")},
            lambda fit, x, y: fit.scale,
            line_with_outliers,
        )
        for shape in SHAPES
    ),
    *(
        Case(
            "glm",
            shape,
            partial(ra.glm, family=family),
            {"glmrob": R(f"glmrob(y ~ x, family = {theirs})", r_slope_error(0.1))},
            slope_error(0.1),
            partial(responses, family=family),
            family,
        )
        for family, theirs in R_FAMILIES.items()
        for shape in (SHAPES if family == "poisson" else SHAPES[1:])
    ),
]
