"""The primitives that differ between array libraries. Nothing above names one to compute."""

from robustarray._backend.base import Array, Backend
from robustarray._backend.choice import (
    backend_named,
    backend_of,
    default_backend,
    host,
    set_backend,
)
from robustarray._backend.settings import config
from robustarray._backend.trees import record, static_field, tree_leaves, tree_map

__all__ = [
    "Array",
    "Backend",
    "backend_named",
    "backend_of",
    "config",
    "default_backend",
    "host",
    "record",
    "set_backend",
    "static_field",
    "tree_leaves",
    "tree_map",
]
