"""From moments in a frame to a fit in the user's units."""

from __future__ import annotations

from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.frame import Frame, data_noise, far_limit
from robustarray._core.rows import factorise
from robustarray._core.starts import flat_axes
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table
from robustarray.scatter.distances import Metric, Reference, mahalanobis

MAX_COLUMNS = 1000


class Shape(NamedTuple):
    """A fit in a frame, before its covariance is given a size."""

    moments: Array  # (b, 1, p + 1, p + 1)
    whitener: Array  # (b, 1, p + 1, p + 1)
    flat: Array  # (b, 1, p)
    rank: Array  # (b, 1, 1)


def shape_of(be: Backend, frame: Frame, moments: Array) -> Shape:
    noise = data_noise(be, frame)
    whitener = factorise(be, moments, noise).whitener
    flat = flat_axes(be, moments, whitener, noise)
    return Shape(moments, whitener, flat, be.xp.count_nonzero(~flat, axis=-1, keepdims=True))


class Placed(NamedTuple):
    """A shape in the user's units, with the distances of all rows at the moments' own size."""

    location: Array  # (b, p)
    spread: Array  # (b, p): standard deviations
    correlation: Array  # (b, p, p)
    metric: Metric
    distances: Array  # (b, 1, n)
    in_range: Array  # (b,)


def place(be: Backend, table: Table, frame: Frame, shape: Shape) -> Placed:
    xp = be.xp
    moments, flat = shape.moments[:, 0, ...], shape.flat[:, 0, :]
    identity = be.eye(table.width, moments.dtype)
    # The transpose is upper triangular, so elimination needs no pivoting and stays accurate.
    back = be.solve(
        frame.transform[:, 1:, 1:].mT, xp.broadcast_to(identity, flat.shape + flat.shape[1:])
    ).mT
    mean = moments[:, 1:, :1]
    covariance = back @ (moments[:, 1:, 1:] - mean * mean.mT) @ back.mT
    offset = back @ (mean - frame.transform[:, 1:, :1])
    whitener = shape.whitener[:, 0, 1:, 1:] @ frame.transform[:, 1:, 1:]

    variance = be.diagonal(covariance)
    constant = flat & (variance * be.diagonal(whitener) ** 2 < 1)
    spread = xp.sqrt(xp.where(constant, 1.0, variance))
    correlation = (covariance + covariance.mT) / (2 * spread[:, :, None] * spread[:, None, :])
    correlation = xp.where(constant[:, :, None] | constant[:, None, :], 0.0, correlation)
    correlation = xp.where(identity == 1, 1.0, be.clamp(correlation, -1.0, 1.0))
    offset = xp.where(constant & (xp.abs(offset[..., 0]) < 1e-5), 0.0, offset[..., 0])

    scale = frame.scale[..., 0]
    location = frame.centre[..., 0] + scale * offset
    metric = Metric(whitener / scale[:, None, :], flat)
    # A clipped row with any real weight would show in the variance.
    in_range = spread < far_limit(be, spread.dtype) / (4 * table.length**0.5)
    spread = xp.where(constant, 0.0, spread * scale)
    limits = xp.finfo(spread.dtype)
    in_range &= constant | (spread > float(limits.smallest_normal) ** 0.5)
    in_range &= spread < float(limits.max) ** 0.5 / 16
    distances = mahalanobis(be, table.columns, location, metric)[:, None, :]
    return Placed(location, spread, correlation, metric, distances, xp.all(in_range, axis=-1))


def fit_fields(
    be: Backend,
    table: Table,
    placed: Placed,
    mass: Array,
    reference: Reference,
    unconverged: Array | None = None,
) -> dict[str, Any]:
    """Size a placed shape by ``reference.inflation``, and give the fields of its `ScatterFit`.

    ``mass (b, 1, n)`` is each row's weight in the moments, case weight included.
    """
    xp = be.xp
    members = placed.location.shape[0]

    def per_member(value: Array | None) -> Array:
        return None if value is None else xp.broadcast_to(xp.reshape(value, (-1,)), (members,))

    reference = Reference(*map(per_member, reference))
    root = xp.sqrt(reference.inflation)[:, None]
    spread, flat = placed.spread * root, placed.metric.flat
    if table.weights is not None:
        mass = xp.where(table.weights > 0, mass / table.weights, 0.0)
    checks = [
        (~(placed.in_range & xp.isfinite(root[:, 0])), Status.OUT_OF_RANGE),
        (xp.any(flat, axis=-1), Status.EXACT_FIT),
    ]
    if unconverged is not None:
        checks.append((per_member(unconverged), Status.NOT_CONVERGED))
    return {
        "status": first_problem(be, *checks),
        "location": placed.location,
        "covariance": placed.correlation * (spread[:, :, None] * spread[:, None, :]),
        "correlation": placed.correlation,
        "distances": placed.distances[:, 0, :] / root,
        "robustness_weights": mass[:, 0, :],
        "metric": Metric(placed.metric.whitener / root[..., None], flat),
        "reference": reference,
    }


def total_mass(be: Backend, mass: Array) -> Array:
    total = be.xp.sum(mass, axis=-1, keepdims=True, dtype=be.default_float)
    return be.cast(total, mass.dtype)
