"""Regenerate the peers' results that the tests compare with. Needs R with rrcov and jsonlite.

python -m benchmarks.reference
"""

import json
from pathlib import Path

import numpy as np

from benchmarks import r
from benchmarks.classic import SCATTER_SETS, classic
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


def main():
    values = {
        "mcd": {name: r.evaluate(MEDIAN_OBJECTIVE, x=x) for name, x in scatter_tables()},
        "rrcov": {name: r.evaluate(RRCOV, x=classic(name)) for name in ("hbk", "bushfire", "milk")},
        "scales": {name: r.evaluate(f"x <- c(x); {SCALES}", x=x) for name, x in long_columns()},
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
