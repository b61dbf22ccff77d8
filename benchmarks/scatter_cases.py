"""The benchmark's rows for location and scatter, of one variable and of several."""

from functools import partial

import numpy as np

import robustarray as ra
from benchmarks.case import Case, Python, R, objective


def log_determinant(rows):
    return np.linalg.slogdet(np.cov(rows.T))[1]


def location_error(fit, x):
    return np.linalg.norm(fit.location)


R_LOCATION_ERROR = "sqrt(sum(getCenter(fit)^2))"
MCD_PEERS = {
    "covMcd": R("covMcd(x)", "fit$crit"),
    "MinCovDet": Python(
        "sklearn.covariance",
        lambda module, x: module.MinCovDet(random_state=0).fit(x),
        lambda fit, x: log_determinant(x[fit.raw_support_]),
        max_cells=2e5,
    ),
}
MCD_LOOP = R(
    "lapply(seq_len(dim(x)[1]), function(i) covMcd(x[i, , ]))", "mean(sapply(fit, `[[`, 'crit'))"
)
MCD_SHAPES = [(75, 3), (1000, 5), (10_000, 10), (100_000, 10), (100_000, 30), (1_000_000, 10)]
SCALES = {ra.mad: "mad", ra.qn: "Qn", ra.sn: "Sn", ra.tau_scale: "scaleTau2"}
RRCOV = {
    ra.s_scatter: "CovSest(x)",
    ra.mm_scatter: "CovMMest(x)",
    ra.mve: "CovMve(x)",
    ra.ogk: "CovOgk(x)",
    ra.det_mcd: "CovMcd(x, nsamp = 'deterministic')",
    ra.mrcd: "CovMrcd(x)",
}


def beside_rrcov(ours, shape, **others):
    call = RRCOV[ours]
    peers = {call.split("(")[0]: R(call, R_LOCATION_ERROR)}
    return Case(ours.__name__, shape, ours, peers, location_error, **others)


def heavy_and_tied(shape, seed=5):
    """Draw correlated t rows about zero, to one decimal, with a tenth of them moved."""
    rng = np.random.default_rng(seed)
    x = rng.standard_t(3, shape) + 6 * (rng.random((shape[0], 1)) < 0.1)
    return np.asfortranarray((x @ (np.eye(shape[1]) + 0.2)).round(1))


PLAIN_PEERS = {
    ra.median: {"np.median": Python("numpy", lambda module, x: module.median(x, axis=0))},
    ra.classical: {
        "np.cov": Python("numpy", lambda module, x: module.cov(x.T)),
        "CovClassic": R("CovClassic(x)"),
    },
}

CASES = [
    *(Case("mcd", shape, ra.mcd, MCD_PEERS, objective) for shape in MCD_SHAPES),
    Case("mcd", (1000, 200, 5), ra.mcd, {"covMcd, looped": MCD_LOOP}, objective),
    *(
        Case(
            "stahel_donoho",
            shape,
            partial(ra.stahel_donoho, n_directions=1000),
            {"CovSde": R("CovSde(x, nsamp = 1000)", R_LOCATION_ERROR)},
            location_error,
        )
        for shape in [(1000, 5), (10_000, 10), (100_000, 10)]
    ),
    *(
        beside_rrcov(ours, shape)
        for ours in RRCOV
        for shape in [(200, 5), (100, 200) if ours is ra.mrcd else (10_000, 10)]
    ),
    *(
        Case(
            "mcd",
            shape,
            ra.mcd,
            {"covMcd": MCD_PEERS["covMcd"]},
            objective,
            heavy_and_tied,
            "tied t",
        )
        for shape in [(50, 2), (12_000, 2), (700, 40), (12_000, 100)]
    ),
    *(
        beside_rrcov(ours, shape, data=heavy_and_tied, note="tied t")
        for ours in RRCOV
        for shape in [(60, 3), (12_000, 2)]
    ),
    *(
        Case(ours.__name__, (100_000, 10), ours, {}, location_error)
        for ours in (ra.forward_search, ra.m_scatter, ra.gk)
    ),
    *(
        Case(ours.__name__, shape, ours, peers)
        for ours, peers in PLAIN_PEERS.items()
        for shape in [(1_000_000, 10), (30_000, 100)]
    ),
    Case(
        "classical",
        (30_000, 100),
        ra.classical,
        {
            "EmpiricalCovariance": Python(
                "sklearn.covariance",
                lambda module, x: module.EmpiricalCovariance().fit(x).mahalanobis(x),
            )
        },
        note="with distances",
    ),
    *(
        Case(
            ours.__name__,
            shape,
            ours,
            {theirs: R(f"{theirs}(x)" if shape[1] == 1 else f"apply(x, 2, {theirs})", "mean(fit)")},
            lambda fit, x: np.mean(fit),
        )
        for ours, theirs in SCALES.items()
        for shape in [(100_000, 1), (10_000, 200)]
    ),
]

GPU_CASES = [
    Case("mcd", (1_000_000, 10), ra.mcd, {}, objective),
    Case("mcd", (10_000_000, 20), ra.mcd, {}, objective),
    Case("mcd", (10_000, 1000, 10), ra.mcd, {}, objective),
    Case(
        "stahel_donoho",
        (1_000_000, 20),
        partial(ra.stahel_donoho, n_directions=10_000),
        {},
        location_error,
    ),
    Case("qn", (1_000_000, 10), ra.qn, {}, lambda fit, x: np.mean(fit)),
]
