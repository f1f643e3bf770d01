"""Hydra's multirun: overrides with several values, as the overrides of a run for each combination."""

import itertools
import math
import re
from collections.abc import Sequence

from ..errors import InputError
from .grammar import parse_value
from .overrides import COLUMN_LIST_KEYS, TEXT_KEYS, Override

MOST_RUNS = 1000
# A comma in these is a value, or lists the families of one sweep, or the choices of its search.
_ONE_RUN = re.compile(r"data\.(delimiter|decimal|thousands|time_format)|model|model\.[^.]+\.space\..+")


def expand(arguments: Sequence[str]) -> list[tuple[list[str], list[str]]]:
    """For each run all its overrides, and those that tell it from the others. The last key changes fastest."""
    options = list(map(_options, arguments))
    if (count := math.prod(map(len, options))) > MOST_RUNS:
        raise InputError(
            f"-m would make {count:,} runs or more, and the limit is {MOST_RUNS:,}. Hyperparameters are searched "
            "within one run, under model.NAME.space."
        )
    return [
        (list(chosen), [each for each, among in zip(chosen, options, strict=True) if len(among) > 1])
        for chosen in itertools.product(*options)
    ]


def _options(argument: str) -> list[str]:
    override = Override.parse(argument)
    key, text = override.key, override.text.strip()
    if lists := re.fullmatch(r"\[[^][]*\](\s*,\s*\[[^][]*\])+", text):
        is_searched = key.startswith("model.") and _ONE_RUN.fullmatch(key)
        values = [text] if is_searched else re.findall(r"\[[^][]*\]", lists[0])
    elif override.action == "delete" or _ONE_RUN.fullmatch(key) or key in COLUMN_LIST_KEYS:
        return [argument]
    elif key in TEXT_KEYS:
        values = [f"'{name}'" if name[0] in "'\"" else name for name in override.names()] if "," in text else [text]
    else:
        parsed = parse_value(key, text, "Check its brackets, and put quotes around text with other signs.")
        if not parsed.is_sweep_override():
            return [argument]
        if not parsed.is_discrete_sweep() or text.startswith("glob"):
            raise InputError(f"{argument}: -m makes a run for each value. List them, as in {key}=A,B or range(0,3).")
        values = list(itertools.islice(parsed.sweep_string_iterator(), MOST_RUNS + 1))
    return [f"{key}={value}" for value in dict.fromkeys(values)]
