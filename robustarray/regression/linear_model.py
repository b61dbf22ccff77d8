"""A response and its design in one frame, and the `RegressionFit` that a solution there gives."""

from __future__ import annotations

from typing import Any, NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.frame import Frame, data_noise, framed
from robustarray._core.rho import bisquare_room
from robustarray._core.status import Status, first_problem
from robustarray._core.table import Table
from robustarray.regression.design import Design
from robustarray.regression.newton import Root, Terms
from robustarray.scatter.distances import ON_PLANE_TOLERANCE, nan_where_incomplete


class LinearModel(NamedTuple):
    table: Table  # in the user's units
    frame: Frame
    inner: Table  # (1, z, response)
    design: Design
    least_scale: Array  # (b, 1, 1): the rounding error of a residual

    @classmethod
    def of(cls, be: Backend, table: Table, frame: Frame, intercept: bool) -> LinearModel:
        inner = framed(be, frame, table)
        design = Design.of(be, frame, inner, table.width - 1, intercept)
        return cls(table, frame, inner, design, be.xp.sqrt(data_noise(be, frame)[..., -1:, -1]))

    @property
    def response(self) -> Array:
        return self.inner.columns[:, -1:, :]

    @property
    def unit(self) -> Array:
        """One of the response's units here, in the user's."""
        return self.frame.scale[:, -1:, :] / self.frame.transform[:, -1:, -1:]

    def residuals(self, coefficients: Array) -> Array:
        return self.response - self.design.times(coefficients)

    def origin(self) -> Root:
        """Give the frame's own fit."""
        xp, ones = self.design.rows.be.xp, self.design.rows.be.xp.ones_like(self.least_scale)
        return Root(xp.zeros_like(self.frame.transform[:, :1, :-1]), ones, ones < 0)


def huber_terms(be: Backend, tuning: float, predictor: Array, scale: Array, y: Array) -> Terms:
    residuals, limit = y - predictor, tuning * scale
    weight = limit / be.xp.maximum(be.xp.abs(residuals), limit)
    return Terms(residuals * weight, weight, be.cast(weight == 1, weight.dtype))


def bisquare_terms(be: Backend, tuning: float, predictor: Array, scale: Array, y: Array) -> Terms:
    residuals = y - predictor
    room = bisquare_room(be, be.clamp(residuals / (tuning * scale), -1.0, 1.0) ** 2)
    weight = room * room
    return Terms(residuals * weight, weight, 5 * weight - 4 * room)


PSI = {"huber": huber_terms, "bisquare": bisquare_terms}


def linear_fields(
    be: Backend, model: LinearModel, root: Root, weights: Array, covariance: Array, sound: Array
) -> dict[str, Any]:
    """Give the fields of a `RegressionFit`, but for the objective.

    `weights` are the robustness weights, `covariance` is in the frame, and `sound` says that the
    weighted design has full rank.
    """
    xp, table, frame, unit = be.xp, model.table, model.frame, model.unit
    # The frame took a fit of its own out of the response.
    standard = (
        root.coefficients @ frame.transform[:, :-1, :-1] - frame.transform[:, -1:, :-1]
    ) * unit
    coef = standard[..., 1:] / frame.scale[:, :-1, :].mT
    normal = xp.concat([-coef, xp.ones_like(unit)], axis=-1)
    exact = root.scale <= ON_PLANE_TOLERANCE * model.least_scale
    blur = xp.where(exact, ON_PLANE_TOLERANCE * model.least_scale * unit, 0.0)

    def measure(columns: Array) -> Array:
        residuals = normal @ be.centred(columns, frame.centre) - standard[..., :1]
        residuals = be.when(
            xp.any(exact), lambda: xp.where(xp.abs(residuals) <= blur, 0.0, residuals), residuals
        )[:, 0, :]
        return be.when(
            ~xp.all(xp.isfinite(residuals)),
            lambda: nan_where_incomplete(be, residuals, columns),
            residuals,
        )

    residuals = be.blocks(measure, (table.columns,), axis=-1, item_bytes=2 * be.nbytes(normal))
    on_plane = be.cast(residuals == 0, weights.dtype)
    weights = xp.where(exact[:, 0, :], on_plane, weights[:, 0, :])
    back = model.design.to_units() * unit
    covariance = xp.where(exact, 0.0, back @ covariance @ back.mT)
    intercept = (normal @ frame.centre + standard[..., :1])[:, 0, 0]
    return {
        "status": first_problem(
            be,
            (~sound[:, 0, 0], Status.SINGULAR),
            (
                ~xp.isfinite(intercept) | xp.any(xp.isinf(covariance), axis=(1, 2)),
                Status.OUT_OF_RANGE,
            ),
            (exact[:, 0, 0], Status.EXACT_FIT),
            (root.moving[:, 0, 0], Status.NOT_CONVERGED),
        ),
        "coef": coef[:, 0, :],
        "intercept": intercept if model.design.intercept else xp.zeros_like(intercept),
        "covariance": (covariance + covariance.mT) / 2,
        "scale": xp.where(exact, 0.0, root.scale * unit)[:, 0, 0],
        "residuals": residuals,
        "robustness_weights": weights
        if table.weights is None
        else xp.where(table.weights[:, 0, :] > 0, weights, 0.0),
        "fit_intercept": model.design.intercept,
    }


def plain_covariance(be: Backend, design: Design, mass: Array) -> tuple[Array, Array]:
    """Give the covariance of least squares under ``mass (b, 1, n)`` for errors of unit variance.

    Case weights count as sampling weights. Also tells whether the design has full rank.
    """
    table = design.rows.table
    inverse, sound = design.inverse(design.gram(table.weigh(mass)))
    if table.weights is not None:
        inverse = inverse @ design.gram(mass * table.weights**2) @ inverse
    return inverse / design.count, sound
