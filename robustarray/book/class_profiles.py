"""Risk classes in numbers and words, for the terminal and the report alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robustarray._core.presentation import Listing
from robustarray.book.findings import Findings
from robustarray.book.model import ClassRule, Model
from robustarray.book.reasons import short

LEVEL = 0.95
# Below these, a measure is said to be weak.
FIRM_SILHOUETTE, FIRM_STABILITY, FIRM_LIFT = 0.5, 0.8, 0.01


class Profile(NamedTuple):
    """One risk class of a book. What the book has no column for is None.

    Attributes
    ----------
    frequency : float or None
        All its claims over all its exposure.
    frequency_interval : pair of floats, or None
        The exact Poisson interval, at 95%.
    severity : float or None
        Its total cost over its claims.
    quartiles : dict
        Each fitted column's three quartiles, in the book's own units.
    """

    number: int
    rows: int
    share: float
    flagged: int
    exposure: float | None
    claims: float | None
    frequency: float | None
    frequency_interval: tuple[float, float] | None
    severity: float | None
    quartiles: dict[str, tuple[float, ...]]


def _quartiles(values: Any) -> tuple[float, ...]:
    known = values[~np.isnan(values)]
    return tuple(np.quantile(known, [0.25, 0.5, 0.75]).tolist()) if len(known) else (np.nan,) * 3


def profiles_of(model: Model, rule: ClassRule, findings: Findings, sampled: Any) -> list[Profile]:
    """Describe each class. `sampled` gives the classes of the findings' sample."""
    names, profiles = findings.spelling.names, []
    values = findings.spelling.values(findings.sample, model.fitted)
    has_claims = (rule.claims or rule.amount) in names and (
        rule.exposure in names or not rule.exposure
    )
    for number in range(rule.k):
        rows, flagged, exposure, claims, paid, recovered = (
            findings.tally["class", number, name]
            for name in ("rows", "flagged", "exposure", "claims", "paid", "recovered")
        )
        rated = has_claims and exposure > 0
        low = special.gammaincinv(claims, (1 - LEVEL) / 2) if claims else 0.0
        high = special.gammaincinv(claims + 1, (1 + LEVEL) / 2)
        own = zip(model.fitted, values[:, sampled == number], strict=True)
        profiles.append(
            Profile(
                number,
                rows,
                rows / findings.rows,
                int(flagged),
                exposure if rule.exposure in names else None,
                claims if has_claims else None,
                claims / exposure if rated else None,
                (float(low) / exposure, float(high) / exposure) if rated else None,
                (paid - recovered) / claims if rule.amount in names and claims else None,
                {column.name: _quartiles(cells) for column, cells in own},
            )
        )
    return profiles


def profile_listing(profiles: list[Profile]) -> Listing:
    """Give a row of numbers for each class, with the medians last."""

    def column(name: str) -> Any:
        return np.array([getattr(profile, name) for profile in profiles], float)

    intervals = np.array(
        [profile.frequency_interval or (None, None) for profile in profiles], float
    )
    amounts = [
        *((name, column(name)) for name in ("share", "exposure", "claims", "frequency")),
        *zip(("frequency_low", "frequency_high"), intervals.T, strict=True),
        ("severity", column("severity")),
    ]
    return [
        ("risk_class", [profile.number for profile in profiles]),
        ("rows", [profile.rows for profile in profiles]),
        *((name, values) for name, values in amounts if not np.isnan(values).all()),
        *((name, [p.quartiles[name][1] for p in profiles]) for name in profiles[0].quartiles),
    ]


def profile_lines(profiles: list[Profile]) -> list[list[str]]:
    """Give a line of text for each quantity, with a cell for each class."""
    shown: dict[str, Any] = {
        "rows": "{:,}".format,
        "share": "{:.1%}".format,
        "flagged": "{:,}".format,
        "exposure": "{:,.0f}".format,
        "claims": "{:,.0f}".format,
        "frequency": "{:.4g}".format,
        "frequency_interval": lambda ends: "{:.3g} to {:.3g}".format(*ends),
        "severity": short,
    }
    lines = [["", *(f"class {profile.number}" for profile in profiles)]]
    for name, text in shown.items():
        values = [getattr(profile, name) for profile in profiles]
        if any(value is not None for value in values):
            title = f"{LEVEL:.0%} interval" if name == "frequency_interval" else name
            lines.append([title, *("" if value is None else text(value) for value in values)])
    for name in profiles[0].quartiles:
        found = (profile.quartiles[name] for profile in profiles)
        lines.append(
            [
                name,
                *(
                    "" if np.isnan(q[1]) else "{1} ({0} to {2})".format(*map(short, q))
                    for q in found
                ),
            ]
        )
    return lines


def method_line(rule: ClassRule) -> str:
    return (
        f"{rule.k} risk classes, by {rule.clustering} on {rule.n_components} robust components "
        f"that hold {rule.explained:.0%} of the variance."
    )


def strength_lines(rule: ClassRule) -> list[str]:
    def line(title: str, shown: str, is_firm: bool, weakness: str) -> str:
        return f"{title}: {shown}" + ("." if is_firm else f". Weak: {weakness}.")

    lines = [
        line(
            "Silhouette",
            f"{rule.silhouette:.2f}",
            rule.silhouette >= FIRM_SILHOUETTE,
            "the classes are cuts through one cloud, not groups that stand apart",
        ),
        line(
            "Agreement with other seeds and samples",
            f"{rule.stability:.2f}",
            rule.stability >= FIRM_STABILITY,
            "another run draws other borders",
        ),
    ]
    if rule.lift is not None:
        weakness = "the classes say little about claim frequency"
        lines.append(
            line("Holdout deviance saved", f"{rule.lift:.2%}", rule.lift >= FIRM_LIFT, weakness)
        )
    return lines
