"""Regenerate the peers' results that the tests compare with. Needs R and the peers' packages.

python -m benchmarks.reference [SECTION ...]
"""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks import r
from benchmarks.classic import (
    REGRESSIONS,
    SCATTER_SETS,
    classic,
    epilepsy,
    iris,
    movie_split,
    regression,
)
from benchmarks.group_cases import labelled
from benchmarks.regression_cases import responses
from robustarray.datasets import contaminated_normal

TARGET = Path(__file__).parents[1] / "tests" / "reference.json"
GENERATED = ((30, 5), (75, 3), (100, 10), (200, 5), (1000, 5), (2500, 5), (10_000, 10))
MEDIAN_OBJECTIVE = "median(sapply(1:11, function(s) { set.seed(s); covMcd(x)$crit }))"
SCALES = """list(
    qn = Qn(x), sn = Sn(x), tau_scale = scaleTau2(x), mad = mad(x),
    huber = huberM(x, k = 1.345, tol = 1e-12)$mu
)"""


RRCOV = """set.seed(1)
both <- function(f) list(location = unname(getCenter(f)), covariance = unname(getCov(f)))
volume <- function(s) {
  set.seed(s); f <- CovMve(x)
  log(det(f@raw.cov)) + ncol(x) * log(sort(mahalanobis(x, f@raw.center, f@raw.cov))[f@quan])
}
regularised <- CovMrcd(x)
list(
  s_scatter = both(CovSest(x, eps = 1e-9, maxiter = 500)), mm_scatter = both(CovMMest(x)),
  ogk = both(CovOgk(x)), mrcd = c(both(regularised), rho = regularised@rho),
  det_mcd = covMcd(x, nsamp = "deterministic")$crit, mve = median(sapply(1:11, volume))
)"""


def scatter_tables():
    yield from ((name, classic(name)) for name in SCATTER_SETS)
    for n, p in GENERATED:
        yield f"{n}x{p}", contaminated_normal(n, p, share=0.2, seed=n)[0]


def long_columns():
    rng = np.random.default_rng(0)
    yield "normal", rng.standard_normal(100_000)
    yield "tied", rng.gamma(2.0, 5.0, 60_001).round()
    yield "heavy", rng.standard_cauchy(50_000)


LINEAR = """set.seed(1)
x <- as.matrix(x); trimmed <- ltsReg(x, y, mcd = FALSE)
tight <- lmrob.control(rel.tol = 1e-12, refine.tol = 1e-11, k.max = 5000, max.it = 5000)
mm <- lmrob(y ~ x, control = tight)
m <- function(psi) {
  start <- MASS::rlm(y ~ x, acc = 1e-13, maxit = 5000)
  f <- MASS::rlm(y ~ x, psi = psi, init = coef(start), acc = 1e-13, maxit = 5000)
  list(coef = unname(coef(f)), scale = f$s, errors = unname(coef(summary(f))[, 2]))
}
list(
  lts = list(
    coef = unname(coef(trimmed)), h = trimmed$quan, kept = unname(trimmed$raw.weights),
    objective = sum(sort((y - cbind(1, x) %*% trimmed$raw.coefficients)^2)[1:trimmed$quan])
  ),
  mm = list(coef = unname(coef(mm)), scale = mm$scale, errors = unname(sqrt(diag(vcov(mm))))),
  huber = m(MASS::psi.huber), bisquare = m(MASS::psi.bisquare)
)"""
GLM = """f <- glmrob({}, family = {}, control = glmrobMqle.control(acc = 1e-11, maxit = 2000))
list(coef = unname(coef(f)), errors = unname(sqrt(diag(vcov(f)))), dispersion = f$dispersion)"""
SMOOTHS = """library(IDPmisc); o <- order(x); at <- seq(1, length(x), 10)
list(
  lowess = lowess(x, y, f = 0.2, delta = 0)$y[at], wide = lowess(x, y, delta = 0)$y[at],
  baseline = rfbaseline(x, y, span = 0.3, delta = 0)$fit[at],
  quadratic = fitted(loess(y ~ x, span = 0.3, family = "symmetric", surface = "direct"))[o][at]
)"""
MAXIMA = """library(ccaPP)
sapply(c("spearman", "kendall", "quadrant", "M", "pearson"),
  function(m) maxCorGrid(x, y, method = m)$cor, simplify = FALSE)"""
LINDA = """set.seed(1); f <- Linda(x, factor(y))
list(centers = unname(f@center), covariance = unname(f@cov),
  error = mean(predict(f)@classification != y))"""
TCLUST = """library(tclust); set.seed(1); f <- tclust(x, 3, alpha = 0.1)
list(objective = f$obj, doubtful = which(DiscrFact(f)$assignfact >= log(0.1)) - 1)"""
PAM = "sapply(2:6, function(k) cluster::pam(x, k, metric = '{}')$objective[[2]] * nrow(x))"


def glm_cases():
    """Give each case's x, y and options, with R's formula and family."""
    x, counts = responses((400, 3), "poisson")
    rng = np.random.default_rng(0)
    offset, trials = np.log(rng.uniform(0.2, 3, 400)), rng.integers(1, 30, 400)
    successes = rng.binomial(trials, 1 / (1 + np.exp(-x[:, 0])))
    amounts = responses((400, 3), "gamma")[1]
    return {
        "epilepsy": (*epilepsy(), {}, "y ~ x", "poisson"),
        "offset": (x, counts, {"offset": offset}, "y ~ x + offset(offset)", "poisson"),
        "bernoulli": (
            *responses((400, 3), "binomial"),
            {"family": "binomial"},
            "y ~ x",
            "binomial",
        ),
        "trials": (
            x,
            successes,
            {"family": "binomial", "trials": trials},
            "cbind(y, trials - y) ~ x",
            "binomial",
        ),
        "gamma": (x, amounts, {"family": "gamma"}, "y ~ x", "Gamma('log')"),
        "inverse": (x, amounts, {"family": "gamma", "link": "inverse"}, "y ~ x", "Gamma"),
    }


def glm_reference(x, y, options, formula, family):
    arrays = {name: options[name] for name in ("offset", "trials") if name in options}
    return r.evaluate(GLM.format(formula, family), x=x, y=y, **arrays)


def curves():
    rng = np.random.default_rng(0)
    for name, x in [("uneven", rng.uniform(0, 10, 300)), ("tied", rng.integers(0, 40, 300) / 4)]:
        yield name, x, np.sin(x) + rng.normal(0, 0.2, 300) + 4 * (rng.random(300) < 0.1)


def paired_sets():
    rng = np.random.default_rng(0)
    z = rng.standard_t(4, (200, 7)) @ rng.normal(size=(7, 7))
    return {"movies": movie_split()[0], "one": (z[:, :5], z[:, 6]), "many": (z[:, :4], z[:, 4:])}


def labelled_sets():
    return {"iris": (iris()[0], np.repeat([0, 1, 2], 50)), "generated": labelled((3000, 5))}


SECTIONS = {
    "mcd": lambda: {name: r.evaluate(MEDIAN_OBJECTIVE, x=x) for name, x in scatter_tables()},
    "rrcov": lambda: {
        name: r.evaluate(RRCOV, x=classic(name)) for name in ("hbk", "bushfire", "milk")
    },
    "scales": lambda: {name: r.evaluate(SCALES, x=x) for name, x in long_columns()},
    "linear": lambda: {
        name: r.evaluate(LINEAR, x=regression(name)[0], y=regression(name)[1])
        for name in REGRESSIONS
    },
    "glm": lambda: {name: glm_reference(*case) for name, case in glm_cases().items()},
    "smooths": lambda: {name: r.evaluate(SMOOTHS, x=x, y=y) for name, x, y in curves()},
    "maxima": lambda: {
        name: r.evaluate(MAXIMA, x=x, y=y) for name, (x, y) in paired_sets().items()
    },
    "linda": lambda: {
        name: r.evaluate(LINDA, x=x, y=y) for name, (x, y) in labelled_sets().items()
    },
    "tclust": lambda: r.evaluate(TCLUST, x=labelled((600, 3), seed=3)[0]),
    "pam": lambda: {
        m: r.evaluate(PAM.format(m), x=labelled((400, 3))[0]) for m in ("euclidean", "manhattan")
    },
}


def main():
    values = json.loads(TARGET.read_text())
    values.update({name: SECTIONS[name]() for name in sys.argv[1:] or SECTIONS})
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
