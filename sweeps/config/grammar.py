"""Hydra's sweep syntax as the domain of a hyperparameter, the same in YAML and on the command line."""

import math
import re
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, Override, RangeSweep
from hydra.errors import HydraException

from ..errors import InputError, suggest
from .nested import TUPLE, is_searched
from .space import Choice, Domain, Interval

_FORMS = "Write a value, choice(a,b), range(1,5), interval(0,1), int(interval(1,9)) or tag(log,interval(1e-4,1))."
_MOST_STEPS = 100_000


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def parse_value(key: str, text: str, remedy: str) -> Override:
    try:
        return _parser().parse_overrides([f"key={text}"])[0]
    except HydraException as error:
        reason = str(error).removeprefix(f"Error parsing override 'key={text}'").strip().splitlines()[0]
        raise InputError(f"{key}={text} cannot be read: {reason}. {remedy}") from None


def plain(value: Any) -> Any:
    """A value of Hydra's parser without its wrappers."""
    return Override._convert_value(value)


def is_search_expression(key: str, value: Any) -> bool:
    domain = parse_domain(key, value)
    return isinstance(domain, Interval) or len(domain.values) > 1 or (isinstance(value, str) and is_searched(value))


def parse_domain(key: str, value: Any) -> Domain:
    # Hydra's grammar has no tuples, so that text is kept until the model is made.
    if not isinstance(value, str) or TUPLE.fullmatch(value):
        return Choice([value])
    if options := re.fullmatch(r"\s*choice\s*\((.*\bnull\b.*)\)\s*", value):  # which Hydra takes only in a list
        return Choice(parse_value(key, f"[{options[1]}]", _FORMS).value())  # type: ignore[arg-type]
    parsed = parse_value(key, value, _FORMS)
    sweep = parsed.value()
    if not isinstance(sweep, ChoiceSweep | RangeSweep | IntervalSweep):
        return Choice([value if parsed.is_sweep_override() else sweep])
    for tag in sweep.tags - {"log"}:
        raise InputError(f"{key}={value}: '{tag}' is not a tag. {suggest(tag, ['log'])}")
    log = "log" in sweep.tags
    if isinstance(sweep, ChoiceSweep):
        return Choice([plain(option) for option in sweep.list])
    if isinstance(sweep, RangeSweep):
        steps = _steps(f"{key}={value}", sweep)
        if not log:
            return Choice(steps)
        if not isinstance(steps, range) or steps.step != 1:
            raise InputError(f"{key}={value}: a range on a log scale needs whole numbers and a step of 1. {_FORMS}")
        low, high = steps[0], steps[-1]
    else:
        low, high = sweep.start, sweep.end  # type: ignore[assignment]
    if not (math.isfinite(low) and math.isfinite(high)):
        raise InputError(f"{key}={value}: both ends must be finite numbers.")
    if low >= high:
        remedy = f"Put the lower end first: interval({high},{low})." if low > high else f"To pin it, set {key}={low}."
        raise InputError(f"{key}={value} is an empty range. {remedy}")
    if log and low <= 0:
        raise InputError(f"{key}={value}: a log scale cannot reach {low}. Raise the lower end above 0.")
    return Interval(low, high, log, whole=isinstance(low, int))


def _steps(setting: str, sweep: RangeSweep) -> range | list[float]:
    start, stop, step = sweep.start, sweep.stop, sweep.step
    step_count = 0 if start is None or stop is None or not step else (float(stop) - float(start)) / float(step)
    if not step_count > 0:
        raise InputError(f"{setting} is an empty range. It runs from the first number up to, but not with, the second.")
    if not step_count <= _MOST_STEPS:
        raise InputError(f"{setting} has more than {_MOST_STEPS:,} steps. Use interval({start},{stop}).")
    steps = sweep.range()
    return steps if isinstance(steps, range) else list(steps)
