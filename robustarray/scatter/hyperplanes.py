"""The linear equations behind an exact fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

# A term that moves an equation by less than this, relative to the largest term, is rounding.
NEGLIGIBLE_TERM = 1e-5


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """The rows x with ``x @ normal == offset``.

    Attributes
    ----------
    normal : numpy.ndarray of shape (p,)
        One at the column that the equation determines, zero at those not involved.
    offset : float
    columns : tuple of str
        The columns involved, in the table's order. Unnamed ones are x0, x1, ...
    """

    normal: Any
    offset: float
    columns: tuple[str, ...]

    def __str__(self) -> str:
        *coefficients, _ = self.normal[self.normal != 0]
        terms = [f"{-c:.6g} * {name}" for c, name in zip(coefficients, self.columns, strict=False)]
        if self.offset != 0 or not terms:
            terms.append(f"{self.offset:.6g}")
        return f"{self.columns[-1]} = {' + '.join(terms)}".replace("+ -", "- ")


def hyperplanes_of(
    location: Any, covariance: Any, whitener: Any, flat: Any, labels: tuple[str, ...]
) -> list[Hyperplane]:
    """Express each flat column through the free columns before it."""
    rows = whitener[flat].astype(np.float64)
    normals = np.linalg.solve(rows[:, flat], rows) if len(rows) else rows
    normals[:, flat] = np.eye(len(rows))
    spread = np.sqrt(np.abs(np.diagonal(covariance)))
    planes = []
    for normal, column in zip(normals, np.flatnonzero(flat), strict=True):
        terms = np.abs(normal) * spread
        noise = 1 / whitener[column, column]
        involved = (terms > max(NEGLIGIBLE_TERM * terms.max(), noise)) & ~flat
        involved[column] = True
        normal = np.where(involved, normal, 0.0)
        offset = float(normal @ location)
        names = tuple(label for label, used in zip(labels, involved, strict=True) if used)
        planes.append(Hyperplane(normal, offset if abs(offset) > 10 * noise else 0.0, names))
    return planes
