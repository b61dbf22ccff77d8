import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robustarray as ra
from benchmarks.classic import regression
from benchmarks.group_cases import labelled
from tests.support import quietly, shifted


def drawn(ax, prefix):
    (line,) = (line for line in ax.lines if line.get_label().startswith(prefix))
    return line.get_xydata()


def test_each_plot_shows_the_flagged_rows(eager):
    x = shifted().astype(np.float32)
    fit, expected = eager.call(ra.mcd, x), ra.mcd(x)
    far = expected.distances[expected.outliers()]
    for ax in (ra.plot.distances(fit), ra.plot.chi2_qq(fit), ra.plot.distance_distance(fit, x)):
        assert_allclose(drawn(ax, "outlier")[:, 1], far, rtol=1e-4)


def test_ellipse_is_the_contour_and_users_text_stays_text():
    table = pd.DataFrame(shifted(p=2), columns=["cost $ in $", "age"])
    fit, ax = ra.mcd(table), plt.subplots()[1]
    assert ra.plot.tolerance_ellipse(fit, table, labels=[r"$\bad$"] * 120, ax=ax) is ax
    assert_allclose(fit.mahalanobis(drawn(ax, "mcd")) ** 2, stats.chi2.ppf(0.975, 2))
    ax.figure.canvas.draw()
    with pytest.raises(ValueError, match="columns must"):
        ra.plot.tolerance_ellipse(fit, table, columns=("age", "power"))


def test_many_rows_are_thinned_without_losing_a_lone_one():
    x = shifted(300_000, share=0)
    x[123] = 40
    rows = np.concatenate([line.get_xdata() for line in ra.plot.distances(ra.classical(x)).lines])
    assert 123 in rows
    assert len(rows) < 100_000


def test_rows_off_a_hyperplane_are_shown_and_batches_refused():
    x = shifted()
    x[30:, 0] = 1
    assert len(drawn(ra.plot.distances(quietly(ra.mcd, x)), "off the hyperplane")) == 30
    with pytest.raises(ValueError, match="one member"):
        ra.plot.distances(ra.classical(np.stack([x, x])))


def test_plots_of_components_show_each_kind_of_row(eager):
    x = shifted(p=4)
    on_target = eager.call(ra.pca, x, n_components=2, method="spherical")
    fit = on_target.to_numpy()
    bad = fit.kinds == ra.RowKind.BAD_LEVERAGE
    assert_allclose(drawn(ra.plot.scores(on_target), "bad"), fit.scores[bad])
    assert_allclose(
        drawn(ra.plot.outlier_map(on_target), "bad")[:, 1], fit.orthogonal_distances[bad]
    )
    assert_allclose(drawn(ra.plot.scree(on_target), "running")[-1], [4, 1])
    with pytest.raises(ValueError, match="components must"):
        ra.plot.biplot(on_target, components=(0, 2))


def test_plots_of_groups_and_regressions():
    x, y = labelled((200, 2))
    fit, tree = ra.tclust(x, 3, n_starts=20), ra.hierarchical(x, 3)
    assert_allclose(drawn(ra.plot.clusters(fit, x), "trimmed"), x[fit.labels < 0])
    assert (
        ra.plot.discriminant_factors(fit).get_title("left").startswith(f"{fit.doubtful().sum()} ")
    )
    links = ra.plot.dendrogram(tree).collections[0].get_segments()
    assert_allclose(sorted(link[1, 1] for link in links), tree.merges[:, 2])
    rule = ra.lda(x, y)
    assert_allclose(drawn(ra.plot.discriminant(rule, x, y), "2"), rule.transform(x[y == 2]))
    x, y = regression("hbk")
    ax = ra.plot.residual_map(ra.lts(x, y), x)
    assert (len(drawn(ax, "bad")), len(drawn(ax, "good"))) == (10, 4)


def test_a_crowded_cell_shows_its_commonest_group_and_the_legend_fits():
    x = shifted(200_000, share=0.1) * [1, 1, 1e-3]
    x[:20_000, :2] = x[-20_000:, :2]
    ax = ra.plot.scores(ra.pca(x, n_components=2))
    assert len(drawn(ax, "regular")) > 5 * len(drawn(ax, "orthogonal"))
    ax.figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    assert 0 <= box.x0 < box.x1 <= ax.figure.bbox.x1
