"""What the user asked of a screening."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    """The user's choices, with columns as the book spells them."""

    columns: tuple[str, ...]
    ids: tuple[str, ...]
    by: tuple[str, ...]
    weights: str | None
    exposure: str | None
    claims: tuple[str, ...]
    method: str
    rule: str
    alpha: float
    decimal: str | None

    def roles(self) -> dict[str, str]:
        named = [
            (self.ids, "the id"),
            (self.by, "names the segment"),
            ((self.weights,), "the weights"),
            ((self.exposure,), "the exposure"),
            (self.claims, "claims"),
        ]
        return {name: why for names, why in named for name in names if name}
