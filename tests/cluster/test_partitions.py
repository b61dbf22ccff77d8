from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, silhouette_samples

import robustarray as ra
from benchmarks.group_cases import labelled
from robustarray.cluster.linkage import LINKAGES
from tests.support import name_of, reference

each_clustering = pytest.mark.parametrize(
    "cluster", [ra.kmeans, ra.pam, ra.hierarchical, ra.tclust], ids=name_of
)


@pytest.mark.parametrize("seed", range(4))
def test_small_problems_reach_the_brute_force_optimum(seed):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(10, 2)), rng.uniform(0.2, 2, 10)
    weights /= weights.mean()
    distances = cdist(x, x)
    least = min(weights @ distances[:, list(m)].min(axis=1) for m in combinations(range(10), 3))
    assert_allclose(ra.pam(x, 3, weights=weights).objective, least)
    sides = np.array(list(product([0, 1], repeat=10))[1:-1])
    explained = sum(
        (((s * weights) @ x) ** 2).sum(axis=1) / (s @ weights) for s in (sides, 1 - sides)
    )
    assert_allclose(
        ra.kmeans(x, 2, weights=weights).objective, weights @ (x**2).sum(axis=1) - explained.max()
    )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_pam_is_as_good_as_r_and_no_swap_improves_it(metric):
    x = labelled((400, 3))[0]
    distances = cdist(x, x, metric.replace("manhattan", "cityblock"))
    for k, theirs in enumerate(reference()["pam"][metric], start=2):
        fit = ra.pam(x, k, metric=metric)
        assert fit.objective <= theirs * 1.005
        assert_array_equal(fit.centers, x[fit.medoids])
        assert_array_equal(fit.labels, distances[fit.medoids].argmin(axis=0))
        for j in range(k):
            others = distances[np.delete(fit.medoids, j)].min(axis=0)
            assert np.minimum(distances, others).sum(axis=1).min() >= fit.objective * (1 - 1e-9)


def test_long_tables_are_sampled_and_every_row_assigned():
    x = labelled((70_000, 2))[0]
    fit = ra.pam(x, 3, sample_size=1000)
    assert_allclose(fit.objective, cdist(x, fit.centers).min(axis=1).sum())
    assert fit.objective < 1.01 * cdist(x, ra.pam(x[:3000], 3).centers).min(axis=1).sum()


def test_kmeans_ends_at_a_fixed_point():
    x = labelled((3000, 4))[0]
    fit = ra.kmeans(x, 6)
    assert_allclose(fit.centers, [x[fit.labels == j].mean(axis=0) for j in range(6)], atol=1e-12)
    assert_array_equal(fit.labels, cdist(x, fit.centers).argmin(axis=1))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_linkages_are_scipys(linkage):
    x = labelled((60, 3))[0]
    fit = ra.hierarchical(x, 4, linkage=linkage)
    assert_allclose(fit.merges, hierarchy.linkage(x, linkage))
    members = [{row} for row in range(60)]
    for first, second in fit.merges[:56, :2].astype(int):
        members.append(members[first] | members[second])
        members[first] = members[second] = None
    expected = {frozenset(rows) for rows in members if rows}
    assert {frozenset(np.flatnonzero(fit.labels == j)) for j in range(4)} == expected


def test_linkage_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match="Use pam"):
        ra.hierarchical(np.zeros((20_001, 1)), 2)
    with pytest.raises(ValueError, match="cannot weigh"):
        ra.hierarchical([1.0, 2, 3], 2, weights=[1, 2, 3])


@each_clustering
def test_units_do_not_matter_and_predict_repeats_the_labels(cluster):
    x = labelled((200, 3))[0]
    fit = cluster(x, 3)
    assert_array_equal(fit.predict(x), fit.labels)
    assert fit.predict([[np.nan, 0, 0]]) == -1
    assert (np.diff(fit.sizes) <= 0).all()
    for moved in (
        x * 1e-10,
        x * 1e12,
        x + 1e9,
        np.column_stack([x, np.full(200, 7e12)])[:, : 3 if cluster is ra.tclust else 4],
    ):
        assert_array_equal(cluster(moved, 3).labels, fit.labels)


@each_clustering
def test_k_above_the_distinct_rows_is_refused(cluster):
    x = np.repeat([[0.0, 1], [5, 5], [9, 1]], 20, axis=0)
    with pytest.raises(ValueError, match="fewer distinct rows than clusters"):
        cluster(x, 4)
    with pytest.raises(ValueError, match="only 60 rows"):
        cluster(x, 61)


@pytest.mark.parametrize("cluster", [ra.kmeans, ra.pam], ids=name_of)
def test_a_cluster_that_no_sample_saw_is_not_left_empty(cluster):
    x = np.repeat([0.0, 1.0], 30_000)
    x[[17, 40_001]] = 5, 9
    fit = cluster(x, 4, **({"sample_size": 500} if cluster is ra.pam else {}))
    assert_array_equal(fit.sizes, [29_999, 29_999, 1, 1])


def test_a_wild_row_is_its_own_medoid():
    x = labelled((300, 2))[0]
    wild = ra.pam(np.vstack([x, [1e200, 0]]), 4)
    assert wild.medoids[3] == 300
    assert_allclose(wild.objective, ra.pam(x, 3).objective, rtol=0.005)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_silhouettes_are_scikit_learns(metric, target):
    x, y = labelled((150, 3))
    y[0], y[1:5] = 7, -1
    ours = target.run(lambda x, weights: ra.silhouette(x + 1e6, y, metric=metric), x)
    assert np.isnan(ours[1:5]).all()
    assert_allclose(
        ours[y >= 0], silhouette_samples(x[y >= 0], y[y >= 0], metric=metric), atol=1e-7
    )


def test_silhouettes_by_sample_weight_and_name():
    y = np.arange(3000) % 3
    x = np.random.default_rng(0).normal(size=(3000, 3)) + 3 * np.eye(3)[y]
    y[:3] = 9
    exact = ra.silhouette(x, y)
    assert np.abs(ra.silhouette(x, y, sample_size=900) - exact).mean() < 0.02
    assert_allclose(ra.silhouette(x, np.array(list("abcdefghij"))[y]), exact)
    weights = np.arange(3000) < 500
    assert_allclose(
        ra.silhouette(x, y, weights=weights)[:500], ra.silhouette(x[:500], y[:500]), atol=1e-8
    )
    with pytest.raises(ValueError, match="sample_size"):
        ra.silhouette(np.zeros(200_000), np.arange(200_000) % 2)
    with pytest.raises(ValueError, match="from 2"):
        ra.silhouette(x, 0 * y)


@pytest.mark.parametrize("method", ["pam", "kmeans", "tclust", "hierarchical"])
def test_the_choice_of_k(method):
    truth = np.arange(200) % 4
    x = np.random.default_rng(0).normal(size=(200, 4)) + 9 * np.eye(4)[truth]
    choice = ra.choose_k(
        x, (2, 3, 4, 5), method=method, **({"trim": 0} if method == "tclust" else {})
    )
    assert adjusted_rand_score(choice.fit.labels, truth) == 1
    assert list(choice.to_frame().index) == [2, 3, 4, 5]


def test_outliers_within_clusters_come_from_each_clusters_own_fit(eager):
    x, y = labelled((120, 2))
    y[:2], y[2] = 5, -1
    with pytest.warns(ra.FitWarning, match=r"5 \(TOO_FEW_ROWS\)"):
        found = ra.cluster_outliers(eager.asarray(x), y, method="classical")
    flags, distances = (
        eager.run(lambda weights, a=a: a) for a in (found.outliers, found.distances)
    )
    assert_array_equal(flags[y == 1], ra.classical(x[y == 1]).outliers())
    assert np.isnan(distances[:3]).all()


def test_kmeans_gives_far_rows_that_no_sample_holds_their_own_clusters():
    x = np.random.default_rng(0).normal(size=(60_000, 3))
    x[:30_000] += 8
    x[7, 0], x[40_000, 1] = 1000, -700
    assert_array_equal(ra.kmeans(x, 4).sizes, [29_999, 29_999, 1, 1])
    x[7, 0] = 1e120
    with pytest.raises(ValueError, match="too large"):
        ra.kmeans(x, 4)


def test_kmeans_on_a_long_padded_table(eager):
    x = np.random.default_rng(0).pareto(1.5, (2, 900, 2))
    counts = (800, 200)
    fits = eager.run(ra.kmeans, x, weights=1.0 * (np.arange(900) < np.c_[[*counts]]), k=4)
    for member, count in enumerate(counts):
        assert_allclose(fits.centers[member], ra.kmeans(x[member, :count], 4).centers)
