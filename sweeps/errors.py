"""Errors that reach the user as one message and an exit status."""

import difflib
from collections.abc import Iterable


class SweepsError(Exception):
    """The sweep failed."""

    exit_status = 1


class InputError(SweepsError):
    """A setting, a file or a table cannot be used as given."""

    exit_status = 2


class NoGo(SweepsError):
    """The result is stored and printed, and misses a bound of final.require."""

    exit_status = 3


class SealError(SweepsError):
    """The request would make the test rows less independent than they look."""

    exit_status = 4


class UnsupportedModelError(ValueError):
    """A user's model does something that the engine cannot honour. The message names it and the remedy."""


def suggest(wrong: str, valid: Iterable[str], most: int = 20) -> str:
    """What follows a misspelt name: the nearest valid one, and the first `most` of all."""
    names = sorted(valid)
    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(wrong.lower(), by_lower_case, n=1, cutoff=0.5 if most else 0)
    sentences = [f"Did you mean '{by_lower_case[name]}'?" for name in nearest]
    if most and names:
        more = f" and {len(names) - most} more" if len(names) > most else ""
        sentences.append(f"Choose from: {', '.join(names[:most])}{more}.")
    return " ".join(sentences)
