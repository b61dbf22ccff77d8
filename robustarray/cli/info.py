"""``robustarray info``: the backends and devices found."""

from __future__ import annotations

import argparse
import platform
from typing import Any

import robustarray
from robustarray._backend.choice import BACKEND_NAMES, backend_named


def register(commands: Any) -> None:
    commands.add_parser("info", help="list the backends and devices found").set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    print(f"robustarray {robustarray.__version__} on Python {platform.python_version()}")
    for name in BACKEND_NAMES:
        try:
            found = backend_named(name).describe()
        except (ImportError, RuntimeError) as error:
            found = f"not available. {error}"
        print(f"{name:6} {found}")
