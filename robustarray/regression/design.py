"""The predictors in well-conditioned coordinates, and the way back to the user's units."""

from __future__ import annotations

from typing import NamedTuple

from robustarray._backend import Array, Backend
from robustarray._core.frame import (
    SEARCH_LIMIT,
    Frame,
    column_frame,
    data_noise,
    fading_moments,
    into_frame,
    refined,
    search_noise,
)
from robustarray._core.rows import Rows, factorise, rounding
from robustarray._core.starts import flat_axes
from robustarray._core.table import Table, as_float


def decoupled(be: Backend, moments: Array, intercept: bool) -> Array:
    """Cut the leading one off from the other columns, where there is no intercept."""
    if intercept:
        return moments
    is_first = be.arange(moments.shape[-1]) == 0
    return be.xp.where(is_first[:, None] == is_first, moments, 0.0)


def regression_frame(be: Backend, table: Table, sample: Table, *, intercept: bool) -> Frame:
    """Whiten the columns in order, so that a last one, the response, becomes a residual."""
    xp, frame = be.xp, column_frame(be, table, sample)
    if not intercept:
        frame = frame._replace(
            centre=xp.zeros_like(frame.centre), scale=xp.hypot(frame.scale, frame.centre)
        )
    u = into_frame(be, frame, sample.columns, SEARCH_LIMIT)
    moments = decoupled(be, fading_moments(be, sample._replace(columns=u)), intercept)
    return refined(be, frame, factorise(be, moments, search_noise(be, u)).whitener[:, 0, ...])


class Design(NamedTuple):
    """Rows of (1, z). Coefficients on them have the shape ``(b, 1, p + 1)``."""

    rows: Rows
    frame: Frame
    noise: Array
    intercept: bool

    @classmethod
    def of(cls, be: Backend, frame: Frame, framed: Table, width: int, intercept: bool) -> Design:
        """Take the first `width` columns of a frame, and of a table in it."""
        transform = frame.transform[:, : width + 1, : width + 1]
        own = Frame(frame.centre[:, :width, :], frame.scale[:, :width, :], transform)
        rows = Rows(be, framed._replace(columns=framed.columns[:, : width + 1, :]))
        return cls(rows, own, data_noise(be, own), intercept)

    @property
    def free(self) -> Array:
        """One for each coefficient that is fitted."""
        be = self.rows.be
        return be.cast(
            be.arange(self.rows.table.width) >= int(not self.intercept), self.noise.dtype
        )

    @property
    def n_parameters(self) -> int:
        return self.rows.table.width - int(not self.intercept)

    @property
    def count(self) -> Array:
        be = self.rows.be
        return be.xp.reshape(as_float(be, self.rows.table.count, self.noise), (-1, 1, 1))

    def times(self, coefficients: Array) -> Array:
        be, columns = self.rows.be, self.rows.table.columns
        return be.blocks(
            lambda u: coefficients @ u, (columns,), axis=-1, item_bytes=be.nbytes(coefficients)
        )

    def mean(self, mass: Array) -> Array:
        """Average u under ``mass (b, 1, n)``."""
        be, columns = self.rows.be, self.rows.table.columns
        each = be.nbytes(columns[..., 0])
        sums = be.blocks(
            be.cross_sums, (mass, columns), axis=-1, item_bytes=each, combine=be.xp.add
        )
        return sums / self.count

    def gram(self, mass: Array) -> Array:
        """Average u u' under ``mass (b, 1, n)``, giving ``(b, p + 1, p + 1)``."""
        return decoupled(self.rows.be, self.rows.sums(mass)[:, 0, ...], self.intercept) / self.count

    def inverse(self, gram: Array) -> tuple[Array, Array]:
        """Invert a `gram`, and tell whether it is positive definite, ``(b, 1, 1)``."""
        be, xp, noise = self.rows.be, self.rows.be.xp, self.noise[:, 0, ...]
        size = xp.abs(gram[:, :1, :1]) + 1e-30
        first = be.cast(be.arange(gram.shape[-1]) == 0, gram.dtype)
        # Without an intercept the first entry stands apart, and may be of any sign.
        moments = (
            gram / size
            if self.intercept
            else xp.where(first[:, None] * first > 0, 1.0, gram / size)
        )
        whitener = be.inverse_cholesky(
            moments + noise, xp.abs(rounding(be, moments)) + be.diagonal(noise) + 1e-30
        )
        sound = ~xp.any(flat_axes(be, moments, whitener, noise), axis=-1) & (moments[:, 0, 0] > 0)
        sound = sound & xp.all(be.diagonal(moments) > 0, axis=-1)
        whitener = whitener * self.free
        return whitener.mT @ whitener / size, sound[:, None, None]

    def to_units(self) -> Array:
        """Give the map from coefficients on (1, z) to the intercept and the user's slopes."""
        xp = self.rows.be.xp
        slopes = self.frame.transform.mT[:, 1:, :] / self.frame.scale
        first = self.frame.transform.mT[:, :1, :] - self.frame.centre.mT @ slopes
        return xp.concat([first, slopes], axis=1)
