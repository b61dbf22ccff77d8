import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robustarray as ra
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
    points = drawn(ra.plot.distances(ra.classical(x)), "outlier")
    assert 123 in points[:, 0]
    assert len(drawn(plt.gca(), "regular")) < 100_000


def test_rows_off_a_hyperplane_are_shown_and_batches_refused():
    x = shifted()
    x[30:, 0] = 1
    assert len(drawn(ra.plot.distances(quietly(ra.mcd, x)), "off the hyperplane")) == 30
    with pytest.raises(ValueError, match="one member"):
        ra.plot.distances(ra.classical(np.stack([x, x])))
