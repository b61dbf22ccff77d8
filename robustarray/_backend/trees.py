"""Nested containers of arrays: tuples, lists, dictionaries and frozen records."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

_ARRAY_FIELDS: dict[type, tuple[str, ...]] = {}
_unknown_to_jax: list[type] = []


def static_field(*, default: Any) -> Any:
    """Declare a field of a record that holds no array, such as column names."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(static_field,))
def record(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that `tree_map` and JAX can both take apart."""
    cls = dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    _ARRAY_FIELDS[cls] = tuple(f.name for f in fields if not f.metadata.get("static"))
    _unknown_to_jax.append(cls)
    return cls


def introduce_records_to_jax() -> None:
    """Register the records as pytrees, if the user has imported JAX."""
    jax = sys.modules.get("jax")
    while jax is not None and _unknown_to_jax:
        jax.tree_util.register_dataclass(_unknown_to_jax.pop())


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply a function to the matching arrays of like-shaped trees. None stays None."""
    if tree is None:
        return None
    if hasattr(tree, "shape"):
        return function(tree, *others)
    if isinstance(tree, tuple):
        children = [tree_map(function, *group) for group in zip(tree, *others, strict=True)]
        return type(tree)(*children) if hasattr(tree, "_fields") else tuple(children)
    if isinstance(tree, list):
        return list(tree_map(function, tuple(tree), *others))
    if isinstance(tree, dict):
        return {key: tree_map(function, tree[key], *(o[key] for o in others)) for key in tree}
    names = _ARRAY_FIELDS.get(type(tree))
    if names is None:
        return function(tree, *others)
    changes = {
        name: tree_map(function, *(getattr(node, name) for node in (tree, *others)))
        for name in names
    }
    return type(tree)(**{**vars(tree), **changes})


def tree_leaves(tree: Any) -> list[Any]:
    """List the arrays of a tree."""
    leaves: list[Any] = []
    tree_map(leaves.append, tree)
    return leaves
