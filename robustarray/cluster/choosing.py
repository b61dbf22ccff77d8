"""How many clusters: by the average silhouette, or by TCLUST's likelihood curves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustarray._backend import backend_of
from robustarray._backend.progress import tracked
from robustarray._core import options
from robustarray._core.presentation import Listing, Tabulated
from robustarray._core.status import as_step
from robustarray.cluster.dissimilarity import METRICS
from robustarray.cluster.fit import ClusterFit
from robustarray.cluster.linkage import hierarchical
from robustarray.cluster.means import kmeans
from robustarray.cluster.medoids import pam
from robustarray.cluster.separation import silhouette
from robustarray.cluster.trimmed import tclust

METHODS: dict[str, Callable[..., ClusterFit]] = {
    "pam": pam,
    "kmeans": kmeans,
    "tclust": tclust,
    "hierarchical": hierarchical,
}
SILHOUETTE_SAMPLE = 5000


@dataclass(frozen=True, eq=False, repr=False)
class KChoice(Tabulated):
    """The `fits` for each of `ks`, with their average `silhouettes`; `fit` has the highest."""

    ks: Any
    silhouettes: Any
    fits: tuple[ClusterFit, ...]

    @property
    def fit(self) -> ClusterFit:
        return self.fits[int(np.argmax(np.nan_to_num(self.silhouettes, nan=-2)))]

    @property
    def k(self) -> int:
        return self.fit.k

    def _shown(self) -> tuple[list[str], Listing]:
        objectives = [float(fit.objective) for fit in self.fits]
        listing = [("k", self.ks), ("silhouette", self.silhouettes), ("objective", objectives)]
        return [f"{self.fit.method}: the widest silhouette is at k = {self.k}"], listing


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodCurves(Tabulated):
    """TCLUST's `objectives` for each of `ks` (rows) and `trims` (columns).

    `restricted` marks those at which the bound on the eigenvalues is in force.
    """

    ks: Any
    trims: Any
    objectives: Any
    restricted: Any

    def _shown(self) -> tuple[list[str], Listing]:
        by_k = zip((f"k = {k}" for k in self.ks), self.objectives, strict=True)
        return ["tclust: the log likelihood by k and trimming"], [("trim", self.trims), *by_k]


def _numbers(name: str, values: Iterable[int], least: int) -> Any:
    if not isinstance(values, Iterable) or not (listed := list(values)):
        raise ValueError(f"{name} must list at least one number of clusters, not {values!r}.")
    return np.array([options.whole_number(f"each of {name}", value, least) for value in listed])


def _single(fit: Any) -> Any:
    if fit.batch_shape:
        raise ValueError("x is a batch, but k is chosen for one table at a time.")
    return fit


def choose_k(
    x: Any, ks: Iterable[int] = range(2, 9), *, method: str = "pam", **settings: Any
) -> KChoice:
    """Cluster with each k, and choose that of the widest average silhouette.

    Parameters
    ----------
    x : array or table of shape (n, p)
        Past 5,000 rows, silhouettes are measured against a sample of that many.
    ks : whole numbers from 2
    method : {"pam", "kmeans", "tclust", "hierarchical"}
    **settings
        The method's own options.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(150, 2)) + 9 * (np.arange(150) % 3)[:, None]
    >>> ra.choose_k(x, range(2, 6)).k
    3
    """
    cluster, numbers = METHODS[options.choice("method", method, METHODS)], _numbers("ks", ks, 2)
    fits, widths = [], []
    for k in tracked(numbers, "Clustering", len(numbers)):
        fit = _single(cluster(x, k, **settings))
        fits.append(fit)
        if np.count_nonzero(fit.to_numpy().sizes) < 2:
            widths.append(np.nan)
            continue
        each = silhouette(
            x,
            fit.labels,
            metric=fit.metric if fit.metric in METRICS else METRICS[0],
            sample_size=max(2 * k, min(SILHOUETTE_SAMPLE, 10**9 // fit.labels.shape[0])),
            weights=fit.weights,
            nan_policy="omit",
            backend=settings.get("backend"),
        )
        each = backend_of(each).to_host(each)
        known = ~np.isnan(each)
        weights = None if fit.weights is None else fit.to_numpy().weights[known]
        widths.append(float(np.average(each[known], weights=weights)))
    return KChoice(numbers, np.array(widths), tuple(fits))


def tclust_curves(
    x: Any,
    ks: Iterable[int] = range(1, 5),
    trims: Iterable[float] = (0, 0.04, 0.08, 0.12, 0.16, 0.2),
    *,
    eigenvalue_ratio: float = 50,
    **settings: Any,
) -> LikelihoodCurves:
    """Give `tclust`'s objective over k and trimming (Garcia-Escudero and others, 2011).

    A good k is the least that a further cluster hardly improves, and a good trimming is where
    its curve stops rising steeply. `settings` are the other options of `tclust`.

    Examples
    --------
    >>> import numpy as np, robustarray as ra
    >>> x = np.random.default_rng(0).normal(size=(200, 2)) + 9 * (np.arange(200) % 2)[:, None]
    >>> gains = np.diff(ra.tclust_curves(x, (1, 2, 3), [0.05]).objectives[:, 0])
    >>> bool(gains[0] > 10 * gains[1])
    True
    """
    numbers, shares = _numbers("ks", ks, 1), np.array(list(trims), float)
    found = np.empty((2, len(numbers), len(shares)))
    # An empty cluster is an answer here: that k gains nothing.
    with as_step():
        for i, j in tracked(np.ndindex(found.shape[1:]), "Clustering", found[0].size):
            fit = tclust(
                x, numbers[i], trim=shares[j], eigenvalue_ratio=eigenvalue_ratio, **settings
            )
            found[:, i, j] = float(_single(fit).objective), bool(fit.restricted)
    return LikelihoodCurves(numbers, shares, found[0], found[1] > 0)
