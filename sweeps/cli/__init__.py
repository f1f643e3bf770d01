"""The `sweeps` command. Imports wait until they are needed, so that help and errors are quick."""

import gc
import os
import sys
from collections.abc import Sequence

from ..report.exit_status import exit_status
from .arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    # Last, so that the user's own modules are found but hide nothing that is installed.
    sys.path.append(os.getcwd())

    def command() -> None:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        arguments.call(arguments)

    return exit_status(command)


def program() -> int:
    """As a process of its own, which can spare itself the search for garbage among its imports, also at its exit."""
    gc.set_threshold(200_000, 20, 20)
    status = main()
    gc.freeze()
    return status
