"""Rows that come with a label: reading the labels, and fitting each group on its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

from robustarray._backend import Array, backend_of
from robustarray._core.driver import Problem

# Below this many rows in all, one padded batch beats a call for each group.
MAX_ROWS_PADDED = 3000


class Labels(NamedTuple):
    """Host arrays."""

    names: Any  # (k,), sorted
    codes: Any  # (..., n): places in `names`, or -1 for no label


def read_labels(labels: Any, name: str, problem: Problem, *, trimmed: bool) -> Labels:
    """Read labels of any kind. NaN and None mean no label, as do negative ones if `trimmed`."""
    import narwhals as nw

    if compat.is_array_api_obj(labels):
        if backend_of(labels).is_traced(labels):
            raise ValueError(f"{name} sets the shapes, so it cannot be traced. Close over it.")
        labels = backend_of(labels).to_host(labels)
    labels = nw.from_native(labels, allow_series=True, pass_through=True)
    if isinstance(labels, nw.DataFrame) and labels.shape[1] == 1:
        labels = labels[:, 0]
    known = ~labels.is_null().to_numpy() if isinstance(labels, nw.Series) else True
    values, rows = np.asarray(labels), tuple(problem.x.shape[:-1])
    if values.shape == (*rows, 1):
        values = values[..., 0]
    if values.shape not in (rows, rows[-1:]):
        raise ValueError(f"{name} must have one entry per row, shape {rows}, not {values.shape}.")
    known = np.broadcast_to(known, values.shape).copy()
    known[known] = (values[known] == values[known]) & np.not_equal(values[known], None)  # type: ignore[call-overload]
    if trimmed and values.dtype.kind in "if":
        known &= values >= 0
    codes = np.full(values.shape, -1)
    try:
        names, codes[known] = np.unique(values[known], return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} mixes kinds of value that cannot be ordered.") from error
    return Labels(names, np.broadcast_to(codes, rows))


def has_weight(problem: Problem) -> Any:
    """Mark on the host the rows that count, as far as that is known."""
    be, counted = problem.be, np.ones(problem.x.shape[:-1], bool)
    if problem.weights is not None and not be.is_traced(problem.weights):
        counted &= be.to_host(problem.weights) > 0
    if problem.omit and not be.is_traced(problem.x):
        counted &= be.to_host(be.xp.all(be.xp.isfinite(problem.x), axis=-1))
    return counted


def group_counts(labels: Labels, counted: Any) -> Any:
    """Count each group's rows, giving ``(..., k)``."""
    size, codes = len(labels.names) + 1, np.where(counted, labels.codes + 1, 0)
    flat = codes.reshape(-1, codes.shape[-1])
    counts = np.bincount(
        (flat + size * np.arange(len(flat))[:, None]).ravel(), minlength=size * len(flat)
    )
    return counts.reshape(*codes.shape[:-1], size)[..., 1:]


class Gathered(NamedTuple):
    """Some groups as a batch, ``(..., groups, m, p)``, padded with rows of no weight."""

    groups: Any  # host
    index: Any  # host, (..., groups, m): each row's position
    present: Any  # host, like `index`
    x: Array
    weights: Array | None


def gathered(problem: Problem, labels: Labels, groups: Any) -> Iterator[Gathered]:
    """Gather the rows of these groups, in as few batches as suits their sizes."""
    be, xp, (*batch, length, width) = problem.be, problem.be.xp, problem.x.shape
    counts = group_counts(labels, True)
    order = np.argsort(labels.codes.astype(np.int16), axis=-1, kind="stable")
    starts = length - np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]
    sizes = counts[..., groups]
    together = sizes.max() * len(groups) <= MAX_ROWS_PADDED or np.ptp(sizes) == 0
    for chosen in [groups] if together else np.split(groups, len(groups)):
        steps = np.arange(counts[..., chosen].max())
        present = steps < counts[..., chosen, None]
        places = np.where(present, starts[..., chosen, None] + steps, 0)
        index = np.take_along_axis(order[..., None, :], places, axis=-1)
        members = length * np.arange(order.size // length).reshape(*batch, 1, 1)
        flat = be.asarray((index + members).ravel())
        x = xp.reshape(
            xp.take(xp.reshape(problem.x, (-1, width)), flat, axis=0), (*index.shape, width)
        )
        weights = None if present.all() else be.asarray(present, x.dtype)
        if problem.weights is not None:
            own = xp.reshape(xp.take(xp.reshape(problem.weights, (-1,)), flat), index.shape)
            weights = own if weights is None else own * weights
        yield Gathered(chosen, index, present, x, weights)
