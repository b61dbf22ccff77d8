"""An influence function, checked against refits and against theory."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from robustarray._backend import tree_leaves, tree_map
from robustarray._core import options
from robustarray.sensitivity.differentiation import influence_at
from robustarray.sensitivity.refitting import with_points
from robustarray.sensitivity.setting import Setting, Statistic, on_jax

MAX_TABLE_ROWS = 24


@dataclass(frozen=True, eq=False, repr=False)
class InfluenceCheck:
    """Three versions of an influence function, as NumPy arrays of shape (points, outputs).

    Attributes
    ----------
    points : array of shape (m,) or (m, p)
    outputs : tuple of str
        A name for each number that the statistic returns.
    autodiff, finite, closed_form : arrays
        By differentiation, by refitting, and from theory (None if none was given).
    settled : boolean array of shape (m,)
        False where refits with two step sizes disagree, as they do beside a jump. Those points
        are left out of `finite_error`.
    finite_error, closed_form_error : float
        The largest gap from `autodiff`, over the largest value compared.
    tolerance : float
    """

    points: Any
    outputs: tuple[str, ...]
    autodiff: Any
    finite: Any
    closed_form: Any
    settled: Any
    finite_error: float
    closed_form_error: float | None
    tolerance: float

    @property
    def passed(self) -> bool:
        """Whether every comparison is within the tolerance."""
        errors = (self.finite_error, self.closed_form_error or 0.0)
        return all(error <= self.tolerance for error in errors)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def verdict(self) -> str:
        gaps = f"{self.finite_error:.1%} from finite contamination"
        if self.closed_form_error is not None:
            gaps += f" and {self.closed_form_error:.1%} from the closed form"
        word = "PASS" if self.passed else "FAIL"
        return f"{word}: autodiff is {gaps} (tolerance {self.tolerance:.0%})"

    def __repr__(self) -> str:
        return f"<InfluenceCheck {self.verdict}>"

    def summary(self) -> str:
        """Tabulate the versions side by side; of many entries, those that differ most."""
        versions = {"autodiff": self.autodiff, "finite": self.finite}
        if self.closed_form is not None:
            versions["closed form"] = self.closed_form
        gaps = np.ptp(list(versions.values()), axis=0)
        shown = np.sort(np.argsort(-gaps, axis=None, kind="stable")[:MAX_TABLE_ROWS])
        rows = [["point", "output", *versions]]
        for point, output in zip(*np.unravel_index(shown, gaps.shape), strict=True):
            place = ", ".join(f"{value:.3g}" for value in np.ravel(self.points[point]))
            values = (f"{version[point, output]:.4g}" for version in versions.values())
            rows.append(
                [place + ("" if self.settled[point] else " *"), self.outputs[output], *values]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        if not self.settled.all():
            lines.append("* Refits do not settle here, so they are not compared.")
        return "\n".join([*lines, self.verdict])

    def plot(self, ax: Any = None) -> Any:
        """Draw the comparison; see `robustarray.plot.influence_check`."""
        return import_module("robustarray.plot").influence_check(self, ax=ax)


def _names(tree: Any, prefix: str = "") -> list[str]:
    """Name each number of a tree whose arrays have the points on their first axis."""
    if hasattr(tree, "shape"):
        indices = np.ndindex(*tree.shape[1:])
        return [f"{prefix}{list(index) if index else ''}" or "value" for index in indices]
    if isinstance(tree, tuple | list):
        tree = dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    parts = tree if isinstance(tree, dict) else {}
    return [name for key, part in parts.items() for name in _names(part, f"{prefix}{key}")]


def _in_rows(tree: Any, like: Any) -> list[Any]:
    """List a tree's arrays as ``(points, outputs)``, in the order of another's."""

    def flatten(ours: Any, theirs: Any) -> Any:
        if np.shape(theirs) != ours.shape:
            raise ValueError(f"closed_form must have shape {ours.shape}, not {np.shape(theirs)}.")
        return np.asarray(theirs).reshape(len(ours), -1)

    return tree_leaves(tree_map(flatten, like, tree))


def _relative_gaps(ours: list[Any], theirs: list[Any], rows: Any = slice(None)) -> Any:
    """Give each point's largest gap, measuring each array by its own largest value."""
    gaps = []
    for a, b in zip(ours, theirs, strict=True):
        size = max(np.abs(a[rows]).max(), np.abs(b[rows]).max())
        gaps.append(np.abs(a - b).max(axis=1) / (size or 1.0))
    return np.max(gaps, axis=0)[rows]


def _default_points(setting: Setting) -> Any:
    """Go from near the centre to beyond the data, along the direction of a typical row."""
    rows = setting.be.to_host(setting.x)[setting.be.to_host(setting.weights) > 0]
    centre = np.nanmedian(rows, axis=0)
    offsets = (rows - centre).reshape(len(rows), -1)
    lengths = np.linalg.norm(offsets / (np.nanmean(np.abs(offsets), axis=0) + 1e-300), axis=1)
    typical = rows[np.nanargmin(np.abs(lengths - np.nanmedian(lengths)))] - centre
    return centre + np.multiply.outer([-1.3, -0.6, 0.35, 0.75, 1.35, 7.0], typical)


def _finite_differences(
    statistic: Statistic, setting: Setting, points: Any, step: float
) -> tuple[Any, Any]:
    """Give the slopes from no contamination to `step`, and from there to twice `step`."""
    be, xp, count = setting.be, setting.be.xp, len(points)
    # The point is present even at the start, so that all three fits draw the same rows.
    shares = be.asarray(np.repeat([step * 1e-9, step, 2 * step], [1, count, count]), points.dtype)
    values = with_points(statistic, setting, xp.concat([points[:1], points, points]), shares)
    return (
        tree_map(lambda v: (v[1 : count + 1] - v[0]) / step, values),
        tree_map(lambda v: (v[count + 1 :] - v[1 : count + 1]) / step, values),
    )


def check_influence(
    statistic: Statistic,
    x: Any,
    at: Any = None,
    *,
    closed_form: Any = None,
    tolerance: float = 0.1,
    epsilon: float | None = None,
    weights: Any = None,
) -> InfluenceCheck:
    """Compare a statistic's derivative with finite contamination, and with a closed form.

    Parameters
    ----------
    statistic, x, weights
        As in `influence`. Refits of a trimmed estimator are noisy, so give it many rows, such as
        ``theory.normal_sample(2**16, p)``.
    at : array, optional
        The points. By default six, on a line through the centre.
    closed_form : callable or arrays, optional
        What theory gives at the points, shaped as `influence` returns it.
    tolerance : float
        The largest gap that passes, relative to the largest value compared.
    epsilon : float, optional
        The smaller of the two shares of weight moved to a point. It shrinks with n by default.

    Examples
    --------
    >>> import robustarray as ra
    >>> sample = ra.theory.normal_sample(2**14)
    >>> huber = lambda x, w: ra.m_location(x, weights=w)
    >>> ra.check_influence(huber, sample, closed_form=ra.theory.m_location).passed
    True
    """
    tolerance = options.number("tolerance", tolerance, 0, 1, "(]")
    with on_jax(x, weights) as (setting, _):
        points = setting.points(_default_points(setting) if at is None else at)
        epsilon = 0.1 * len(setting.x) ** (-1 / 3) if epsilon is None else epsilon
        step = options.number("epsilon", epsilon, 0, 0.25, "(]")
        derivative = influence_at(statistic, setting, points)
        slopes = _finite_differences(statistic, setting, points, step)
        points, derivative, slopes = tree_map(setting.be.to_host, (points, derivative, slopes))

    ours, first, second = (_in_rows(tree, derivative) for tree in (derivative, *slopes))
    # Extrapolating the two slopes back to zero cancels the curvature.
    finite = [1.5 * a - 0.5 * b for a, b in zip(first, second, strict=True)]
    settled = _relative_gaps(first, second) <= 0.35
    enough = 2 * settled.sum() >= len(settled)
    theory = closed_form(points) if callable(closed_form) else closed_form
    theory = None if theory is None else _in_rows(theory, derivative)
    autodiff = np.hstack(ours)
    names = _names(derivative)
    return InfluenceCheck(
        points=points,
        outputs=tuple(
            names if len(names) == autodiff.shape[1] else map(str, range(autodiff.shape[1]))
        ),
        autodiff=autodiff,
        finite=np.hstack(finite),
        closed_form=None if theory is None else np.hstack(theory),
        settled=settled | (not enough),
        finite_error=float(_relative_gaps(ours, finite, settled | (not enough)).max()),
        closed_form_error=None if theory is None else float(_relative_gaps(ours, theory).max()),
        tolerance=tolerance,
    )
