"""What a screening learns, and its JSON file."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

FORMAT, VERSION = "robustarray screening model", 2
_ARRAYS = ("locations", "covariances", "reach", "fences")


@dataclass(frozen=True)
class Transform:
    """Yeo-Johnson's power of ``(x - centre) / scale``, continued linearly outside `knots`."""

    centre: float
    scale: float
    power: float
    knots: tuple[float, float]


@dataclass(frozen=True)
class Column:
    """What was done with a column, and why.

    Its `role` is "fitted", "checked" (against `limits` only) or "set aside".
    """

    name: str
    role: str
    why: str
    codes: dict[str, float] = field(default_factory=dict)  # each code's share of the rows
    transform: Transform | None = None
    limits: tuple[float, float] | None = None  # of the trusted values
    usual: float | None = None  # the median; for a checked column, of those not `common`
    common: float | None = None
    whole: bool = False
    edges: tuple[float, ...] = ()  # of the bins in which drift is measured
    shares: tuple[float, ...] = ()  # of those bins, then of missing cells

    def known(self, values: Any) -> Any:
        """Turn the codes for "unknown" into NaN."""
        if not self.codes:
            return values
        return np.where(np.isin(values, [float(code) for code in self.codes]), np.nan, values)


@dataclass(frozen=True)
class Group:
    """Rows whose residuals reach past `cut` along `shift`, one Mahalanobis unit long."""

    shift: tuple[float, ...]
    cut: float
    description: str


@dataclass(frozen=True)
class ClassRule:
    """How rows are given risk classes, and how firm those were on the fitted book.

    A row's scores are ``projection @ (offsets - origin)``, for its transformed offsets from the
    model's location. Its class has the largest ``peak - |whitener @ (scores - mean)| ** 2 / 2``.
    """

    clustering: str
    origin: Any
    projection: Any
    explained: float
    exposure: str | None
    claims: str | None
    amount: str | None
    means: Any = ()
    whiteners: Any = ()
    peaks: Any = ()
    objective: float = 0.0
    tried: Any = ()  # each k, with its silhouette and its smallest class's share
    silhouette: float = 0.0
    stability: float = 0.0
    lift: float | None = None

    @property
    def k(self) -> int:
        return len(self.peaks)

    @property
    def n_components(self) -> int:
        return len(self.projection)

    @property
    def experience(self) -> list[str]:
        return [name for name in (self.exposure, self.claims, self.amount) if name]

    def fits(self, width: int) -> bool:
        k, d = self.k, self.n_components
        parts = self.origin, self.projection, self.means, self.whiteners, self.peaks
        shapes = [np.array(part, float).shape for part in parts]
        return shapes == [(width,), (d, width), (k, d), (k, d, d), (k,)]


@dataclass(frozen=True)
class Model:
    """Everything needed to score another file.

    Attributes
    ----------
    columns : tuple of Column
    by : tuple of str
        The columns whose values name a segment.
    segments : dict
        Each segment's index in `locations` and `covariances`. Zero is the pooled fit.
    borrowed : dict
        Why a segment uses the pooled fit.
    locations, covariances : arrays of shapes (fits, p) and (fits, p, p)
        In the transformed units.
    reach : array of shape (2, p)
        Half the residual at which a cell is flagged, below and above.
    fences : array of shape (2, p)
        The transformed values beyond which a cell is flagged, whatever its row.
    p_cutoff : float or None
        Under a textbook rule, the largest p-value flagged; `reach` and `fences` are then None.
    classes : ClassRule or None
    """

    columns: tuple[Column, ...]
    locations: Any
    covariances: Any
    by: tuple[str, ...] = ()
    segments: dict[str, int] = field(default_factory=dict)
    borrowed: dict[str, str] = field(default_factory=dict)
    reach: Any = None
    fences: Any = None
    groups: tuple[Group, ...] = ()
    p_cutoff: float | None = None
    method: str = "mcd"
    rule: str = "cell"
    ids: tuple[str, ...] = ()
    rows: int = 0
    flagged: int = 0
    classes: ClassRule | None = None

    @cached_property
    def fitted(self) -> list[Column]:
        return [column for column in self.columns if column.role == "fitted"]

    @cached_property
    def checked(self) -> list[Column]:
        return [column for column in self.columns if column.role == "checked"]

    def __repr__(self) -> str:
        names = ", ".join(column.name for column in self.fitted)
        return f"<Model {self.method} of {names}; {len(self.locations) - 1} segment fits>"

    def to_json(self) -> str:
        content = {"format": FORMAT, "version": VERSION, **asdict(self)}
        return json.dumps(content, default=lambda array: array.tolist(), allow_nan=False) + "\n"


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}


def _column(fields: dict[str, Any]) -> Column:
    transform = fields.pop("transform")
    return Column(**_tuples(fields), transform=transform and Transform(**_tuples(transform)))


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        content = json.loads(path.read_bytes())
        if content.pop("format") != FORMAT:
            raise KeyError("format")
        version = content.pop("version")
        if version in (1, VERSION):
            # Version 1 lacks only the classes.
            if (classes := content.get("classes")) is not None:
                content["classes"] = ClassRule(**classes)
            arrays = {k: np.array(v, float) for k in _ARRAYS if (v := content.pop(k)) is not None}
            content["columns"] = [_column(fields) for fields in content["columns"]]
            content["groups"] = [Group(**_tuples(fields)) for fields in content["groups"]]
            model = Model(**{**_tuples(content), **arrays})
            fits, width = 1 + max(model.segments.values(), default=0), len(model.fitted)
            shapes = [
                (fits, width),
                (fits, width, width),
                *[(2, width)] * 2 * (model.p_cutoff is None),
            ]
            if [array.shape for array in arrays.values()] != shapes or (
                model.classes and not model.classes.fits(width)
            ):
                raise ValueError("its arrays do not match its columns")
            return model
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path.name} is not a saved model, or is damaged ({error}).") from error
    raise ValueError(f"{path.name} has format version {version}; upgrade robustarray to read it.")
