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
STEPS = np.linspace(0, 1, 6)
# Refits noisier than this could not tell a right derivative from a wrong one.
MAX_NOISE = 0.15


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
        False where refits are far rougher than elsewhere, as they are beside a jump. Those points
        are left out of `finite_error`.
    finite_error, closed_form_error : float
        The largest gap from `autodiff`, over the largest value compared.
    finite_noise : float
        The standard error of `finite`, on the same scale. The verdict allows for twice this.
    tolerance : float
    """

    points: Any
    outputs: tuple[str, ...]
    autodiff: Any
    finite: Any
    closed_form: Any
    settled: Any
    finite_error: float
    finite_noise: float
    closed_form_error: float | None
    tolerance: float

    @property
    def passed(self) -> bool:
        """Whether every comparison is within the tolerance."""
        return self._outcome == "PASS"

    @property
    def _outcome(self) -> str:
        agrees = self.finite_error <= self.tolerance + 2 * self.finite_noise
        if not (agrees and (self.closed_form_error or 0.0) <= self.tolerance):
            return "FAIL"
        return "PASS" if self.finite_noise <= MAX_NOISE else "TOO FEW ROWS TO TELL"

    def __bool__(self) -> bool:
        return self.passed

    @property
    def verdict(self) -> str:
        gaps = f"{self.finite_error:.1%} from finite contamination (noise {self.finite_noise:.1%})"
        if self.closed_form_error is not None:
            gaps += f" and {self.closed_form_error:.1%} from the closed form"
        return (
            f"{self._outcome}: autodiff is {gaps}; {self.tolerance:.0%} is allowed beyond the noise"
        )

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
    parts = tree if isinstance(tree, dict) else getattr(tree, "__dict__", {})
    joined = f"{prefix}." if prefix else ""
    return [name for key, part in parts.items() for name in _names(part, f"{joined}{key}")]


def _in_rows(tree: Any, like: Any) -> list[Any]:
    """List a tree's arrays as ``(points, outputs)``, in the order of another's."""

    def flatten(ours: Any, theirs: Any) -> Any:
        if np.shape(theirs) != ours.shape:
            raise ValueError(f"closed_form must have shape {ours.shape}, not {np.shape(theirs)}.")
        return np.asarray(theirs).reshape(len(ours), -1)

    if isinstance(like, tuple) and hasattr(tree, "_fields") and len(like) != len(tree):
        raise ValueError(f"closed_form must have {len(like)} parts, as the statistic has.")
    return tree_leaves(tree_map(flatten, like, tree))


def _relative(gaps: list[Any], *versions: list[Any]) -> Any:
    """Give each point's largest gap, measuring each array by its own largest value."""
    sizes = [np.abs(arrays).max() or 1.0 for arrays in zip(*versions, strict=True)]
    return np.max([np.abs(g).max(axis=1) / size for g, size in zip(gaps, sizes, strict=True)], 0)


def _disagreement(ours: list[Any], theirs: list[Any], rows: Any = slice(None)) -> float:
    ours, theirs = ([array[rows] for array in version] for version in (ours, theirs))
    return float(_relative([a - b for a, b in zip(ours, theirs, strict=True)], ours, theirs).max())


def _default_points(setting: Setting) -> Any:
    """Go from near the centre to beyond the data, along the direction of a typical row."""
    rows = setting.be.to_host(setting.x)[setting.be.to_host(setting.weights) > 0]
    centre = np.nanmedian(rows, axis=0)
    offsets = (rows - centre).reshape(len(rows), -1)
    lengths = np.linalg.norm(offsets / (np.nanmean(np.abs(offsets), axis=0) + 1e-300), axis=1)
    typical = rows[np.nanargmin(np.abs(lengths - np.nanmedian(lengths)))] - centre
    return centre + np.multiply.outer([-1.3, -0.6, 0.35, 0.75, 1.35, 7.0], typical)


def _refits(statistic: Statistic, setting: Setting, points: Any, epsilon: float) -> Any:
    """Evaluate a statistic without contamination, then at each point for each step to `epsilon`."""
    be, xp = setting.be, setting.be.xp
    # A point is present even at the start, so that all fits draw their rows alike.
    shares = np.concatenate([[1e-9], np.repeat(STEPS[1:], len(points))]) * epsilon
    repeated = xp.concat([points[:1], *[points] * (len(STEPS) - 1)])
    return with_points(statistic, setting, repeated, be.asarray(shares, points.dtype))


def _initial_slopes(values: Any, epsilon: float) -> tuple[Any, Any]:
    """Fit a parabola to each point's refits. Give its slope at zero, and that slope's error."""
    changes = (values[1:] - values[0]).astype(float).reshape(len(STEPS) - 1, -1, values.shape[1])
    changes = np.concatenate([np.zeros_like(changes[:1]), changes]) / epsilon
    design = np.vander(STEPS, 3)
    fitting = np.linalg.pinv(design)
    residuals = changes - np.tensordot(design @ fitting, changes, 1)
    noise = np.sqrt(np.sum(residuals**2, axis=0) / (len(STEPS) - 3))
    return np.tensordot(fitting[1], changes, 1), noise * np.linalg.norm(fitting[1])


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
        The largest of the five shares of weight moved to a point. It shrinks with n by default.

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
        epsilon = min(0.08, len(setting.x) ** (-1 / 3)) if epsilon is None else epsilon
        epsilon = options.number("epsilon", epsilon, 0, 0.5, "()")
        derivative = influence_at(statistic, setting, points)
        refits = _refits(statistic, setting, points, epsilon)
        points, derivative, refits = tree_map(setting.be.to_host, (points, derivative, refits))

    ours = _in_rows(derivative, derivative)
    slopes = [_initial_slopes(values, epsilon) for values in _in_rows(refits, refits)]
    finite, errors = map(list, zip(*slopes, strict=True))
    noise = _relative(errors, ours, finite)
    settled = ~(noise > max(3 * np.median(noise), tolerance / 3))
    theory = closed_form(points) if callable(closed_form) else closed_form
    theory = None if theory is None else _in_rows(theory, derivative)
    return InfluenceCheck(
        points=points,
        outputs=tuple(_names(derivative)),
        autodiff=np.hstack(ours),
        finite=np.hstack(finite),
        closed_form=None if theory is None else np.hstack(theory),
        settled=settled,
        finite_error=_disagreement(ours, finite, settled),
        finite_noise=float(noise[settled].max()),
        closed_form_error=None if theory is None else _disagreement(ours, theory),
        tolerance=tolerance,
    )
