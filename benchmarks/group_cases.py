"""The benchmark's rows for components, clusters and discriminant analysis."""

from functools import partial

import numpy as np

import robustarray as ra
from benchmarks.case import Case, Python, R, objective


def three_axes(shape, seed=2027):
    """Draw rows whose first three columns are wide, with 10% of them moved off that span."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    x[:, :3] *= [12, 9, 6]
    x[rng.random(shape[0]) < 0.1, 3:8] += 15
    return x


def labelled(shape, k=3, seed=2027):
    """Draw k overlapping normal classes, with 4% of the rows scattered widely."""
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=shape[0])
    x = rng.standard_normal(shape) + rng.normal(0, 4 / shape[1] ** 0.5, (k, shape[1]))[y]
    stray = rng.random(shape[0]) < 0.04
    x[stray] = rng.uniform(-12, 12, (stray.sum(), shape[1]))
    return x, y


def clusters(shape, k=3):
    return labelled(shape, k)[0]


def faster_pam(module, x, k):
    from sklearn.metrics import pairwise_distances

    return module.fasterpam(pairwise_distances(x), k, random_state=0)


def pam_peers(k):
    call = f"pam(x, {k}, variant = 'faster', keep.diss = FALSE, keep.data = FALSE)"
    return [
        {"pam": R(call, "fit$objective[2] * nrow(x)", "cluster")},
        {"FasterPAM": Python("kmedoids", partial(faster_pam, k=k), lambda fit, x: fit.loss)},
    ]


def kmeans_peers(k):
    return {
        "KMeans": Python(
            "sklearn.cluster",
            lambda module, x: module.KMeans(k, random_state=0).fit(x),
            lambda fit, x: fit.inertia_,
        ),
        "kmeans": R(f"kmeans(x, {k}, iter.max = 100)", "fit$tot.withinss"),
    }


def errors_of(call):
    return R(f"{call}(x, factor(y))", "mean(predict(fit, x)@classification != y)")


CASES = [
    *(
        Case(
            "pca",
            shape,
            partial(ra.pca, n_components=3),
            {"PcaHubert": R("PcaHubert(x, k = 3)", "3 - sum(fit@loadings[1:3, ]^2)")},
            lambda fit, x: 3 - np.sum(fit.loadings[:3] ** 2),
            three_axes,
        )
        for shape in [(300, 8), (20_000, 10), (20_000, 40), (100, 1000)]
    ),
    Case(
        "pca",
        (20_000, 10),
        partial(ra.pca, n_components=3, method="spherical"),
        {"PcaLocantore": R("PcaLocantore(x, k = 3)", "3 - sum(fit@loadings[1:3, ]^2)")},
        lambda fit, x: 3 - np.sum(fit.loadings[:3] ** 2),
        three_axes,
        "spherical",
    ),
    *(
        Case(
            "kmeans",
            shape,
            partial(ra.kmeans, k=k),
            kmeans_peers(k),
            objective,
            partial(clusters, k=k),
            f"k = {k}",
        )
        for shape, k in [((20_000, 5), 3), ((200_000, 20), 12), ((1_000_000, 10), 5)]
    ),
    *(
        Case(
            "pam", shape, partial(ra.pam, k=k), peers, objective, partial(clusters, k=k), f"k = {k}"
        )
        for shape, k in [((1000, 5), 3), ((5000, 5), 3), ((5000, 5), 10)]
        for peers in pam_peers(k)
    ),
    Case(
        "hierarchical",
        (5000, 5),
        partial(ra.hierarchical, k=3),
        {
            "linkage": Python("scipy.cluster.hierarchy", lambda module, x: module.ward(x)),
            "hclust": R("hclust(dist(x), 'ward.D2')"),
        },
        data=clusters,
    ),
    Case(
        "silhouette",
        (20_000, 5),
        ra.silhouette,
        {
            "silhouette_score": Python(
                "sklearn.metrics",
                lambda module, x, y: module.silhouette_score(x, y),
                lambda fit, x, y: fit,
            )
        },
        lambda fit, x, y: fit.mean(),
        labelled,
    ),
    *(
        Case(
            "tclust",
            shape,
            partial(ra.tclust, k=k),
            {"tclust": R(f"tclust(x, {k})", "-fit$obj", "tclust")},
            lambda fit, x: -fit.objective,
            partial(clusters, k=k),
            f"k = {k}",
        )
        for shape, k in [((200, 2), 2), ((5000, 5), 3), ((30_000, 10), 5)]
    ),
    *(
        Case(ours.__name__, shape, ours, {call: errors_of(call)}, objective, labelled)
        for ours, call in [(ra.lda, "Linda"), (ra.qda, "QdaCov")]
        for shape in [(150, 4), (3000, 5), (100_000, 10)]
    ),
]
