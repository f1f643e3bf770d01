"""How a command ends: one message and an exit status."""

import io
import os
import signal
import sys
import time
from collections.abc import Callable

from ..errors import NoGo, SweepsError
from .progress import say

_began = [time.monotonic()]


def command_began() -> float:
    return _began[0]


def begin_command() -> None:
    _began[0] = time.monotonic()


def exit_status(command: Callable[[], None]) -> int:
    begin_command()
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a result is not lost for a sign that the locale lacks
    try:
        command()
    except KeyboardInterrupt as interrupt:
        say("\n".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]))
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has seen enough
    except NoGo:
        return NoGo.exit_status
    except SweepsError as error:
        say("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]))
        return error.exit_status
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return 0
