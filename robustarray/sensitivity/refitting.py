"""What contamination does to a statistic, found by fitting again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from robustarray._backend import Array, Backend, tree_leaves, tree_map
from robustarray._core import options
from robustarray._core.inputs import choose_backend
from robustarray.sensitivity.setting import Setting, Statistic, read_setting
from robustarray.univariate import mad, median

Sampler = Callable[..., tuple[Array, Array]]


def _floats(be: Backend, tree: Any) -> Any:
    def keep(leaf: Any) -> Array | None:
        array = be.asarray(leaf)
        return array if be.xp.isdtype(array.dtype, "real floating") else None

    return tree_map(keep, tree)


def _takes_batches(be: Backend, statistic: Statistic, x: Array, weights: Array) -> bool:
    """Tell whether a statistic gives each member of a trial batch its own answer."""
    last = x.shape[0] - 1
    alone = [_floats(be, statistic(x[k, ...], weights[k, ...])) for k in (0, last)]

    def agrees(together: Array, *ends: Array) -> bool:
        return tuple(together.shape) == (last + 1, *ends[0].shape) and all(
            np.allclose(be.to_host(together[k, ...]), be.to_host(end), rtol=1e-6, atol=0)
            for k, end in zip((0, last), ends, strict=True)
        )

    try:
        return all(tree_leaves(tree_map(agrees, _floats(be, statistic(x, weights)), *alone)))
    except (ValueError, TypeError, IndexError):
        return False


def refit(statistic: Statistic, setting: Setting, samples: Sampler, *variants: Array) -> Any:
    """Evaluate a statistic on ``samples(*block)``, a batch for each block of the variants."""
    be, xp = setting.be, setting.be.xp
    if be.name == "jax":
        from robustarray._backend.autodiff import each_member

        on_batch = each_member(statistic)
    elif variants[0].shape[0] > 6 and _takes_batches(
        be, statistic, *samples(*(variant[-3:, ...] for variant in variants))
    ):
        on_batch = statistic
    else:

        def on_batch(x: Array, weights: Array) -> Any:
            found = (statistic(x[k, ...], weights[k, ...]) for k in range(x.shape[0]))
            return tree_map(lambda *parts: xp.stack(parts), *(_floats(be, each) for each in found))

    # The estimators spread a batch over threads themselves; users' code stays on this one.
    size = max(1, be.budget // (4 * be.nbytes(setting.x)))
    count = variants[0].shape[0]
    blocks = (
        _floats(be, on_batch(*samples(*(v[a : min(a + size, count), ...] for v in variants))))
        for a in range(0, count, size)
    )
    return tree_map(lambda *parts: xp.concat(parts), *blocks)


def with_points(statistic: Statistic, setting: Setting, points: Array, shares: Array) -> Any:
    """Evaluate a statistic with each point added in turn, holding its share of the weight."""
    xp = setting.be.xp

    def samples(points: Array, shares: Array) -> tuple[Array, Array]:
        rows = xp.broadcast_to(setting.x, (points.shape[0], *setting.x.shape))
        weights = setting.weights * (1 - shares[:, None])
        return (
            xp.concat([rows, points[:, None, ...]], axis=1),
            xp.concat([weights, shares[:, None]], axis=1),
        )

    return refit(statistic, setting, samples, points, shares)


def sensitivity_curve(
    statistic: Statistic, x: Any, at: Any, *, weights: Any = None, backend: str | None = None
) -> Any:
    """Give n + 1 times the change in a statistic when each point joins the n rows.

    This is the influence function's finite counterpart. It runs on any backend, and the refits
    are batched if the statistic gives a batch of samples a batch of answers.

    Examples
    --------
    >>> import robustarray as ra
    >>> mean = lambda x, w: (w * x).sum()
    >>> ra.sensitivity_curve(mean, [1.0, 2.0, 3.0], at=[0.0, 10.0]).round(6)
    array([-2.,  8.])
    """
    setting = read_setting(x, weights, choose_backend(backend, x, weights))
    be, xp, points = setting.be, setting.be.xp, setting.points(at)
    # A newcomer weighs as much as the average row, which equal weights reproduce exactly.
    count = be.cast(xp.count_nonzero(setting.weights), points.dtype)
    top = xp.max(setting.weights)
    average = xp.where(xp.all((setting.weights == top) | (setting.weights == 0)), top, 1 / count)

    def samples(points: Array) -> tuple[Array, Array]:
        rows = xp.broadcast_to(setting.x, (points.shape[0], *setting.x.shape))
        shares = xp.concat([setting.weights, average[None]]) * (count / (count + 1))
        return (
            xp.concat([rows, points[:, None, ...]], axis=1),
            xp.broadcast_to(shares, (points.shape[0], *shares.shape)),
        )

    return tree_map(
        lambda after, before: (after - before) * (count + 1),
        refit(statistic, setting, samples, points),
        _floats(be, statistic(setting.x, setting.weights)),
    )


class BreakdownCurve(NamedTuple):
    """The damage at each share of contamination; that axis comes first.

    Attributes
    ----------
    shares : array
    bias : array, or the statistic's pytree
        The length of `change`.
    change : array, or the statistic's pytree
        The contaminated value less the clean one.
    """

    shares: Array
    bias: Any
    change: Any


def breakdown_curve(
    statistic: Statistic,
    x: Any,
    shares: Any = None,
    *,
    at: Any = None,
    weights: Any = None,
    seed: int = 0,
    backend: str | None = None,
) -> BreakdownCurve:
    """Give a statistic's bias as a growing share of the rows is replaced.

    Parameters
    ----------
    shares : array, optional
        Shares of the total weight to replace. By default 0, 0.025, ..., 0.6.
    at : array of one row's shape, optional
        The point that replaces them. By default they form a cloud a hundred times as wide as
        the data, 1,000 MADs away in every column.
    seed : int
        Chooses the order in which rows are replaced.

    Examples
    --------
    >>> import robustarray as ra
    >>> median = lambda x, w: ra.median(x, weights=w)
    >>> curve = ra.breakdown_curve(median, ra.theory.normal_sample(1000), [0.1, 0.45, 0.55])
    >>> curve.bias < 2
    array([ True,  True, False])
    """
    setting = read_setting(x, weights, choose_backend(backend, x, weights))
    be, x, weights, _ = setting
    xp = be.xp
    listed = np.arange(25) / 40 if shares is None else np.atleast_1d(shares)
    shares = be.asarray([options.number("shares", share, 0, 1) for share in listed], x.dtype)
    if at is None:
        spread = mad(x, weights=weights, nan_policy="omit")
        outwards = x - median(x, weights=weights, nan_policy="omit")
        replacement = x + 100 * outwards + 1000 * xp.where(spread > 0, spread, 1.0)
    elif (replacement := setting.points(at)).shape[0] != 1:
        raise ValueError(f"at must be one point, not {replacement.shape[0]}.")
    order = np.random.default_rng(options.whole_number("seed", seed, 0)).permutation(x.shape[0])
    queue = be.to_host(weights).astype(np.float64)[order]
    turn = be.asarray((np.cumsum(queue) - queue / 2)[np.argsort(order)], x.dtype)

    def samples(shares: Array) -> tuple[Array, Array]:
        replaced = turn < shares[:, None]
        rows = xp.where(replaced if x.ndim == 1 else replaced[..., None], replacement, x)
        return rows, xp.broadcast_to(weights, replaced.shape)

    def length(values: Array) -> Array:
        return xp.linalg.vector_norm(xp.reshape(values, (values.shape[0], -1)), axis=1)

    clean = _floats(be, statistic(x, weights))
    change = tree_map(xp.subtract, refit(statistic, setting, samples, shares), clean)
    return BreakdownCurve(shares, tree_map(length, change), change)
