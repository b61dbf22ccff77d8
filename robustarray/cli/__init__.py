"""The ``robustarray`` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

import robustarray
from robustarray.cli import books, demo, info


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit code is 0 on success, and 2 for input that cannot be used."""
    parser = _Parser(prog="robustarray", description=robustarray.__doc__)
    parser.add_argument("--version", action="version", version=robustarray.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (demo, books, info):
        module.register(commands)
    chosen = parser.parse_args(arguments)
    try:
        chosen.run(chosen)
    except (ValueError, OSError, ImportError, RuntimeError, MemoryError) as error:
        print(f"robustarray: {' '.join(str(error).split()) or 'out of memory'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
