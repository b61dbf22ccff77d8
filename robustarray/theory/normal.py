"""The standard normal model: points that follow it closely, and means under it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from robustarray._backend import tree_map
from robustarray._core import options


def density(x: Any) -> Any:
    return np.exp(-np.square(x) / 2) / np.sqrt(2 * np.pi)


def normal_sample(n: int, p: int | None = None, *, seed: int = 0) -> Any:
    """Give quasi-random standard normal rows, ``(n, p)``, or values if p is None.

    Their errors are far smaller than a random sample's, most of all when n is a power of two.

    Examples
    --------
    >>> from robustarray import theory
    >>> x = theory.normal_sample(2**12, 2)
    >>> bool(abs(x.mean(axis=0)).max() < 1e-3)
    True
    """
    from scipy.stats import qmc

    n = options.whole_number("n", n, 1, 2**30)
    if p is None:
        return np.random.default_rng(seed).permutation(special.ndtri((np.arange(n) + 0.5) / n))
    sobol = qmc.Sobol(options.whole_number("p", p, 1), seed=seed)
    return special.ndtri(sobol.random_base2((n - 1).bit_length())[:n] + 2.0**-31)


def efficiency(
    influence: Callable[[Any], Any],
    reference: Callable[[Any], Any] | None = None,
    p: int | None = None,
) -> Any:
    """Give the asymptotic variance of a reference over that of an estimator, entry by entry.

    Parameters
    ----------
    influence, reference : callables
        Influence functions of points. The default reference is the mean's.
    p : int, optional
        The number of columns, if the points are rows.

    Examples
    --------
    >>> from robustarray import theory
    >>> round(float(theory.efficiency(theory.median)), 3)
    0.637
    """
    points = normal_sample(2**18, p)
    return tree_map(
        lambda ours, theirs: np.mean(theirs**2, axis=0) / np.mean(ours**2, axis=0),
        influence(points),
        points if reference is None else reference(points),
    )
