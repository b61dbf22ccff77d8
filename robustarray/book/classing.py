"""`risk_classes`, and what it returns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import array_api_compat as compat
import numpy as np
import pyarrow as pa

from robustarray._backend import backend_named, default_backend, host
from robustarray._core import options
from robustarray._core.inputs import column_labels, convert
from robustarray._core.presentation import as_frame, as_text
from robustarray.book import class_profiles, description
from robustarray.book.class_learning import CLUSTERINGS, Wanted, learn_classes
from robustarray.book.class_profiles import Profile
from robustarray.book.class_rule import classes_of, completed, component_scores
from robustarray.book.findings import Findings
from robustarray.book.learning import learn
from robustarray.book.model import ClassRule
from robustarray.book.reading import open_book
from robustarray.book.request import read_request
from robustarray.book.residuals import measure
from robustarray.book.screening import Screening, checked_spelling, kept_frame
from robustarray.book.workers import workers_for

MAX_CLASSES = 50


def _as_table(source: Any) -> Any:
    """Name the columns of a bare array."""
    if not (isinstance(source, list | tuple) or compat.is_array_api_obj(source)):
        return source
    values = convert(source, host(), "x").values
    if values.ndim not in (1, 2):
        raise ValueError(f"x must be one table, of shape (rows, columns), not {values.shape}.")
    columns = np.atleast_2d(values.T)
    return dict(zip(column_labels(None, len(columns)), columns, strict=True))


class RiskClasses(Screening):
    """A `Screening` that also gives every row a class, in the column `risk_class` of its `table`.

    Attributes
    ----------
    labels : NumPy array of shape (n,)
    centers : NumPy array of shape (k, p)
        Each class's medians of the fitted `columns`, in the book's units.
    profiles : list of Profile
    objective : float
        That of the clustering, on its sample of component scores.
    silhouette, stability, lift : float
        On the book that was fitted: how far the classes stand apart; their adjusted Rand index
        with those from other seeds and samples; and the share of Poisson deviance that they save
        on rows held out, or None without claims.
    """

    @property
    def rule(self) -> ClassRule:
        assert self.model.classes is not None
        return self.model.classes

    k = property(lambda self: self.rule.k)
    objective = property(lambda self: self.rule.objective)
    silhouette = property(lambda self: self.rule.silhouette)
    stability = property(lambda self: self.rule.stability)
    lift = property(lambda self: self.rule.lift)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.model.fitted)

    @cached_property
    def labels(self) -> Any:
        name = self._found.prefix + "risk_class"
        return pa.concat_tables(t.select([name]) for t in self._found.added_columns())[0].to_numpy()

    @cached_property
    def _sampled_offsets(self) -> Any:
        found = self._found
        return completed(self.model, measure(host(), self.model, found.spelling, found.sample))

    @cached_property
    def profiles(self) -> list[Profile]:
        sampled = classes_of(self.rule, self._sampled_offsets)
        return class_profiles.profiles_of(self.model, self.rule, self._found, sampled)

    @property
    def centers(self) -> Any:
        return np.array([[q[1] for q in profile.quartiles.values()] for profile in self.profiles])

    def score(self, source: Any, **settings: Any) -> RiskClasses:
        """Flag and classify another table or file, with the options of `Screening.score`."""
        return super().score(_as_table(source), **settings)

    def predict(self, x: Any) -> Any:
        """Give the classes of another table's rows."""
        return self.score(x).labels

    def to_frame(self, *, library: str | None = None) -> Any:
        """Give the profiles as a data frame: "pandas", "polars" or "pyarrow"."""
        return as_frame(class_profiles.profile_listing(self.profiles), library, 1)

    def summary(self) -> str:
        """Describe the classes and how firm they are, and then the screening."""
        lines = [class_profiles.method_line(self.rule), *class_profiles.strength_lines(self.rule)]
        if self._findings:
            titles, *body = class_profiles.profile_lines(self.profiles)
            listing = list(zip(titles, zip(*body, strict=True), strict=True))
            lines += [
                "",
                *as_text(listing, whole=True),
                "Columns show the median and the quartiles.",
            ]
        return "\n".join([*lines, "", super().summary()])

    def __repr__(self) -> str:
        book = description.headline(self._findings) if self._findings else self.model
        return f"<RiskClasses: {self.k} classes. {book}>"

    def _report_opening(self) -> tuple[str, list[str]]:
        from robustarray.book.report import class_sections

        offsets = self._sampled_offsets[:, :: max(1, self._sampled_offsets.shape[1] // 20_000)]
        shown = component_scores(self.rule, offsets), classes_of(self.rule, offsets)
        return "Risk classes", class_sections(self.rule, self.profiles, *shown)


def risk_classes(
    source: Any,
    k: int | None = None,
    *,
    clustering: str = "pam",
    n_components: int | float | str | None = None,
    columns: Any = None,
    weights: str | None = None,
    id: Any = None,
    exposure: str | None = None,
    claims: Any = None,
    method: str = "mcd",
    seed: int = 0,
    decimal: str | None = None,
    backend: str | None = None,
    client: Any = None,
) -> RiskClasses:
    """Screen a book, cluster its unflagged rows on robust components, and give every row a class.

    Parameters
    ----------
    source : table, array or path
    k : int, optional
        By default, the number from 2 to 8 with the widest silhouette among those that leave no
        class under 1% of the book.
    clustering : {"pam", "kmeans", "tclust"}
    n_components
        As in `pca`.
    exposure : name, optional
        Without it, each row counts as one.
    claims : names, optional
        The count of claims, their cost, or both. With a cost alone, a row that has one counts as
        one claim. Like the exposure, they describe the classes and do not shape them.
    seed : int
    columns, weights, id, method, decimal, backend, client
        As in `screen`, whose fit alone the weights affect.

    Examples
    --------
    >>> import robustarray as ra
    >>> book = ra.datasets.motor_book(5000).columns
    >>> found = ra.risk_classes(book, 3, exposure="exposure", claims="claims")
    >>> sum(profile.rows for profile in found.profiles), found.centers.shape
    (5000, (3, 5))
    """
    k = None if k is None else options.whole_number("k", k, 2, MAX_CLASSES)
    options.choice("clustering", clustering, CLUSTERINGS)
    seed, source = options.whole_number("seed", seed, 0), _as_table(source)
    book = open_book(source)
    request = read_request(
        book, columns=columns, weights=weights, id=id, exposure=exposure, claims=claims,
        method=method, decimal=decimal,
    )  # fmt: skip
    wanted = Wanted(k, clustering, n_components, seed, request.exposure, request.claims)
    be = default_backend() if backend is None or client is not None else backend_named(backend)
    with workers_for(backend, client) as workers:
        model, spelling, drawn = learn(book, request, workers)
        experience = [*filter(None, [request.exposure]), *request.claims]
        checked_spelling(book, drawn.table, spelling.names, experience, request.decimal)
        rule = learn_classes(be, model, spelling, drawn.table.filter(drawn.uniform), wanted)
        model = replace(model, classes=rule)
        findings = Findings(book, model, spelling, drawn, workers)
    model = replace(model, flagged=findings.flagged)
    return RiskClasses(model, None, findings, kept_frame(source, book))
